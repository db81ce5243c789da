"""What is timed. Each feature gives its API call and its command, for the files of one size."""

import shutil
from pathlib import Path

import torch

import apertura
from apertura.model.validation import as_sources
from apertura.pipeline.planning import Plan
from benchmarks.inputs import OPTICS, read, write

CONFIGS = Path(__file__).parents[1] / "configs"


class Feature:
    """`call` returns the job to time. `command` and `truth` may be None."""

    call = command = truth = None

    def __init__(self, files, **options):
        self.files, self.options = files, options

    @property
    def flags(self):
        return [word for name, value in self.options.items() for word in (f"--{name}", value)]

    @property
    def writing(self):
        return ["-o", self.files.output, "--overwrite"]


class StartUp(Feature):
    command = ("--help",)


class Fusion(Feature):
    def __init__(self, files, **options):
        super().__init__(files, optics=OPTICS, **options)
        self.paths, self.truth = files.frames, files.truth

    def call(self):
        frames = list(map(read, self.paths))
        return lambda: apertura.restore(frames, **self.options).image

    @property
    def command(self):
        return ["restore", *self.paths, *self.flags, *self.writing]


class Streaming(Fusion):
    call = None


class Calibration(Fusion):
    command = None

    def __init__(self, files):
        super().__init__(files)
        self.truth = None

    def call(self):
        sources, plan = as_sources(list(map(read, self.paths))), Plan.checked(4, optics=OPTICS)
        return lambda: plan.solver(sources)


class Peer(Feature):
    def __init__(self, files, **options):
        super().__init__(files, **options)
        self.truth = files.truth

    def call(self):
        return self.options["peer"](self.files)


class Blind(Fusion):
    def __init__(self, files, **options):
        Feature.__init__(self, files, **_with_examples(files, options))
        self.paths, self.truth = [files.soft], None if "scale" in options else files.truth


class Smear(Fusion):
    def __init__(self, files):
        Feature.__init__(self, files)
        self.paths, self.truth = [files.smeared], files.truth


class Uncertainty(Fusion):
    def __init__(self, files):
        super().__init__(files, uncertainty=True)

    @property
    def flags(self):
        return ["--optics", OPTICS, "--uncertainty", self.files.folder / "errors.tif"]


class Camera(Feature):
    """Calibrating from one image."""

    def __init__(self, files):
        super().__init__(files)
        self.command = ["calibrate", files.soft, *self.writing]

    def call(self):
        image = read(self.files.soft)
        return lambda: apertura.calibrate([image])


class Batch(Feature):
    """Ten images, with one calibration."""

    def __init__(self, files):
        camera, folder = files.folder / "camera", files.folder / "batch"
        apertura.calibrate([read(files.soft)], camera)
        copies = [shutil.copy(files.soft, files.folder / f"copy{i}.tif") for i in range(10)]
        self.command = ["restore", "--each", *copies, "--calibration", camera, "-o", folder]


class Pansharpening(Feature):
    def __init__(self, files, **options):
        super().__init__(files, **options)
        self.truth = files.truth
        self.command = ["pansharpen", *files.pair, *self.flags, *self.writing]

    def call(self):
        pan, colour = map(read, self.files.pair)
        return lambda: apertura.pansharpen(pan, colour, **self.options).image


class Stack(Fusion):
    """Cloudy, wobbling frames at half the resolution."""

    def __init__(self, files, **options):
        Feature.__init__(self, files, scale=2, **options)
        self.paths, self.truth = files.stack, files.truth


class Psf(Feature):
    def __init__(self, files, **options):
        super().__init__(files, **_with_examples(files, options))
        self.command = ["psf", files.soft, *self.flags, *self.writing]

    def call(self):
        image = read(self.files.soft)
        return lambda: apertura.estimate_psf(image, **self.options).kernel


class Mtf(Feature):
    """`image` names the input among the files, and `measure` the function that is timed."""

    def __init__(self, files, image="edge", measure="measure_edge", target="edge"):
        self.path, self.measure = getattr(files, image), getattr(apertura, measure)
        self.command = ["mtf", self.path, "--target", target]

    def call(self):
        image = read(self.path)
        return lambda: self.measure(image)


class Simulate(Feature):
    def __init__(self, files):
        super().__init__(files, optics=OPTICS)
        self.command = [
            "simulate",
            files.truth,
            *self.flags,
            "-o",
            files.folder / "s",
            "--overwrite",
        ]

    def call(self):
        scene = read(self.files.truth)
        return lambda: apertura.simulate(scene, **self.options)


class Reading(Feature):
    def __init__(self, files):
        self.path, self.output = files.soft, files.output

    def call(self):
        return lambda: read(self.path)


class Writing(Reading):
    def call(self):
        image = read(self.path).astype("float32")
        return lambda: write(self.output, image)


class TrainingStep(Feature):
    """Drawing a batch of eight crops of this size, its loss and its gradients."""

    def __init__(self, files, config):
        self.side, self.config = files.size.rows, CONFIGS / config
        self.paths = sorted(files.examples.iterdir())
        self.packed = files.examples.with_name("packed")

    def call(self):
        from apertura.training import batches, config, crops, packing

        packing.pack(self.paths, {self.paths[0]}, 80, self.packed)
        settings = config.TrainingConfig.read(self.config)
        data = settings.data.model_copy(update={"batch_size": 8, "crop_px": self.side})
        torch.manual_seed(0)
        recipe = config.recipe_type(settings.method)(settings.model_copy(update={"data": data}))
        drawn = batches.Batches(recipe.sampler, crops.Crops(self.packed, False), seed=0)
        return lambda: recipe(drawn[1, 0], settings.steps).backward()


def _with_examples(files, options):
    needed = options.get("method") in ("examples", "mrf")
    return options | {"examples": files.examples} if needed else options

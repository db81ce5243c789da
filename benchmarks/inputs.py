"""The images that are timed: mosaics of scikit-image's photographs, kept as files."""

import functools
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage, special
from skimage import data, transform

import apertura
from apertura.io.georeferencing import Georeferencing
from apertura.io.geotiff import write_raster
from apertura.io.profiles import Band, Profile
from apertura.io.rasters import read_raster

OPTICS, NOISE, RATIO = "hwang2023", 3.0, 4
PERIOD_PX = 1600  # larger images repeat


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int = 0
    bands: int = 3
    frames: int = 0  # of a stack

    @property
    def values(self):
        return math.prod(self.shape) * (self.frames or 1)

    @property
    def shape(self):
        return self.bands, self.rows, self.columns or self.rows

    @property
    def tenfold(self):
        return replace(self, rows=round(self.rows * math.sqrt(10) / 10) * 10)

    def __str__(self):
        return "{2} x {1} x {0}".format(*self.shape) + f" x {self.frames}" * bool(self.frames)


def sharp(bands):
    """Return one period of the sharp mosaic. Bands past the third mix the photographs' three."""
    photographs = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    squares = [np.pad(p[:400, :400], ((0, 100), (0, 0), (0, 0)), "symmetric") for p in photographs]
    quarter = np.block([[s[:400].T for s in row] for row in (squares[:2], squares[2:])])
    period = np.pad(quarter, ((0, 0), (0, 800), (0, 800)), "symmetric")
    shares = np.vstack([np.eye(3), np.random.default_rng(0).dirichlet(np.ones(3), bands)])
    return np.tensordot(shares[:bands], period, 1).round().astype("uint8")


@functools.cache
def capture(bands):
    """Simulate a capture of one period, padded so that its cropped frames repeat without seams."""
    wrapped = np.pad(sharp(bands), ((0, 0), (60, 60), (60, 60)), "wrap")
    return apertura.simulate(wrapped, optics=OPTICS, noise_sigma=NOISE, size_error=0)


class Files:
    """Each kind of input at one size. Files are written when first asked for."""

    def __init__(self, folder, size):
        self.folder, self.size = Path(folder, str(size).replace(" ", "")), size
        self.output = self.folder / "out.tif"

    @property
    def truth(self):
        return self._file("truth", lambda: sharp(self.size.bands))

    @property
    def soft(self):
        def blurred():
            truth = sharp(self.size.bands).astype(float)
            return _noisy(ndimage.gaussian_filter(truth, (0, 1.2, 1.2), mode="wrap"))

        return self._file("soft", blurred)

    @property
    def edge(self):
        _, rows, columns = self.size.shape
        y, x = np.ogrid[-rows // 2 : rows // 2, -columns // 2 : columns // 2]
        return self._file("edge", lambda: _noisy(50 + 150 * special.ndtr((x + y / 9) / 0.7)[None]))

    @property
    def frames(self):
        def frame(index, factor):
            return capture(self.size.bands).frames[index][
                :, *[slice(60 // factor, -60 // factor)] * 2
            ]

        return [
            self._file(f"frame{index}", functools.partial(frame, index, factor), factor)
            for index, factor in enumerate(apertura.load_instrument(OPTICS).decimations)
        ]

    @property
    def smeared(self):
        def blurred():
            truth = sharp(self.size.bands).astype(float)
            return _noisy(ndimage.uniform_filter(truth, (1, 1, 9), mode="wrap"))

        return self._file("smeared", blurred)

    @property
    def pair(self):
        """A pan frame, and the bands with pixels `RATIO` times the size."""
        truth = sharp(self.size.bands).astype(float)

        def coarse():
            soft = ndimage.gaussian_filter(truth, (0, 1.6, 1.6), mode="wrap")
            return _noisy(transform.downscale_local_mean(soft, (1, RATIO, RATIO)))

        pan = self._file("pan", lambda: _noisy(truth.mean(0, keepdims=True)), placed=True)
        return pan, self._file("colour", coarse, RATIO, placed=True)

    @property
    def line(self):
        y, x = np.indices(self.size.shape[1:]) - self.size.rows / 2
        strip = special.ndtr((x + y / 9 + 0.6) / 0.7) - special.ndtr((x + y / 9 - 0.6) / 0.7)
        return self._file("line", lambda: _noisy(30 + 300 * strip[None]))

    @property
    def stars(self):
        def sky():
            rng, (y, x) = np.random.default_rng(0), np.ogrid[:32, :32]
            places = 16 + rng.uniform(-4, 4, (2, 8, 8, 1, 1))
            spots = np.exp(-((y - places[0]) ** 2 + (x - places[1]) ** 2) / (2 * 0.8**2))
            return _noisy(20 + 200 * spots.swapaxes(1, 2).reshape(1, 256, 256))

        return self._file("stars", sky)

    @property
    def stack(self):
        paths = [self.folder / f"date{index}.tif" for index in range(self.size.frames)]
        if not paths[-1].exists():
            drawn = apertura.simulate_stack(read(self.truth), frames=len(paths))
            for path, frame in zip(paths, drawn.frames, strict=True):
                write(path, frame)
        return paths

    @property
    def examples(self):
        folder = self.folder.parent / "examples"
        for name in ("camera", "coins", "brick"):
            if not (path := folder / f"{name}.tif").exists():
                write(path, getattr(data, name)()[None])
        return folder

    def _file(self, name, period, factor=1, placed=False):
        if not (path := self.folder / f"{name}.tif").exists():
            pixels, (_, *sides) = period(), self.size.shape
            rows, columns = (np.arange(-(-side // factor)) for side in sides)
            grid = Georeferencing(CRS.from_epsg(32633), Affine(factor, 0, 5e5, 0, -factor, 5e6))
            pixels = pixels.take(rows, 1, mode="wrap").take(columns, 2, mode="wrap")
            write(path, pixels, grid if placed else None)
        return path


def read(path):
    return read_raster(path).pixels


def write(path, pixels, place=None):
    write_raster(path, pixels, Profile("uint8", [Band(1)] * len(pixels), place or Georeferencing()))


def _noisy(image):
    return np.random.default_rng(0).normal(image, 2).round().clip(0, 255)

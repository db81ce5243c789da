"""Speeds, as ratios from one run. Use an idle machine: make bench, or name some of the parts."""

import functools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from scipy import ndimage, special
from skimage import data, restoration

import apertura
from apertura.methods.solver import Sensing
from apertura.methods.unrolled.network import Architecture, UnrolledNetwork
from apertura.optics.coverage import channel_blurs
from apertura.optics.forward import ForwardModel
from apertura.scenes.geotiff import write_raster
from apertura.scenes.profiles import Band, Profile

OPTICS = apertura.load_instrument("hwang2023")
PICTURE = np.moveaxis(data.astronaut(), -1, 0)


def seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def richardson_lucy(frame):
    kernel = channel_blurs(OPTICS)[1].psf(31)[0]
    return [restoration.richardson_lucy(band / 255, kernel, 10) for band in frame]


def fusion():
    for side in (300, 1480, 2500):
        scene = np.tile(PICTURE, (1, 7, 7))[:, :side, :side]
        frames = apertura.simulate(scene, optics=OPTICS).frames
        baseline = seconds(functools.partial(richardson_lucy, frames[1]), 1 if side > 2000 else 3)
        for method in ("unrolled", "wiener", "manet")[: 2 if side > 2000 else 3]:
            own = seconds(functools.partial(apertura.restore, frames, optics=OPTICS, method=method))
            print(f"{method}, {side} px: {own:.2f} s, {baseline / own:.1f} x Richardson-Lucy")


def blind():
    examples = [data.coffee().mean(2), data.chelsea().mean(2), data.camera()]
    soft = ndimage.gaussian_filter(np.tile(PICTURE * 1.0, (1, 4, 4)), (0, 1.2, 1.2))
    soft = np.random.default_rng(0).normal(soft, 2)
    for side in (512, 2048):
        frame = soft[:, :side, :side]
        own = seconds(functools.partial(apertura.estimate_psf, frame))
        solve = min(apertura.restore([frame]).seconds["solve"] for _ in range(3))
        print(f"auto, {side} px: {own:.2f} s, {own / solve:.2f} x the solve")
    for side in (256, 512):
        frame, options = soft[:, :side, :side], {"examples": examples, "scale": 2}
        find = functools.partial(apertura.estimate_psf, frame, method="examples", **options)
        both = functools.partial(apertura.restore, [frame], method="mrf", **options)
        print(f"{side} px: examples {seconds(find, 1):.1f} s, with mrf {seconds(both, 1):.1f} s")


def command(*arguments):
    """Its seconds, and the peak GiB of its main process."""
    start, peak = time.perf_counter(), 0
    job = psutil.Popen([sys.executable, "-m", "apertura", *map(str, arguments), "--quiet"])
    while job.poll() is None:
        peak = max(peak, job.memory_info().rss)
        time.sleep(0.05)
    assert not job.returncode
    return time.perf_counter() - start, peak / 2**30


def scenes():
    periodic = np.pad(PICTURE[:, :480, :480], ((0, 0), (0, 480), (0, 480)), "symmetric")
    frames = apertura.simulate(periodic, optics=OPTICS).frames
    with tempfile.TemporaryDirectory() as folder:
        *paths, output = (Path(folder, f"{name}.tif") for name in range(5))
        job = ["restore", *paths, "--optics", "hwang2023", "-o", output, "--overwrite"]
        for repeats in (3, 10):
            for path, frame in zip(paths, frames, strict=True):
                pixels = np.tile(frame, (1, repeats, repeats))
                write_raster(path, pixels, Profile("uint8", [Band(1)] * 3))
            plain, peak = command(*job)
            print(f"{(960 * repeats) ** 2 / 1e6:.0f} Mpx: {plain:.1f} s, {peak:.2f} GiB")
        reported = command(*job, "--report", output.with_suffix(".html"))[0]
        print(f"a report adds {reported / plain - 1:.0%}")
        one, two = (command(*job, "--workers", count)[0] for count in (1, 2))
        print(f"one worker: {one:.1f} s; two: {one / two:.2f} x as fast")


def edges():
    y, x = np.mgrid[:64, :64] - 32
    edge = np.random.default_rng(0).normal(special.ndtr((x + 0.1 * y) / 0.7), 0.02)
    print(f"one 64 px edge: {1000 * seconds(lambda: apertura.measure_edge(edge), 20):.0f} ms")
    for repeats in (4, 8, 12):
        image = np.tile(data.camera(), (repeats, repeats))
        own = seconds(functools.partial(apertura.measure_edges, image), 1)
        print(f"search, {image.size / 1e6:.0f} Mpx: {own:.1f} s")


def mtf_loss():
    crops = [PICTURE[:, top : top + 80, 360:440] for top in range(0, 400, 40)]
    truth = torch.from_numpy(np.stack(crops)) / 64 - 2
    blurs = channel_blurs(OPTICS)
    model = ForwardModel.from_blurs(blurs, np.zeros((4, 2)), OPTICS.factors, (80, 80))
    sensing, frames = Sensing(model, torch.full((10, 4, 3), 0.05)), model(truth)
    network = UnrolledNetwork(Architecture())

    def step(loss):
        loss(network(sensing, frames), truth).backward()

    plain = seconds(functools.partial(step, torch.nn.L1Loss()), 10)
    for fit in ("spline", "bessel"):
        own = seconds(functools.partial(step, apertura.MTFLoss(fit)), 10)
        print(f"{fit} MTF loss: adds {own / plain - 1:.0%} to a forward and backward pass")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fusion, blind, edges, mtf_loss, scenes)}
    for name in sys.argv[1:] or parts:
        parts[name]()

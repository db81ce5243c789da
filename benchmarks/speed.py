"""Speeds, as ratios from one run. Use an idle machine: .venv/bin/python benchmarks/speed.py"""

import functools
import time

import numpy as np
import torch
from apertura.methods.network import Architecture, UnrolledNetwork
from scipy import special
from skimage import data, restoration

import apertura
from apertura.methods.solver import Sensing
from apertura.optics.forward import ForwardModel
from apertura.optics.transfer import Blur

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
    kernel = Blur(OPTICS.channels[1]).psf(31)[0]
    return [restoration.richardson_lucy(band / 255, kernel, 10) for band in frame]


def fusion():
    for side in (300, 1480, 2500):
        scene = np.tile(PICTURE, (1, 7, 7))[:, :side, :side]
        frames = apertura.simulate(scene, optics=OPTICS).frames
        baseline = seconds(functools.partial(richardson_lucy, frames[1]), 1 if side > 2000 else 3)
        for method in ("unrolled", "wiener"):
            own = seconds(functools.partial(apertura.restore, frames, optics=OPTICS, method=method))
            print(f"{method}, {side} px: {own:.2f} s, {baseline / own:.1f} x Richardson-Lucy")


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
    blurs = [Blur(c, ratio) for c, ratio in zip(OPTICS.channels, OPTICS.factors, strict=True)]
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
    fusion()
    edges()
    mtf_loss()

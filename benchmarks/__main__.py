"""Prints the table of docs/speed.md. Arguments choose the rows whose names hold them."""

import argparse
import itertools
import tempfile
from functools import partial

from benchmarks import features, measuring, peers
from benchmarks.inputs import Files, Size

SMALL, USUAL, HUGE = Size(300), Size(1480), Size(9600)
GROWING = [SMALL, USUAL, USUAL.tenfold]
ODD = [Size(1480, bands=1), Size(300, bands=30), Size(211, 5003)]
PAIRS = [Size(400), Size(1480), Size(4680), Size(400, bands=30)]
STACKS = [Size(300, frames=10), Size(950, frames=10), Size(300, frames=100), Size(300, 0, 30, 10)]
BASELINE = "scikit-image Richardson-Lucy"
DECONVOLVERS = ("scikit-image", "deepinv", "fusion")


def growing(side, bands=3):
    return [Size(side, bands=bands), Size(side, bands=bands).tenfold]


def peer(tool):
    return partial(features.Peer, peer=tool)


def mtf(image, measure, target="edge"):
    return partial(features.Mtf, image=image, measure=measure, target=target)


def rows(device):
    fusion, blind = (partial(kind, device=device) for kind in (features.Fusion, features.Blind))
    streaming = partial(features.Streaming, device=device)
    return {
        BASELINE: (peer(peers.richardson_lucy), [SMALL, USUAL]),
        "scikit-image Wiener": (peer(peers.wiener), [USUAL]),
        "deepinv Tikhonov": (peer(peers.tikhonov), [USUAL]),
        "deepinv TV by ADMM": (peer(peers.total_variation), [USUAL]),
        "fusion, `unrolled`": (fusion, GROWING + ODD),
        "fusion, `wiener`": (partial(fusion, method="wiener"), GROWING),
        "fusion, `manet`": (partial(fusion, method="manet"), growing(470, bands=1)),
        "fusion, streamed": (streaming, [HUGE]),
        "fusion, `--workers 2`": (partial(streaming, workers=2), [USUAL.tenfold]),
        "fusion, `--uncertainty`": (features.Uncertainty, [USUAL]),
        "OpenCV flow and median": (peer(peers.registered_median), STACKS[:2]),
        "a stack": (partial(features.Stack, device=device), STACKS),
        "GDAL Brovey": (peer(peers.brovey), PAIRS[:2]),
        "orthority Gram-Schmidt": (peer(peers.gram_schmidt), PAIRS[:2]),
        "`pansharpen`, `learned`": (partial(features.Pansharpening, device=device), PAIRS),
        "`pansharpen`, `wiener`": (partial(features.Pansharpening, method="wiener"), PAIRS[:2]),
        "a fusion's calibration": (features.Calibration, GROWING),
        "`calibrate`": (features.Camera, growing(470)),
        "a batch of 10": (features.Batch, [Size(470)]),
        "blind, `unrolled`": (blind, [*growing(470), Size(470, bands=30)]),
        "blind, `unrolled`, scale 2": (partial(blind, scale=2), [Size(470)]),
        "blind, a smear": (features.Smear, growing(470)),
        "blind, `mrf`, scale 2": (partial(features.Blind, method="mrf", scale=2), growing(160)),
        "`psf`, `auto`": (features.Psf, growing(1480)),
        "`psf`, `examples`": (partial(features.Psf, method="examples"), growing(470)),
        "`psf`, `lucy`": (partial(features.Psf, method="lucy"), growing(470)),
        "`psf`, `edges`": (partial(features.Psf, method="edges"), growing(470)),
        "`mtf`, one edge": (features.Mtf, growing(64, bands=1)),
        "`mtf`, a search": (mtf("soft", "measure_edges"), growing(1480)),
        "`mtf`, a line": (mtf("line", "measure_line", "line"), growing(64, bands=1)),
        "`mtf`, stars": (mtf("stars", "measure_points", "points"), growing(256, bands=1)),
        "`simulate`": (features.Simulate, growing(1480)),
        "reading": (features.Reading, growing(1480)),
        "writing": (features.Writing, growing(1480)),
        "a training step": (partial(features.TrainingStep, config="unrolled.toml"), growing(80)),
        "`--help`": (features.StartUp, [None]),
    }


def cells(cost):
    return [f"{cost.seconds:.3g}", f"{cost.gib:.2f}"] if cost else ["", ""]


def print_table(chosen, folder):
    headings = ["Feature", "Input", "API (s)", "GiB", "Command (s)", "GiB", "Speed", "PSNR (dB)"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    baselines, growths = {}, {}
    for name, (kind, sizes) in chosen.items():
        costs = {}
        for size in sizes:
            feature = kind(size and Files(folder, size))
            call = feature.call and measuring.of_call(feature.call, feature.truth)
            command = feature.command and measuring.of_command(feature.command)
            costs[size] = [cost for cost in (call, command) if cost]
            if name == BASELINE:
                baselines[size] = call.seconds
            comparable = name.startswith(DECONVOLVERS) and call and size in baselines
            speed = f"{baselines[size] / call.seconds:.1f}" if comparable else ""
            psnr = f"{call.psnr_db:.2f}" if call and call.psnr_db else ""
            row = [name * (size == sizes[0]), str(size or ""), *cells(call), *cells(command)]
            print("|", " | ".join([*row, speed, psnr]), "|", flush=True)
        for usual, large in itertools.permutations(filter(None, sizes), 2):
            if 9 < (ratio := large.values / usual.values) < 11:
                growths[f"{name} at {large}"] = growth(costs[usual], costs[large]) / ratio
    if growths:
        worst = max(growths, key=growths.get)
        print(f"\nOn ten times the input, the steepest rise in time or memory is that of {worst}:")
        print(f"{growths[worst]:.2f} times the input's own.")


def growth(usual, large):
    pairs = zip(usual, large, strict=True)
    return max(max(b.seconds / a.seconds, b.gib / a.gib) for a, b in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    chosen = {n: r for n, r in rows(options.device).items() if any(w in n for w in options.names)}
    with tempfile.TemporaryDirectory() as folder:
        print_table(chosen, folder)

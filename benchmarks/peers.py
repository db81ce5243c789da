"""Other open tools. Those that deconvolve are told the true PSFs and shifts, untimed."""

import numpy as np
import rasterio
import torch
from scipy import fft
from skimage import restoration

import apertura
from apertura.optics.coverage import channel_blurs
from apertura.optics.transfer import frequencies
from benchmarks import inputs

KERNEL_PX = 63
# Each is its method's best on the 300 px input.
WIENER_BALANCE, TIKHONOV_GAMMA, TV_WEIGHT = 0.003, 100.0, 0.0004


def richardson_lucy(files):
    """Ten iterations on one frame: the baseline of speed."""
    kernel = _blurs()[0].psf(31, _shifts_px()[0])[0]
    frame = inputs.read(files.frames[1])
    return lambda: [255 * restoration.richardson_lucy(b / 255, kernel, 10) for b in frame]


def wiener(files):
    frame, kernel = _combined(files)
    return lambda: [255 * restoration.wiener(band, kernel, WIENER_BALANCE) for band in frame]


def tikhonov(files):
    _, frame, physics = _deepinv_problem(files)
    return lambda: 255 * physics().prox_l2(frame, frame, TIKHONOV_GAMMA)[0]


def total_variation(files):
    optim, frame, physics = _deepinv_problem(files)

    def solve():
        prior = optim.TVPrior(n_it_max=5)
        solver = optim.ADMM(optim.L2(), prior, TV_WEIGHT, stepsize=60.0, max_iter=10)
        return 255 * solver(frame, physics(), init=(frame, 0 * frame))[0]

    return solve


def brovey(files):
    """GDAL's, which has to read the files."""

    def source(path, band):
        return f"<SourceFilename>{path}</SourceFilename><SourceBand>{band}</SourceBand>"

    pan, colour = files.pair
    bands = "".join(
        f'<SpectralBand dstBand="{band}">{source(colour, band)}</SpectralBand>'
        for band in range(1, files.size.bands + 1)
    )
    options = f"<NumThreads>ALL_CPUS</NumThreads><PanchroBand>{source(pan, 1)}</PanchroBand>{bands}"
    vrt = (
        '<VRTDataset subClass="VRTPansharpenedDataset">'
        f"<PansharpeningOptions>{options}</PansharpeningOptions></VRTDataset>"
    )

    def sharpen():
        with rasterio.open(vrt) as dataset:
            return dataset.read().astype("float32")

    return sharpen


def gram_schmidt(files):
    """Orthority's, which has to read the files and write one."""
    import orthority

    pair = files.pair

    def sharpen():
        options = {"compress": "deflate", "build_ovw": False, "overwrite": True}
        orthority.PanSharpen(*pair).process(files.output, **options)
        return inputs.read(files.output).astype("float32")

    return sharpen


def registered_median(files):
    """Ten frames, enlarged and aligned to the first by OpenCV's dense flow."""
    import cv2

    frames = [np.moveaxis(inputs.read(path), 0, -1) for path in files.stack]

    def fuse():
        flows = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        large = [cv2.resize(f, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for f in frames]
        greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in large]
        grid = np.dstack(np.indices(greys[0].shape, np.float32)[::-1])
        aligned = [
            cv2.remap(frame, grid + flows.calc(greys[0], grey, None), None, cv2.INTER_CUBIC)
            for frame, grey in zip(large, greys, strict=True)
        ]
        return np.moveaxis(np.median(aligned, 0), -1, 0)

    return fuse


def _deepinv_problem(files):
    if torch.__version__.endswith("+cpu"):
        # deepinv imports torchvision, whose PyPI build finds none of its operators beside this one.
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import deepinv

    frame, kernel = (torch.from_numpy(part).float() for part in _combined(files))
    return (
        deepinv.optim,
        frame[None],
        lambda: deepinv.physics.BlurFFT(frame.shape, kernel[None, None]),
    )


def _combined(files):
    """The one frame, from 0 to 1, that holds all that the three narrow ones do, and its PSF."""
    frames = np.array([inputs.read(path) for path in files.frames[1:]]) / 255
    frames = np.pad(frames, ((0, 0), (0, 0), (64, 64), (64, 64)), "symmetric")
    fy, fx = frequencies(shape := frames.shape[2:])
    ramps = [np.exp(-2j * np.pi * (fy * dy + fx * dx)) for dy, dx in _shifts_px()]
    otfs = np.array([blur.otf(fy, fx) * ramp for blur, ramp in zip(_blurs(), ramps, strict=True)])
    otf = np.sqrt(np.mean(abs(otfs) ** 2, 0))
    frame = fft.irfft2(np.mean(otfs.conj() * fft.rfft2(frames), 0) / (otf + 1e-6), shape)
    kernel = np.roll(fft.irfft2(otf[0], shape), KERNEL_PX // 2, (0, 1))[:KERNEL_PX, :KERNEL_PX]
    return frame[:, 64:-64, 64:-64].astype("f4"), (kernel / kernel.sum()).astype("f4")


def _blurs():
    return channel_blurs(apertura.load_instrument(inputs.OPTICS))[1:]


def _shifts_px():
    """Return the narrow frames' true shifts, which depend on the seed and not on the scene."""
    return apertura.simulate(np.zeros((10, 10)), optics=inputs.OPTICS).shifts_px[1:]

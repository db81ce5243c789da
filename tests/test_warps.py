"""The warped forward model, the weighted solve and registration, against independent truths."""

import numpy as np
import pytest
import torch
from helpers import soften
from scipy import ndimage
from skimage import transform

from apertura.calibration.motion import Motion
from apertura.calibration.registration import Images, register
from apertura.metrics.cpsnr import cpsnr_db
from apertura.model import spectra
from apertura.model.filters import weighted_median
from apertura.model.forward import ForwardModel
from apertura.model.scene import scene_power
from apertura.model.warped import WarpedModel, sampled_transfer
from apertura.model.warps import Flow, Warp
from apertura.optics.kernels import GaussianBlur
from apertura.restoration import weighted
from apertura.restoration.fourier import NormalOperator, Solver


def gaussian(sigma_px, pixel_px=1):
    return GaussianBlur(sigma_px**2 * np.eye(2)[None], pixel_px=pixel_px)


def warped_model(moves, sigmas=(0.4,)):
    transfers = [sampled_transfer(gaussian(sigma), moves.shape[-2:]) for sigma in sigmas]
    return WarpedModel.displaced(transfers, [moves.shape[1] // len(sigmas)] * len(sigmas), moves)


def test_a_wave_is_sampled_where_the_warp_says_with_the_mtf_of_optics_and_pixel():
    moves = torch.rand(1, 2, 2, 20, 24, generator=torch.Generator().manual_seed(0)) - 0.5
    frequency = np.array([3 / 20, 7 / 24])

    def wave(places):
        return np.cos(2 * np.pi * np.tensordot(frequency, places, (0, -3)))

    scene = wave((np.indices((60, 72)) + 0.5) / 3) * np.sinc(frequency / 3).prod()
    frames = warped_model(moves)(spectra.to_spectrum(torch.tensor(scene).float())[None, None])
    mtf = np.exp(-2 * (np.pi * 0.4) ** 2 * frequency @ frequency) * np.sinc(frequency).prod()
    expected = mtf * wave(np.indices((20, 24)) + 0.5 + moves[0].numpy())
    np.testing.assert_allclose(
        frames[0, 0, :, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=0.03
    )  # bilinear aliases


def test_the_adjoint_is_the_transpose_and_carries_gradients():
    torch.manual_seed(0)
    model = warped_model(2 * torch.randn(2, 4, 2, 8, 10), sigmas=(0.3, 0.8))
    scene, frames = torch.randn(2, 3, 24, 30), torch.randn(2, 3, 4, 8, 10, requires_grad=True)
    predicted = model(spectra.to_spectrum(scene))
    product = (spectra.to_image(model.adjoint(frames)) * scene).sum()
    assert product.item() == pytest.approx((predicted * frames).sum().item(), abs=1e-3)
    np.testing.assert_allclose(torch.autograd.grad(product, frames)[0], predicted, atol=1e-4)


@pytest.mark.parametrize("side", [16, 36])
def test_resampling_gives_the_means_over_the_new_pixels(side):
    def means(count):
        wave = np.cos(2 * np.pi * 3 * (np.arange(count) + 0.5) / count + 1) * np.sinc(3 / count)
        return torch.tensor(np.outer(wave, wave))

    found = spectra.to_image(spectra.resampled(spectra.to_spectrum(means(24)), (side, side)))
    np.testing.assert_allclose(found, means(side), atol=1e-9)


def test_warps_compose_and_fill_windows():
    rng = np.random.default_rng(0)
    flow = Flow(rng.normal(0, 0.3, (2, 5, 5)), np.zeros(2), np.full(2, 16))
    tilt = np.eye(3) + rng.normal(0, 1e-4, (3, 3))
    warps = [Warp.similarity(1.1j, (9, 9)), Warp(tilt, flow), Warp.shift(np.array([2, -3]))]
    whole, places = warps[0].after(warps[1]).after(warps[2]), np.indices((21, 30)) + 5.5
    expected = warps[0](warps[1](warps[2](places)))
    np.testing.assert_allclose(whole(places), expected, atol=1e-9)
    np.testing.assert_allclose(whole.of_pixels((5, 5), (21, 30)), expected, atol=0.1)


def test_the_weighted_median_is_numpys():
    rng = np.random.default_rng(0)
    values, votes = rng.normal(size=(2, 7, 50)), rng.random((2, 7, 50))
    expected = np.quantile(values, 0.5, 1, weights=votes, method="inverted_cdf", keepdims=True)
    found = weighted_median(torch.tensor(values), torch.tensor(votes), 1)
    np.testing.assert_allclose(found, expected)
    assert weighted_median(torch.tensor([1.0, 5, 2, 9]), torch.ones(4), 0) == 3.5


@pytest.mark.parametrize("plain", [None, 0, 1])
def test_equivalent_frames_give_the_dense_weighted_posterior(monkeypatch, plain):
    monkeypatch.setattr(weighted, "MAX_STEPS", 200)
    monkeypatch.setattr(weighted, "MIN_PROGRESS", 1e-9)
    torch.manual_seed(0)
    shape, noise = (12, 12), torch.tensor([[0.5], [0.8]])
    blurs = [gaussian(0.6), gaussian(0.3, 2)]
    model = ForwardModel.from_blurs(blurs, [[0, 0], [0.4, -0.7]], [1, 2], shape)
    frames = [torch.randn(1, 12, 12), torch.randn(1, 6, 6)]
    weights = [(torch.rand_like(frame) * 1.5 - 0.2).clamp(0, 1) for frame in frames]
    if plain is not None:
        weights[plain].fill_(1)

    basis = torch.eye(144).view(144, 1, 12, 12)
    matrix = torch.cat([part.flatten(1) for part in model(basis)], 1).T.double()
    power = scene_power(*spectra.frequencies_of(model.transfers[0]))
    prior = spectra.to_image(spectra.to_spectrum(basis) / power).flatten(1).double()
    precision = torch.cat([(w / s**2).flatten() for w, s in zip(weights, noise, strict=True)])
    measured = torch.cat([frame.flatten() for frame in frames]).double()
    expected = torch.linalg.solve(
        matrix.T @ (precision[:, None] * matrix) + prior, matrix.T @ (precision * measured)
    )

    tile = list(map(weighted.Observation, frames, [None if w.min() == 1 else w for w in weights]))
    equivalent = weighted.WeightedSolver(model, noise).equivalent_frames(tile)
    operator = NormalOperator(model, noise)
    found = spectra.to_image(Solver(operator, power).correction(operator.whiten(equivalent)))
    np.testing.assert_allclose(found.flatten(), expected, atol=2e-3)


def test_each_frame_gets_the_simplest_warp_that_it_needs(land):
    places = np.indices((190, 190)) + 0.5
    tilt = transform.ProjectiveTransform([[1.01, 0.02, -3], [-0.015, 1, 2], [8e-5, -5e-5, 1]])
    ripple = 0.6 * np.sin(places[::-1] / 18)
    # Where each frame's pixels look, in the first one's.
    looks = [places, places + np.array([1.3, -2.6])[:, None, None], Warp(tilt.params)(places)]
    looks.append(places + ripple)
    soft = soften(land, 1.0, noise=0)[0]
    frames = np.array([ndimage.map_coordinates(soft, 2 * at - 0.5, mode="reflect") for at in looks])
    values = torch.tensor(np.random.default_rng(0).normal(frames, 1)).float()[:, None]
    found = register(Images(values, torch.ones_like(values), np.zeros((1, 2))), torch.eye(4)[0])
    assert found.motions == [Motion.SHIFT, Motion.SHIFT, Motion.HOMOGRAPHY, Motion.FLOW]
    for warp, window_spectra, most in zip(found.warps, looks, (1e-6, 0.02, 0.03, 0.1), strict=True):
        assert np.sqrt(np.mean((warp(window_spectra) - places)[:, 10:-10, 10:-10] ** 2)) < most


def test_cpsnr_ignores_bias_whole_shifts_and_hidden_pixels():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 1000, (1, 206, 206))
    image = np.roll(truth, (2, -3), (1, 2)) + 50 + rng.normal(0, 10, truth.shape)
    image[:, :40] = 0
    truth[:, :45] = np.nan
    assert cpsnr_db(image, truth, 1000) == pytest.approx(40, abs=0.1)

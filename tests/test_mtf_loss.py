import numpy as np
import pytest
import torch
from slanted import SHAPES, System, airy, gaussian, noisy

from apertura import InputError, MTFLoss, measure_edge

FITS = ["spline", "bessel"]


def batch(*images):
    return torch.from_numpy(np.stack(images))[:, None]


@pytest.mark.parametrize("direction", range(6))
@pytest.mark.parametrize(
    ("fit", "model", "optics"),
    [
        ("spline", "adaptive", gaussian(0.6)),
        ("spline", "adaptive", airy(1)),
        ("spline", "adaptive", SHAPES["unsharp mask"]),
        ("bessel", "bessel", gaussian(0.8)),
    ],
)
def test_curve_agrees_with_measure_edge(direction, fit, model, optics):
    image, loss = System(optics, 30 * direction + 5).image(48), MTFLoss(fit)
    curves, edge = loss.curves(batch(image), batch(image))[0], measure_edge(image, model=model)
    assert curves[:, 0].isnan().tolist() == [index != direction for index in range(6)]
    expected = np.interp(loss.frequencies, edge.frequencies, edge.mtf)
    np.testing.assert_allclose(curves[direction], expected, atol=0.02)


def test_loss_is_the_distance_between_true_curves_summed_over_directions():
    sharp, soft = ([System(gaussian(s), angle) for angle in (5, 65)] for s in (0.5, 1.2))
    output, target = (batch(np.hstack([s.image(48) for s in pair])) for pair in (soft, sharp))
    f = MTFLoss().frequencies.numpy()
    distances = [
        np.sqrt(np.mean((a.otf(f) - b.otf(f)) ** 2)) for a, b in zip(sharp, soft, strict=True)
    ]
    assert MTFLoss()(output, target).item() == pytest.approx(sum(distances), rel=0.02)


@pytest.mark.parametrize("fit", FITS)
def test_gradient(fit):
    target = batch(System(gaussian(0.6), 35).image(24))
    output = batch(noisy(System(gaussian(1), 35).image(24))).requires_grad_()
    assert MTFLoss(fit)(output, target) > 0.1
    assert torch.autograd.gradcheck(MTFLoss(fit), (output, target), fast_mode=True)


@pytest.mark.parametrize("fit", FITS)
def test_degenerate_images_give_finite_gradients(fit):
    edge, flat = System().image(32), np.zeros((32, 32))
    for output, target, is_zero in [
        (edge, edge, True),
        (edge, flat, True),
        (edge, noisy(flat), True),
        (flat, edge, False),
    ]:
        pixels = batch(output).float().requires_grad_()
        loss = MTFLoss(fit)(pixels, batch(target).float())
        loss.backward()
        assert (loss.item() == 0) == is_zero
        assert pixels.grad.isfinite().all()


def test_images_too_small_for_a_patch_are_refused():
    with pytest.raises(InputError, match="at least 21 px"):
        MTFLoss()(torch.zeros(1, 1, 16, 16), torch.zeros(1, 1, 16, 16))

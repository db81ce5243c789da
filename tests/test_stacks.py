"""Stacks through the API, on frames that were made without the product's forward model."""

import numpy as np
import pytest
import xarray
from helpers import psnr, read, soften, stack_of
from scipy import ndimage

from apertura import InputError, restore, simulate, simulate_stack
from apertura.pipeline import stack_solver

WIENER = {"method": "wiener", "scale": 2}


@pytest.fixture(scope="module")
def truth(terrain):
    return terrain[:, 30:222, 30:222]


@pytest.fixture(scope="module")
def frames(terrain):
    return stack_of(terrain, 8)


@pytest.fixture(scope="module")
def fused(frames):
    return restore(frames, **WIENER)


def under_a_cloud(frame, row, column):
    y, x = np.indices(frame.shape[1:])
    cloud = np.minimum(2 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 200), 1)
    return frame + cloud * (250 - frame)


@pytest.mark.parametrize("options", [{}, {"weights": "stack"}, {"method": "wiener"}], ids=str)
def test_a_stack_beats_one_frame_even_if_it_wobbles(terrain, frames, truth, options):
    alone = psnr(restore(frames[:1], scale=2).image, truth)
    steady, wobbling = (restore(f, scale=2, **options) for f in (frames, stack_of(terrain, 8, 0.8)))
    assert psnr(steady.image, truth) > alone + 1.5
    assert psnr(wobbling.image, truth) - alone > 0.75 * (psnr(steady.image, truth) - alone)
    assert (set(steady.figures["warps"]), wobbling.figures["warps"][1]) == ({"shift"}, "flow")


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
@pytest.mark.parametrize("weights", ["unrolled", "stack"])
def test_every_scale_lies_where_the_first_frame_does(frames, scale, weights):
    image = restore(frames[:4], scale=scale, weights=weights).image
    assert image.shape == (1, 96 * scale, 96 * scale)
    back = ndimage.gaussian_filter(image.reshape(96, scale, 96, scale).mean((1, 3)), 1.5)
    assert np.std(back - ndimage.gaussian_filter(frames[0][0], 1.5)) < 1


def test_noise_gains_and_shares_are_measured(frames):
    gains = np.linspace(1, 8, 8)
    result = restore([g * f - 40 * g**2 for g, f in zip(gains, frames, strict=True)], **WIENER)
    np.testing.assert_allclose(result.calibration.gains[:, 0], gains, rtol=0.02)
    np.testing.assert_allclose(result.noise_sigma / gains, 2, rtol=0.2)
    assert result.weight_shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(result.weight_shares[1:], 1 / 8, atol=0.03)


@pytest.mark.parametrize("blob_px", [0.3, 4])
@pytest.mark.parametrize("optics", [None, "hwang2023"])
def test_declared_masks_do_not_pass_for_noise(terrain, frames, optics, blob_px):
    if optics:
        frames = simulate(terrain, optics=optics, noise_sigma=2).frames
    rng, masked = np.random.default_rng(0), []
    for frame in frames:
        field = ndimage.gaussian_filter(rng.normal(size=frame.shape), blob_px)
        masked.append(np.where(field > np.quantile(field, 0.91), np.nan, frame))
    result = restore(masked, optics=optics, method="wiener")
    np.testing.assert_allclose(result.noise_sigma[1:], 2, rtol=0.25)


def test_clouds_cost_little_whichever_frames_they_are_in(frames, fused, truth):
    spots = [(20, 25), (70, 30), (45, 60), (75, 75)]
    for first in (0, 4):
        cloudy = list(frames)
        for index, spot in enumerate(spots, first):
            cloudy[index] = under_a_cloud(frames[index], *spot)
        image = restore(cloudy, **WIENER).image
        assert psnr(image, truth) > psnr(fused.image, truth) - 0.7
        assert abs(ndimage.gaussian_filter(image - fused.image, 3)).max() < 4


def test_the_output_has_the_references_position_and_light(frames, fused):
    haze = 10 * np.sin(np.arange(96) / 30)
    lit = [f + (index - 3.5) / 2 * haze for index, f in enumerate(frames)]
    lit[2] = 2 * lit[2] + 30
    result = restore(lit, reference=3, **WIENER)
    np.testing.assert_allclose(result.shifts_px, fused.shifts_px - fused.shifts_px[2], atol=0.1)
    back = result.image.reshape(96, 2, 96, 2).mean((1, 3))
    assert np.std(ndimage.gaussian_filter(back - lit[2][0], 3)) < 1.5


def test_the_consensus_does_not_depend_on_the_order(frames):
    forward, backward = (restore(f, reference="Mean", **WIENER) for f in (frames, frames[::-1]))
    np.testing.assert_allclose(forward.image, backward.image, atol=0.5)
    assert abs(np.median(forward.shifts_px, 0)).max() < 0.3


def test_useless_frames_are_named_and_change_nothing(frames, fused, ground):
    overcast = np.random.default_rng(0).normal(240, 2, frames[0].shape)
    junk = [overcast, np.nan * overcast, ground[:, :100, 100:190], np.zeros_like(overcast)]
    result = restore([*junk, *frames], **WIENER)
    for reason, words in zip(result.left_out, ["overcast", "missing", "same ground"], strict=False):
        assert words in reason
    assert result.left_out[3]
    assert result.left_out[4:] == [None] * 8
    np.testing.assert_array_equal(result.image, fused.image)
    assert (result.weight_shares[:4].tolist(), result.figures["gains"][0]) == ([0] * 4, None)


def test_a_clipped_overcast_frame_does_not_make_the_stack_pass_for_codes(frames, fused):
    clipped = np.random.default_rng(0).normal(256, 1.5, frames[0].shape).round().clip(0, 255)
    result = restore([clipped, *frames], **WIENER)
    assert result.left_out[0]
    np.testing.assert_array_equal(result.image, fused.image)


def test_one_usable_frame_is_restored_alone(frames):
    result = restore([np.nan * frames[0], frames[1]], scale=2)
    np.testing.assert_array_equal(result.image, restore(frames[1:2], scale=2).image)
    assert result.weight_shares.tolist() == [0, 1]


def test_of_two_frames_the_reference_prevails(frames):
    changed = frames[1].copy()
    changed[:, 40:50, 40:60] += 80
    clean, image = (restore([frames[0], f], **WIENER).image for f in (frames[1], changed))
    assert abs(ndimage.gaussian_filter(image - clean, 3)).max() < 4


def test_ground_that_no_frame_saw_is_nan(frames):
    holed = [frame.copy() for frame in frames[:3]]
    for frame in holed:
        frame[:, 30:60, 30:60] = np.nan
    holed[0][:, :10] = np.nan
    missing = np.isnan(restore(holed, scale=2).image[0])
    assert missing[70:110, 70:110].all()
    assert not missing[4:50, 10:-10].any()


def test_bands_gain_from_each_other_and_keep_their_units(scene):
    bands = np.concatenate([scene, 100.0 * scene[:2] + 5000]).astype(float)
    drawn = simulate_stack(bands[:, :128, :128], frames=5, noise_sigma=2, cloud_share=0)
    for options in ({}, {"weights": "stack"}):
        image = restore(drawn.frames, scale=2, **options).image
        enlarged = drawn.frames[0].repeat(2, 1).repeat(2, 2)
        before, after = (np.std(part - drawn.truth, (1, 2)) for part in (enlarged, image))
        assert (after < 0.7 * before).all()


def test_like_bands_are_found_however_far_apart_they_are_stored(scene):
    one, other = scene[1, :96, :96], scene[1, 100:196, 130:226].T
    drawn = simulate_stack(np.array([one, other] * 3), frames=4, noise_sigma=1, cloud_share=0)
    found = restore(drawn.frames, method="wiener").calibration.band_correlation
    np.testing.assert_allclose(found, np.tile(np.eye(2), (3, 3)), atol=0.25)


def test_tiles_that_register_for_themselves_agree_with_the_whole(terrain, truth, monkeypatch):
    wobbling = stack_of(terrain, 6, 0.8)
    whole = restore(wobbling, **WIENER).image
    monkeypatch.setattr("apertura.calibration.overview.MAX_PIXELS", 20_000)
    monkeypatch.setattr(stack_solver, "CORE_CELLS", (48, 48))
    assert psnr(restore(wobbling, **WIENER).image, truth) > psnr(whole, truth) - 0.15


def test_two_hundred_frames_beat_eight(terrain):
    many, truth = [f[:, :48, :48] for f in stack_of(terrain, 200)], terrain[:, 30:126, 30:126]
    kernel = soften(np.pad([[[1]]], ((0, 0), (7, 7), (7, 7))), 0.7, noise=0)
    few, every = (restore(f, psfs=[kernel], scale=2).image for f in (many[:8], many))
    assert psnr(every, truth) > psnr(few, truth) + 1
    with pytest.raises(InputError, match="from 1 to 200"):
        restore([*many, many[0]])


def test_a_data_array_with_dates_is_a_stack(frames, fused):
    dates = np.datetime64("2020-01-01", "ns") + np.arange(8) * np.timedelta64(5, "D")
    coords = {"acquired": dates, "y": 900 - 10 * np.arange(96.0), "x": 10 * np.arange(96.0)}
    array = xarray.DataArray(np.concatenate(frames), coords, list(coords)).transpose("y", ...)
    image = restore(array, **WIENER).image
    assert (image.dims, image.x[0], image.y[0]) == (("y", "x"), -2.5, 902.5)
    np.testing.assert_allclose(image, fused.image[0], atol=0.5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: [f[0], f[1][:, ::-1]], {}, "Frame 2 does not show the same ground as Frame 1"),
        (lambda f: [np.nan * f[0]] * 2, {}, "Every pixel of every frame is missing"),
        (lambda f: [np.nan * f[0], *f], {"reference": 1}, "Frame 1 cannot be the reference"),
        (list, {"reference": 9}, "number from 1 to 8"),
        (list, {"reference": "last"}, "first, mean"),
        (list, {"reference": "mean", "psfs": [np.ones((3, 3))] * 8}, "follows the first frame"),
        (lambda f: f[:1], {"weights": "stack"}, "weights for stacks"),
        (lambda f: [f[0], np.concatenate(f[:2])], {}, "Frame 2 has 2 band"),
        (lambda f: [a[:, :20, :20] for a in f], {}, "too small"),
    ],
)
def test_bad_input_is_named(frames, change, options, message):
    with pytest.raises(InputError, match=message):
        restore(change(frames), **options)


def test_real_dates_fuse_with_no_barcode_and_no_dark_pits(real_data):
    dates = [read(path) for path in sorted(real_data.glob("awkward/sentinel2_date*.tif"))]
    result = restore(dates, scale=2)
    assert [bool(reason) for reason in result.left_out] == [True, True, False, False, False]
    low, high = np.min(dates[2:], (0, 2, 3)), np.max(dates[2:], (0, 2, 3))
    assert (result.image.min((1, 2)) > low - 0.08 * (high - low)).all()
    back = result.image.reshape(4, 100, 2, 100, 2).mean((2, 4)) - dates[2]
    rim = np.pad(np.zeros((96, 96), bool), 2, constant_values=True)
    assert back[:, rim].std() < 2 * back[:, ~rim].std()


def test_softer_frames_get_their_own_blur_and_do_no_harm(frames, truth):
    rng = np.random.default_rng(0)
    softer = [rng.normal(ndimage.gaussian_filter(f, (0, 1, 1)), 2) for f in frames[3:5]]
    sharp, mixed = (restore(f, scale=2) for f in (frames[:3], [*frames[:3], *softer]))
    assert mixed.figures["sigma_px"][4] > 2 * mixed.figures["sigma_px"][0]
    assert psnr(mixed.image, truth) > psnr(sharp.image, truth) - 0.1

"""`apertura.pansharpen`, on pairs whose ground and cameras are known."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
import xarray
from helpers import read, soften
from pairs import PAN_WEIGHTS, coarse_of, colour_ground, mtf_nyquist, pan_of, rms
from scipy import ndimage
from skimage import data, transform

from apertura import InputError, pansharpen
from apertura.model.validation import as_sources
from apertura.pipeline import band_solver
from apertura.pipeline.pansharpening import BandPlan

GROUND = colour_ground(256)
PAN, COARSE = pan_of(GROUND), coarse_of(GROUND)
both_methods = pytest.mark.parametrize("method", ["wiener", "learned"])


def enlarged(coarse, side=256):
    return transform.resize(coarse, (len(coarse), side, side), order=3)


def figures(result, name):
    return np.array([getattr(band, name) for band in result.calibration.bands])


@pytest.mark.parametrize(("sigma", "shift"), [(0.3, (0.4, -0.9)), (0.5, (-9.3, 6.6))])
def test_the_camera_is_measured_from_the_pair(sigma, shift):
    result = pansharpen(PAN, coarse_of(GROUND, 4, sigma, shift, noise=8), method="wiener")
    np.testing.assert_allclose(figures(result, "shift_px"), [shift] * 3, atol=0.05)
    np.testing.assert_allclose(figures(result, "mtf_nyquist"), mtf_nyquist(4, sigma), atol=0.03)
    np.testing.assert_allclose(figures(result, "spectral_weights")[:, 0], PAN_WEIGHTS, atol=0.1)
    assert result.verdict == "good"


def test_the_coarse_frame_is_not_kept_after_the_call():
    coarse = COARSE.copy()
    kept = weakref.ref(coarse)
    pansharpen(PAN, coarse, method="wiener")
    del coarse
    gc.collect()
    assert kept() is None


def test_each_bands_noise_is_measured():
    noise = np.reshape([20, 10, 30], (3, 1, 1))
    result = pansharpen(PAN, coarse_of(GROUND, 2, noise=noise), method="wiener")
    np.testing.assert_allclose(figures(result, "noise_sigma"), noise.ravel(), rtol=0.2)


def test_each_band_has_its_own_offset_and_blur():
    cameras = [(0.35, (0, 0)), (0.35, (0, 0)), (0.55, (1.5, -1))]
    frames = [coarse_of(band[None], 4, *own) for band, own in zip(GROUND, cameras, strict=True)]
    result = pansharpen(PAN, frames, method="wiener")
    np.testing.assert_allclose(result.band_offsets_px, [shift for _, shift in cameras], atol=0.15)
    expected = [[mtf_nyquist(4, sigma)] * 2 for sigma, _ in cameras]
    np.testing.assert_allclose(figures(result, "mtf_nyquist"), expected, atol=0.05)


def test_a_slow_warp_is_undone():
    rows, columns = np.indices((256, 256))
    places = rows + 2 * np.sin(columns / 70), columns + 0.01 * rows
    warped = np.array([ndimage.map_coordinates(b, places, order=5, mode="reflect") for b in GROUND])
    coarse = coarse_of(warped, 2)
    (grid,) = BandPlan.of("wiener").solver(as_sources([PAN, coarse])).grids
    assert rms(2 * grid.found.coarse.warp(np.add(places, 0.5)) - 0.5 - (rows, columns)) < 0.2
    image = pansharpen(PAN, coarse, method="wiener").image
    assert rms(image - GROUND) < 0.25 * rms(warped - GROUND)


@both_methods
@pytest.mark.parametrize("ratio", [1, 1.5, 2, 2.5, 3, 6, 8])
def test_every_ratio_is_far_better_than_interpolation(ratio, method):
    ground = GROUND[:, :240, :240] if ratio > 3 else GROUND[:, :120, :120]
    coarse = coarse_of(ground, ratio, 0.4 if ratio > 1 else 1)
    result = pansharpen(pan_of(ground), coarse, method=method)
    assert result.calibration.bands[0].ratio == ratio
    assert rms(result.image - ground) < 0.4 * rms(enlarged(coarse, len(ground.T)) - ground)


@both_methods
@pytest.mark.parametrize("ratio", [2, 4])
def test_the_coarse_frame_comes_back_within_its_noise(ratio, method):
    coarse = coarse_of(GROUND, ratio, shift=(1, -2), noise=10)
    image = pansharpen(PAN, coarse, method=method).image
    assert rms(coarse_of(image, ratio, shift=(1, -2)) - coarse, 4) < 10
    np.testing.assert_allclose(image.mean((1, 2)), GROUND.mean((1, 2)), rtol=1e-3)


def test_the_network_improves_on_the_regression_with_the_blurs_of_real_cameras():
    truth, fine = soften(GROUND, 0.4, noise=0), soften(PAN, 0.6, noise=0)
    coarse = coarse_of(truth)
    learned, plain = (pansharpen(fine, coarse, method=m).image for m in ("learned", "wiener"))
    assert rms(learned - truth) < 0.95 * rms(plain - truth)


@both_methods
def test_an_unrelated_band_is_deblurred_alone_and_borrows_no_texture(method):
    other = transform.downscale_local_mean(data.camera(), 2)[None] * 4
    own = coarse_of(other)
    result = pansharpen(PAN, [COARSE, own], method=method)
    finest = (image - ndimage.gaussian_filter(image, 1.5) for image in (result.image[3], PAN[0]))
    assert abs(np.corrcoef(*map(np.ravel, finest))[0, 1]) < 0.03
    assert rms(result.image[3] - other) < 0.95 * rms(enlarged(own) - other)
    assert result.reasons[1].startswith("Band 4: The fine frame shows none")


def test_blank_bands_and_bands_of_classes_spoil_no_others():
    further = np.vstack([0 * COARSE[:1] + 5, 4.0 * (COARSE[:1] > 1800)])
    image = pansharpen(np.vstack([PAN, 0 * PAN]), [COARSE, further], method="wiener").image
    plain = pansharpen(PAN, COARSE, method="wiener").image
    assert rms(image[:3] - GROUND) < 1.05 * rms(plain - GROUND)
    np.testing.assert_array_equal(image[3], 5)


@pytest.mark.parametrize(("ratio", "sigma", "noise"), [(1, 0, 1), (2, 0.4, 3), (4, 0.4, 6)])
def test_the_network_keeps_to_a_band_that_the_fine_frame_explains_fully(ratio, sigma, noise):
    coarse = coarse_of(PAN, ratio, sigma, noise=noise)
    result = pansharpen(PAN, coarse)
    assert result.verdict == "good"
    assert rms(coarse_of(result.image, ratio, sigma) - coarse, 4) < 1.2 * noise


@both_methods
def test_a_moving_car_leaves_no_coloured_ghost(method):
    """The result shows it where the coarse frame saw it, and the road where the fine one did."""
    road = GROUND.copy()
    road[:, 100:150, 60:200] = 1200 + 0.1 * (road[:, 100:150, 60:200] - 1200)
    early, late = road.copy(), road.copy()
    early[:, 120:126, 90:102] = late[:, 120:126, 150:162] = [[[4000]], [[2500]], [[1500]]]
    image = pansharpen(pan_of(early), coarse_of(late), method=method).image
    assert abs(image - road)[:, 112:134, 82:110].max() < 0.1 * (2500 - 1200)
    assert image[0, 121:125, 152:160].mean() > 3400


def test_several_fine_bands_sharpen_frames_of_two_ratios_in_the_order_given():
    ground = GROUND[:, :240, :240]
    bands = np.tensordot([[0.6, 0.4, 0], [1.5, 0, -0.7], [0, 0.3, 0.7]], ground, 1)
    frames = [coarse_of(band[None], ratio) for band, ratio in zip(bands, (2, 6, 2), strict=True)]
    result = pansharpen(ground, frames, method="wiener")
    assert figures(result, "ratio").tolist() == [2, 6, 2]
    for image, band in zip(result.image, bands, strict=True):
        assert rms(image - band) < 0.05 * band.std()


@both_methods
def test_gain_and_offset_change_nothing(method):
    gains, offsets = np.reshape([1e-4, 3, 50], (3, 1, 1)), np.reshape([0.2, -9e3, 0], (3, 1, 1))
    plain = pansharpen(PAN, COARSE, method=method).image
    scaled = pansharpen(PAN / 977 + 5, COARSE * gains + offsets, method=method).image
    assert rms((scaled - offsets) / gains - plain) < 0.02 * rms(plain - GROUND)


@both_methods
def test_gaps_stay_where_they_are_and_spoil_nothing_around_them(method):
    fine, coarse = PAN.copy(), COARSE.copy()
    fine[:, 160:200, 40:90] = coarse[1, 10:20, 30:45] = np.nan
    whole = pansharpen(PAN, COARSE, method=method).image
    image = pansharpen(fine, np.ma.masked_invalid(coarse), method=method).image
    np.testing.assert_array_equal(np.isnan(image), np.isnan(coarse).repeat(4, 1).repeat(4, 2))
    seen = np.isfinite(image + fine)
    assert (image - GROUND)[seen].std() < 1.15 * (whole - GROUND)[seen].std()
    unguided = np.s_[:, 160:200, 40:90]
    assert (image - GROUND)[unguided].std() < (enlarged(COARSE) - GROUND)[unguided].std()


@both_methods
def test_tiles_leave_no_seams(method, monkeypatch):
    whole = pansharpen(PAN, COARSE, method=method).image
    monkeypatch.setattr(band_solver, "CORE_RANGE_PX", (100, 100))
    tiled = pansharpen(PAN, COARSE, method=method).image
    assert 0 < np.sqrt(np.mean((tiled - whole) ** 2, (0, 1))).max() < 0.25 * rms(whole - GROUND)


def test_deblur_undoes_the_fine_frames_blur_too():
    ground = GROUND[:, :160, :160]
    fine, coarse = soften(pan_of(ground), 1.0), coarse_of(ground, sigma=0.45)
    plain, sharp = (pansharpen(fine, coarse, deblur=on).image for on in (False, True))
    assert rms(sharp - ground) < 0.85 * rms(plain - ground)


def test_the_solver_can_be_sent_to_a_worker():
    plan = BandPlan.of("wiener", deblur=True, copied={0: 0})
    solver = plan.solver(as_sources([soften(PAN[:, :112, :112], 1.0), COARSE[:, :28, :28]]))
    tiles = (one.solve(solver.typical) for one in (solver, pickle.loads(pickle.dumps(solver))))
    np.testing.assert_array_equal(*(tile.image for tile in tiles))


def test_data_arrays_are_placed_by_their_coordinates_and_keep_their_labels():
    def labelled(values, metres, start, bands, **attrs):
        y, x = (start + metres * (np.arange(n) + 0.5) for n in values.shape[1:])
        return xarray.DataArray(values, {"band": bands, "y": -y, "x": x}, attrs=attrs)

    fine = labelled(PAN[:, 30:230, 30:230], 1, 30, ["pan"], units="counts")
    red = labelled(COARSE[:1], 4, 0, ["r"], units="radiance", long_name="red")
    rest = labelled(COARSE[1:], 4, 0, ["g", "b"], units="radiance", long_name=("green", "blue"))
    whole, inner = pansharpen(PAN, COARSE, method="wiener").image - GROUND, np.s_[:, 30:230, 30:230]
    with torch.autocast("cpu"):
        image = pansharpen(fine, [red, rest], method="wiener").image
        assert image.chunks and np.std(image.to_numpy() - GROUND[inner]) < 1.15 * whole[inner].std()
    assert image.band.to_numpy().tolist() == ["r", "g", "b"]
    assert (image.units, image.long_name) == ("radiance", ("red", "green", "blue"))
    np.testing.assert_allclose([image.y, image.x], [fine.y, fine.x])


@pytest.mark.parametrize(
    ("fine", "coarse", "options", "message"),
    [
        (COARSE, PAN, {}, "Give the fine frame first"),
        (PAN, COARSE[:, ::-1], {}, "same ground"),
        (0 * PAN, COARSE, {}, "same ground"),
        (PAN, np.nan * COARSE, {}, "all missing"),
        (PAN, coarse_of(GROUND, 10), {}, "past the limit of 8"),
        (PAN, COARSE[:, :40], {}, "do not cover one area"),
        (PAN[:, :64, :64], COARSE[:, :16, :16], {}, "at least 24"),
        (PAN, [], {}, "no coarse frame"),
        (PAN.repeat(17, 0), COARSE, {}, "at most 16"),
        (PAN, COARSE, {"method": "brovey"}, "no method 'brovey'"),
        (PAN, COARSE, {"method": "wiener", "weights": "bands"}, "has no weights"),
        (PAN, COARSE, {"weights": "unrolled"}, "bands"),
    ],
)
def test_bad_pairs_are_refused(fine, coarse, options, message):
    with pytest.raises(InputError, match=message):
        pansharpen(fine, coarse, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@both_methods
def test_the_gpu_agrees_with_the_cpu(method):
    cpu, gpu = (pansharpen(PAN, COARSE, method=method, device=d).image for d in ("cpu", "cuda"))
    assert rms(gpu - cpu) < 0.05 * rms(cpu - GROUND)


def test_a_real_pair_is_registered_and_other_ground_is_refused(real_data):
    fine, coarse, other = (
        read(real_data / f"bands/urban_{name}.tif") for name in ("a_fine", "a_coarse", "b_coarse")
    )
    plan = BandPlan.of("wiener")
    first, moved = (
        plan.solver(as_sources([fine[:, :1000, :1000], coarse[:, n : 250 + n, :250]])).calibration
        for n in (0, 3)
    )
    np.testing.assert_allclose(first.shifts_px[1] - moved.shifts_px[1], (12, 0), atol=0.1)
    with pytest.raises(InputError, match="same ground"):
        pansharpen(fine, other)

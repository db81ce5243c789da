import numpy as np
import pytest
from skimage import data
from slanted import CORE, SHAPES, System, airy, gaussian, noisy, obscured, star_field

from apertura import (
    InputError,
    bayer_planes,
    estimate_psf,
    measure_line,
    measure_lines,
    measure_points,
)

CAMERA = System(obscured(0.8, 0.3))
NYQUIST = CAMERA.figures()["mtf_nyquist"]
STARS = star_field(count=15, side=200)


def counted(expected):
    return np.random.default_rng(0).poisson(expected)


def holds(response, truth):
    return response.mtf_nyquist_interval[0] <= truth <= response.mtf_nyquist_interval[1]


@pytest.mark.parametrize("width_px", [0.4, 1.5, 3])
@pytest.mark.parametrize("name", ["gaussian", "diffraction", "unsharp mask", "charge trail"])
def test_a_clean_line_of_known_width_gives_the_true_curve(name, width_px):
    system = System(SHAPES[name], 101)
    line = measure_line(system.line(width_px), width_px)
    f = line.frequencies[:101]
    np.testing.assert_allclose(line.mtf[:101], abs(system.otf(f)), atol=0.015)
    assert line.direction == "across rows"


def test_a_dark_line_between_unlike_sides():
    line = measure_line(noisy(1 - CAMERA.line(1) + 0.1 * CAMERA.image(), 200), 1)
    assert line.contrast < 0
    assert line.mtf_nyquist == pytest.approx(NYQUIST, abs=0.01)


@pytest.mark.parametrize(("width_px", "error"), [(0.7, 0.1), (1.5, 0.16), (2.5, 0.02), (3, 0.02)])
def test_a_fitted_width_is_in_the_intervals(width_px, error):
    line = measure_line(noisy(CAMERA.line(width_px), 200))
    assert line.width_px_interval[0] - 0.01 < width_px < line.width_px_interval[1] + 0.01
    assert holds(line, NYQUIST)
    assert line.mtf_nyquist == pytest.approx(NYQUIST, abs=error)


def test_a_bridge_is_found_beside_the_shore():
    image = noisy(CAMERA.line(1.2, 400))
    image[:, :100] = data.grass()[:400, :100] / 255
    (group,) = measure_lines(image, width_px=1.2).combined.values()
    assert group.figures["mtf_nyquist"].value == pytest.approx(NYQUIST, abs=0.008)
    assert measure_line(image, 1.2).mtf_nyquist == pytest.approx(NYQUIST, abs=0.015)


def test_a_psf_from_lines():
    psf = estimate_psf(noisy(System(gaussian(0.6)).line(3, 128), 200), method="lines")
    assert psf.sigma_px == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    ("image", "width_px", "cause"),
    [
        (CAMERA.line(2), 2, "too wide"),
        (CAMERA.line(4), None, "too wide"),
        (CAMERA.line(1), 3, "cannot be 3 px wide"),
        (CAMERA.line(1), 1.78, "Check its width"),
        (CAMERA.line(1), -1, "above 0"),
        (CAMERA.line(1).clip(0, 0.35), 1, "clipped"),
        (CAMERA.image(), 1, "--target edge"),
        (System(normal_deg=0).line(1), 1, "from the rows or columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_lines_are_refused_with_their_cause(image, width_px, cause):
    with pytest.raises(InputError, match=cause):
        measure_line(image, width_px)


@pytest.mark.parametrize("optics", [gaussian(0.3), airy(1), CAMERA.optics], ids=["g", "a", "o"])
def test_undersampled_stars(optics):
    points = measure_points(counted(star_field(optics, 20)))
    assert holds(points, System(optics, 0).figures()["mtf_nyquist"])
    assert np.ptp(points.mtf_nyquist_interval) < 0.025


def test_each_axis_has_its_own_figures_and_their_mean_leads():
    points = measure_points(counted(star_field(count=15, side=200, smear_px=1.2)))
    sharp = System(CORE, 0).figures()["mtf_nyquist"]
    found = [axis.mtf_nyquist for axis in (points.along_rows, points.across_rows)]
    assert found == pytest.approx([sharp * np.sinc(0.6), sharp], abs=0.008)
    assert points.mtf_nyquist == pytest.approx(np.mean(found))


def test_saturated_stars_and_hot_pixels_are_left_out():
    image = counted(STARS).clip(0, 9000)
    image[5, 100] = 8000
    points = measure_points(image)
    assert {"saturated", "a hot pixel"} <= {fault for _, fault in points.rejected}
    assert holds(points, System(CORE, 0).figures()["mtf_nyquist"])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (counted(STARS).clip(0, 700), "saturated"),
        (counted(STARS).clip(0, 700) * noisy(np.ones_like(STARS), 60), "saturated"),  # flat-fielded
        (counted(star_field(count=600, side=160)), "crowded"),
        (counted(200 + 9000 * (np.indices((200, 200)) % 40 == 20).all(0)), "hot pixels"),
        (counted(np.full((64, 64), 200)), "No point"),
        (data.camera(), "too wide"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_points_are_refused_with_their_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        measure_points(image)


@pytest.mark.parametrize(
    ("band", "sigma", "remedy"), [(1, 0.5, "edge, or the mosaic's green"), (2, 0.3, r"edge\.")]
)
def test_stars_too_sharp_for_a_colour_of_a_mosaic_are_refused(band, sigma, remedy):
    planes = bayer_planes(counted(star_field(gaussian(sigma), 20, 240)), "RGGB")
    with pytest.raises(InputError, match=f"too sharp.*{remedy}"):
        measure_points(planes, band=band)


@pytest.mark.parametrize(("band", "sigma"), [(1, 0.8), (2, 0.5)])
def test_softer_stars_are_measured_in_a_colour_of_a_mosaic(band, sigma):
    planes = bayer_planes(counted(star_field(gaussian(sigma), 20, 240)), "RGGB")
    truth = System(gaussian(sigma), 0).figures()
    points = measure_points(planes, band=band)
    assert holds(points, truth["mtf_nyquist"])
    assert points.mtf50 == pytest.approx(truth["mtf50"], rel=0.03)


def test_the_blind_psf_of_a_star_field_comes_from_its_stars():
    psf = estimate_psf(counted(star_field(gaussian(1.2), 15)), scale=2)
    assert psf.sigma_px == pytest.approx(2.4, rel=0.01)
    assert 0 < psf.doubt_px < 0.03

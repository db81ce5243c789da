import hcipy
import numpy as np
import pytest
from helpers import channel, circle, instrument, rectangle
from scipy import special

from apertura import load_instrument
from apertura.optics.transfer import OpticalBlur
from apertura.optics.zernike import zernike

FY, FX = np.meshgrid(*[np.linspace(-0.4, 0.4, 41)] * 2, indexing="ij")
ANNULUS = {"shape": "annulus", "diameter_mm": 120, "inner_diameter_mm": 50}


def blur(pupil, size=(1.0,), **more):
    return OpticalBlur(instrument(channel(pupil, **more)).channels[0], size=size)


def hcipy_opening(a):
    centre = np.array([a.get("x_mm", 0), a.get("y_mm", 0)])

    def opening(grid):
        grid = grid.shifted(-centre)
        if a["shape"] == "rectangle":
            turned = grid.rotated(-np.radians(a["angle_deg"]))
            return hcipy.make_rectangular_aperture([a["length_mm"], a["width_mm"]])(turned)
        outer = hcipy.make_circular_aperture(a["diameter_mm"])(grid)
        return outer - hcipy.make_circular_aperture(a.get("inner_diameter_mm", 0))(grid)

    return opening


def hcipy_psf(pupil, side, zernike_nm=None):
    """The PSF at the pixels' centres, by HCIPy's Fraunhofer propagator. Lengths are mm."""
    grid = hcipy.make_pupil_grid(300, 160)
    field = sum(np.array(hcipy.evaluate_supersampled(hcipy_opening(a), grid, 2)) for a in pupil)
    error_nm = np.zeros(grid.size)
    for name, rms in (zernike_nm or {}).items():
        mode = hcipy.zernike_noll(int(name[1:]), pupil[0]["diameter_mm"], grid, radial_cutoff=False)
        error_nm += rms * np.array(mode)
    slopes = np.gradient(error_nm.reshape(300, 300), 160 / 300)
    tilt_y, tilt_x = (np.average(slope.ravel(), weights=field) for slope in slopes)
    phase = 2 * np.pi * (error_nm - tilt_y * grid.y - tilt_x * grid.x) / 550
    focal = hcipy.make_uniform_grid([side, side], [side * 5.5e-3] * 2)
    wavefront = hcipy.Wavefront(hcipy.Field(field * np.exp(1j * phase), grid), 550e-6)
    psf = np.array(hcipy.FraunhoferPropagator(grid, focal, 4000)(wavefront).power.shaped)
    return psf / psf.sum()


@pytest.mark.parametrize(
    ("pupil", "zernike_nm"),
    [
        ([circle(140)], {}),
        ([ANNULUS], {}),
        ([rectangle(110, 70, 25)], {}),
        ([circle(50, x_mm=-40), circle(30, x_mm=30, y_mm=35), circle(40, y_mm=-45)], {}),
        ([rectangle(80, 25, 70, x_mm=-35), circle(50, x_mm=35, y_mm=20)], {}),
        ([circle(120)], {"z4": 80, "z5": -50}),
        ([ANNULUS], {"z7": 40, "z8": -25, "z10": 30, "z11": 20, "z13": 25}),
    ],
)
def test_psf_matches_hcipy(pupil, zernike_nm):
    expected = hcipy_psf(pupil, 41, zernike_nm)
    found = blur(pupil, zernike_nm=zernike_nm).psf(41)[0]
    assert abs(found - expected).max() < 0.005 * expected.max()


def test_circle_gives_the_airy_pattern():
    phase = np.pi * 0.25 * np.hypot(*np.mgrid[-20:21, -20:21]) + 1e-9
    airy = (2 * special.j1(phase) / phase) ** 2
    np.testing.assert_allclose(blur(circle(100)).psf(41)[0], airy / airy.sum(), atol=5e-5)


def test_hwang2023_has_the_papers_geometry():
    optics = load_instrument("hwang2023")
    assert optics.pixel_ratios == [5, 1, 1, 1]
    y, x = np.mgrid[-20:21, -20:21]
    sinc_squared = (np.sinc(x / 3.657) * np.sinc(y / 5.747)) ** 2
    found = OpticalBlur(optics.channels[1]).psf(41)[0]
    np.testing.assert_allclose(found / found.max(), sinc_squared, atol=1e-3)


@pytest.mark.parametrize("pupil", [circle(140), ANNULUS, rectangle(110, 70, 25)])
def test_sampled_pupil_agrees_with_the_closed_form(pupil):
    sampled = blur(pupil, zernike_nm={"defocus": 1e-6}).otf(FY, FX)
    np.testing.assert_allclose(sampled, blur(pupil).otf(FY, FX), atol=0.003)


@pytest.mark.parametrize(
    ("designed", "size", "built"),
    [
        (rectangle(100, 50, 30), (1.2, 0.9), rectangle(120, 45, 30)),
        (circle(100), (0.8,), circle(80)),
    ],
)
def test_size_factors_resize_the_pupil(designed, size, built):
    np.testing.assert_allclose(blur(designed, size).otf(FY, FX), blur(built).otf(FY, FX), atol=1e-9)


def test_bandwidth_averages_the_wavelengths():
    wavelengths = 450 + 200 * (np.arange(100) + 0.5) / 100
    mean = blur(circle(120), wavelength_nm=wavelengths.tolist()).otf(FY, FX).mean(0)
    np.testing.assert_allclose(blur(circle(120), bandwidth_nm=200).otf(FY, FX)[0], mean, atol=5e-4)


def test_jitter_and_smear_add_their_variances():
    def covariance(**motion):
        psf, points = blur(circle(15000), **motion).psf(31)[0], np.mgrid[-15:16, -15:16]
        return np.einsum("iyx,jyx,yx->ij", points, points, psf)

    added = covariance(jitter_rms_px=2, smear_px=6, smear_angle_deg=45) - covariance(
        jitter_rms_px=1
    )
    np.testing.assert_allclose(added, 3 * np.eye(2) + 6**2 / 12 / 2, atol=0.06)


def test_zernikes_are_orthonormal():
    y, x = np.mgrid[-1:1:400j, -1:1:400j]
    inside = np.hypot(y, x) <= 1
    modes = np.array([zernike(index, y[inside], x[inside]) for index in range(1, 38)])
    np.testing.assert_allclose(modes @ modes.T / inside.sum(), np.eye(37), atol=0.01)

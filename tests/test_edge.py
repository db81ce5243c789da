import numpy as np
import pytest
from helpers import read
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, ndimage, signal, special
from skimage import data
from slanted import SHAPES, System, gaussian, noisy, squares

from apertura import InputError, measure_edge, measure_edges
from apertura.mtf import peaks, search

EDGE, TRUTH = System().image(), System().figures()
Y, X = np.mgrid[:64, :64] / 64 - 0.5


@pytest.mark.parametrize("optics", SHAPES.values(), ids=SHAPES)
def test_a_clean_edge_of_any_shape_gives_its_true_curve(optics):
    system = System(optics, 11)
    edge, truth = measure_edge(system.image()), system.figures()
    np.testing.assert_allclose(edge.mtf, abs(system.otf(edge.frequencies)), atol=0.01)
    assert edge.mtf_nyquist == pytest.approx(truth["mtf_nyquist"], abs=0.002)
    for name in ("mtf50", "rer", "fwhm_px"):
        assert getattr(edge, name) == pytest.approx(truth[name], rel=0.015), name


@given(st.floats(3, 42), st.sampled_from([-1, 1]), st.integers(0, 3))
def test_any_orientation_and_polarity(tilt_deg, sign, quarter):
    system = System(normal_deg=(90 * quarter + sign * tilt_deg) % 360)
    edge = measure_edge(system.image(48))
    assert (edge.angle_deg, edge.normal_deg) == pytest.approx(
        (tilt_deg, system.normal_deg), abs=0.01
    )
    assert edge.mtf_nyquist == pytest.approx(system.figures()["mtf_nyquist"], abs=0.003)


@pytest.mark.parametrize("correlation_px", [0, 0.8])
def test_intervals_cover_the_truth(correlation_px):
    covered, widths = [], []
    for seed, optics in enumerate([*SHAPES.values()] * 4):
        system = System(optics, 5 + seed % 30)
        noise = ndimage.gaussian_filter(noisy(0 * EDGE, seed=seed), correlation_px)
        edge = measure_edge(system.image() + noise * 0.006 / noise.std())
        intervals = {name: getattr(edge, f"{name}_interval") for name in TRUTH}
        truth = system.figures()
        covered.append([a - 1e-4 <= truth[name] <= b + 1e-4 for name, (a, b) in intervals.items()])
        widths.append(np.ptp(edge.mtf_nyquist_interval))
    assert np.mean(covered, 0).min() > 0.8
    assert np.mean(widths) < 0.035


def test_contrast_and_snr_are_in_the_images_units():
    edge = measure_edge((noisy(EDGE, 80) * 20_000 - 9000).astype("int16"))
    assert (edge.contrast, edge.snr) == pytest.approx((12_000, 80), rel=0.03)


@pytest.mark.parametrize(
    "image",
    [
        System().image(bend_px=1.5),
        0.2 + (EDGE - 0.2) * (1 + 0.2 * Y),
        0.2 + (EDGE - 0.2) * (1 + 0.2 * X + 0.1 * Y),
        EDGE * (1 - 0.4 * (X**2 + (Y - 0.2) ** 2)),
        np.where((noisy(0 * EDGE) > 0.005) | (abs(Y - 0.2) < 0.08), np.nan, EDGE),
        np.ma.masked_array(np.where(X + Y > 0.4, 9, EDGE), X + Y > 0.4),
        EDGE + (noisy(0 * EDGE) > 0.016),
        np.round(EDGE * 255).astype("uint8"),
        np.round((EDGE - 0.2) / 0.6 * 255).astype("uint8"),
        EDGE * 1e-30,
    ],
    ids="curved lit-along lit-across vignetted holes masked hot 8-bit full-range faint".split(),  # noqa: SIM905
)
def test_imperfect_edges(image):
    edge = measure_edge(image)
    assert edge.mtf_nyquist == pytest.approx(TRUTH["mtf_nyquist"], abs=0.004)
    assert edge.mtf50 == pytest.approx(TRUTH["mtf50"], rel=0.01)


def test_bands_and_gamma():
    systems = [System(gaussian(sigma)) for sigma in (0.4, 0.6, 0.9)]
    encoded = np.stack([system.image() for system in systems]) ** (1 / 2.2)
    each = np.array([system.figures()["mtf_nyquist"] for system in systems])
    assert measure_edge(encoded, band=3, gamma=2.2).mtf_nyquist == pytest.approx(each[2], abs=0.001)
    luminance = each @ (0.2126, 0.7152, 0.0722)
    assert measure_edge(encoded, gamma=2.2).mtf_nyquist == pytest.approx(luminance, abs=0.001)


def test_iso12233_is_near_the_truth():
    edge = measure_edge(System(normal_deg=17).image(), model="iso12233")
    truth = System(normal_deg=17).figures()
    assert {name: getattr(edge, name) for name in truth} == pytest.approx(truth, rel=0.06)


def test_bessel_recovers_its_own_curve():
    x = np.linspace(-600, 600, 120_001) + 1e-7
    lsf = (2 * special.j1(2.1 * x) / (2.1 * x)) ** 2
    esf = integrate.cumulative_trapezoid(lsf, x, initial=0)
    image = np.interp(64 * (X * np.cos(0.1) + Y * np.sin(0.1)), x, esf)
    edge = measure_edge(image, model="bessel")
    expected = np.cos(2 * np.pi * np.outer(edge.frequencies[1::10], x)) @ lsf / lsf.sum()
    np.testing.assert_allclose(edge.mtf[1::10], expected, atol=0.002)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (noisy(System(normal_deg=0.3).image()), "from the rows or columns"),
        (System(normal_deg=90).image(), "from the rows or columns"),
        (noisy(System(normal_deg=135).image()), "from the diagonal"),
        (np.minimum(noisy(EDGE), 0.7), "bright side is clipped"),
        (np.maximum(EDGE, 0.3), "dark side is clipped"),
        (noisy(EDGE).clip(0.3, 0.7), "clipped"),
        (noisy(System(SHAPES["unsharp mask"]).image()).clip(0, 0.83), "bright side is clipped"),
        (np.stack([noisy(EDGE), noisy(EDGE).clip(0, 0.7), noisy(EDGE)]), "clipped"),
        (noisy(EDGE[:, 8:] - EDGE[:, :-8]), "two edges"),
        (noisy(EDGE[:, 8:] + EDGE[:, :-8]), "two edges"),
        (noisy(np.minimum(EDGE, EDGE.T)), "corner"),
        (data.grass()[:64, :64], "texture"),
        (noisy(EDGE, 3), "too faint"),
        (noisy(0 * EDGE), "flat"),
        (np.zeros((40, 40)), "flat"),
        (noisy(X), "ramp"),
        (EDGE[28:36, 28:36], "too small"),
        (np.full((40, 40), np.nan), "too small"),
        (np.stack([EDGE] * 4), "--band"),
        (np.broadcast_to(0, (3000, 3000)), "box around one edge"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        measure_edge(image)


@given(st.integers(0, 400), st.integers(0, 400), st.integers(10, 90), st.integers(10, 90))
def test_any_crop_of_a_photograph_is_measured_or_refused(top, left, rows, columns):
    try:
        edge = measure_edge(data.camera()[top : top + rows, left : left + columns])
    except InputError as error:
        assert ". " in str(error)  # a cause, then a remedy
    else:
        assert edge.mtf_nyquist_interval[0] <= edge.mtf_nyquist <= edge.mtf_nyquist_interval[1]


@pytest.mark.parametrize("block_px", [1024, 100])
def test_search_finds_the_edges_and_tells_the_directions_apart(block_px, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_PX", block_px)
    survey = measure_edges(noisy(squares(sigma_y=1.1, sigma_x=0.6)))
    assert len(survey.edges) == 16
    for direction, (sigma, other) in {"along rows": (0.6, 1.1), "across rows": (1.1, 0.6)}.items():
        width = np.hypot(sigma * np.cos(np.radians(8)), other * np.sin(np.radians(8)))
        truth, found = 0.18739 / width, survey.combined[direction].figures["mtf50"]
        assert found.value == pytest.approx(truth, rel=0.01)
        assert found.interval[0] < found.value < found.interval[1]
        assert 0 < found.spread < 0.02 * truth


def test_search_of_an_image_with_no_edge_says_so():
    with pytest.raises(InputError, match="texture"):
        measure_edges(data.gravel()[:200, :200])


@pytest.mark.parametrize("sigma", [0.1, 1, 3])
def test_peaks_are_those_that_scipy_finds(sigma):
    noise = np.random.default_rng(0).normal(size=(100, 40))
    for curve in abs(ndimage.gaussian_filter1d(noise, sigma)):
        _, found = signal.find_peaks(curve, height=0.25 * curve.max(), prominence=0)
        distinct = found["prominences"] > 0.6 * found["peak_heights"]
        assert peaks.distinct_peaks(curve) == distinct.sum()
        padded = np.pad(curve, 1)
        width = signal.peak_widths(padded, [padded.argmax()])[0][0]
        assert peaks.half_height_width(padded, padded.argmax()) == pytest.approx(width)


def test_burns_edge(real_data):
    image = read(real_data / "edges/burns_h_edge.tif")
    standard, default = measure_edge(image, model="iso12233"), measure_edge(image)
    assert (standard.mtf50, standard.mtf_nyquist) == pytest.approx((0.198, 0.023), abs=0.005)
    assert default.mtf50 == pytest.approx(0.198, abs=0.005)
    assert default.mtf_nyquist_interval[0] < 0.023 < default.mtf_nyquist_interval[1]


def test_synthetic_reference_edge(real_data):
    edge = measure_edge(read(real_data / "edges/synthetic_16_78deg.tif"))
    found = (edge.fwhm_px, edge.mtf50, edge.mtf_nyquist)
    assert found == pytest.approx((2.012, 0.2193, 0.0273), abs=0.003)

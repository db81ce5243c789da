from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import channel, circle, instrument, write

from apertura import InputError, simulate

EXACT = {"noise_sigma": 0, "size_error": 0}
PAN_AND_COLOUR = Path(__file__).parents[1] / "examples/pan-and-colour.toml"


@pytest.mark.parametrize(("diameter_mm", "frequency"), [(100, 0.1), (360, 0.3), (360, 0.7)])
def test_a_wave_comes_through_at_the_textbook_mtf(diameter_mm, frequency):
    """Past Nyquist it comes through as an alias, which only a finer scene can show."""
    cutoff = diameter_mm / 400
    fine = int(np.ceil(2 * cutoff))
    x = (np.arange(200 * fine) + 0.5) / fine
    scene = np.tile(np.cos(2 * np.pi * frequency * x), (40 * fine, 1))
    drawn = simulate(scene, optics=instrument(channel(circle(diameter_mm))), **EXACT)

    v = frequency / cutoff
    mtf = 2 / np.pi * (np.arccos(v) - v * np.sqrt(1 - v * v))
    mtf *= np.sinc(frequency) / np.sinc(frequency / fine)
    expected = mtf * np.cos(2 * np.pi * frequency * (np.arange(200) + 0.5))
    assert (drawn.oversampling, drawn.truth.shape) == (fine, (1, 40, 200))
    np.testing.assert_allclose(drawn.frames[0][0, 20], expected, atol=0.002)


def test_recorded_shifts_move_content_down_and_right():
    y, x = np.mgrid[:120, :120]
    spot = np.exp(-((y - 60) ** 2 + (x - 50) ** 2) / 30)
    drawn = simulate(spot, optics=instrument(*[channel(circle(150))] * 3), seed=5, **EXACT)
    centres = [[np.average(axis, weights=f[0] ** 2) for axis in (y, x)] for f in drawn.frames]
    np.testing.assert_allclose(np.subtract(centres, (60, 50)), drawn.shifts_px, atol=0.01)


def test_a_pan_channel_takes_one_band_through_its_response(scene):
    colour = channel(circle(150), ratio=4, name="colour", wavelength_nm=[650, 550, 450])
    pan = channel(circle(150), shares_optics_with="colour", spectral_response=[2, 5, 1])
    drawn = simulate(scene * 1.0, optics=instrument(colour, pan), noise_sigma=0)
    assert [frame.shape for frame in drawn.frames] == [(3, 50, 60), (1, 200, 240)]
    assert (drawn.sizes[0], drawn.shifts_px[1].tolist()) == (drawn.sizes[1], [0, 0])

    built = instrument(channel(circle(150 * drawn.sizes[1][0])))
    alone = simulate(np.average(scene, 0, [2, 5, 1]), optics=built, oversampling=1, **EXACT)
    np.testing.assert_allclose(drawn.frames[1], alone.frames[0], atol=1e-3)


def test_the_command_writes_a_pan_frame_in_the_scenes_units(run, scene):
    with rasterio.open(write("scene.tif", scene), "r+") as dataset:
        dataset.scales = (0.5,) * 3
    assert run("simulate", "scene.tif", "--optics", PAN_AND_COLOUR, "-o", "out")[0] == 0
    with rasterio.open("out/pan.tif") as pan, rasterio.open("out/colour.tif") as colour:
        assert (pan.scales, colour.scales) == ((0.5,), (0.5,) * 3)
        assert (pan.bounds, pan.width) == (colour.bounds, 4 * colour.width)


def test_strips_change_no_frame(scene, capture, monkeypatch):
    monkeypatch.setattr("apertura.data.arrays.STRIP_VALUES", 5000)
    drawn = simulate(scene, optics="hwang2023", seed=3, noise_sigma=3, size_error=0.2)
    for frame, whole in zip(drawn.frames, capture.frames, strict=True):
        assert np.mean(frame != whole) < 1e-3  # a value on the verge may round either way


def test_strips_change_no_detector_noise_and_its_sigma_is_as_recorded(scene, monkeypatch):
    sensor = {"exposure_ms": 1, "read_noise_e": 20}
    optics = instrument(channel(circle(150), bandwidth_nm=20, radiometry=sensor))
    whole, clean = (simulate(scene * 1.0, optics=optics, noise_sigma=s) for s in (None, 0))
    assert np.std(whole.frames[0] - clean.frames[0]) == pytest.approx(whole.noise_sigma, rel=0.001)
    monkeypatch.setattr("apertura.model.detector.strips", lambda n, _: [slice(9), slice(9, n)])
    np.testing.assert_array_equal(simulate(scene * 1.0, optics=optics).frames[0], whole.frames[0])


def test_seed_decides_everything_and_noise_is_as_recorded(scene):
    first, again, other = (simulate(scene * 9.0, optics="hwang2023", seed=s) for s in (1, 1, 2))
    clean = simulate(scene * 9.0, optics="hwang2023", seed=1, noise_sigma=0)
    np.testing.assert_array_equal(first.frames[2], again.frames[2])
    assert first.noise_sigma != other.noise_sigma
    assert np.std(first.frames[2] - clean.frames[2]) == pytest.approx(first.noise_sigma, rel=0.01)


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        (np.full((50, 50), np.nan), {}, "missing pixels"),
        (np.ma.masked_equal(np.eye(50, dtype="u1"), 1), {}, "missing pixels"),
        (np.where(np.eye(50), -3.4e38, 1), {}, "missing pixels"),
        (np.ones((3, 50)), {}, "at least 5 px"),
        (np.ones((50, 50)), {"noise_sigma": -1}, "noise"),
        (np.ones((50, 50)), {"size_error": 2}, "at most 0.5"),
    ],
)
def test_bad_input_is_named(scene, options, message):
    with pytest.raises(InputError, match=message):
        simulate(scene, optics="hwang2023", **options)

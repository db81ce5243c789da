"""`apertura mtf` on bands, mosaics, JPEGs and designs, and with lines and points."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import read, write
from PIL import Image
from slanted import System, airy, gaussian, noisy, star_field

SYSTEMS = [System(gaussian(sigma)) for sigma in (0.7, 0.5, 0.9)]
COLOUR = noisy(np.stack([system.image(96) for system in SYSTEMS]), 500)
MTF50 = [system.figures()["mtf50"] for system in SYSTEMS]
DESIGN = """version = 1
[[channel]]
focal_length_mm = 1200
pixel_pitch_um = 5.5
wavelength_nm = 550
pupil = {shape = "circle", diameter_mm = 100}
"""  # Q = 1.2


@pytest.fixture
def measure(run):
    def as_json(pixels, *arguments):
        code, out, err = run("mtf", write("in.tif", pixels), "--json", *arguments)
        assert (code, err) == (0, "")
        return json.loads(out)

    return as_json


def table(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_all_bands_in_cycles_per_mm(measure):
    options = ["--band", "all", "--pitch-um", 4, "--csv", "a.csv", "--plot", "a.png"]
    found = [band["combined"]["along rows"] for band in measure(COLOUR, *options)["bands"]]
    expected = np.multiply(MTF50, 250)
    assert [group["mtf50_per_mm"] for group in found] == pytest.approx(expected, rel=0.005)
    rows = [row for row in table("a.csv") if row["cycles_per_px"] == "0.500"]
    assert [(row["band"], row["cycles_per_mm"]) for row in rows] == [(b, "125") for b in "123"]


@pytest.mark.parametrize(("pattern", "roi"), [("RGGB", []), ("gbrg", ["--roi", "5:90,11:80"])])
def test_each_colour_of_a_mosaic_in_the_sensors_own_pixels(measure, pattern, roi):
    colours = np.tile(np.reshape(["rgb".index(c) for c in pattern.lower()], (2, 2)), (48, 48))
    mosaic = np.choose(colours, COLOUR * np.reshape([0.6, 1, 0.4], (3, 1, 1)))
    bands = measure(mosaic[None], "--bayer", pattern, *roi)["bands"]
    assert [band["name"] for band in bands] == ["red", "green", "blue"]
    assert [band["edges"][0]["mtf50"] for band in bands] == pytest.approx(MTF50, rel=0.01)


def test_a_few_clipped_pixels_do_no_harm(measure):
    image = np.clip(
        255 * noisy(np.stack([System().image() + lift for lift in (0.192, 0, 0)])), 0, 255
    )
    assert 0.02 < np.mean(image[0] == 255) < 0.1
    (edge,) = measure(image.round().astype("uint8"))["edges"]
    assert edge["mtf50"] == pytest.approx(MTF50[1], rel=0.01)


def test_a_clipped_band_names_a_sound_one_and_json_gives_the_reason(run, measure):
    image = np.stack([COLOUR[0].clip(0, 0.7), *COLOUR[1:]])
    code, out, err = run("mtf", write("clipped.tif", image), "--json")
    assert code == 2
    assert all("--band 2" in text for text in (err, json.loads(out)["rejected"][0]["reason"]))
    assert [len(band["edges"]) for band in measure(image, "--band", "all")["bands"]] == [0, 1, 1]


@pytest.mark.parametrize(("quality", "warned"), [(30, True), (100, False)])
def test_compression_is_noticed_in_a_cropped_copy(run, measure, quality, warned):
    pixels = 255 * noisy(System(gaussian(0.7)).image(96))
    Image.fromarray(pixels.astype("uint8")).save("a.jpg", quality=quality)
    notes = measure(read("a.jpg")[:, 3:, 5:])["notes"]
    assert ["JPEG" in note for note in notes] == [True] * warned


def test_the_design_lies_on_the_curve_that_it_made(measure):
    Path("design.toml").write_text(DESIGN)
    options = ["--optics", "design.toml", "--csv", "a.csv", "--plot", "a.png"]
    (group,) = measure(System(airy(1.2)).image()[None], *options)["combined"].values()
    assert group["design_mtf_nyquist"] == pytest.approx(group["mtf_nyquist"], abs=0.003)
    assert group["nyquist_per_mm"] == pytest.approx(500 / 5.5)
    curves = np.array([(row["mtf"], row["design_mtf"]) for row in table("a.csv")], float)
    np.testing.assert_allclose(*curves.T, atol=0.005)


def test_a_pan_frame_is_laid_beside_its_own_channel_of_a_colour_instrument(run, measure):
    colour = 'shares_optics_with = "channel1"\npixel_pitch_um = 22\nwavelength_nm = [560, 550, 540]'
    Path("design.toml").write_text(f"{DESIGN}bandwidth_nm = 30\n[[channel]]\n{colour}")
    options = ["--optics", "design.toml", "--channel"]
    (group,) = measure(System(airy(1.2)).image()[None], *options, 1)["combined"].values()
    assert group["design_mtf_nyquist"] == pytest.approx(group["mtf_nyquist"], abs=0.003)
    assert "3 wavelengths" in run("mtf", "in.tif", *options, 2)[2]


def test_a_line_gives_a_report_and_a_psf(measure):
    options = ["--target", "line", "--width-px", 1.2, "--report", "a.html", "--psf", "psf.tif"]
    (line,) = measure(noisy(SYSTEMS[0].line(1.2), 500)[None], *options)["edges"]
    assert line["mtf50"] == pytest.approx(MTF50[0], rel=0.01)
    assert f"{line['mtf_nyquist']:.3f}" in Path("a.html").read_text()
    spread = read("psf.tif")[0].sum(0)
    assert abs(np.fft.rfft(spread, 100)[25]) == pytest.approx(gaussian(0.7)(0.25), abs=0.01)


def test_points_in_a_region_give_a_report_a_map_and_a_psf(measure):
    halves = [star_field(gaussian(sigma), 5, 128) for sigma in (1.5, 0.7)]
    image = np.random.default_rng(0).poisson(np.hstack(halves)).astype("uint16")
    options = ["--target", "points", "--roi", "0:128,128:256", "--psf", "psf.tif", "--scale", 2]
    found = measure(image[None], *options, "--report", "a.html", "--map", "a.png")
    assert found["mtf50"] == pytest.approx(MTF50[0], rel=0.02)
    assert all(place["centre_px"][1] > 128 for place in found["points"] + found["field"])
    assert f"{found['combined']['along rows']['mtf_nyquist']:.3f}" in Path("a.html").read_text()
    spread = read("psf.tif")[0].sum(0)
    assert abs(np.fft.rfft(spread, 200)[25]) == pytest.approx(gaussian(0.7)(0.25), abs=0.015)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "star"], "points"),
        (["--width-px", 1], "--target line"),
        (["--target", "line", "--width-px", 6], "too wide"),
        (["--target", "line", "--model", "bessel"], "Only edges"),
        (["--band", "red"], "number, or all"),
        (["--bayer", "RGGB"], "no raw mosaic"),
        (["--bayer", "RGBG"], "no Bayer pattern"),
        (["--pitch-um", 0], "pitch"),
        (["--channel", 1], "--optics"),
        (["--optics", "hwang2023"], "--channel"),
        (["--optics", "hwang2023", "--channel", 9], "no channel"),
        (["--psf", "psf.tif", "--scale", 9], "scale"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(run, arguments, message):
    code, out, err = run("mtf", write("in.tif", COLOUR), *arguments, "--csv", "a.csv")
    assert (code, out, [path.name for path in Path().iterdir()]) == (2, "", ["in.tif"])
    assert message in err

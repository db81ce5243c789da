import re
from pathlib import Path

import pytest

from apertura import InputError, load_instrument
from apertura.optics.instrument import PRESETS

GOOD = """version = 1
[[channel]]
pupil = { shape = "annulus", diameter_mm = 140, inner_diameter_mm = 40 }
focal_length_mm = 2750
pixel_pitch_um = 3.76
wavelength_nm = [650, 550]
zernike_nm = { defocus = 20 }
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "camera.toml").write_bytes(text.encode(encoding))
        return load_instrument(tmp_path / "camera.toml")

    return from_text


@pytest.mark.parametrize("name", PRESETS)
def test_presets_load_by_name(name):
    assert load_instrument(name.upper()).name == name


@pytest.mark.parametrize(
    "text", ["\ufeff" + GOOD, GOOD.replace("\n", "\r\n\r\n"), GOOD.upper(), GOOD.title()]
)
def test_files_as_people_save_them(load, text):
    assert load(text) == load(GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("focal_length_mm", "focal_lenght_mm", "channel 1: unknown key.*mean 'focal_length_mm'"),
        ("pixel_pitch_um = 3.76", "", "pixel_pitch_um: missing"),
        ("3.76", "-3.76", "pixel_pitch_um: should be greater than 0, not -3.76"),
        ("3.76", "nan", "pixel_pitch_um: should be a finite number"),
        ("3.76", "true", "pixel_pitch_um: should be a valid number"),
        ("3.76", "3,76", "not valid TOML.*line 5"),
        ("2750", "2.75", "Q = .*Check their units"),
        ("[650, 550]", "0.55", "wavelength_nm.*100"),
        ("= 40", "= 140", "leaves no opening"),
        ('"annulus"', '"anulus"', "mean 'annulus'"),
        ("defocus", "defocu", "mean 'defocus'"),
        ("defocus = 20", "defocus = 20, z4 = 3", "by name and by number"),
        ("version = 1", "", "version = 1"),
        ("version = 1", "version = 2\nfuture = 1", "newer Apertura"),
        ("[[channel]]", "[channel]", r"\[\[channel\]\]"),
        ("zernike_nm", "bandwidth_nm = [1, 2, 3]\nzernike_nm", "one bandwidth_nm"),
        ("zernike_nm", "Pixel_Pitch_um = 4\nzernike_nm", "twice"),
    ],
)
def test_faults_are_named(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(GOOD.replace(old, new))


def test_overlapping_apertures_are_refused_and_touching_ones_are_not(load):
    def pair(apart):
        disc = '{{ shape = "circle", diameter_mm = 50, x_mm = {} }}'
        return re.sub("pupil = .*", f"pupil = [{disc.format(0)}, {disc.format(apart)}]", GOOD)

    assert len(load(pair(50)).channels[0].pupil) == 2
    with pytest.raises(InputError, match="overlap"):
        load(pair(45))


def test_other_encodings_and_unknown_names(load):
    with pytest.raises(InputError, match="UTF-8"):
        load(GOOD, "utf-16")
    with pytest.raises(InputError, match="mean 'hwang2023'"):
        load_instrument("hwang2032")
    with pytest.raises(InputError, match="Cannot read"):
        load_instrument("absent.toml")


def test_the_manuals_example_loads(load):
    page = (Path(__file__).parents[1] / "docs/instruments.md").read_text()
    optics = load(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    assert optics.pixel_ratios == [4, 1]

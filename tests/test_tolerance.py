import json
import math
import re
from pathlib import Path

import pytest
from helpers import channel, circle, instrument, listing, psnr, read

from apertura import load_instrument, restore, simulate
from apertura.optics.sweep import Sweep

EXAMPLES = Path(__file__).parents[1] / "examples"
PAN, PHASED = (EXAMPLES / name for name in ("pan-and-colour.toml", "three-phased.toml"))
PAIR = """version = 1
[[channel]]
pupil = [
  { shape = "circle", diameter_mm = 90, x_mm = -45 },
  { shape = "circle", diameter_mm = 90, x_mm = 45 },
]
focal_length_mm = 4000
pixel_pitch_um = 5.5
wavelength_nm = 550
"""


def last_variant(optics, text):
    return Sweep.parse(text).variants(load_instrument(optics))[-1]


def test_a_sweep_scores_each_value_with_the_error_known_and_unknown(run, images):
    Path("pair.toml").write_text(PAIR)
    sweep = ["--optics=pair.toml", "--method=wiener", "--sweep=pupil.2.piston_nm=0:550:3"]
    code, out, _ = run("evaluate", images, *sweep, "--plot", "sweep.png", "--json")
    record = json.loads(out)
    known, unknown = record["sweep"]["curves"]
    assert (code, Path("sweep.png").exists(), record["sweep"]["values"]) == (0, True, [0, 275, 550])
    assert (known["told"], unknown["told"]) == ("as built", "as designed")
    whole_wave = [*known["psnr_db"][::2], *unknown["psnr_db"][::2]]
    assert whole_wave == pytest.approx([known["psnr_db"][0]] * 4, abs=0.01)
    assert unknown["psnr_db"][1] + 2 < known["psnr_db"][1] < known["psnr_db"][0]

    built = instrument(channel([circle(90, x_mm=-45), circle(90, x_mm=45, piston_nm=275)]))
    drawn = simulate(read("images/b.tif"), optics=built, seed=1, size_error=0)
    for row, told in zip(record["results"][1::3], (built, "pair.toml"), strict=True):
        expected = psnr(restore(drawn.frames, optics=told, method="wiener").image, drawn.truth)
        assert row["per_image"][1]["psnr_db"] == pytest.approx(expected)


def test_a_sweep_that_leaves_the_blur_has_one_curve(run, images):
    sweep = ["--method=wiener", "--sweep", "Radiometry.Exposure_ms = 3, 0.03"]
    code, out, _ = run("evaluate", images, "--optics", EXAMPLES / "one-large.toml", *sweep)
    short, long = (line.split()[2:6] for line in out.splitlines()[1:-1])
    assert (code, short[:3], long[:3]) == (0, ["as", "built", "0.03"], ["as", "built", "3"])
    assert float(short[3]) < float(long[3]) - 3


def test_one_key_is_swept_at_a_time(run, images):
    assert "one key" in run("evaluate", images, "--sweep=smear_px=0,1", "--sweep=smear_px=2,3")[2]


def test_a_key_names_one_channel_aperture_or_band_or_else_all():
    def jitters(key):
        return [one.jitter_rms_px for one in last_variant("hwang2023", f"{key}=0,1").channels]

    assert jitters("jitter_rms_px") == [1, 1, 1, 1]
    assert jitters("N120.jitter_rms_px") == jitters("3.jitter_rms_px") == [0, 0, 1, 0]
    pupil = last_variant(PHASED, "pupil.diameter_mm=90,100").channels[0].pupil
    assert [aperture.diameter_mm for aperture in pupil] == [100] * 3
    colour = last_variant(PAN, "colour.wavelength_nm.2=500,520").channels[1]
    assert colour.wavelength_nm == (660, 520, 485)
    assert last_variant("telescope", "diffusion.sigma_um=0,2").channels[0].diffusion.sigma_um == 2
    assert last_variant("telescope", "altitude_km=1,2").altitude_km == 2


def test_a_shared_mirror_changes_for_all_its_channels_and_keeps_its_random_error():
    designed = load_instrument(PAN).channels[0]
    for one in last_variant(PAN, "colour.zernike_nm.defocus=0,100").channels:
        assert one.zernike_nm == ((4, 100),)
        assert one.wavefront_rms_nm == pytest.approx(
            math.hypot(5 * designed.named_rms_nm, designed.random_rms_nm)
        )
    assert last_variant(PAN, "pupil.spiders.count=2,3").channels[1].pupil[0].spiders.count == 3


@pytest.mark.parametrize(
    ("optics", "sweep", "cause"),
    [
        (
            PHASED,
            "jiter_rms_px=0,1",
            "no key 'jiter_rms_px' to sweep. Did you mean 'jitter_rms_px'",
        ),
        (PHASED, "defocus=0,1", "Did you mean 'zernike_nm.defocus'"),
        (PHASED, "pupil.2.piston=0,1", "Did you mean 'pupil.piston_nm'"),
        (PHASED, "stiffness=0,1", "no key 'stiffness'"),
        (PHASED, "name=0,1", "no key 'name'"),
        (PHASED, "radiometry=0,1", "a table"),
        (PHASED, "wide.jitter_rms_px=0,1", "name of a channel: array"),
        (PHASED, "2.jitter_rms_px=0,1", "name of a channel: array"),
        (PHASED, "array.altitude_km=1,2", "whole instrument"),
        (PHASED, "pupil.4.piston_nm=0,1", "pupil has no number 4. Choose from 1 to 3"),
        (PHASED, "jitter_rms_px.1=0,1", "has no number 1"),
        (PHASED, "zernike_nm.defocus.2=0,1", "has no number 2"),
        (PHASED, "pupil.piston_nm=0,1", "only where it differs"),
        ("telescope", "pupil.1.tip_urad=0,1", "only where it differs"),
        (PHASED, "pupil.width_mm=1,2", "unknown key 'width_mm'"),
        ("telescope", "radiometry.read_noise_e=1,2", "exposure_ms: missing"),
        (PHASED, "pupil.diameter_mm=100,200", "diameter_mm to 200: .*overlap"),
        (PHASED, "wavefront_rms_nm=0,50", "is the total"),
        (PHASED, "jitter_rms_px", "Write KEY=0,20,50"),
        (PHASED, "jitter_rms_px=0,nan", "Write KEY=0,20,50"),
        (PHASED, "jitter_rms_px=0:1:0.25", "COUNT"),
        (PHASED, "jitter_rms_px=0:1:1000000000000", "2 to 16"),
        (PHASED, "jitter_rms_px=1,1", "2 to 16"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(run, images, optics, sweep, cause):
    before = listing()
    code, out, err = run("evaluate", images, "--optics", optics, "--sweep", sweep, "--plot=a.png")
    assert (code, out, listing()) == (2, "", before)
    assert re.search(cause, err)

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import channel, circle, instrument, psnr, read, write
from scipy import special, stats
from skimage import data

from apertura import InputError, Lighting, load_instrument, restore, similarity, simulate
from apertura.evaluation.statistics import Difference
from apertura.metrics import giqe
from apertura.model.detector import electrons, signal_to_noise

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL, LARGE = (EXAMPLES / name for name in ("three-small.toml", "one-large.toml"))
SENSOR = {"exposure_ms": 2, "read_noise_e": 10}


def lit(diameter_mm, **sensor):
    return instrument(channel(circle(diameter_mm), bandwidth_nm=20, radiometry=SENSOR | sensor))


def test_the_interval_is_students_paired_one():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert Difference.of(first, second).interval == pytest.approx(tuple(expected))


def test_similarity_takes_its_limits_in_rising_order(ground):
    truth = ground[:, :40, :40] / 2
    assert similarity(truth + 10, truth, np.array([0, 1000])).psnr_db == pytest.approx(40)
    for limits in ((255, 0), (0, np.nan), 255):
        with pytest.raises(InputError, match="black, and then white"):
            similarity(truth, truth, limits)


def test_candidates_are_scored_on_the_same_seeded_captures(run, images):
    code, out, _ = run("evaluate", images, "--method", "wiener", "--weights", "unrolled", "--json")
    record = json.loads(out)
    drawn = simulate(read("images/b.tif"), optics="hwang2023", seed=1, size_error=0)
    for row, method in zip(record["results"], ("wiener", "unrolled"), strict=True):
        expected = psnr(restore(drawn.frames, optics="hwang2023", method=method).image, drawn.truth)
        assert row["per_image"][1]["psnr_db"] == pytest.approx(expected)
    wiener, unrolled = (row["psnr_db"] for row in record["results"])
    assert record["differences"][0]["psnr_db"]["mean"] == pytest.approx(unrolled - wiener)
    assert (code, record["cropped_images"]) == (0, 1)


def test_the_papers_table_and_figures(run, images):
    code, out, _ = run("paper", "hwang", images, "-o", "out")
    scores = {
        r["method"]: r["psnr_db"]
        for r in json.loads(Path("out/results.json").read_text())["results"]
    }
    assert (code, "25.35 / 0.751" in out) == (0, True)
    assert 25 < min(scores.values()) < max(scores.values()) == scores["unrolled"]
    assert len(list(Path("out").glob("figure[456].png"))) == 3


def test_electrons_follow_the_suns_measured_irradiance():
    """ASTM E490 has 1.86 W/m2/nm at 550 nm, which a black body falls 7% short of."""
    photons = 1.86 * 20 / (6.626e-34 * 2.998e8 / 550e-9)
    radiance = photons * 0.5 * 0.5**0.5 / np.pi
    expected = radiance * np.pi * 0.05**2 * (5.5e-6 / 4) ** 2 * 0.002
    assert electrons(lit(100).channels[0], Lighting()) == pytest.approx([expected], rel=0.08)


def test_a_smaller_aperture_has_more_shot_noise_and_a_well_fills():
    scene = np.repeat(np.uint8([[60, 240]]), 200, 1).repeat(200, 0)
    for diameter in (100, 190):
        optics = lit(diameter, read_noise_e=0)
        frame = simulate(scene * 1.0, optics=optics).frames[0][0]
        expected = 240 / signal_to_noise(optics.channels[0], Lighting())
        assert [frame[:, :99].std(), frame[:, -99:].std()] == pytest.approx(
            [expected / 2, expected], rel=0.05
        )
    well = float(electrons(lit(100).channels[0], Lighting())[0]) / 2
    assert simulate(scene, optics=lit(100, full_well_e=well)).frames[0][
        0, :, -99:
    ].mean() == pytest.approx(127.5, abs=1)


def test_radiometry_needs_a_bandwidth():
    with pytest.raises(ValueError, match="bandwidth_nm above 0"):
        instrument(channel(circle(99), radiometry=SENSOR))
    with pytest.raises(InputError, match="sun"):
        Lighting(sun_elevation_deg=-3)


def test_rer_of_a_gaussian():
    sharp = instrument(channel(circle(10_000), jitter_rms_px=0.8)).channels[0]
    x = np.linspace(-0.5, 0.5, 2001)
    expected = np.mean(special.ndtr((x + 0.5) / 0.8) - special.ndtr((x - 0.5) / 0.8))
    assert giqe.raw_rers(sharp) == pytest.approx([expected] * 2, rel=0.02)


@pytest.mark.parametrize(("gsd", "rers", "snr"), [(0.3, (0.4, 0.3), 40), (1.5, (0.25, 0.6), 4)])
def test_giqe_agrees_with_pybsm(gsd, rers, snr):
    from pybsm.metrics import functional

    expected = functional.giqe5(
        rer_1=rers[0], rer_2=rers[1], gsd=gsd, snr=snr, elev_angle=np.pi / 2
    )
    assert giqe.giqe5(gsd, rers, snr) == pytest.approx(expected[0])


def test_designs_are_compared_on_the_same_ground(run, images):
    Path("coarse.toml").write_text(LARGE.read_text().replace("um = 4.5", "um = 6.75"))
    designs = ["--optics", SMALL, "--optics", LARGE, "--optics", "coarse.toml"]
    code, out, _ = run(
        "evaluate", images, *designs, "--altitude-km", 500, "--plot", "a.png", "--json"
    )
    record = json.loads(out)
    small, large, coarse = (record["designs"][r["optics"]] | r for r in record["results"])
    assert (code, Path("a.png").exists()) == (0, True)
    assert small["collecting_area_m2"] == pytest.approx(3 * 0.28 * 0.06)
    assert small["snr"] < 0.55 * large["snr"]
    assert small["psnr_db"] < large["psnr_db"] > coarse["psnr_db"] > 27
    assert (small["niirs"], "one round aperture" in small["why_no_niirs"]) == (None, True)
    assert 4 < large["niirs"] < 6
    assert "Only some" in run("evaluate", images, "--optics", LARGE, "--optics", "telescope")[2]


def test_each_design_sees_the_ground_from_its_own_altitude(run, images):
    """From twice as high, a camera twice the size takes the same picture."""
    text = re.sub("radiometry.*", "", LARGE.read_text())
    doubled = text.replace("280", "560").replace("5000", "10000")
    for name, km, own in (("low", 300, text), ("high", 600, text), ("large", 600, doubled)):
        Path(f"{name}.toml").write_text(f"altitude_km = {km}\n{own}")
    designs = [f"--optics={name}.toml" for name in ("low", "high", "large")]
    record = json.loads(run("evaluate", images, *designs, "--method=wiener", "--json")[1])
    low, high, large = (record["designs"][r["optics"]] | r for r in record["results"])
    assert [one["gsd_m"] for one in (low, high, large)] == pytest.approx([0.27, 0.54, 0.27])
    assert low["psnr_db"] == pytest.approx(large["psnr_db"], abs=0.01)
    assert high["psnr_db"] < low["psnr_db"] - 2
    assert "altitude_km" in run("evaluate", images, designs[0], "--optics=telescope")[2]
    moved = json.loads(run("optics", "low.toml", "--altitude-km", 100, "--json")[1])
    assert moved["channels"][0]["gsd_m"] == pytest.approx(0.09)


@pytest.mark.parametrize("scale", [1, 3])
def test_a_pan_design_counts_its_mirror_once_and_is_pansharpened(run, scale):
    Path("images").mkdir()
    write("images/a.tif", np.moveaxis(data.astronaut(), -1, 0)[:, 100:484, :384])
    optics = EXAMPLES / "pan-and-colour.toml"
    record = json.loads(
        run(
            "evaluate", "images", "--optics", optics, "--method=wiener", "--json", "--scale", scale
        )[1]
    )
    design, (row,) = record["designs"][str(optics)], record["results"]
    area_mm2 = np.pi * (175**2 - 55**2) - 4 * 6 * (175 - 55)
    assert design["collecting_area_m2"] == pytest.approx(1e-6 * area_mm2, rel=1e-4)
    assert (design["gsd_m"], design["why_no_niirs"]) == (pytest.approx(0.45), None)
    assert row["psnr_improvement_percent"] > 25


def test_the_optics_table(run):
    code, out, _ = run("optics", "HWANG2023", "--altitude-km", 550, "--plot", "o.png", "--json")
    wide, narrow, *_ = json.loads(out)["channels"]
    assert (code, Path("o.png").exists()) == (0, True)
    assert narrow["q"] == pytest.approx([3.657, 5.747], abs=1e-3)
    assert (wide["gsd_m"], narrow["mtf_nyquist"]) == (pytest.approx(3.76), [0, 0])
    v = 0.5 / load_instrument("hwang2023").channels[0].cutoff
    expected = 2 / np.pi * (np.arccos(v) - v * np.sqrt(1 - v * v)) * 2 / np.pi
    assert wide["mtf_nyquist"] == pytest.approx([expected] * 2)
    gaps = [json.loads(run("optics", o, "--json")[1])["gap_share"] for o in (SMALL, LARGE)]
    assert gaps[0] > 0.2 > 0.05 > gaps[1]

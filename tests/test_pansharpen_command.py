"""`apertura pansharpen` on files and products, and `evaluate` on a pair."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import listing, read, soften
from pairs import coarse_of, colour_ground, pan_of, rms
from rasters import UTM, landsat, save, sentinel2

from apertura import InputError, pansharpen
from apertura.pipeline import band_solver
from apertura.pipeline.tile_store import TileStore

GROUND = colour_ground(256)
PAN, COARSE = pan_of(GROUND).round().astype("uint16"), coarse_of(GROUND).round().astype("uint16")


def grid(ratio, top=0, left=0):
    return UTM | {"transform": UTM["transform"] @ Affine(ratio, 0, left, 0, ratio, top)}


@pytest.fixture
def sharpen(run):
    save("pan.tif", PAN, **UTM), save("colour.tif", COARSE, **grid(4))
    return lambda *words, to="out.tif": run("pansharpen", *words, "--method", "wiener", "-o", to)


def test_the_output_has_the_coarse_bands_meaning_on_the_fine_grid(sharpen):
    coarse = COARSE.copy()
    coarse[:, 5:9, 50:] = 7
    with rasterio.open(save("colour.tif", coarse, nodata=7, **grid(4)), "r+") as file:
        file.descriptions, file.units = ("r", "g", "b"), ("W",) * 3
        file.scales, file.offsets = (0.1, 0.2, 0.3), (1, 2, 3)
    code, out, _ = sharpen("pan.tif", "colour.tif", "--bands", "b,r", "--json")
    record = json.loads(out)
    assert (code, record["verdict"], [b["name"] for b in record["bands"]]) == (
        0,
        "good",
        ["b", "r"],
    )
    with rasterio.open("out.tif") as file:
        assert (file.crs, file.transform, file.dtypes[0]) == (*UTM.values(), "uint16")
        assert (file.descriptions, file.units, file.nodata) == (("b", "r"), ("W", "W"), 7)
        assert (file.scales, file.offsets) == ((0.3, 0.1), (3, 1))
        assert json.loads(file.tags(2)["APERTURA_CAMERA"]).items() < record["bands"][1].items()
        image = file.read(masked=True)
    np.testing.assert_array_equal(image.mask, (coarse[:2] == 7).repeat(4, 1).repeat(4, 2))
    assert rms(image - GROUND[[2, 0]]) < 45


def test_half_pixel_grids_come_from_the_geotransforms(sharpen):
    save("half.tif", coarse_of(GROUND, 2, shift=(0.5, 0.5)), **grid(2, -0.5, -0.5))
    record = json.loads(sharpen("pan.tif", "half.tif", "--json")[1])
    np.testing.assert_allclose(record["band_offsets_px"], 0, atol=0.03)
    assert rms(read("out.tif") - GROUND) < 25


def test_ground_that_the_coarse_frame_lacks_is_missing(sharpen):
    save("part.tif", COARSE[:, 10:, :50], **grid(4, 40))
    assert sharpen("pan.tif", "part.tif")[0] == 0
    image, seen = read("out.tif", masked=True), np.zeros(GROUND.shape, bool)
    seen[:, 40:, :200] = True
    np.testing.assert_array_equal(image.mask, ~seen)
    whole = pansharpen(PAN, COARSE, method="wiener").image
    assert (image - GROUND).std() < 1.15 * (whole - GROUND)[seen].std()


@pytest.mark.parametrize(
    ("ratio", "placed"), [(4, "pan colour"), (4, "pan"), (4, "colour"), (4, ""), (2.5, "")]
)
def test_a_window_keeps_its_place(sharpen, ratio, placed):
    save("pan.tif", PAN[:, :240, :240], **(UTM if "pan" in placed else {}))
    coarse = coarse_of(GROUND[:, :240, :240], ratio)
    save("colour.tif", coarse, **(grid(ratio) if "colour" in placed else {}))
    record = json.loads(sharpen("pan.tif", "colour.tif", "--window", "71:230,42:150", "--json")[1])
    np.testing.assert_allclose(record["band_offsets_px"], 0, atol=0.1)
    whole = pansharpen(PAN[:, :240, :240], coarse, method="wiener").image[:, 71:230, 42:150]
    errors = (np.std(image - GROUND[:, 71:230, 42:150]) for image in (read("out.tif"), whole))
    assert next(errors) < 1.15 * next(errors)
    if placed:
        with rasterio.open("out.tif") as file:
            assert file.transform.almost_equals(grid(1, 71, 42)["transform"])


def test_one_file_for_each_band_of_any_type(sharpen):
    save("B2.tif", np.uint8(COARSE[2:] // 16), **grid(4))
    save("B4.tif", COARSE[:1], nodata=0, **grid(4))
    code, out, _ = sharpen("pan.tif", "B4.tif", "B2.tif")
    assert (code, "1: B4.tif" in out, "2: B2.tif" in out, "Verdict: good" in out) == (0, 1, 1, 1)
    assert rms(read("out.tif") * [[[1]], [[16]]] - GROUND[[0, 2]]) < 45


@pytest.fixture
def safe(run):
    """A Sentinel-2 product whose coarse bands are blurred, as real ones are."""
    plane = PAN[0, :180, :180].astype(float)
    folder = sentinel2("a.SAFE", plane, classes=np.full((1, 90, 90), 4))
    for name, ratio, index in (("B01_60m", 6, 0), ("B8A_20m", 2, 8), ("B11_20m", 2, 11)):
        (path,) = Path(folder).rglob(f"*{name}.jp2")
        pixels = np.uint16(coarse_of(plane[None], ratio).round() + 100 * index + 1000)
        save(path, pixels, "JP2OpenJPEG", quality=100, reversible=True, **grid(ratio))
    return folder, plane + 1000.0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {"B01": 0, "B8A": 8, "B11": 11}),
        (["--bands", "B11,B04,B01,B8A"], {"B11": 11, "B04": 3, "B01": 0, "B8A": 8}),
    ],
)
def test_a_sentinel2_product_works_as_it_is(sharpen, safe, options, expected):
    folder, plane = safe
    archive = shutil.make_archive("a", "zip", ".", folder)
    assert sharpen(archive if options else folder, *options, "--report", "a.html")[0] == 0
    with rasterio.open("out.tif") as file:
        assert (file.descriptions, file.transform) == (tuple(expected), UTM["transform"])
        assert (set(file.scales), set(file.offsets), file.nodata) == ({1e-4}, {-0.1}, 0)
        for band, (name, index) in zip(file.read(), expected.items(), strict=True):
            assert rms(band - (plane + 100 * index)) <= (0 if name == "B04" else 10)


def test_a_landsat_scene_works_as_it_is_and_hides_its_fill(sharpen):
    quality = np.zeros((128, 128))
    quality[100:, 30:50] = 1
    folder = landsat("scene", coarse_of(PAN, 2)[0], quality)
    (pan,) = Path(folder).glob("*B8.TIF")
    with rasterio.open(pan, "r+") as file:  # its pixels' centres lie on the corners of the ground's
        truth = soften(PAN, 0, noise=0, shift=(0.5, 0.5))[:, 1:, 1:]
        file.write(truth.round().astype("uint16"))
        transform = file.transform
    code, out, _ = sharpen(folder, "--bands", "4,2", "--window", "0:255,20:255", "--json")
    np.testing.assert_allclose(json.loads(out)["band_offsets_px"], 0, atol=0.03)
    with rasterio.open("out.tif") as file:
        assert (code, file.descriptions, file.scales) == (0, ("B4", "B2"), (2e-5, 2e-5))
        assert file.transform == transform @ Affine.translation(20, 0)
        image = file.read(masked=True)
    assert image.mask[:, 201:, 41:79].all() and not image.mask[:, :198].any()
    assert rms(image - (truth[..., 20:] + [[[400]], [[200]]])) < 10


def test_an_interrupted_job_resumes(sharpen, monkeypatch):
    monkeypatch.setattr(band_solver, "CORE_RANGE_PX", (100, 100))
    sharpen("pan.tif", "colour.tif", to="unbroken.tif")
    keep = TileStore.save

    def save_and_stop(*arguments):
        monkeypatch.setattr(TileStore, "save", keep)
        keep(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(TileStore, "save", save_and_stop)
    assert (sharpen("pan.tif", "colour.tif")[0], Path("out.tif").exists()) == (130, False)
    assert "Resumed from 1 " in sharpen("pan.tif", "colour.tif")[1]
    np.testing.assert_array_equal(read("out.tif"), read("unbroken.tif"))


def test_a_weak_pair_is_doubtful_and_strict_writes_nothing(sharpen):
    changed = PAN + 2 * PAN[:, ::-1, ::-1].astype(float)
    save("changed.tif", changed, **UTM)
    before = listing()
    code, _, err = sharpen("changed.tif", "colour.tif", "--strict")
    assert (code, "of one date" in err, listing()) == (3, True, before)
    assert "Verdict: doubtful" in sharpen("changed.tif", "colour.tif")[1]


def test_the_report_shows_each_band_and_escapes_its_name(sharpen):
    name = save("<b>&.tif", coarse_of(GROUND, shift=(2, -1)), **grid(4))
    record = json.loads(sharpen("pan.tif", name, "--report", "a.html", "--json")[1])
    page = Path("a.html").read_text()
    assert "sharper, and it agrees" in page and "<b>" not in page
    assert "3: &lt;b&gt;&amp;.tif band 3" in page
    assert "{:+.2f}, {:+.2f}".format(*record["bands"][2]["shift_px"]) in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["colour.tif", "pan.tif"], "Give the fine frame first"),
        (["pan.tif", "far.tif"], "does not overlap"),
        (["pan.tif", "other.tif"], "same ground"),
        (["pan.tif", "tiny.tif"], "past the limit of 8"),
        (["pan.tif"], "Give the coarse frames after it"),
        (["absent.tif"], "absent.tif"),
        (["level2"], "pan band"),
        (["level2", "--bands", "B99"], "has no band"),
        (["pan.tif", "colour.tif", "--window", "0:300,0:10"], "reaches beyond"),
        (["pan.tif", "colour.tif", "--dtype", "uint8"], "uint8"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(sharpen, words, message):
    save("far.tif", COARSE, **grid(4, 900)), save("other.tif", COARSE[:, ::-1], **grid(4))
    save("tiny.tif", COARSE[:, :25, :25], **grid(10))
    landsat("level2", COARSE[0], 0 * COARSE[0], level=2)
    before = listing()
    code, _, err = sharpen(*words)
    assert (code, message in err, listing()) == (2, True, before), err


def test_the_space_that_is_needed_counts_the_coarse_bands(sharpen, monkeypatch):
    free = SimpleNamespace(free=2 * 7 * PAN.size)  # room for two bands' tiles and output
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: free)
    assert "Free some space" in sharpen("pan.tif", "colour.tif")[2]


def test_the_limit_in_memory_counts_the_coarse_bands_on_the_fine_grid():
    fine, coarse = (np.broadcast_to(0, s) for s in ((20_000, 20_000), (3, 5_000, 5_000)))
    with pytest.raises(InputError, match="1,200,000,000 values"):
        pansharpen(fine, coarse, method="wiener")


def test_evaluate_scores_a_pair_by_walds_protocol(run):
    save("pan.tif", PAN), save("colour.tif", coarse_of(GROUND, 2))
    record = json.loads(run("evaluate", "pan.tif", "--coarse", "colour.tif", "--json")[1])
    brovey, glp, wiener, _ = rows = record["results"]
    assert [row["method"] for row in rows] == ["Brovey", "MTF-GLP", "wiener", "learned"]
    assert wiener["ergas"] < glp["ergas"] and wiener["sam_deg"] < brovey["sam_deg"]
    assert glp["q2n"] < wiener["q2n"] < 1
    assert "--coarse" in run("evaluate", "pan.tif")[2]


def test_weights_that_are_trained_can_be_used(run, images, sharpen):
    Path("bands.toml").write_text(
        'version = 1\nmethod = "bands"\nsteps = 4\nvalidation_batches = 1\n'
        "[network]\nwidth = 8\nblocks = 2\n[data]\ncrop_px = 64\nbatch_size = 1\n"
    )
    assert run("train", "bands.toml", "--data", images, "-o", "run")[0] == 0
    options = "--weights", "run/weights.safetensors", "-o", "own.tif"
    assert run("pansharpen", "pan.tif", "colour.tif", *options)[0] == 0
    sharpen("pan.tif", "colour.tif")
    # An untrained network changes nothing, so four steps can have changed little.
    assert rms(read("own.tif") - read("out.tif").astype(float)) < 2

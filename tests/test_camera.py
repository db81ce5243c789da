"""Calibrating a camera once, and restoring batches with it."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import gain_db, listing, read, soften, write
from rasters import landsat

from apertura import InputError, calibrate, restore

SIDE = 128
GAINS = np.random.default_rng(1).normal(1, 0.02, SIDE)


@pytest.fixture(scope="module")
def truths(ground, terrain, library):
    corners = [(0, 64), (64, 100), (128, 0), (120, 128)]
    crops = [own[:, y : y + SIDE, x : x + SIDE] for own in (ground, terrain) for y, x in corners]
    return [*crops, library[0][:, :SIDE, :SIDE]]


@pytest.fixture(scope="module")
def frames(truths):
    """Through a camera with stripes, a dead column and a stuck pixel."""
    frames = np.array([soften(own, 1.3, seed=i) * GAINS for i, own in enumerate(truths)])
    frames[..., 40], frames[..., 70, 90] = frames[..., 40] / 10, 255
    return frames


@pytest.fixture(scope="module")
def camera(frames):
    return calibrate(list(frames[:-1]))


def test_a_calibration_finds_the_camera(camera):
    (band,) = camera.figures
    assert band["noise_sigma"] == pytest.approx(2, rel=0.15)
    assert (band["striped"], band["dead_lines"]) == (True, 1)
    assert [0, 70, 90] in camera.pattern.bad_pixels.T.tolist()


def test_a_band_that_is_clipped_in_the_first_image_is_still_calibrated(truths):
    images = [np.concatenate([soften(own, 1.3, seed=i) for i in (0, 1)]) for own in truths[:3]]
    images[0][1] = np.random.default_rng(0).normal(256, 1.5, (SIDE, SIDE)).round().clip(0, 255)
    assert [band["band"] for band in calibrate(images).figures] == [1, 2]


def test_it_serves_an_image_that_it_has_not_seen(camera, frames, truths):
    result, clean = restore([frames[-1]], calibration=camera), soften(truths[-1], 1.3, seed=8)
    assert result.figures["sigma_px"][0] == pytest.approx(1.3, abs=0.15)
    ideal = gain_db(restore([clean]).image, clean, truths[-1])
    assert gain_db(result.image, clean, truths[-1]) > 0.8 * ideal


def test_tiles_restored_with_one_calibration_join(terrain, ground):
    soft = soften(np.block([[terrain, ground]])[:, 60:188], 1.2)
    tiles = [soft[..., start : start + SIDE] for start in range(0, 385, 96)]
    camera = calibrate(tiles)
    images = [restore([tile], calibration=camera).image for tile in tiles]
    for left, right in zip(images, images[1:], strict=False):  # noqa: RUF007
        assert np.std(left[..., 108:116] - right[..., 12:20]) < 2 * 2


def test_a_calibration_that_is_too_soft_does_no_harm(camera, truths):
    frame = soften(truths[1], 0.5) * GAINS
    result = restore([frame], calibration=camera)
    assert gain_db(result.image, frame, truths[1]) > 0
    assert result.verdict == "doubtful"


def test_the_file_holds_it_all_and_damage_is_named(run, frames, camera):
    names = [write(f"{index}.tif", frame) for index, frame in enumerate(frames[:-1])]
    code, out, _ = run("calibrate", *names, "-o", "camera.cal", "--plot", "map.png", "--json")
    assert (code, json.loads(out)["bands"]) == (0, camera.figures)
    np.testing.assert_array_equal(
        *(restore([frames[-1]], calibration=c, scale=2).image for c in ("camera.cal", camera))
    )
    stored = Path("camera.cal").read_bytes()
    Path("flipped.cal").write_bytes(stored[:-99] + bytes([stored[-99] ^ 1]) + stored[-98:])
    Path("short.cal").write_bytes(stored[:-99])
    for name in ("flipped.cal", "short.cal"):
        with pytest.raises(InputError, match=f"{name} is damaged"):
            restore([frames[0]], calibration=name)
    for other in (frames[0][:, 1:], frames[:2, 0]):
        with pytest.raises(InputError, match=r"camera.cal is for 1 band\(s\) of 128 x 128"):
            restore([other], calibration="camera.cal")


def test_more_images_than_can_be_open_at_once_are_pooled(run, frames, monkeypatch):
    monkeypatch.setattr("apertura.calibration.camera.MAX_POOLED", 2)
    names = [write(f"{index}.tif", frames[index % 8]) for index in range(300)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        code, out, _ = run("calibrate", *names, "-o", "camera.cal", "--json")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (code, json.loads(out)["sigma_px"]) == (0, pytest.approx(1.3, abs=0.15))


def test_a_batch_goes_on_past_a_bad_file_and_skips_what_is_done(run, truths):
    frames = [soften(truths[index], 1.3) for index in (1, 4)]
    names = [write("a.tif", frames[0]), "bad.tif", write("c.TIF", frames[1])]
    Path("bad.tif").write_text("no image")
    command = "restore", "--each", *names, "-o", "out", "--method", "wiener"
    code, out, err = run(*command, "--uncertainty", "out")
    assert (code, out.splitlines()[-1]) == (2, "Of 3 image(s): 2 written, 1 failed.")
    assert "bad.tif" in err
    assert len(list(Path("out").iterdir())) == 4
    expected = restore(frames[1:], method="wiener").image
    np.testing.assert_allclose(read("out/c.tif"), expected, atol=1e-3)

    write("bad.tif", frames[0])
    code, out, _ = run(*command, "--json")
    assert (code, json.loads(out)["counts"]) == (0, {"skipped": 2, "written": 1})
    before = listing()
    code, out, _ = run(*command, "--scale", 2)  # other options make other results
    assert (code, listing(), "--overwrite" in out) == (2, before, True)


@pytest.fixture
def batch(run, truths):
    """Runs a quick batch of one image into `out`, and gives what became of it."""
    Path("may").mkdir(), Path("june").mkdir()
    for index, month in enumerate(("may", "june")):
        write(f"{month}/a.tif", soften(truths[index][:, :48, :48], 0.7).clip(1).astype("uint16"))
        write(f"{month}/mask.tif", np.uint8([np.tri(48, k=30 + index)]))
    write("psf.tif", np.float32([np.outer([1, 2, 1], [1, 2, 1])]))

    def status(*words):
        command = "restore", "--each", "--psf", "psf.tif", "--method", "wiener", "-o", "out"
        return json.loads(run(*command, *words, "--json")[1])["images"][0]["status"]

    return status


def test_a_batch_never_takes_another_result_for_its_own(batch):
    own = "may/a.tif", "--mask", "may/mask.tif"
    assert (batch(*own), batch(*own)) == ("written", "skipped")
    before = listing()
    for other in (
        [*own, "--dtype", "float32"],
        [*own, "--cog"],
        [*own, "--nodata", 7],
        [*own, "--window", "0:40,0:40"],
        [*own, "--align-bands"],
        ["may/a.tif", "--mask", "june/mask.tif"],
        ["may/a.tif", "--cloud-mask", "may/mask.tif"],
        ["june/a.tif", "--mask", "may/mask.tif"],
    ):
        assert (batch(*other), listing()) == ("failed", before), other
    shutil.move("may", "moved")
    assert batch("moved/a.tif", "--mask", "moved/mask.tif") == "skipped"


def test_a_batch_tells_the_bands_of_a_product_apart(batch):
    scene = landsat("scene", read("may/a.tif")[0], np.zeros((48, 48)))
    statuses = [batch(scene, "--bands", bands) for bands in ("2,3", "B2,B3", "3,2", "2,4")]
    assert statuses == ["written", "skipped", "failed", "failed"]


def test_a_batch_makes_the_outputs_that_are_missing_and_trusts_no_stale_one(batch):
    extras = "--uncertainty", "out", "--report", "out"
    assert batch("may/a.tif") == "written"
    image = Path("out/a.tif").stat()
    assert [batch("may/a.tif", *extras) for _ in range(2)] == ["written", "skipped"]
    assert (len(list(Path("out").iterdir())), Path("out/a.tif").stat().st_ino) == (3, image.st_ino)
    assert batch("june/a.tif", "--overwrite") == "written"
    assert [batch("june/a.tif", *more) for more in (extras[:2], extras[2:])] == ["failed"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.tif", "-o", ".", "--overwrite"], "one of the inputs"),
        (["a.tif", "sub/A.tif", "-o", "out"], "written as a.tif"),
        (["a.tif", "-o", "out.tif"], "into folders"),
    ],
)
def test_a_batch_replaces_nothing_by_mistake(run, truths, arguments, message):
    Path("sub").mkdir()
    write("a.tif", truths[0]), write("sub/A.tif", truths[1])
    before = listing()
    code, _, err = run("restore", "--each", *arguments)
    assert (code, message in err, listing()) == (2, True, before)

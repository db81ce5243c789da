import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio
import rioxarray
from affine import Affine
from distributed import Client, LocalCluster
from helpers import listing, psnr, read, write
from rasterio.enums import MaskFlags
from skimage import data

from apertura import restore, simulate
from apertura.io import geotiff
from apertura.model.validation import as_sources
from apertura.pipeline import cluster
from apertura.pipeline.planning import Plan
from apertura.pipeline.solving import SceneSolver
from apertura.pipeline.tile_store import TileStore
from apertura.restoration.method import Method

CRS, GRID = "EPSG:32633", Affine(0.5, 0, 400_000, 0, -0.5, 5_000_000)
NAMES = ["wide.tif", "n0.tif", "n120.tif", "n240.tif"]
RESTORE = ["restore", *NAMES, "--optics", "hwang2023"]
SHARP = ["--psf", "psf.tif", "--method", "wiener"]
SMALL_TILES = (
    "from apertura import cli; from apertura.restoration.method import Method as M; "
    "M.core_px = 1; cli.main()"
)


@pytest.fixture(scope="module")
def drawn():
    return simulate(data.camera()[:500, :500], optics="hwang2023", noise_sigma=2)


@pytest.fixture
def files(run, drawn, monkeypatch):
    """A capture of 25 tiles."""
    monkeypatch.setattr(Method, "core_px", 1)
    monkeypatch.setattr(geotiff, "BLOCK_PX", 256)
    for name, frame, size in zip(NAMES, drawn.frames, (5, 1, 1, 1), strict=True):
        write(name, frame, crs=CRS, transform=GRID @ Affine.scale(size))


@pytest.fixture
def whole(run, files):
    assert run(*RESTORE, "-o", "whole.tif")[0] == 0
    return read("whole.tif")


@pytest.fixture
def point(run):
    write("psf.tif", np.float32([[[1, 2, 1, 0, 0]]]))


def interrupt_after(monkeypatch, count):
    save, saved = TileStore.save, []

    def counted(*arguments):
        if len(saved) == count:
            monkeypatch.setattr(TileStore, "save", save)
            raise KeyboardInterrupt
        saved.append(save(*arguments))

    monkeypatch.setattr(TileStore, "save", counted)


def test_files_and_arrays_are_tiled_alike_and_show_no_seam(whole, drawn, monkeypatch):
    tiled = restore(drawn.frames, optics="hwang2023").image
    np.testing.assert_array_equal(whole, tiled.round().clip(0, 255))
    monkeypatch.setattr(Method, "core_px", 500)
    one = restore(drawn.frames, optics="hwang2023").image
    assert psnr(tiled, drawn.truth) == pytest.approx(psnr(one, drawn.truth), abs=0.03)
    for across, along in ((1, 2), (2, 1)):
        steps = np.diff(tiled - one, axis=across)[:, 30:-30, 30:-30]
        own = abs(np.diff(one, axis=across))[:, 30:-30, 30:-30].mean(along)
        assert (abs(steps).mean(along) < 0.2 + 0.03 * own).all()
        assert abs(steps.mean(along)).max() < 0.25


def test_tags_say_how_the_output_was_made(whole, drawn):
    with rasterio.open("whole.tif") as dataset:
        tags = dataset.tags()
        assert (dataset.profile["tiled"], dataset.compression.name) == (True, "deflate")
    assert (tags["APERTURA_METHOD"], tags["APERTURA_WEIGHTS"][:8]) == ("unrolled", "unrolled")
    found = json.loads(tags["APERTURA_CALIBRATION"])
    np.testing.assert_allclose(found["shifts_px"], drawn.shifts_px, atol=0.05)
    assert "/" not in "".join(tags.values())


def test_a_killed_job_resumes_to_the_same_result(run, whole):
    Path("out.tif").write_text("an earlier output")
    command = [sys.executable, "-c", SMALL_TILES, *RESTORE, "-o", "out.tif", "--overwrite"]
    with subprocess.Popen(command) as job:
        while len(list(Path().glob("out.tif.unfinished/*.tile"))) < 3 and job.poll() is None:
            time.sleep(0.005)
        job.kill()
    assert (job.returncode, Path("out.tif").read_text()) == (-signal.SIGKILL, "an earlier output")
    torn = min(Path().glob("out.tif.unfinished/*.tile"))
    torn.write_bytes(torn.read_bytes()[:500])
    code, out, _ = run(*command[3:], "--json")
    assert (code, json.loads(out)["resumed_tiles"] >= 2) == (0, True)
    np.testing.assert_array_equal(read("out.tif"), whole)
    assert not Path("out.tif.unfinished").exists()


@pytest.mark.parametrize("change", ["nothing", "setting", "input"])
def test_a_job_resumes_only_if_nothing_changed(run, files, monkeypatch, change):
    command = [*RESTORE, "--method", "wiener", "-o", "out.tif", "--json"]
    interrupt_after(monkeypatch, 5)
    assert (run(*command)[0], Path("out.tif").exists()) == (130, False)
    if change == "input":
        with rasterio.open("n0.tif", "r+") as dataset:
            dataset.write(dataset.read() // 2)
    out = run(*command, *["--nodata", "7"] * (change == "setting"))[1]
    assert json.loads(out)["resumed_tiles"] == (5 if change == "nothing" else 0)


@pytest.mark.parametrize("share", [0.1, 0.6, 0.999])
def test_a_write_that_fails_harms_no_earlier_output(run, files, share):
    command = [*RESTORE, "--method", "wiener", "-o", "out.tif", "--overwrite"]
    run(*command)
    before, limits = Path("out.tif").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        code, _, err = run(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, "free space" in err, Path("out.tif").read_bytes() == before) == (1, True, True)
    assert run(*command)[0] == 0


def test_what_cannot_fit_is_refused_before_any_work(run, files, monkeypatch):
    with rasterio.open("huge.tif", "w", "GTiff", 300_000, 512, 1, dtype="uint8", sparse_ok=True):
        pass
    before, usage = listing(), shutil.disk_usage(".")
    assert "past the limit" in run("restore", "huge.tif", "-o", "out.tif")[2]
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage._replace(free=400_000))
    code, _, err = run(*RESTORE, "-o", "out.tif")
    assert (code, "Free some space" in err, listing() == before) == (2, True, True)


def test_frames_that_do_not_belong_together(run, files, drawn):
    assert (
        "order: wide.tif, n0.tif"
        in run("restore", *NAMES[1:], NAMES[0], *RESTORE[5:], "-o", "a.tif")[2]
    )
    write("n0.tif", drawn.frames[1], crs=CRS, transform=GRID @ Affine.translation(900, 0))
    assert "do not overlap" in run(*RESTORE, "-o", "a.tif")[2]
    write("n0.tif", drawn.frames[1], crs=CRS, transform=GRID)
    os.truncate("n0.tif", 200_000)
    assert "n0.tif: it is damaged, cut short" in run(*RESTORE, "-o", "a.tif")[2]


def test_a_turn_that_is_only_on_paper_is_seen_through(run, files, whole, drawn):
    write("n120.tif", drawn.frames[2], crs=CRS, transform=GRID @ Affine.rotation(0.5, (250, 250)))
    assert run(*RESTORE, "-o", "a.tif")[0] == 0
    assert psnr(read("a.tif"), drawn.truth) > psnr(whole, drawn.truth) - 0.1


def test_cog_with_a_mask_and_metadata_at_scale_two(run, point):
    pixels = np.tile(data.camera().astype("int16"), (1, 1, 1))
    with rasterio.open(write("a.tif", pixels, crs=CRS, transform=GRID), "r+") as dataset:
        dataset.write_mask(np.tri(512, k=200, dtype=bool))
        dataset.scales, dataset.offsets, dataset.descriptions = [0.01], [-3], ["pan"]
        dataset.update_tags(ns="IMAGERY", SATELLITEID="x1")
    assert run("restore", "a.tif", *SHARP, "--scale", 2, "--cog", "-o", "b.tif")[0] == 0
    with rasterio.open("a.tif") as a, rasterio.open("b.tif") as b:
        assert (b.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], b.overviews(1)) == ("COG", [2])
        for name in ("bounds", "crs", "dtypes", "scales", "offsets", "descriptions"):
            assert getattr(a, name) == getattr(b, name)
        assert b.tags(ns="IMAGERY") == {"SATELLITEID": "x1"}
        assert b.mask_flag_enums == ([MaskFlags.per_dataset],)
        np.testing.assert_array_equal(b.read_masks(1), a.read_masks(1).repeat(2, 0).repeat(2, 1))


def test_partial_alpha_is_kept(run, scene, point):
    alpha = np.clip(np.arange(240) * 20 - 400, 0, 255).astype("uint8") * np.ones(
        (1, 200, 1), "uint8"
    )
    write("a.tif", np.concatenate([scene, alpha]), photometric="rgb", alpha="yes")
    assert run("restore", "a.tif", *SHARP, "-o", "b.tif")[0] == 0
    np.testing.assert_array_equal(read("b.tif")[3:], alpha)


def test_local_workers_listen_on_loopback_and_give_the_same_result(run, whole, monkeypatch):
    solve, addresses = cluster._solve, set()

    def watched(*arguments):
        for process in (own := psutil.Process(), *own.children(recursive=True)):
            addresses.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
        return solve(*arguments)

    monkeypatch.setattr(cluster, "_solve", watched)
    assert run(*RESTORE, "-o", "out.tif", "--workers", 2)[0] == 0
    assert addresses == {"127.0.0.1"}
    np.testing.assert_array_equal(read("out.tif"), whole)


def test_a_killed_worker_costs_nothing_but_time(run, whole, monkeypatch):
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(2, threads_per_worker=1, **private) as local,
        Client(local, set_as_default=False) as client,
    ):
        victims, save = list(client.run(os.getpid).values()), TileStore.save

        def save_and_kill(*arguments):
            save(*arguments)
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(TileStore, "save", save_and_kill)
        assert run(*RESTORE, "-o", "out.tif", "--scheduler", local.scheduler_address)[0] == 0
    assert not victims
    np.testing.assert_array_equal(read("out.tif"), whole)


def test_data_arrays_give_a_lazy_one_with_their_coordinates(whole, monkeypatch):
    solve, solved = SceneSolver.solve, []
    monkeypatch.setattr(SceneSolver, "solve", lambda s, core: solved.append(core) or solve(s, core))
    arrays = [rioxarray.open_rasterio(name, chunks=200) for name in NAMES]
    image = restore(arrays, optics="hwang2023").image
    assert (len(solved), image.dims, image.rio.crs) == (1, ("band", "y", "x"), CRS)
    assert image.rio.transform() == GRID
    np.testing.assert_allclose([image.x, image.y], [arrays[1].x, arrays[1].y])
    assert abs(image.to_numpy().clip(0, 255) - whole).max() < 1


def test_a_lone_data_array_keeps_its_gaps(run, ground):
    pixels = ground.astype("uint16") + 100
    pixels[:, :30] = 7
    array = rioxarray.open_rasterio(write("a.tif", pixels, nodata=7, crs=CRS, transform=GRID))[0]
    image = restore(array, scale=2).image
    assert (image.dims, image.rio.bounds()) == (("y", "x"), array.rio.bounds())
    assert np.isnan(image.to_numpy()).any(1).tolist() == [True] * 60 + [False] * 452


def test_a_clean_tile_keeps_the_exact_solve_however_its_ends_differ(monkeypatch):
    monkeypatch.setattr(Method, "core_px", 300)
    shaded = np.tile(data.gravel(), (2, 2))[:960, :960] / 8 + np.arange(960)[:, None]
    frames = simulate(shaded, optics="hwang2023", noise_sigma=1, seed=2).frames
    solver = Plan.checked(4, optics="hwang2023", method="wiener").solver(as_sources(frames))
    _, inner = solver.load(solver.tiling.rows[1][1])
    assert all(weights is None for weights in inner.weights)

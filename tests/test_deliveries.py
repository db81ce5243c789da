"""The command on products as they are delivered: nothing is misplaced, shown or lost."""

import json
import random
import socket
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rioxarray
import torch
from affine import Affine
from distributed import LocalCluster
from helpers import listing, read, soften, stack_of
from PIL import Image, ImageOps
from rasterio.errors import RasterioIOError
from rasters import GCPS, RPCS, UTM, save, sentinel2, served, vrt
from slanted import squares

import apertura
from apertura.io import geotiff
from apertura.io.rasters import RasterPixels
from apertura.model.validation import as_sources
from apertura.networks.network import Network
from apertura.pipeline import cluster
from apertura.pipeline.planning import Plan
from apertura.pipeline.tile_store import TileStore
from apertura.restoration.method import Method

QUICK = ["--method", "wiener", "--psf", "psf.tif"]


@pytest.fixture
def soft(run, terrain):
    save("psf.tif", np.float32([np.outer([1, 2, 1], [1, 2, 1])]))
    pixels = soften(terrain[:, :60, :72], 0.7).clip(2, 253).astype("uint8")
    save("a.tif", pixels, **UTM)
    return pixels


@pytest.fixture
def restore(run, soft):
    return lambda *words, output="out.tif": run("restore", *words, *QUICK, "-o", output)


def meanwhile(monkeypatch, action):
    """Run an action once, as the next tile is saved."""
    keep = TileStore.save

    def save_and_act(*arguments):
        monkeypatch.setattr(TileStore, "save", keep)
        keep(*arguments)
        action()

    monkeypatch.setattr(TileStore, "save", save_and_act)


def test_a_window_of_chosen_bands_keeps_its_place(restore, soft):
    save("b.tif", soft * np.uint16([[[1]], [[2]], [[3]]]), **UTM)
    assert restore("b.tif", "--bands", "3,1", "--window", "10:60,8:60", "--scale", 2)[0] == 0
    with rasterio.open("out.tif") as out:
        assert (out.shape, out.transform) == (
            (100, 104),
            UTM["transform"] @ Affine(0.5, 0, 8, 0, 0.5, 10),
        )
        np.testing.assert_allclose(
            out.read().mean((1, 2)) / soft[0, 10:, 8:60].mean(), [3, 1], 0.01
        )


def test_dates_of_sentinel2_are_fused_without_their_clouds(restore, terrain):
    frames, names = [20 * frame[0] + 2000 for frame in stack_of(terrain, 3, max_shift_px=0.4)], []
    for index, frame in enumerate(frames):
        cloudy = np.zeros((1, 48, 48), bool)
        cloudy[:, 10:20, 10:20] = index < 2
        plane = np.where(cloudy[0].repeat(2, 0).repeat(2, 1), 9000, frame)
        names.append(sentinel2(f"{index}.SAFE", plane, classes=np.where(cloudy, 9, 4)))
    assert restore(*names, "--bands", "B04,B02")[0] == 0
    with rasterio.open("out.tif") as out:
        assert (out.descriptions, out.scales, out.offsets) == (
            ("B04", "B02"),
            (1e-4,) * 2,
            (-0.1,) * 2,
        )
        under_clouds = out.read(2)[20:40, 20:40].mean() - 1100
    assert under_clouds == pytest.approx(frames[0][20:40, 20:40].mean(), rel=0.01)


def test_a_south_up_frame_joins_a_stack(restore, terrain):
    frames = np.float32(stack_of(terrain, 2))
    save("a.tif", frames[0], **UTM), save("b.tif", frames[1], **UTM)
    save(
        "c.tif",
        frames[1][:, ::-1],
        crs=UTM["crs"],
        transform=UTM["transform"] @ Affine(1, 0, 0, 0, -1, 96),
    )
    assert (restore("a.tif", "b.tif")[0], restore("a.tif", "c.tif", output="south.tif")[0]) == (
        0,
        0,
    )
    np.testing.assert_allclose(read("south.tif"), read("out.tif"), atol=0.01)


def test_a_turned_photograph_stays_turned(restore, soft):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(soft[0]).save("a.jpg", exif=exif)
    assert restore("a.jpg", "--scale", 2, output="b.JPG")[0] == 0
    assert ImageOps.exif_transpose(Image.open("b.JPG")).size == (120, 144)


def test_credentials_reach_no_output(restore):
    with served() as url:
        code, *texts = restore(url("a.tif"), "--json", "--report", "out.html")
        texts += restore(url("a.tif"), "--mask", url("absent.tif"), output="b.tif")[1:]
    assert (code, json.loads(texts[0])["frames"][0].endswith("/a.tif"), "404" in texts[3]) == (
        0,
        True,
        True,
    )
    assert b"secret" not in b"".join([*map(str.encode, texts), *listing().values()])


def test_provider_metadata_is_kept_and_leaves_nothing_behind(restore):
    Path("a.IMD").write_text(
        'BEGIN_GROUP = IMAGE_1\n\tsatId = "WV02";\nEND_GROUP = IMAGE_1\nEND;\n'
    )
    before = set(Path().iterdir())
    assert (restore("a.tif")[0], set(Path().iterdir()) - before) == (0, {Path("out.tif")})
    with rasterio.open("out.tif") as out:
        assert out.tags(ns="IMD")["IMAGE_1.satId"] == '"WV02"'


@pytest.mark.parametrize(
    ("arguments", "output", "message"),
    [
        (["a.vrt", "--overwrite"], "a.tif", "one of the inputs"),
        (["rpc.tiff", "--scale", 2], "rpc.tif", "from rpc.RPB"),
        (["deep.tif", "--dtype", "uint8"], "out.tif", "would clip"),
        (["faint.tif", "--dtype", "uint16"], "out.tif", "would round away"),
        (["deep.tif"], "out.jpg", "not 1 of uint16"),
        (["a.tif", "--window", "0:61,0:72"], "out.tif", "has 60 rows"),
        (["a.tif", "--window", "0 0 9 9"], "out.tif", "is no window"),
        (["a.tif", "--bands", "2"], "out.tif", "no band '2'"),
    ],
)
def test_what_would_lose_something_is_refused(restore, soft, arguments, output, message):
    vrt("a.vrt", ("a.tif", "Byte"), shape=soft.shape[1:])
    save("rpc.tiff", soft, rpcs=RPCS, rpb="yes", profile="baseline")
    save("deep.tif", soft * np.uint16(40)), save("faint.tif", soft / 255)
    before = listing()
    code, _, err = restore(*arguments, output=output)
    assert (code, message in err, listing() == before) == (2, True, True), err
    assert not list(Path().glob("*.unfinished"))


def test_a_narrower_type_that_holds_the_values_is_accepted(restore, soft):
    assert restore(save("b.tif", soft.astype("float32")), "--dtype", "uint8")[0] == 0
    assert read("out.tif").mean() == pytest.approx(soft.mean(), abs=0.5)


def test_a_file_that_appears_mid_job_is_kept_and_so_is_the_work(restore, monkeypatch):
    meanwhile(monkeypatch, lambda: Path("out.tif").write_text("theirs"))
    assert ("appeared" in restore("a.tif")[2], Path("out.tif").read_text()) == (True, "theirs")
    assert json.loads(restore("a.tif", "--overwrite", "--json")[1])["resumed_tiles"] == 1


@pytest.fixture
def many_tiles(soft, terrain, monkeypatch):
    """An image of many tiles, and of 16 blocks."""
    monkeypatch.setattr(Method, "core_px", 1)
    monkeypatch.setattr(geotiff, "TILE_PX", 64)
    monkeypatch.setattr(geotiff, "BLOCK_PX", 64)
    return save("b.tif", soften(terrain, 0.7).astype("float32"), **UTM)


def test_blocks_are_written_while_tiles_are_solved(restore, many_tiles, monkeypatch):
    write, tiles = geotiff.RasterWriter.write, []

    def counted(*arguments):
        tiles.append(len(list(Path().glob("out.tif.unfinished/*.tile"))))
        write(*arguments)

    monkeypatch.setattr(geotiff.RasterWriter, "write", counted)
    assert restore(many_tiles, "--uncertainty", "errors.tif")[0] == 0
    assert min(filter(None, tiles)) < tiles[-1]
    whole = apertura.restore([read(many_tiles)], psfs="psf.tif", method="wiener", uncertainty=True)
    np.testing.assert_array_equal(read("out.tif"), whole.image)
    np.testing.assert_array_equal(read("errors.tif"), whole.uncertainty)


def test_an_input_that_fails_mid_job_costs_no_finished_tile(restore, many_tiles, monkeypatch):
    def unreachable(*_):
        raise RasterioIOError("the connection was lost")

    with monkeypatch.context() as outage:
        meanwhile(
            monkeypatch, lambda: outage.setattr(RasterPixels, "_dataset", property(unreachable))
        )
        assert "Cannot read b.tif" in restore(many_tiles, "--uncertainty", "errors.tif")[2]
    assert {path.name for path in Path().glob("[eo]*")} == {"out.tif.unfinished"}
    again = restore(many_tiles, "--uncertainty", "errors.tif", "--dtype", "float64", "--json")
    assert json.loads(again[1])["resumed_tiles"] >= 1


def test_nodata_becomes_a_pngs_alpha(restore, soft):
    soft[:, :9] = 0
    assert restore(save("b.tif", soft, nodata=0), "--scale", 2, output="out.png")[0] == 0
    np.testing.assert_array_equal(read("out.png")[1], 255 * (soft[0] > 0).repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("place", [UTM, {"gcps": GCPS, "crs": "EPSG:4326"}, {"rpcs": RPCS}])
def test_the_tags_that_come_last_move_nothing(restore, soft, place):
    assert restore(save("b.tif", soft, tags={"AREA_OR_POINT": "Point"}, **place))[0] == 0
    with rasterio.open("b.tif") as given, rasterio.open("out.tif") as out:
        assert (out.transform, out.rpcs) == (given.transform, given.rpcs)
        assert [(p.row, p.x) for p in out.gcps[0]] == [(p.row, p.x) for p in given.gcps[0]]
        assert out.tags()["APERTURA_VERDICT"] == out.tags(1)["APERTURA_VERDICT"]


def test_lazy_standard_errors_have_the_scale_but_not_the_offset(soft):
    with rasterio.open("a.tif", "r+") as dataset:
        dataset.scales, dataset.offsets = [1e-4], [-0.1]
    frame = rioxarray.open_rasterio("a.tif")
    result = apertura.restore(frame, psfs="psf.tif", method="wiener", uncertainty=True)
    for array, offset in ((result.image, -0.1), (result.uncertainty, 0)):
        array.rio.to_raster("out.tif")
        with rasterio.open("out.tif") as out:
            assert (out.scales, out.offsets) == ((1e-4,), (offset,))


def test_a_second_job_leaves_the_tiles_of_the_first(restore, monkeypatch):
    second = []
    meanwhile(monkeypatch, lambda: second.extend(restore("a.tif", "--scale", 2)))
    assert (restore("a.tif")[0], read("out.tif").shape) == (0, (1, 60, 72))
    assert (second[0], "Another job" in second[2]) == (2, True)


def test_tls_without_certificates_gets_a_message(restore):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code, _, err = restore("a.tif", "--scheduler", f"tls://127.0.0.1:{server.getsockname()[1]}")
    assert (code, "distributed.comm.tls" in err) == (2, True)


def test_losing_the_last_worker_ends_the_job(restore, terrain, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_WAIT_S", 0.3)
    monkeypatch.setattr(cluster, "POLL_S", 0.1)
    monkeypatch.setattr(Method, "core_px", 1)
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(
        1, threads_per_worker=1, processes=False, silence_logs=50, **private
    ) as local:
        meanwhile(monkeypatch, lambda: local.sync(local.workers[0].close))
        code, _, err = restore(save("b.tif", terrain), "--scheduler", local.scheduler_address)
    assert (code, "lost its workers" in err) == (1, True)


@pytest.mark.parametrize("frames", [1, 2])
def test_the_api_leaves_random_state_alone_and_ignores_autocast(terrain, frames):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    stack = [frame[:, :64, :64] for frame in stack_of(terrain, frames)]
    Network._shipped.__func__.cache_clear()
    before, plain = states(), apertura.restore(stack).image
    assert states() == before
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_array_equal(apertura.restore(stack).image, plain)
        assert torch.is_autocast_enabled("cpu")


def test_psfs_and_the_loss_ignore_autocast():
    image = soften(squares(0.5, 0.5)[None, :128, :128], 1, noise=0.005).astype("float32")
    target = torch.from_numpy(image)[None]

    def measured():
        return apertura.estimate_psf(image).sigma_px, apertura.MTFLoss()(target**2, target).item()

    with torch.autocast("cpu", torch.bfloat16):
        within = measured()
    assert within == measured()


def test_gamma_is_undone_from_a_bands_offset(run):
    linear = soften(squares(0.5, 0.5, 1)[None], 0, noise=0.001)
    save("linear.tif", linear)
    with rasterio.open(save("coded.tif", 1e4 * linear ** (1 / 2.2) + 5000), "r+") as dataset:
        dataset.scales, dataset.offsets = [1e-4], [-0.5]
    plain, coded = (
        json.loads(run("mtf", *words, "--roi", "30:62,62:86", "--json")[1])["edges"][0]["mtf50"]
        for words in (["linear.tif"], ["coded.tif", "--gamma", 2.2])
    )
    assert coded == pytest.approx(plain, rel=0.003)


def test_the_mtf_of_bands_beyond_an_alpha_band(run):
    narrow, wide = (soften(squares(0.5, 0.5, 1)[None], sigma, noise=0.001) for sigma in (0, 1.5))
    save("a.tif", np.vstack([narrow, 0 * wide + 1, wide]), labels=["gray", "alpha", "undefined"])
    save("wide.tif", wide)

    def measured(*words):
        return run("mtf", *words, "--roi", "30:62,62:86", "--json")

    third, alone = (json.loads(measured(*w)[1]) for w in (["a.tif", "--band", 3], ["wide.tif"]))
    assert third["edges"][0]["mtf50"] == alone["edges"][0]["mtf50"]
    assert measured("a.tif", "--band", "all")[0] == 0
    assert "Choose from 1, 3" in measured("a.tif", "--band", 2)[2]


def test_tiles_shrink_as_bands_get_many(terrain):
    def tile_rows(bands):
        frame = np.broadcast_to(terrain[0, :, :48].astype("float32"), (bands, 256, 48))
        plan = Plan.checked(1, psfs=[np.ones((3, 3))], method="wiener")
        return plan.solver(as_sources([frame])).tiling.core[0]

    assert tile_rows(100) < 256 <= tile_rows(1)

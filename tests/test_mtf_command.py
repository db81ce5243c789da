import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from helpers import write
from PIL import Image
from pyogrio import raw
from rasterio import warp
from rasterio.crs import CRS
from slanted import System, noisy, squares

from apertura import measure_edge

UTM = {"crs": "EPSG:32633", "transform": Affine(2, 0, 500_000, 0, -3, 6_000_000)}
IMAGE = noisy(squares(0.9, 0.6, count=1))
BOX = "30:62,62:86"
CORNERS = [(62, 30), (86, 30), (86, 62), (62, 62), (62, 30)]


@pytest.fixture
def measure(run):
    write("target.tif", IMAGE[None], **UTM)

    def as_json(*arguments, image="target.tif"):
        code, out, err = run("mtf", image, "--json", *arguments)
        assert (code, err) == (0, "")
        return json.loads(out)

    return as_json


def ring(crs):
    xs, ys = zip(*(UTM["transform"] @ corner for corner in CORNERS), strict=True)
    return list(zip(*warp.transform(UTM["crs"], crs, xs, ys), strict=True))


def geojson(system="EPSG:4326", **more):
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring(system)]}}
    return json.dumps({"type": "FeatureCollection", "features": [feature], **more}, indent=1)


def write_shp(name, text):
    """The .shp alone, with no index, attributes or CRS."""
    polygons = raw.read(text.encode())[2]
    raw.write(name, polygons, [], [], geometry_type="Polygon", crs="EPSG:4326")
    for suffix in (".shx", ".dbf", ".prj"):
        Path(name).with_suffix(suffix).unlink()


def test_a_box_gives_the_apis_figures_with_ground_units(measure):
    (edge,) = measure("--roi", BOX)["edges"]
    expected = measure_edge(IMAGE[30:62, 62:86])
    assert edge["mtf_nyquist"] == pytest.approx(expected.mtf_nyquist)
    assert edge["rer_interval"] == pytest.approx(expected.rer_interval)
    angle = np.radians(8)
    pixel_m = 1 / np.hypot(np.cos(angle) / 2, np.sin(angle) / 3) / 0.9996  # UTM's scale here
    assert edge["fwhm_m"] == pytest.approx(expected.fwhm_px * pixel_m, rel=2e-4)
    assert edge["mtf50_per_m"] == pytest.approx(expected.mtf50 / pixel_m, rel=2e-4)


def test_polygons_in_any_crs_match_the_box(measure):
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3857"}}
    Path("a.geojson").write_text(geojson())
    Path("b.json").write_text(geojson("EPSG:3857", crs=named))
    Path("C.GEOJSON").write_bytes(geojson().upper().replace("\n", "\r\n").encode("utf-8-sig"))
    write_shp("d.shp", geojson("EPSG:3035"))
    Path("d.PRJ").write_text(CRS.from_epsg(3035).to_wkt())
    rois = [BOX, "a.geojson", "b.json", "C.GEOJSON", "d.shp"]
    edges = measure(*(word for roi in rois for word in ("--roi", roi)))["edges"]
    assert [edge["mtf50"] for edge in edges] == pytest.approx([edges[0]["mtf50"]] * 5)


def test_collections_holes_heights_and_open_rings(measure):
    outer = [(x, y, 300) for x, y in ring("EPSG:4326")[:-1]]
    middle = np.mean(outer, 0)
    hole = (middle + (outer - middle) / 4).tolist()
    parts = [
        {"type": "Point", "coordinates": outer[0]},
        {"type": "MultiLineString", "coordinates": [outer]},
        {"type": "MultiPolygon", "coordinates": [[outer], [outer, hole]]},
    ]
    Path("a.json").write_text(json.dumps({"type": "GeometryCollection", "geometries": parts}))
    box, whole, holed = measure("--roi", BOX, "--roi", "a.json")["edges"]
    assert whole["mtf50"] == pytest.approx(box["mtf50"])
    assert 0 < abs(holed["mtf50"] - box["mtf50"]) < 0.01


def test_measuring_imports_no_slow_library_that_it_can_do_without(measure):
    Path("a.geojson").write_text(geojson())
    command = [sys.executable, "-X", "importtime", "-m", "apertura", "mtf", "target.tif"]
    done = subprocess.run([*command, "--roi", "a.geojson"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "scipy" in imported) == (0, True)
    slow = ("torch", "matplotlib", "scipy.stats", "scipy.signal")
    assert not [name for name in imported if name.startswith(slow)]


def test_search_writes_the_table_the_curves_and_the_figure(run, measure):
    code, out, _ = run("mtf", "target.tif", "--csv", "curves.csv", "--plot", "figure.png")
    combined = measure()["combined"]["along rows"]
    assert (code, combined["edges"]) == (0, 2)
    assert f"{combined['mtf_nyquist']:.3f}" in out
    with Path("curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["curve"] == "along rows"]
    np.testing.assert_allclose([float(row["cycles_per_px"]) for row in rows], np.arange(201) / 200)
    assert float(rows[100]["mtf"]) == pytest.approx(combined["mtf_nyquist"], abs=1e-5)
    with Image.open("figure.png") as figure:
        assert figure.width > 1000


def test_one_bad_region_does_not_lose_the_others(measure):
    report = measure("--roi", BOX, "--roi", "0:14,0:14")
    assert len(report["edges"]) == 1
    assert "flat" in report["rejected"][0]["reason"]


def test_band_picks_from_a_raster_that_is_not_rgb(run, measure):
    write("bands.tif", np.stack([IMAGE, System().image(96)]))
    assert "--band" in run("mtf", "bands.tif")[2]
    (edge,) = measure("--band", 2, image="bands.tif")["edges"]
    assert edge["mtf50"] == pytest.approx(System().figures()["mtf50"], rel=0.002)
    assert "pixel_m" not in edge


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["target.tif", "--roi", "200:240,0:40"], "outside the image"),
        (["target.tif", "--roi", "40:45,70:76"], "too small"),
        (["target.tif", "--roi", "10,10,40,40"], "TOP:BOTTOM,LEFT:RIGHT"),
        (["target.tif", "--roi", "40:10,0:40"], "empty"),
        (["plain.tif", "--roi", "a.geojson"], "longitude and latitude, but the raster has no CRS"),
        (["target.tif", "--roi", "metres.geojson"], "do not fit its CRS"),
        (["target.tif", "--roi", "cut.geojson"], "Cannot read"),
        (["target.tif", "--roi", "point.geojson"], "0 polygons"),
        (["target.tif", "--roi", "text.shp"], "Cannot read"),
        (["target.tif", "--roi", "cut.shp"], "Cannot read"),
        (["target.tif", "--roi", "lone.shp"], "no .prj"),
        (["target.tif", "--roi", "json.shp"], "not a shapefile"),
        (["target.tif", "--roi", "other.json"], "no GeoJSON type"),
        (["target.tif", "--roi", "unknown.json"], "no EPSG code"),
        (["target.tif", "--band", "2"], "from 1 to 1"),
        (["target.tif", "--gamma", "0"], "gamma"),
        (["target.tif", "--model", "iso"], "iso12233"),
        (["target.tif", "--plot", "a.docx"], ".png"),
        (["target.tif", "--plot", "out.csv"], "same path"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, measure, arguments, message):
    write("plain.tif", IMAGE[None])
    Path("a.geojson").write_text(geojson())
    Path("metres.geojson").write_text(geojson(UTM["crs"]))
    Path("cut.geojson").write_text(geojson()[:100])
    Path("point.geojson").write_text('{"type": "Point", "coordinates": [15, 54]}')
    Path("text.shp").write_text("not a shapefile")
    write_shp("lone.shp", geojson())
    Path("cut.shp").write_bytes(Path("lone.shp").read_bytes()[:60])
    Path("json.shp").write_text(geojson())
    Path("other.json").write_text('{"type": "Topology", "objects": {}}')
    Path("unknown.json").write_text(geojson(crs={"properties": {"name": "local grid"}}))
    code, out, err = run("mtf", *arguments, "--csv", "out.csv")
    assert (code, out, Path("out.csv").exists()) == (2, "", False)
    assert message in err


def test_baotou_target_is_found_unaided(measure, real_data):
    edges = measure("--nodata", 0, image=real_data / "edges/baotou.tif")["edges"]
    assert [edge["angle_deg"] for edge in edges] == pytest.approx([16.8] * 4, abs=0.3)
    assert all(0.15 < edge["mtf50"] < 0.18 for edge in edges)


def test_sentinel2_from_its_shapefile(measure, real_data):
    roi, image = (real_data / "edges" / name for name in ("sentinel2_roi.shp", "sentinel2_b04.tif"))
    (edge,) = measure("--roi", roi, image=image)["edges"]
    assert edge["mtf50"] == pytest.approx(0.173, abs=0.02)
    assert edge["pixel_m"] == pytest.approx(10, abs=0.01)

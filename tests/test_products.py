"""Sentinel-2 and Landsat products, and images that come as one file for each band."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from rasters import GCPS, PIXELS, RPCS, UTM, landsat, save, sentinel2

from apertura import InputError
from apertura.data.arrays import with_nans
from apertura.io.captures import open_capture
from apertura.io.inputs import bands_by_resolution, frames_of
from apertura.io.photos import Photo, add_to_tiff
from apertura.io.rasters import read_raster

pytestmark = pytest.mark.usefixtures("run")  # for its scratch folder
PLANE = PIXELS[0].astype(int)


def physical(location, **options):
    """The bands by name, with their scales and offsets applied."""
    capture = open_capture([location], None, **options)
    pairs = zip(
        capture.rasters[0].profile.bands, with_nans(capture.sources[0].pixels[:, :, :]), strict=True
    )
    return {band.description: band.scale * values + band.offset for band, values in pairs}


@pytest.mark.parametrize(
    ("level", "offset", "packing"), [("2A", -1000, "zip"), ("1C", -1000, ""), ("2A", 0, "")]
)
def test_sentinel2_gives_reflectance_at_each_bands_own_resolution(level, offset, packing):
    name = sentinel2("S2.SAFE", PLANE, level, offset)
    name = shutil.make_archive("S2", packing, ".", name) if packing else name
    groups = [physical(group) for group in bands_by_resolution(name)]
    assert list(map(list, groups)) == [["B02", "B03", "B04", "B08"], ["B8A", "B11"], ["B01"]]
    np.testing.assert_allclose(groups[0]["B04"], (PLANE + 300) / 10000)
    np.testing.assert_allclose(groups[1]["B11"], (PLANE[::2, ::2] + 1100) / 10000)
    assert list(physical(*frames_of([name]))) == list(groups[0])
    assert list(physical(*frames_of([name], "b11,B8a"))) == ["B11", "B8A"]


def test_sentinel2s_classes_hide_defects_always_and_clouds_on_request():
    classes = np.arange(24)[:, None] % 12 * np.ones((1, 24, 30))
    (frame,) = frames_of([sentinel2("S2.SAFE", PLANE, classes=classes) + "/MTD_MSIL2A.xml"])
    for clouds, hidden in ((False, [0, 1]), (True, [0, 1, 3, 8, 9, 10])):
        band = physical(frame, hides_clouds=clouds, window=np.s_[3:48, 0:60])["B02"]
        assert (
            np.isnan(band).all(1).tolist() == np.isin(np.arange(3, 48) // 2 % 12, hidden).tolist()
        )


def test_level_1c_hides_cloud_and_cirrus_but_not_snow():
    classes = (np.arange(8)[:, None] == np.arange(3)[:, None, None]) * np.ones(10)
    (frame,) = frames_of([sentinel2("S2.SAFE", PLANE, "1C", classes=classes)])
    assert np.isnan(physical(frame, hides_clouds=True)["B02"]).sum(0).tolist() == [12] * 60


@pytest.mark.parametrize(("level", "scale", "offset"), [(1, 2e-5, -0.1), (2, 2.75e-5, -0.2)])
def test_landsat_gives_its_levels_reflectance_and_masks(level, scale, offset):
    quality = np.full((48, 60), 21824)  # clear land
    quality[:3], quality[3:5], quality[5] = 1, 22280, 23888  # fill, cloud and shadow
    name = shutil.make_archive("scene", "tar", landsat("scene", PLANE, quality, level))
    for source in ("scene", name):
        bands = physical(*frames_of([source]))
        assert (list(bands), np.isnan(bands["B3"]).sum()) == (["B2", "B3", "B4"], 3 * 60)
        np.testing.assert_allclose(bands["B3"][3:], scale * (PLANE[3:] + 300) + offset)
    assert np.isnan(physical(*frames_of([name], "10"), hides_clouds=True)["B10"]).sum() == 6 * 60
    if level == 1:
        pan = physical(bands_by_resolution("scene")[0])["B8"]
        assert (pan.shape, np.isnan(pan).all(1).sum()) == ((95, 119), 5)


def test_faulty_products_and_choices_are_named():
    name = sentinel2("S2.SAFE", PLANE, "1C")
    assert bands_by_resolution(save("a.tif")) is None
    for bands, message in (
        ("B04,B11", "differ in resolution"),
        ("B13", "Choose from B01"),
        ("4,4", "once"),
    ):
        with pytest.raises(InputError, match=message):
            frames_of([name], bands)
    shutil.copytree(name, "other.SAFE")
    with pytest.raises(InputError, match="holds 2 products"):
        frames_of(["."])
    Path(name, "MTD_MSIL1C.xml").write_text("<a/>")
    with pytest.raises(InputError, match="damaged or incomplete"):
        frames_of([name])


def test_a_zip_whose_metadata_is_corrupt_is_named():
    archive = Path(shutil.make_archive("S2", "zip", sentinel2("S2.SAFE", PLANE, "1C")))
    assert len(bands_by_resolution(archive)) == 3
    content = bytearray(archive.read_bytes())
    content[content.index(b"MTD_MSIL1C.xml") + 40] ^= 255
    archive.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        frames_of([archive])


def test_dates_with_other_offsets_are_read_in_the_firsts_units():
    frames = frames_of([sentinel2("a", PLANE, "1C", 0), sentinel2("b", PLANE, "1C", -1000)])
    capture = open_capture(frames, None).in_one_encoding()
    np.testing.assert_allclose(*(source.pixels[:, :, :] for source in capture.sources), atol=0.01)
    assert capture.profile(1, 1).bands[0].offset == 0


@pytest.mark.parametrize(
    "words", [("B04_10m", "B8A_10m"), ("red", "nir"), ("MS_G", "MS_RE"), ("1", "2")]
)
def test_band_files_are_never_taken_for_frames(words):
    names = [save(f"T_{word}.tif", PIXELS[i : i + 1], **UTM) for i, word in enumerate(words)]
    for name in names if words[0] == "1" else ():
        add_to_tiff(
            Path(name), Photo({}, f"<a><Camera:BandName>{name}</Camera:BandName></a>".encode())
        )
    with pytest.raises(InputError, match="--stack-bands"):
        frames_of(names)
    assert len(frames_of(names, stack_bands=False)) == 2
    np.testing.assert_array_equal(read_raster(*frames_of(names, "2,1", True)).pixels, PIXELS[1::-1])


def test_dates_of_band_files_make_frames():
    names = [save(f"d{d}_B{b}.tif", PIXELS[b : b + 1] + d, **UTM) for b in (2, 1) for d in (0, 1)]
    assert len(frames_of(names[:2])) == 2
    frames = [read_raster(frame).pixels for frame in frames_of(names, stack_bands=True)]
    np.testing.assert_array_equal(frames, [PIXELS[:0:-1], PIXELS[:0:-1] + 1])
    with pytest.raises(InputError, match="whole frames"):
        frames_of(names[:3], stack_bands=True)
    save(
        names[2], PIXELS[:1], crs=UTM["crs"], transform=UTM["transform"] @ Affine.translation(1, 0)
    )
    with pytest.raises(InputError, match="different grids"):
        frames_of(names[::2], stack_bands=True)


def test_stacked_files_keep_their_masks_and_georeferencing():
    alpha = np.where(np.arange(60) < 9, 0, np.full((1, 48, 60), 255)).astype("uint8")
    place = {"gcps": GCPS, "crs": "EPSG:4326", "rpcs": RPCS}
    save("a.tif", np.concatenate([PIXELS[:1], alpha]), labels=["gray", "alpha"], **place)
    save("b.tif", PIXELS[1:2].astype("float32"), nodata=PIXELS[1, 0, 0], **place)
    raster = read_raster(*frames_of(["a.tif", "b.tif"], stack_bands=True))
    np.testing.assert_array_equal(raster.pixels.mask, [alpha[0] == 0, PIXELS[1] == PIXELS[1, 0, 0]])
    found = raster.profile.place
    assert (found.crs, found.gcps[3].x, found.rpcs.line_off) == ("EPSG:4326", GCPS[3].x, 30)

"""Measures the edges, lines or points of a raster file, in one band or in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from apertura.errors import InputError
from apertura.io.locations import Named
from apertura.io.profiles import Band
from apertura.io.rasters import read_profile, read_raster
from apertura.io.regions import read_regions
from apertura.mtf.brightness import Brightness, bayer_planes
from apertura.mtf.points import MAX_IMAGE_PIXELS, Points, points_of
from apertura.mtf.procedure import Procedure
from apertura.mtf.region import Region
from apertura.mtf.survey import Finding, Survey
from apertura.mtf.surveying import measure_region, survey_image

COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Measured:
    """What one band, or the luminance of three, showed.

    Attributes:
        bands: Their numbers, counted from 1.
        result: Points that were refused give a survey that has only the refusal.
        corner: The (y, x) in the raster of the pixels in which points were sought.
    """

    name: str
    bands: Sequence[int]
    result: Survey | Points
    corner: tuple[int, int] = (0, 0)

    @property
    def refusal(self) -> str | None:
        return self.result.refusal if isinstance(self.result, Survey) else None


class TargetRaster:
    """A raster that is read as linear brightness. A raw mosaic counts as three bands.

    Args:
        path: Any raster that GDAL reads.
        gamma: The power that undoes its encoding, once each band's offset is added.
        bayer: The pattern of its colour filters, if it is a raw mosaic.
        nodata: A value that marks missing pixels, beside those that the file declares.
    """

    def __init__(self, path: Named, gamma: float, bayer: str | None, nodata: float | None) -> None:
        self._path, self._gamma, self._bayer, self._nodata = path, gamma, bayer, nodata
        self.profile, self.shape = read_profile(path)
        self.bands: Sequence[Band] = self.profile.bands
        if bayer:
            bayer_planes(np.zeros((len(self.bands), 8, 8)), bayer)
            scale, offset = self.bands[0].scale, self.bands[0].offset
            self.bands = [
                Band(number, description=name, scale=scale, offset=offset)
                for number, name in enumerate(COLOURS, 1)
            ]

    def measure(
        self, band: str | None, rois: Sequence[str], procedure: Procedure
    ) -> list[Measured]:
        """Measure the regions, reading only their pixels. With none, search the whole raster.

        `band` is a number, "all", or None for the only band or the luminance.
        """
        regions = [region for roi in rois for region in read_regions(roi, self.profile.place)]
        return [self._measured(bands, regions, procedure) for bands in self._selections(band)]

    def _selections(self, band: str | None) -> list[list[int]]:
        numbers = [each.index for each in self.bands]  # an alpha band among them leaves a gap
        colours = {each.colour.name: each.index for each in self.bands}
        if (band or "").lower() == "all" or (band is None and self._bayer):
            return [[number] for number in numbers]
        if band is None and set(COLOURS) <= colours.keys():
            return [[colours[name] for name in COLOURS]]
        try:
            number = None if band is None else int(band)
        except ValueError:
            raise InputError(f"There is no band '{band}'. Give its number, or all.") from None
        if number is not None and numbers[-1] > len(numbers):
            if number not in numbers:
                choices = ", ".join(map(str, numbers))
                raise InputError(f"Band {number} holds no image. Choose from {choices}, or all.")
            return [[number]]
        return [Brightness(number).bands(numbers)]

    def _measured(self, bands: list[int], regions: list[Region], procedure: Procedure) -> Measured:
        chosen = [band for number in bands for band in self.bands if band.index == number]
        name = "luminance" if len(bands) > 1 else chosen[0].description or f"band {bands[0]}"
        black = [-band.offset / (band.scale or 1) for band in chosen]
        brightness = Brightness(None, self._gamma, black, bands)
        everything = slice(0, self.shape[0]), slice(0, self.shape[1])
        if procedure.target == "points":
            window = _window_around(regions, self.shape) if regions else everything
            found = self._points(bands, regions, window, brightness)
            if isinstance(found, Points):
                return Measured(name, bands, found, (window[0].start, window[1].start))
            return Measured(name, bands, Survey([found], self.shape, procedure))
        if not regions:
            return Measured(
                name, bands, survey_image(self._read(bands, everything), brightness, procedure)
            )

        def finding(region: Region) -> Finding:
            try:
                window = region.window(self.shape)
            except InputError as error:
                return Finding(region, refusal=str(error))
            return measure_region(region, window, self._read(bands, window), brightness, procedure)

        return Measured(name, bands, Survey(list(map(finding, regions)), self.shape, procedure))

    def _points(
        self,
        bands: list[int],
        regions: list[Region],
        window: tuple[slice, slice],
        brightness: Brightness,
    ) -> Points | Finding:
        """Fit the points of all the regions together."""
        pixels = self._read(bands, window)
        if regions:
            outside = np.ones(pixels.shape[1:], bool)
            for region in regions:
                own = region.window(self.shape)
                part = (
                    slice(s.start - w.start, s.stop - w.start)
                    for s, w in zip(own, window, strict=True)
                )
                outside[*part] &= ~region.covers(own)
            pixels = np.ma.masked_array(pixels, np.ma.getmaskarray(pixels) | outside)
        try:
            return points_of(pixels, brightness)
        except InputError as error:
            name = "the regions" if regions else "whole image"
            return Finding(Region.box(name, 0, 0, *self.shape), refusal=str(error))

    def _read(self, bands: list[int], window: tuple[slice, slice]) -> NDArray:
        if not self._bayer:
            return read_raster(self._path, Window.from_slices(*window), self._nodata, bands).pixels
        top, left = (part.start % 2 for part in window)  # the pattern starts on even pixels
        even = Window.from_slices(*((part.start - part.start % 2, part.stop) for part in window))
        planes = bayer_planes(read_raster(self._path, even, self._nodata).pixels, self._bayer)
        return planes[bands[0] - 1 : bands[0], top:, left:]


def _window_around(regions: Sequence[Region], shape: Sequence[int]) -> tuple[slice, slice]:
    windows = [region.window(shape) for region in regions]
    rows, columns = (
        slice(min(part.start for part in axis), max(part.stop for part in axis))
        for axis in zip(*windows, strict=True)
    )
    if (rows.stop - rows.start) * (columns.stop - columns.start) > MAX_IMAGE_PIXELS:
        raise InputError(f"The regions span over {MAX_IMAGE_PIXELS:,} pixels. Choose closer ones.")
    return rows, columns

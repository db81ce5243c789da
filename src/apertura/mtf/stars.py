"""Finds an image's points of light, such as stars, mirrors and lamps, and screens them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial
from skimage import transform

from apertura.data.arrays import blocks_of, nearest_filled
from apertura.mtf.noise import robust_sigma

SKY_BLOCK_PX = 64
DETECTED_SIGMAS, USED_SIGMAS = 5, 12  # of the smoothed sky's noise
MIN_SIGMA_PX, MAX_SIGMA_PX = 0.35, 6.0
MIN_RADIUS_PX, RADIUS_SIGMAS = 10, 7
MAX_NEIGHBOUR = 0.25  # of a point's height: a fainter neighbour is masked out by the fit
MIN_SPILL = 0.03  # of a peak, in the four pixels beside it: less is a hot pixel
MAX_PEAKS = 20_000
PLATEAU_DEPTH = 0.08  # of the greatest height above the sky

SATURATED, CROWDED, CUT, HOT = "saturated", "crowded", "cut off", "a hot pixel"


@dataclass(frozen=True)
class Stars:
    """The bright peaks of an image, brightest first.

    Attributes:
        excess: `(rows, columns)` brightness above the sky, with NaN for what is missing.
        noise: The standard deviation of the sky's pixels.
        sigma_px: The peaks' rough width, pixel included.
        places: `(peaks, 2)` rows and columns.
        faults: Why each cannot be used, or "".
    """

    excess: NDArray
    noise: float
    sigma_px: float
    places: NDArray
    faults: NDArray

    @property
    def radius_px(self) -> int:
        return _radius_px(self.sigma_px)

    def valid_share(self, chosen: NDArray) -> float:
        """Return the share of the 4 x 4 pixels at a typical chosen peak that are not missing."""
        cores = cutouts(self.excess, self.places[chosen], 2, np.nan)[:, 1:, 1:]
        return float(np.median(np.mean(~np.isnan(cores), (1, 2))))

    def squares(self, chosen: NDArray) -> tuple[NDArray, NDArray]:
        """Return the pixels around the chosen peaks, less their own skies, and those skies' errors.

        A sky is the clipped mean of a ring from two to three radii, away from other peaks. Its
        error allows for how far the ring's four quarters differ.
        """
        radius_px = self.radius_px
        wide = cutouts(self.excess, self.places[chosen], 3 * radius_px, np.nan)
        peaks = np.zeros(self.excess.shape, bool)
        peaks[*self.places.T] = True
        near = cutouts(peaks, self.places[chosen], 4 * radius_px, False)
        near = ndimage.maximum_filter(near, 2 * radius_px + 1, axes=(1, 2))
        clear = np.where(near[:, radius_px:-radius_px, radius_px:-radius_px], np.nan, wide)
        arms = [np.rot90(clear, k, (1, 2))[:, :radius_px, radius_px:] for k in range(4)]
        ring = np.reshape(arms, (4, len(wide), -1))
        plain = abs(ring) < 3.5 * self.noise
        counts, sums = plain.sum(-1), np.where(plain, ring, 0).sum(-1)
        total = np.maximum(counts.sum(0), 1)
        skies = sums.sum(0) / total
        spread = np.sum((sums - counts * skies) ** 2 / np.maximum(counts, 1), 0) / 3
        errors = np.sqrt(np.maximum(spread, self.noise**2) / total)
        errors[np.sum(counts > ring.shape[-1] / 4, 0) < 2] = np.inf
        inner = slice(2 * radius_px, -2 * radius_px)
        return wide[:, inner, inner] - skies[:, None, None], errors


def find_stars(plane: NDArray, saturated: NDArray) -> Stars | None:
    """Find the peaks of a `(rows, columns)` image by a matched filter, or None if none is bright.

    Args:
        plane: Its brightness, with NaN for what is missing.
        saturated: Where a pixel is clipped.
    """
    low, high = np.fmin.reduce(plane, None), np.fmax.reduce(plane, None)
    if not high > low:
        return None
    excess = ((plane - low) / (high - low)).astype(np.float32)
    excess -= _sky(excess)
    smooth, _ = _smoothed(excess, 1)
    places, _ = _peaks(smooth, 1)
    unclipped = places[~cutouts(saturated, places, 2, False).any((1, 2))]
    sigma_px = _typical_sigma(smooth, (unclipped if len(unclipped) else places)[:30])
    smooth, coverage = _smoothed(excess, max(sigma_px, 1))
    places, bright = _peaks(smooth, sigma_px)
    if not bright.any():
        return None

    core_px = round(2 * sigma_px) + 1
    faults = np.full(len(places), "", object)
    faults[_is_crowded(places, smooth[*places.T], _radius_px(sigma_px) + core_px)] = CROWDED
    seen = cutouts(coverage, places, core_px, 0)
    faults[seen.min((1, 2)) < 0.5 * np.median(seen)] = CUT
    faults[_is_hot(cutouts(excess, places, 1, np.nan))] = HOT
    faults[cutouts(saturated, places, core_px, False).any((1, 2)) & (faults != HOT)] = SATURATED
    return Stars(excess, _deviation(excess), sigma_px, places[bright], faults[bright])


def saturated_pixels(bands: NDArray) -> NDArray:
    """Return where a band is at its type's limit, or at a maximum that many pixels share."""
    found = np.zeros(bands.shape[1:], bool)
    for band in np.ma.masked_invalid(bands):
        at_top = np.ma.filled(band == band.max(), False)
        limit = band.dtype.kind in "iu" and band.max() == np.iinfo(band.dtype).max
        found |= (at_top & bool(limit or at_top.sum() >= 3)) | _plateaus(band)
    return found


def _plateaus(band: NDArray) -> NDArray | bool:
    """Find clipping that a flat field has since made uneven: tops of one height and many sizes."""
    if not (sample := np.ma.compressed(band[::5, ::5])).size:
        return False
    sky, top = float(np.median(sample.astype(float))), float(band.max())
    high, upper = (np.ma.filled(band > top - d * (top - sky), False) for d in (PLATEAU_DEPTH, 0.5))
    # Unclipped peaks have about an eighth of their upper halves' pixels so near the top.
    if 3 * high.sum() <= upper.sum():
        return False
    areas = np.bincount(ndimage.label(high)[0][high])[1:]
    return high & (len(areas) >= 3 and areas.max() >= 1.5 * areas.min() + 1)


def cutouts(image: NDArray, places: NDArray, radius_px: int, outside: float) -> NDArray:
    """Return the `(places, side, side)` squares about these pixels, which may leave the image."""
    span = np.arange(-radius_px, radius_px + 1)
    rows, columns = places[:, 0, None, None] + span[:, None], places[:, 1, None, None] + span
    within = rows.clip(0, len(image) - 1), columns.clip(0, image.shape[1] - 1)
    return np.where((rows == within[0]) & (columns == within[1]), image[within], outside)


def _radius_px(sigma_px: float) -> int:
    return max(MIN_RADIUS_PX, round(RADIUS_SIGMAS * sigma_px))


def _sky(image: NDArray) -> NDArray:
    """Interpolate between the medians of blocks."""
    blocks = blocks_of(image[None, None], min(SKY_BLOCK_PX, *image.shape))[0, 0].swapaxes(1, 2)
    ordered = np.sort(blocks.reshape(*blocks.shape[:2], -1))  # NaN sorts last
    middle = np.sum(~np.isnan(ordered), -1, keepdims=True) // 2
    medians = nearest_filled(np.take_along_axis(ordered, middle, -1)[None, ..., 0])[0]
    return transform.resize(medians, image.shape, order=1, mode="edge")


def _smoothed(excess: NDArray, sigma_px: float) -> tuple[NDArray, NDArray]:
    """Return the Gaussian mean of the valid pixels, and the share of its weight that they have."""
    missing = np.isnan(excess)
    smooth = ndimage.gaussian_filter(np.where(missing, 0, excess), sigma_px)
    if not missing.any():
        return smooth, np.broadcast_to(np.float32(1), smooth.shape)
    coverage = ndimage.gaussian_filter((~missing).astype(np.float32), sigma_px)
    return smooth / np.where(coverage > 0.1, coverage, np.nan), coverage


def _deviation(image: NDArray) -> float:
    """A robust standard deviation, which is never under a ten-thousandth of the image's range."""
    sample = image[~np.isnan(image)]
    sample = sample[:: 2 * (len(sample) // 200_000) + 1]
    return max(robust_sigma(sample) if len(sample) else 0, 1e-4)


def _peaks(smooth: NDArray, sigma_px: float) -> tuple[NDArray, NDArray]:
    """Return the local maxima that stand above the noise, highest first, and which are bright."""
    noise, smooth = _deviation(smooth), np.nan_to_num(smooth)
    highest = ndimage.maximum_filter(smooth, 2 * round(sigma_px / 2 + 0.51) + 1)
    peak = (smooth == highest) & (smooth > DETECTED_SIGMAS * noise)
    places = np.argwhere(peak)
    places = places[np.unique(ndimage.label(peak, np.ones((3, 3)))[0][peak], return_index=True)[1]]
    places = places[np.argsort(-smooth[*places.T])[:MAX_PEAKS]]
    return places, smooth[*places.T] > USED_SIGMAS * noise


def _typical_sigma(smooth: NDArray, places: NDArray) -> float:
    """The median width of peaks under a smoothing of 1 px, from their volume above half height."""
    variances, radius_px = [], round(3 * MAX_SIGMA_PX)
    heights = smooth[*places.T]
    places = places[heights >= 0.05 * heights.max(initial=0)]  # not a bright one's rings
    for window in cutouts(smooth, places, radius_px, 0):
        above = window / window[radius_px, radius_px] - 0.5
        labels = ndimage.label(above > 0)[0]
        volume = above[labels == labels[radius_px, radius_px]].sum()
        variances.append(volume / (np.pi * (1 - np.log(2))) - 1)
    return float(
        np.sqrt(max(np.median(variances or [0]), MIN_SIGMA_PX**2)).clip(max=2 * MAX_SIGMA_PX)
    )


def _is_crowded(places: NDArray, heights: NDArray, within_px: float) -> NDArray:
    pairs = spatial.KDTree(places).query_pairs(within_px, output_type="ndarray")
    own, other = np.vstack([pairs, pairs[:, ::-1]]).T
    return np.isin(np.arange(len(places)), own[heights[other] > MAX_NEIGHBOUR * heights[own]])


def _is_hot(squares: NDArray) -> NDArray:
    """Light that came through any optics spills from the middle of these 3 x 3 squares."""
    return squares[:, [0, 1, 1, 2], [1, 0, 2, 1]].sum(1) < MIN_SPILL * squares[:, 1, 1]

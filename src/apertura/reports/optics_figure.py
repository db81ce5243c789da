"""The figure of an instrument: its pupils, its PSFs and the frequencies that they cover."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from apertura.optics.apertures import enclosing_circle
from apertura.optics.coverage import GAP_MTF, Coverage, channel_blurs
from apertura.optics.instrument import Instrument

MAX_CHANNELS = 8
PSF_SAMPLES = 101


def draw_optics(path: Path, instrument: Instrument, coverage: Coverage) -> None:
    count = min(len(instrument.channels), MAX_CHANNELS)
    figure = Figure(figsize=(2.4 * count + 6.5, 5.4), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2.4 * count + 0.5, 6)).flat
    _draw_channels(left, instrument, count)
    _draw_coverage(right, coverage, set(instrument.pixel_ratios))
    figure.savefig(path, dpi=100)


def _draw_channels(figure: SubFigure, instrument: Instrument, count: int) -> None:
    circles = [enclosing_circle(channel.pupil) for channel in instrument.channels]
    mm = np.linspace(-1.1, 1.1, 300) * max(radius for *_, radius in circles)
    reach_px = 3 * max(blur.width_px for blur in channel_blurs(instrument))
    blurs = channel_blurs(instrument, PSF_SAMPLES / (2 * reach_px))
    pupils, psfs = figure.subplots(2, count, squeeze=False, sharey="row")
    for index, (y, x, _) in enumerate(circles[:count]):
        blur, name = blurs[index], instrument.channel_names[index]
        depth = np.max([a.depth_mm(y + mm[:, None], x + mm) for a in blur.channel.pupil], 0)
        pupils[index].imshow(depth > 0, cmap="gray", extent=(mm[0], mm[-1], mm[-1], mm[0]))
        pupils[index].set_title(f"{name:.24}", parse_math=False)
        psf, extent = blur.psf(PSF_SAMPLES).mean(0), (-reach_px, reach_px, reach_px, -reach_px)
        psfs[index].imshow(psf.clip(0) ** 0.4, cmap="magma", extent=extent)
    pupils[0].set_ylabel("pupil (mm)")
    psfs[0].set_ylabel("PSF (finest pixels)")
    if count < len(circles):
        figure.suptitle(f"The first {count} of {len(circles)} channels")


def _draw_coverage(figure: SubFigure, coverage: Coverage, ratios: set[float]) -> None:
    axes, limit = figure.subplots(), coverage.frequencies[-1]
    extent = (-limit, limit, limit, -limit)
    passed = np.ma.masked_less(coverage.mtf, GAP_MTF)
    drawn = axes.imshow(passed, norm=LogNorm(GAP_MTF, 1), extent=extent)
    gaps = np.ma.masked_equal(coverage.gaps * 0.35, 0)
    axes.imshow(gaps, cmap="Reds", vmin=0, vmax=1, extent=extent)
    for ratio in ratios:
        corner, side = (-0.5 / ratio, -0.5 / ratio), 1 / ratio
        axes.add_patch(Rectangle(corner, side, side, fill=False, linestyle="--", color="k"))
    axes.set(xlabel="cycles per finest pixel (dashed: Nyquist)", xlim=extent[:2], ylim=extent[2:])
    axes.set_title(f"Combined coverage. Gaps, in red: {coverage.gap_share:.0%}")
    figure.colorbar(drawn, label="the best channel's MTF, pixel included", shrink=0.8)

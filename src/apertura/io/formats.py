"""What each output format and data type can hold, and making a COG, PNG or JPEG of a GeoTIFF."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
from numpy.typing import NDArray

from apertura.errors import InputError
from apertura.io.photos import add_to_jpeg, add_to_png
from apertura.io.profiles import Profile

DRIVERS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
PICTURE_DTYPES = {"PNG": ("uint8", "uint16"), "JPEG": ("uint8",)}
PICTURE_SIDES_PX = {"PNG": 1_000_000, "JPEG": 65_500}
JPEG_QUALITY = 98  # GDAL's default of 75 would undo much of the restoration
OVERSHOOT = 0.1  # of a type's range: what sharpening and noise add to values that fit it
MAX_CLIPPED_SHARE, MIN_LEVELS = 0.005, 4


def driver_of(path: Path, cog: bool = False) -> str:
    """GDAL's name for the format that a suffix asks for."""
    driver = DRIVERS.get(path.suffix.lower(), "COG" if cog else "GTiff")
    if cog and driver != "COG":
        raise InputError(f"{path} cannot be a Cloud Optimized GeoTIFF. End its name with .tif.")
    return driver


def fitted(profile: Profile, path: Path, cog: bool = False) -> Profile:
    """Return the profile with its missing pixels marked as the format marks them.

    Raises:
        InputError: If the format cannot hold its type, its bands or its orientation.
    """
    driver = driver_of(path, cog)
    if cog and profile.photo and profile.photo.is_rotated:
        raise InputError("A COG cannot keep this photograph's EXIF orientation. Leave --cog out.")
    if driver not in PICTURE_DTYPES:
        return profile
    if profile.dtype not in (dtypes := PICTURE_DTYPES[driver]) or len(profile.bands) not in (1, 3):
        raise InputError(
            f"A {driver} holds 1 or 3 bands of {' or '.join(dtypes)}, not {len(profile.bands)} of "
            f"{profile.dtype}. Write a .tif, or choose --bands and --dtype."
        )
    marked = profile.mask or profile.alpha or profile.nodata is not None
    profile = replace(profile, bits=None, alpha_index=None, alpha_max=None, nodata=None)
    # A JPEG's values are not exact, and a PNG's nodata is one colour for all bands together.
    return replace(profile, mask=marked and driver == "JPEG", alpha=marked and driver == "PNG")


def check_shape(shape: Sequence[int], path: Path) -> None:
    if max(shape) > (most := PICTURE_SIDES_PX.get(driver_of(path), max(shape))):
        raise InputError(f"{path} can have {most:,} px a side, not {max(shape):,}. Write a .tif.")


def check_values(image: NDArray, dtype: str, textured: bool) -> None:
    """Refuse a type that would clip an image, or round one that is `textured` to a few levels."""
    values = image[np.isfinite(image)]
    if not (values.size and np.issubdtype(dtype, np.integer)):
        return
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    slack = OVERSHOOT * min(high - low, float(np.ptp(values)))
    clipped = np.mean((values < low - slack) | (values > high + slack)) > MAX_CLIPPED_SHARE
    if clipped or (textured and 0 < np.ptp(values) < MIN_LEVELS):
        raise InputError(
            f"{dtype} would {'clip' if clipped else 'round away'} these values, which run from "
            f"{values.min():.4g} to {values.max():.4g} and keep their units. Choose another "
            "--dtype, or rescale the result afterwards: gdal_translate -scale."
        )


def compression(profile: Profile) -> dict[str, Any]:
    """GDAL's options for a GeoTIFF. Packed bits allow no predictor."""
    depth = {"predictor": 3 if np.issubdtype(profile.dtype, np.floating) else 2}
    options = {"compress": "deflate", "num_threads": "all_cpus", "bigtiff": "if_safer"}
    return options | ({"nbits": profile.bits} if profile.bits else depth)


def convert(plain: Path, path: Path, driver: str, profile: Profile) -> None:
    """Copy a GeoTIFF to another format. What that cannot hold goes into GDAL's `.aux.xml`."""
    options = {
        "COG": compression(profile)
        | {"predictor": "no" if profile.bits else "yes", "resampling": "average", "level": 1},
        "JPEG": {"quality": JPEG_QUALITY, "write_exif_metadata": "no", "exif_thumbnail": "no"},
        "PNG": {},
    }
    rasterio.shutil.copy(plain, path, driver, copy_src_mdd="yes", **options[driver])
    if profile.photo and driver != "COG":
        (add_to_jpeg if driver == "JPEG" else add_to_png)(path, profile.photo)

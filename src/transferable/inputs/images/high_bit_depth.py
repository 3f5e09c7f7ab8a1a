"""Conversion of images with over 8 bits per channel to 8 bits, with one range per domain."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from transferable.domains import PixelRange
from transferable.errors import InputError
from transferable.inputs.images.decoding import load_image, open_image, wrap_decoder_errors

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_SIGNATURE, PNG_BIT_DEPTH_OFFSET = b"\x89PNG", 24
CLIPPED_PIXEL_FRACTION = 0.005  # Per tail of an image's values: hot pixels and radar speckle.
CLIPPED_IMAGE_FRACTION = 0.02  # Per tail of a domain, so that an outlier cannot widen the range.
NO_DATA_THRESHOLD = 1e30  # Geospatial rasters mark a missing pixel with the largest float.


@dataclass(frozen=True)
class HighBitDepthImage:
    values: np.ndarray  # Height x width, with a third axis for RGB. NaN where there is no data.
    orientation: int = 1

    def compute_pixel_range(self) -> PixelRange | None:
        values = self.values[~np.isnan(self.values)]
        if not len(values):
            return None
        quantiles = [CLIPPED_PIXEL_FRACTION, 1 - CLIPPED_PIXEL_FRACTION]
        low, high = np.quantile(values, quantiles, method="nearest")
        if low == high:  # The clipped pixels are the only content on a constant background.
            low, high = values.min(), values.max()
        return float(low), float(high)

    def to_8bit(self, pixel_range: PixelRange) -> Image.Image:
        low, high = pixel_range
        scaled = np.nan_to_num((self.values - low) / (high - low or 1)).clip(0, 1)
        image = Image.fromarray((255 * scaled).round().astype(np.uint8))
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        return ImageOps.exif_transpose(image).convert("RGB")


def load_high_bit_depth_image(path: Path, invert: bool = True) -> HighBitDepthImage | None:
    """Return None for an 8-bit image. Pillow keeps only the top 8 bits of 16-bit colour.

    With `invert`, the values of a WhiteIsZero TIFF are inverted, so that higher means brighter.
    """
    with wrap_decoder_errors(path):
        with path.open("rb") as file:
            header = file.read(PNG_BIT_DEPTH_OFFSET + 1)
        if header.startswith(TIFF_SIGNATURES):
            return _load_tiff(path, invert)
        with open_image(path) as image:
            if image.mode.startswith("I") or image.mode == "F":
                values = np.asarray(image)
            elif header.startswith(PNG_SIGNATURE) and header[PNG_BIT_DEPTH_OFFSET] > 8:
                from imagecodecs import png_decode

                values = png_decode(path.read_bytes())
            else:
                return None
            return _create_image(values, image.getexif().get(ExifTags.Base.Orientation, 1))


def _load_tiff(path: Path, invert: bool) -> HighBitDepthImage | None:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        # Bits 0 and 2 of the subfile type mark previews, pyramid levels and masks.
        page_count = sum(not getattr(other, "subfiletype", 0) & 0b101 for other in file.pages)
        if page_count > 1:
            raise InputError(f"{path} has {page_count:,} pages. Save each page as a separate file.")
        if page.dtype in (np.uint8, bool):
            return None
        if page.imagewidth * page.imagelength > 2 * (Image.MAX_IMAGE_PIXELS or math.inf):
            raise Image.DecompressionBombError
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != 0
        if (band_count := page.samplesperpixel - has_alpha) not in (1, 3):
            raise InputError(f"{path} has {band_count} bands. Save one, or three as RGB.")
        values = page.asarray()
        if "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
        if (no_data := page.tags.valueof("GDAL_NODATA")) is not None:
            values = np.where(values == float(no_data), np.nan, values)
        if invert and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            is_unsigned = page.sampleformat == tifffile.SAMPLEFORMAT.UINT
            values = (2**page.bitspersample - 1 if is_unsigned else 1.0) - values
        return _create_image(values, int(page.tags.valueof("Orientation", 1)))


def _create_image(values: np.ndarray, orientation: int) -> HighBitDepthImage:
    if np.iscomplexobj(values):
        values = abs(values)
    if values.ndim == 3:  # Drop the alpha channel.
        values = values[..., :3] if values.shape[2] >= 3 else values[..., 0]
    values = values.astype(np.result_type(values, np.float32))
    return HighBitDepthImage(np.where(abs(values) < NO_DATA_THRESHOLD, values, np.nan), orientation)


def merge_pixel_ranges(ranges: Sequence[PixelRange]) -> PixelRange | None:
    """Return the range of a domain, given the `ranges` of its images."""
    if not ranges:
        return None
    lows, highs = np.transpose(ranges)
    low = np.quantile(lows, CLIPPED_IMAGE_FRACTION, method="lower")
    high = np.quantile(highs, 1 - CLIPPED_IMAGE_FRACTION, method="higher")
    return (float(low), float(high)) if low < high else (float(lows.min()), float(highs.max()))


def load_8bit_image(path: Path, pixel_range: PixelRange | None, min_size: int) -> Image.Image:
    """Load any image as 8-bit RGB. `pixel_range` defaults to the range of that image."""
    if image := load_high_bit_depth_image(path):
        return image.to_8bit(pixel_range or image.compute_pixel_range() or (0, 1))
    return load_image(path, min_size)


@contextmanager
def convert_to_8bit(
    paths: Sequence[Path], pixel_range: PixelRange | None, invert_white_is_zero: bool = True
) -> Iterator[list[Path]]:
    """Yield `paths`, with each high-bit-depth image replaced by a temporary 8-bit copy."""
    if pixel_range is None:
        yield list(paths)
        return

    def convert_image(index: int, path: Path) -> Path:
        if image := load_high_bit_depth_image(path, invert_white_is_zero):
            path = Path(directory) / f"{index}.png"
            image.to_8bit(pixel_range).save(path, compress_level=1)
        return path

    with tempfile.TemporaryDirectory() as directory:
        with ThreadPoolExecutor(os.cpu_count()) as executor:
            copies = list(executor.map(convert_image, range(len(paths)), paths))
        yield copies

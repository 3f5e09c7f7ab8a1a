"""Decoding of image files to 8-bit RGB, with the EXIF orientation applied."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image, ImageFile, ImageOps
from pillow_heif import register_heif_opener

from transferable.errors import InputError

# The papers resize to 256 x 256 and crop 224 x 224.
CROP_FRACTION = 0.875

_warning_lock = Lock()  # `catch_warnings` is not thread-safe.


def open_image(file: Path | BytesIO) -> ImageFile.ImageFile:
    """Open `file` with HEIF support, and without Pillow's warning at half of its size limit."""
    category = Image.DecompressionBombWarning
    with _warning_lock, warnings.catch_warnings(action="ignore", category=category):
        if "HEIF" not in Image.OPEN:
            register_heif_opener()
        return Image.open(file)


@contextmanager
def wrap_decoder_errors(source: Path | bytes) -> Iterator[None]:
    """Convert a decoder's exception to an InputError that names `source`."""
    name = "an image" if isinstance(source, bytes) else source
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(f"{name} has more than {limit:,} pixels. Shrink or tile it.") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, IndexError) as error:
        raise InputError(f"Cannot read {name} ({error}). Replace or remove it.") from None


def load_image(source: Path | bytes, min_size: int | None = None) -> Image.Image:
    """Decode a file or its bytes. A large JPEG is downscaled, to no less than `min_size` pixels.

    A high-bit-depth image is scaled by the range of its data type, and not by that of its values.
    """
    file = BytesIO(source) if isinstance(source, bytes) else source
    with wrap_decoder_errors(source), open_image(file) as image:
        if min_size:
            image.draft(None, (min_size, min_size))
        return _convert_to_rgb(ImageOps.exif_transpose(image))


def load_square_image(source: Path | bytes, size: int, resampling: str = "bilinear") -> np.ndarray:
    """Return the image, resized to the shape (size, size, 3)."""
    image = load_image(source, min_size=2 * size)
    return np.array(image.resize((size, size), Image.Resampling[resampling.upper()]))


def load_centre_crop(source: Path | bytes, size: int, interpolation: str) -> np.ndarray:
    """Resize the image to `size / CROP_FRACTION`, and return its central `size` x `size` crop."""
    image = load_square_image(source, round(size / CROP_FRACTION), interpolation)
    start = (len(image) - size) // 2
    return image[start : start + size, start : start + size]


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these at 255, which turns a 16-bit image white.
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        scaled = values * (255 / max(white, float(values.max())))
        image = Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        # The colour under a transparent pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")

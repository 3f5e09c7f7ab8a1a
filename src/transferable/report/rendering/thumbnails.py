"""Image thumbnails for embedding in HTML."""

import base64
import io
from pathlib import Path

from transferable.domains import PixelRange
from transferable.inputs.images.high_bit_depth import load_8bit_image

MAX_SIDE_PIXELS = 144


def encode_thumbnail(path: Path, pixel_range: PixelRange | None = None) -> str:
    """Return a JPEG thumbnail of the image at `path`, as a data URI."""
    image, buffer = load_8bit_image(path, pixel_range, min_size=MAX_SIDE_PIXELS), io.BytesIO()
    image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    image.info.clear()  # Image metadata must not leak into a page that may be distributed.
    image.save(buffer, "jpeg", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

"""The check that every image decodes, which also measures the range of high-bit-depth images."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from transferable.domains import PixelRange
from transferable.errors import InputError
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.images.decoding import load_image
from transferable.inputs.images.high_bit_depth import load_high_bit_depth_image, merge_pixel_ranges
from transferable.utils.progress import create_progress_bar


def check_images(paths: list[Path], diagnostics: Diagnostics) -> PixelRange | None:
    """Decode each of `paths` in full, since a truncated file has a valid header."""
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        pending = executor.map(_inspect_image, paths)
        results = list(create_progress_bar(pending, "checking images", total=len(paths)))
    diagnostics.errors.extend(result for result in results if isinstance(result, str))
    return merge_pixel_ranges([result for result in results if isinstance(result, tuple)])


def _inspect_image(path: Path) -> str | PixelRange | None:
    """Return an error message, the range of a high-bit-depth image, or None."""
    if not os.path.isfile(path):
        return f"{path}: no such image. Correct the path or remove the entry."
    try:
        if image := load_high_bit_depth_image(path):
            return image.compute_pixel_range()
        load_image(path)
    except (InputError, OSError) as error:
        return str(error)
    return None

"""Reader of in-memory data: a DataFrame, a matrix, or a list of images, texts or records."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy import sparse

from transferable.domains import Domain
from transferable.errors import InputError
from transferable.inputs.context import RawTable, ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.images.directories import has_image_suffix
from transferable.inputs.matching import normalise_name
from transferable.inputs.readers.arrays import read_arrays
from transferable.inputs.readers.typed_tables import convert_records, read_frame
from transferable.inputs.schema import ColumnRole


def is_image_list(data: Any) -> bool:
    is_paths = isinstance(data, list | tuple) and all(isinstance(x, str | PathLike) for x in data)
    return is_paths and all(has_image_suffix(str(path)) for path in data)


def save_images_as_files(data: Any, directory: Path) -> Any:
    """Save a Pillow image or a list of them, and return `directory`. Return other `data` as is."""
    images = data if isinstance(data, list | tuple) else [data]
    if not images or not all(isinstance(image, Image.Image) for image in images):
        return data
    digit_count = len(str(len(images) - 1))  # Zero padding preserves the order under sorting.
    for index, image in enumerate(images):
        oriented = ImageOps.exif_transpose(image)
        if oriented.has_transparency_data:
            oriented = oriented.convert("RGBA")
        oriented.save(directory / f"{index:0{digit_count}}.tif", compression="raw")
    return directory


def read_in_memory(context: ReadContext) -> RawTable | ReadResult:
    content, expected = context.content, context.expected
    if hasattr(content, "columns"):
        return read_frame(context)
    if sparse.issparse(content) or (isinstance(content, np.ndarray) and content.ndim > 1):
        return read_arrays({"X": content}, context)
    is_collection = isinstance(content, Iterable) and not isinstance(content, dict)
    items = list(content) if is_collection else [content]
    if is_image_list(items):
        paths = [Path(str(item)) for item in items]
        labels = [normalise_name(path.parent.name) for path in paths]
        return ReadResult(Domain(list(map(str, items)), labels, paths), Diagnostics(context.path))
    if all(isinstance(item, dict) for item in items):
        return convert_records(dict(enumerate(items)), context)
    text_names = expected.get_columns_with_role(ColumnRole.TEXT) if expected else []
    if text_names and all(isinstance(item, str) for item in items):
        return convert_records({i: {text_names[0]: x} for i, x in enumerate(items)}, context)
    raise InputError(
        f"is a {type(content).__name__} that cannot be read. Give a path, a DataFrame, a matrix,"
        " or a list of image files, texts or records."
    )

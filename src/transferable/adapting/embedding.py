"""A backbone's features for images or texts, as `adapt` computes them."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from transferable.adapting.encoding import encode_domains
from transferable.domains import Domain, to_dense
from transferable.encoders.text.bag_of_words import COUNTS
from transferable.errors import InputError
from transferable.inputs.context import ReadOptions, create_context
from transferable.inputs.diagnostics import Diagnostics, raise_collected_errors
from transferable.inputs.readers.dispatch import read_input
from transferable.inputs.readers.in_memory import is_image_list, save_images_as_files


def embed(
    data: Any,
    backbone: str | Path | None = None,
    *,
    text: Sequence[str] = (),
    encoding: str = "utf-8",
) -> np.ndarray:
    """Compute a backbone's features for images or texts, through the feature cache.

    Parameters
    ----------
    data : path, DataFrame, image, or list of images or texts
        Images in any layout that `adapt` reads, a list or Series of texts, or a table with text
        columns. A single string is a path. Labels and a table's other columns are not used.
    backbone : str or Path, optional
        As in `adapt`, and with its defaults, but not "counts".
    text : list of str, default=()
        Columns of a table to read as text, besides those that are recognised.
    encoding : str, default="utf-8"
        The encoding of `data`, if it is a text file.

    Returns
    -------
    ndarray of shape (n_rows, n_features)
        Features in float32, in input order. A directory's images are sorted by relative path. The
        embeddings of several text columns are concatenated, and each row of text has unit norm.

    Raises
    ------
    InputError
        If `data` has neither images nor text, or the backbone cannot represent it.

    Examples
    --------
    >>> transferable.embed(["Works well.", "Broke in a week."]).shape  # doctest: +SKIP
    (2, 768)
    """
    if backbone == COUNTS:
        raise InputError("backbone='counts' is fitted by `adapt`. Name a pretrained backbone.")
    with tempfile.TemporaryDirectory() as directory:
        data = save_images_as_files(data, Path(directory))
        domain = _read_domain(data, ReadOptions(text=text, encoding=encoding))
        if domain.images is None:
            raw = {name: column for name, column in domain.raw.items() if column.kind == "text"}
            if not raw:
                raise InputError("`data` has no images or text. Name its text columns in `text`.")
            domain = replace(domain, table=np.empty((len(domain.ids), 0)), columns=[], raw=raw)
        [features], _ = encode_domains([domain], str(backbone) if backbone else None)
    return to_dense(features)


def _read_domain(data: Any, options: ReadOptions) -> Domain:
    if isinstance(data, list | tuple | pd.Series | np.ndarray):
        items = ["" if item is None or pd.isna(item) is True else item for item in data]
        if items and all(isinstance(item, str) for item in items) and not is_image_list(items):
            return Domain.from_texts([""] * len(items), [""] * len(items), items)
    context = create_context(data, "data", options)
    diagnostics = Diagnostics(context.path)
    with diagnostics.collect_errors():
        result = read_input(context, diagnostics)
    raise_collected_errors(diagnostics)
    return result.domain

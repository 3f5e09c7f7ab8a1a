"""Small, reproducible figures whose series differ in shape as well as in colour."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from math import ceil
from typing import Any, Final

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette, which stays distinct under the common colour deficiencies.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#444444")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">", "*", "p")
LINE_STYLES = ("-", "--", ":", "-.")
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
# The series that have the colour and the marker at their index in every figure.
_MAIN_SERIES = "source only", "tat", "acda", "auto", "dann", "mcd", "raw features"
WHISKER_NOTE = "A whisker is one standard error over folds."
MAX_PANELS_PER_ROW = 3
LEGEND_LOCATION: Final = "outside right center"
_BAR_STYLE: dict[str, Any] = {"edgecolor": "white", "error_kw": {"linewidth": 1, "capsize": 2}}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Dollar signs in names are literal.
    "font.size": 9,
    "pdf.fonttype": 42,  # Conferences reject the default Type 3 fonts.
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class RenderedFigure(bytes):
    """The content of a PNG file, with the same figure as a vector graphic in `pdf`."""

    pdf: bytes


def assign_styles(names: Iterable[str]) -> dict[str, int]:
    """Return the series index of each method name or title. The main methods always have the same.

    Other methods get other markers, and first the colours that `names` leave free.
    """
    keys = {name: name.lower().replace("_", " ") for name in names}
    styles = {name: _MAIN_SERIES.index(key) for name, key in keys.items() if key in _MAIN_SERIES}
    colours = sorted(range(len(COLOURS)), key=lambda index: index in styles.values())
    others = (len(COLOURS) * cycle + index for cycle in count(1) for index in colours)
    return {name: styles[name] if name in styles else next(others) for name in keys}


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def draw_line(axes: Axes, x: Any, y: Any, index: int, **options: Any) -> Any:
    """Draw a line in the colour and line style of series `index`, and return its handle."""
    line_style = LINE_STYLES[index % len(LINE_STYLES)]
    return axes.plot(x, y, color=get_colour(index), linestyle=line_style, **options)[0]


def draw_scatter(axes: Axes, points: Any, index: int = 0, **options: Any) -> Any:
    """Draw `points` in the colour and marker of series `index`, unless `options` override them."""
    options = {"s": 12, "lw": 0, "c": get_colour(index), "marker": get_marker(index), **options}
    return axes.scatter(*np.reshape(points, (-1, 2)).T, **options)


def render_panels(
    titles: Sequence[str],
    draw: Callable[[Axes, int], dict[str, Any]],
    size: tuple[float, float] = (3.4, 2.9),
) -> RenderedFigure:
    """Render a panel per title. `draw(axes, index)` returns legend handles by label."""
    column_count = min(MAX_PANELS_PER_ROW, len(titles))
    row_count = ceil(len(titles) / column_count)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((size[0] * column_count + 1.6, size[1] * row_count), layout="constrained")
        handles: dict[str, Any] = {}
        for index, title in enumerate(titles):
            handles |= draw(
                figure.add_subplot(row_count, column_count, index + 1, title=title), index
            )
        if handles:
            legend = figure.legend(handles.values(), [""] * len(handles), loc=LEGEND_LOCATION)
            for text, label in zip(legend.get_texts(), handles, strict=True):
                text.set_text(
                    label
                )  # `legend()` would omit a label that starts with an underscore.
        original, compressed, vector = io.BytesIO(), io.BytesIO(), io.BytesIO()
        figure.savefig(original, format="png", dpi=110)
        figure.set_layout_engine("none")  # The layout is computed, and takes most of the time.
        figure.savefig(vector, format="pdf", metadata={"CreationDate": None})
    image = Image.open(original).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    image.save(compressed, "png", optimize=True)
    result = RenderedFigure(compressed.getvalue())
    result.pdf = vector.getvalue()
    return result


def draw_grouped_bars(
    axes: Axes, groups: list[str], series: dict[str, list[tuple[float, float]]]
) -> dict[str, Any]:
    """Draw a bar in each of `groups` from the (value, error) pairs of each of `series`."""
    width, handles, styles = 0.8 / len(series), {}, assign_styles(series)
    for index, (name, estimates) in enumerate(series.items()):
        values, errors = np.array(estimates).T
        x = np.arange(len(groups)) + (index - (len(series) - 1) / 2) * width
        hatch = HATCHES[styles[name] % len(HATCHES)]
        fill: dict[str, Any] = {"color": get_colour(styles[name]), "hatch": hatch}
        handles[name] = axes.bar(x, values, width, yerr=errors, **fill, **_BAR_STYLE)
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylim(bottom=0)
    return handles

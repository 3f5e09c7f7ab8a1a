"""8 x 8 digits in two styles: rendered with matplotlib's fonts, and scikit-learn's handwritten."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw
from PIL.ImageFont import FreeTypeFont, truetype
from sklearn.datasets import load_digits

from transferable.datasets.catalogue import DigitsSettings
from transferable.datasets.paper_readers import read_class_directories
from transferable.domains import Domain

# Listed explicitly: many bundled fonts have no digits, and releases add fonts.
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique"),
    *("DejaVuSansMono", "DejaVuSansMono-Bold"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic"),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic"),
    *("cmb10", "cmr10", "cmss10", "cmtt10"),
)
FONT_SIZE = 48
MAX_STROKE_WIDTH = 2
MAX_ROTATION_DEGREES = 10
IMAGE_SIZE = 8


def generate_digits(settings: DigitsSettings, output_directory: Path) -> dict[str, Domain]:
    """Write `<domain>/<digit>/<index>.png` under `output_directory`, and return the domains."""
    styles = {
        "printed": _iter_printed_digits(settings),
        "handwritten": _iter_handwritten_digits(settings),
    }
    for name, examples in styles.items():
        for index, (digit, image) in enumerate(examples):
            path = output_directory / name / str(digit) / f"{index:04}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
    return {name: read_class_directories(output_directory / name) for name in styles}


def _iter_handwritten_digits(settings: DigitsSettings) -> Iterator[tuple[int, Image.Image]]:
    digits = load_digits()
    grey = np.round(digits.images * 255 / 16).astype(np.uint8)
    for index in range(settings.rows):
        yield digits.target[index], Image.fromarray(grey[index])


def _iter_printed_digits(settings: DigitsSettings) -> Iterator[tuple[int, Image.Image]]:
    rng = np.random.default_rng(settings.seed)
    font_directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [truetype(font_directory / f"{name}.ttf", FONT_SIZE) for name in FONTS]
    for index in range(settings.rows):
        font = fonts[rng.integers(len(fonts))]
        stroke = int(rng.integers(MAX_STROKE_WIDTH + 1))
        angle = rng.uniform(-MAX_ROTATION_DEGREES, MAX_ROTATION_DEGREES)
        yield index % 10, _render_digit(str(index % 10), font, stroke, angle)


def _render_digit(text: str, font: FreeTypeFont, stroke: int, angle: float) -> Image.Image:
    """Render `text` in white on black, cropped and centred like the handwritten digits."""
    canvas, centre = Image.new("L", (2 * FONT_SIZE, 2 * FONT_SIZE)), (FONT_SIZE, FONT_SIZE)
    ImageDraw.Draw(canvas).text(centre, text, 255, font, anchor="mm", stroke_width=stroke)
    canvas = canvas.rotate(angle, Image.Resampling.BILINEAR)
    glyph = canvas.crop(canvas.getbbox())
    size = max(glyph.size)
    square = Image.new("L", (size, size))
    square.paste(glyph, ((size - glyph.width) // 2, (size - glyph.height) // 2))
    return square.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BOX)

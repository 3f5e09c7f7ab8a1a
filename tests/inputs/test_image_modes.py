import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from transferable.errors import InputError
from transferable.inputs.images.decoding import load_image

ORANGE = (200, 100, 50)


def encode_image(image, kind="png", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def make_solid_image(mode, colour):
    return Image.new(mode, (8, 8), colour)


MODES = {
    "grey": (encode_image(make_solid_image("L", 90)), (90, 90, 90)),
    "one bit": (encode_image(make_solid_image("1", 1)), (255, 255, 255)),
    "palette": (encode_image(make_solid_image("RGB", ORANGE).quantize()), ORANGE),
    "clear palette": (
        encode_image(make_solid_image("RGB", ORANGE).quantize(), transparency=0),
        (255, 255, 255),
    ),
    "opaque": (encode_image(make_solid_image("RGBA", (*ORANGE, 255))), ORANGE),
    "clear": (encode_image(make_solid_image("RGBA", (*ORANGE, 0))), (255, 255, 255)),
    "half clear grey": (encode_image(make_solid_image("LA", (0, 128))), (127, 127, 127)),
    "cmyk": (encode_image(make_solid_image("RGB", ORANGE).convert("CMYK"), "jpeg"), ORANGE),
    "16-bit png": (encode_image(make_solid_image("I;16", 90 * 257)), (90, 90, 90)),
    "16-bit tiff": (encode_image(make_solid_image("I;16B", 90 * 257), "tiff"), (90, 90, 90)),
    "float": (encode_image(make_solid_image("F", 0.5), "tiff"), (128, 128, 128)),
}


@pytest.mark.parametrize(("content", "colour"), MODES.values(), ids=MODES)
def test_each_image_mode_is_converted_to_rgb(content, colour):
    image = load_image(content)
    assert image.mode == "RGB"
    np.testing.assert_allclose(image.getpixel((4, 4)), colour, atol=2)


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff"])
def test_exif_orientation_is_applied(kind):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encode_image(Image.fromarray(np.rot90(upright)), kind, exif=exif)
    np.testing.assert_allclose(load_image(content), upright, atol=4)


def test_non_image_file_raises_error_with_its_name(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"page\.jpg"):
        load_image(tmp_path / "page.jpg")


def test_import_changes_no_pillow_state():
    script = """
import sys, warnings
import numpy, PIL.Image, pillow_heif
state = list(warnings.filters), dict(PIL.Image.OPEN)
import transferable.inputs.images.decoding
sys.exit(state != (warnings.filters, PIL.Image.OPEN))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_image_below_size_limit_loads_without_warning(tmp_path, monkeypatch, recwarn):
    Image.new("RGB", (4, 4)).save(tmp_path / "large.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert load_image(tmp_path / "large.png").size == (4, 4)
    assert not recwarn

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from transferable.domains import read_matrix
from transferable.errors import InputError
from transferable.inputs.images.decoding import load_image
from transferable.inputs.images.high_bit_depth import convert_to_8bit
from transferable.inputs.loading import read_labelled
from transferable.pipeline import extract
from transferable.pipeline.plan.schema import FeaturePlan

RAMP = np.linspace(0, 1, 64).reshape(8, 8)
COLOUR = np.dstack([RAMP] * 3)


def write_png(path, values):
    path.write_bytes(imagecodecs.png_encode(values))


WRITERS = {
    "12-bit.png": lambda path, scale: write_png(path, (1000 + 3000 * scale * RAMP).astype("u2")),
    "colour.png": lambda path, scale: write_png(path, (4095 * scale * COLOUR).astype("u2")),
    "ct.tif": lambda path, scale: tifffile.imwrite(path, (900 * scale * RAMP - 1000).astype("i2")),
    "radar.tif": lambda path, scale: tifffile.imwrite(path, 1e-3 * scale * RAMP, compression="lzw"),
    "planes.tif": lambda path, scale: tifffile.imwrite(
        path, (scale * COLOUR).transpose(2, 0, 1).astype("f4"), photometric="rgb"
    ),
}


def write_and_read_domain(directory, name, write_image):
    for label, scale in {"bright": 1, "dim": 0.5}.items():
        (directory / label).mkdir()
        write_image(directory / label / name, scale)
    return read_labelled(directory)


def load_grey_values(domain):
    with convert_to_8bit(domain.images, domain.pixel_range) as paths:
        return [np.asarray(load_image(path))[..., 0] for path in paths]


@pytest.mark.parametrize("name", WRITERS)
def test_domain_pixel_range_preserves_contrast_within_and_between_images(tmp_path, name):
    bright, dim = load_grey_values(write_and_read_domain(tmp_path, name, WRITERS[name]))
    np.testing.assert_allclose([bright, dim], [255 * RAMP, 127.5 * RAMP], atol=1)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3.4e38, 1e6])
def test_missing_and_outlier_pixels_do_not_change_pixel_range(tmp_path, outlier):
    def write_image(path, scale):
        values = np.tile(scale * RAMP, (4, 4)).astype("f4")
        values[-1, -1] = outlier
        tifffile.imwrite(path, values)

    np.testing.assert_allclose(
        load_grey_values(write_and_read_domain(tmp_path, "a.tif", write_image))[0][:8, :8],
        255 * RAMP,
        atol=1,
    )


def test_extract_stage_applies_pixel_range(tmp_path):
    domain = write_and_read_domain(tmp_path, "ct.tif", WRITERS["ct.tif"])
    settings = {"backbone": "pixels", "size": 8}
    plan = FeaturePlan(on=True, dataset="own", recipe="frozen", settings=settings, sources=[])
    extract.apply_recipe(plan, {"ct": domain}, tmp_path / "out")
    rows = read_matrix(tmp_path / "out/rows/ct.safetensors")
    np.testing.assert_allclose(sorted(rows.max(axis=1)), [0.5, 1], atol=0.01)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.zeros((3, 8, 8), "u1"), {}, "has 3 pages"),
        (np.zeros((8, 8, 5), "u2"), {"planarconfig": "contig"}, "has 5 bands"),
    ],
)
def test_multi_page_or_multi_band_tiff_is_rejected(tmp_path, values, options, cause):
    def write_image(path, _):
        tifffile.imwrite(path, values, photometric="minisblack", **options)

    with pytest.raises(InputError, match=cause):
        write_and_read_domain(tmp_path, "a.tif", write_image)


def test_heic_image_is_decoded(tmp_path):
    domain = write_and_read_domain(
        tmp_path, "a.HEIC", lambda path, _: Image.new("RGB", (64, 64), "red").save(path)
    )
    np.testing.assert_allclose(load_image(domain.images[0]).getpixel((9, 9)), (255, 0, 0), atol=4)


def test_oversized_image_raises_error_with_pixel_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(InputError, match="more than 20 pixels"):
        write_and_read_domain(tmp_path, "12-bit.png", WRITERS["12-bit.png"])


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.float32])
def test_white_is_zero_tiff_matches_its_8bit_copy(tmp_path, dtype):
    pixels, path = np.tile(np.uint8([0, 51, 255]), (4, 1)), tmp_path / "deep.tif"
    tifffile.imwrite(tmp_path / "copy.tif", pixels, photometric="miniswhite")
    white = 1 if dtype is np.float32 else np.iinfo(dtype).max
    tifffile.imwrite(path, (pixels / 255 * white).astype(dtype), photometric="miniswhite")
    expected = np.asarray(load_image(tmp_path / "copy.tif"))
    # Models of format 2 were fitted on the negative.
    for invert, image in (True, expected), (False, 255 - expected):
        with convert_to_8bit([path], (0, white), invert) as (converted,):
            np.testing.assert_array_equal(load_image(converted), image)

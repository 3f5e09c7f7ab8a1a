"""The encoded image files in place of features, for methods that train the backbone."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from transferable.domains import INDEX_FILE_NAME, Domain, PixelRange, hash_file
from transferable.encoders.image.backbones import identify_image_backbone
from transferable.errors import InputError
from transferable.inputs.images.high_bit_depth import convert_to_8bit
from transferable.pipeline.paths import FEATURES_DIRECTORY, RAW_DIRECTORY
from transferable.training.backbone.images import ImageConfig, Images
from transferable.utils.dvc_workspace import get_workspace_root, resolve_workspace_path
from transferable.utils.json_model import JsonModel

READS = "images"
Settings = ImageConfig


class ImageReferences(JsonModel):
    """The location and content hash of each image of a domain, in row order."""

    paths: list[str]  # Relative to the workspace.
    hashes: list[str]
    pixel_range: PixelRange | None


def extract(_: object, domains: dict[str, Domain], sources: list[str], directory: Path) -> str:
    """Pack the images of a downloaded data set, and store only references to a user's images.

    `dvc push` uploads `directory`, so it must not contain copies of private files.
    """
    (directory / "images").mkdir()
    for name, domain in domains.items():
        paths, destination = domain.images or [], directory / "images" / name
        if all(map(_is_downloaded, paths)):
            files = _read_files(paths, domain.pixel_range)
            packed = {"bytes": np.frombuffer(b"".join(files), np.uint8)}
            packed["ends"] = np.cumsum([len(file) for file in files])
            destination.with_suffix(".safetensors").write_bytes(save(packed))
        else:
            root = get_workspace_root()
            paths = [p.relative_to(root) if p.is_relative_to(root) else p for p in paths]
            ImageReferences(
                paths=[path.as_posix() for path in paths],
                hashes=domain.hash_rows(),
                pixel_range=domain.pixel_range,
            ).write_file(destination.with_suffix(".json"))
    return "the original files"


def read_images(benchmark: str, domain: str, settings: dict) -> Images:
    """Return the images of `domain` as bytes, because their paths reveal the classes."""
    stem = FEATURES_DIRECTORY / benchmark / "images" / domain
    if stem.with_suffix(".safetensors").is_file():
        packed = load_file(stem.with_suffix(".safetensors"))
        files = np.split(packed["bytes"], packed["ends"][:-1])
        return Images([file.tobytes() for file in files], **settings)
    references = ImageReferences.read_file(stem.with_suffix(".json"))
    paths = [resolve_workspace_path(Path(path)) for path in references.paths]
    for path, expected_hash in zip(paths, references.hashes, strict=True):
        if not path.is_file() or hash_file(path) != expected_hash:
            raise InputError(
                f"{path} is missing, or has changed since extract@{benchmark} ran. The end_to_end "
                "recipe reads your original images, so restore it, or run `dvc repro`."
            )
    return Images(_read_files(paths, references.pixel_range), **settings)


def describe_weights(images: Images) -> str | None:
    """Return a digest of the pretrained weights that `images` names, or None if it uses none."""
    return identify_image_backbone(images.backbone) if images.pretrained else None


def _is_downloaded(path: Path) -> bool:
    """Return whether `path` is inside a stage's output in data/raw, which DVC pushes anyway."""
    return any(p.parent == RAW_DIRECTORY and (p / INDEX_FILE_NAME).is_file() for p in path.parents)


def _read_files(paths: list[Path], pixel_range: PixelRange | None) -> list[bytes]:
    with convert_to_8bit(paths, pixel_range) as converted:
        return [path.read_bytes() for path in converted]

"""The inputs and the result file of the benchmarks that need an NVIDIA GPU."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import (
    PERF_RESULTS_DIRECTORY,
    RAW_DIRECTORY,
    ROOT,
    describe_machine,
    read_raw_domains,
    record_rows,
)
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import Tensor

from transferable.runtime.compute.device import choose_device
from transferable.runtime.parallel.jobs import CONCURRENCY_VARIABLE
from transferable.utils.atomic_io import read_json

os.environ[CONCURRENCY_VARIABLE] = "1"

BACKBONE = "resnet50.tv_in1k"
LOADER_WORKER_COUNT = 16
# The image count and the typical image size of each domain of Office-31.
OFFICE31_DOMAINS = {"amazon": (2817, 300), "dslr": (498, 1000), "webcam": (795, 500)}


class ImageDataset:
    """The images at `paths` after `transform`, each with its index."""

    def __init__(self, paths: list[Path], transform):
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


def exit_without_cuda(has_cuda: bool | None = None) -> None:
    """Exit successfully with a message unless `has_cuda`, which defaults to the current device."""
    if not (choose_device().type == "cuda" if has_cuda is None else has_cuda):
        print(f"Skipped: {Path(sys.argv[0]).name} needs an NVIDIA GPU.")
        sys.exit()


def list_office31_images(directory: Path) -> tuple[str, dict[str, list[Path]]]:
    """Return a description and each domain's paths. Without Office-31, write crops of photos."""
    if (ROOT / RAW_DIRECTORY / "office31").is_dir():
        return "Office-31", {name: d.images for name, d in read_raw_domains("office31").items()}
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]

    def write_image(name: str, index: int) -> Path:
        left, top = np.random.default_rng(index).integers(120, size=2).tolist()
        size, path = OFFICE31_DOMAINS[name][1], directory / f"{name}{index}.jpg"
        photos[index % 2].resize((size, size), box=(left, top, left + 300, top + 300)).save(path)
        return path

    with ThreadPoolExecutor() as pool:
        return "generated JPEG files", {
            name: list(pool.map(write_image, [name] * count, range(count)))
            for name, (count, _) in OFFICE31_DOMAINS.items()
        }


def record_comparisons(work: str, inputs: str, seconds: float, peers: dict[str, float]) -> None:
    """Replace the rows of `work` in gpu.json with `seconds` against the time of each of `peers`."""
    path, machine = PERF_RESULTS_DIRECTORY / "gpu.json", describe_machine()
    previous = read_json(path) if path.exists() else {"machines": [machine], "rows": []}
    rows = [row for row in previous["rows"] if row["Work"] != work]
    if previous["machines"] != [machine]:  # All rows of the table are from one machine.
        rows = []
    rows += [
        {"Work": work, "Input": inputs, "Against": peer, "Ours (s)": seconds}
        | {"Peer (s)": peer_seconds, "Ratio": peer_seconds / seconds}
        for peer, peer_seconds in peers.items()
    ]
    record_rows("gpu", sorted(rows, key=lambda row: row["Work"]))

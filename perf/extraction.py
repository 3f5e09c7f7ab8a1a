"""Images or texts per second from files to features, against the peers in float32."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from common import RAW_DIRECTORY, ROOT, measure_seconds, read_raw_domains, record_by_hardware
from joblib import cpu_count
from PIL import Image
from sentence_transformers import SentenceTransformer
from torch.utils.data import DataLoader
from torchvision import transforms

from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.text.extraction import DEFAULT_TEXT_BACKBONE, TextBackbone, embed_texts
from transferable.encoders.weights import CLIP_BACKBONE
from transferable.runtime.compute.device import choose_device
from transferable.runtime.compute.precision import resolve_extraction_precision
from transferable.runtime.parallel.jobs import stop_workers

ON_CPU = choose_device().type == "cpu"
IMAGE_COUNT = 192 if ON_CPU else 2048
PEER_BATCH_SIZE = 4 if ON_CPU else 64  # On a CPU, the peers are slower with their usual 32.
TEXT_COUNTS = {"sentences": 1400, "reviews": 100 if ON_CPU else 2000}
MEAN_WORDS = {"sentences": 14, "reviews": 200}
TITLES = {"resnet50.tv_in1k": "ResNet-50", "convnext_tiny.in12k_ft_in1k": "ConvNeXt-T"}


@dataclass
class ImageFiles:
    paths: list[Path]
    transform: Callable

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def sample_images(directory: Path) -> tuple[str, list[Path]]:
    if (ROOT / RAW_DIRECTORY / "office31").is_dir():
        paths = [path for domain in read_raw_domains("office31").values() for path in domain.images]
        return "Office-31", paths[:: len(paths) // IMAGE_COUNT][:IMAGE_COUNT]
    rng = np.random.default_rng(0)
    for index in range(IMAGE_COUNT):
        coarse = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
        coarse.resize((400, 400)).save(directory / f"{index}.jpg")
    return "generated images", sorted(directory.glob("*.jpg"))


def sample_texts(dataset: str, count: int) -> tuple[str, list[str]]:
    if (ROOT / RAW_DIRECTORY / dataset).is_dir():
        texts = sorted(
            {text for domain in read_raw_domains(dataset).values() for text in domain.texts}
        )
        return dataset, texts[:: len(texts) // count][:count]
    rng, words = np.random.default_rng(0), np.__doc__.split()
    lengths = rng.geometric(1 / MEAN_WORDS[dataset], count)
    return f"generated {dataset}", [" ".join(rng.choice(words, length)) for length in lengths]


@torch.inference_mode()
def run_network(network, transform, batch_size: int, paths: list[Path]) -> np.ndarray:
    images = ImageFiles(paths, transform)
    batches = DataLoader(images, batch_size, num_workers=0 if ON_CPU else cpu_count())
    return np.concatenate([network(batch) for batch in batches])


def build_image_peers(name: str, directory: Path) -> dict:
    device = choose_device()
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    config = model.pretrained_cfg
    resize = transforms.Resize((256, 256), transforms.InterpolationMode(config["interpolation"]))
    steps = [resize, transforms.CenterCrop(224), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(config["mean"], config["std"])])
    networks = {"Stock": lambda batch: model(batch.to(device)).cpu()}
    if device.type == "cpu":
        file = directory / "model.onnx"
        example = (torch.zeros(PEER_BATCH_SIZE, 3, 224, 224),)
        torch.onnx.export(model, example, file, input_names=["images"], verbose=False)
        session = onnxruntime.InferenceSession(file)
        networks["ONNX Runtime"] = lambda batch: session.run(None, {"images": batch.numpy()})[0]
    model.to(device)
    return {
        peer: partial(run_network, network, transform, PEER_BATCH_SIZE)
        for peer, network in networks.items()
    }


def build_clip_peer() -> dict:
    device, processor = (
        choose_device(),
        transformers.AutoImageProcessor.from_pretrained(CLIP_BACKBONE),
    )
    model = transformers.AutoModel.from_pretrained(CLIP_BACKBONE).eval().to(device)

    def transform(image: Image.Image) -> torch.Tensor:
        options = {"size": {"height": 224, "width": 224}, "return_tensors": "pt"}
        return processor(image, **options)["pixel_values"][0]

    def embed_batch(batch: torch.Tensor) -> torch.Tensor:
        return model.get_image_features(pixel_values=batch.to(device)).pooler_output.cpu()

    # Unlike a convolutional network, a transformer is faster in larger batches on a CPU too.
    return {"Stock": partial(run_network, embed_batch, transform, max(32, PEER_BATCH_SIZE))}


def compare_rates(title: str, name: str, items: list, our_extract, peers: dict) -> list[dict]:
    """Compare `our_extract` with `peers` on `items`, excluding worker and weight start-up."""

    def measure_rate(extract, warm_up: list) -> tuple[float, np.ndarray]:
        extract(warm_up)
        results = []
        return len(items) / measure_seconds(lambda: results.append(extract(items))), results[0]

    rates = {"Stock": None, "ONNX Runtime": None}
    for peer, extract in peers.items():
        rates[peer], expected = measure_rate(extract, items[: 2 * PEER_BATCH_SIZE])
    rows = []
    precisions = (
        resolve_extraction_precision(requested, name, choose_device())
        for requested in ("auto", "int8")
    )
    for precision in dict.fromkeys(precisions):
        rate, actual = measure_rate(partial(our_extract, precision), items)
        stop_workers()
        cosines = torch.cosine_similarity(torch.tensor(actual), torch.tensor(expected))
        rows.append(
            {"Work": title, "Precision": precision, "Ours (a second)": rate}
            | rates
            | {"Ratio": rate / max(filter(None, rates.values()))}
            | {"Lowest cosine": cosines.min().item()}
        )
    return rows


def extract_images(name: str, precision: str, paths: list[Path]) -> np.ndarray:
    return extract_features(
        paths, Backbone(name, precision=precision, crop=name != CLIP_BACKBONE)
    ).rows


def extract_texts(precision: str, texts: list[str]) -> np.ndarray:
    return embed_texts(texts, TextBackbone(DEFAULT_TEXT_BACKBONE, precision)).rows


def run_measurements() -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        kind, paths = sample_images(Path(directory))
        for name, title in TITLES.items():
            peers = build_image_peers(name, Path(directory))
            rows += compare_rates(
                f"{title} on {kind}", name, paths, partial(extract_images, name), peers
            )
        extract = partial(extract_images, CLIP_BACKBONE)
        rows += compare_rates(
            f"CLIP ViT-B/32 on {kind}", CLIP_BACKBONE, paths, extract, build_clip_peer()
        )
    stock = {"Stock": partial(SentenceTransformer(DEFAULT_TEXT_BACKBONE).encode, prompt="query: ")}
    for case in TEXT_COUNTS.items():
        kind, texts = sample_texts(*case)
        rows += compare_rates(
            f"e5-base on {kind}", DEFAULT_TEXT_BACKBONE, texts, extract_texts, stock
        )
    return rows


if __name__ == "__main__":
    record_by_hardware("extraction", run_measurements())

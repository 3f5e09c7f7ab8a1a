"""Inference of an image network within one process."""

from functools import partial
from itertools import batched

import numpy as np
import torch
from PIL import Image
from torch import Tensor, fx

from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.onednn import fusion, quantisation
from transferable.encoders.onednn.vision_transformer import prepare_vision_transformer
from transferable.inputs.images.decoding import load_centre_crop, load_square_image
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_device
from transferable.runtime.compute.precision import choose_dtype, resolve_extraction_precision
from transferable.runtime.parallel.cuda_streams import release_host_lock, yield_to_other_jobs
from transferable.runtime.parallel.prefetch import prefetch_batches

CPU_BATCH_SIZE, ACCELERATOR_BATCH_SIZE = 4, 64  # A small batch fits in the CPU cache.
INT8_TOKENS = 196  # Per batch of a transformer. With fewer, reading the weights dominates the time.
CROPS_PER_IMAGE = 4  # For int8 calibration.


class ImageEmbedder:
    """`network`, rewritten in place for inference in `precision` on the current device.

    Images are resized to `size` x `size`: their centre with `crop`, and otherwise their whole area.
    """

    def __init__(self, network: ImageNetwork, size: int, precision: str, crop: bool = True):
        self.device = choose_device()
        self.precision = resolve_extraction_precision(precision, network.name, self.device)
        self.dtype = choose_dtype(self.precision, self.device)
        self.network = network.to(self.device)
        self.network.model = fusion.optimise_for_inference(network.model, self.device, self.dtype)
        self.load_image = partial(load_square_image, size=size, resampling=network.interpolation)
        if crop:
            self.load_image = partial(
                load_centre_crop, size=size, interpolation=network.interpolation
            )
        self.batch_size = CPU_BATCH_SIZE if self.device.type == "cpu" else ACCELERATOR_BATCH_SIZE
        if self.precision == "int8":
            self._quantise_model(size)

    @use_deterministic_cuda()
    @torch.inference_mode()
    def __call__(self, files: list[bytes]) -> np.ndarray:
        """Return the float32 output of the network for each encoded image in `files`."""
        batches, outputs = list(batched(files, self.batch_size, strict=False)), []
        decoded_batches = prefetch_batches(self.load_image, batches, self.device.type)
        for batch in batches:
            with release_host_lock():
                pixels = next(decoded_batches)
            # Kernels are selected by shape, so a short batch would round differently.
            if padding := self.batch_size - len(batch):
                pixels = np.concatenate([pixels, pixels[:1].repeat(padding, 0)])
            inputs = self.network.normalise_pixels(torch.from_numpy(pixels).to(self.device))
            with torch.autocast(self.device.type, torch.bfloat16, self.dtype != torch.float32):
                outputs.append(self.network.model(inputs)[: len(batch)].float())
        yield_to_other_jobs()
        return torch.cat(outputs).cpu().numpy()

    @torch.inference_mode()
    def _quantise_model(self, size: int) -> None:
        model = self.network.model
        inputs = self.network.normalise_pixels(_load_calibration_images(size))
        if isinstance(model, fx.GraphModule):
            quantisation.quantise_convolutions(model, inputs)
        else:  # The feature maps stay in float32, and only those of few images fit in the cache.
            patch_count = getattr(getattr(model, "patch_embed", None), "num_patches", INT8_TOKENS)
            self.batch_size = max(1, INT8_TOKENS // patch_count)
            prepare_vision_transformer(model, inputs[:CROPS_PER_IMAGE])
        quantisation.quantise_linear_layers(model)


def _load_calibration_images(size: int) -> Tensor:
    """Return fixed `size` x `size` crops of scikit-learn's two sample images."""
    from sklearn.datasets import load_sample_images  # Slow to import, and few runs need it.

    rng, crops = np.random.RandomState(0), []  # RandomState is stable across NumPy versions.
    for image in load_sample_images().images * CROPS_PER_IMAGE:
        height, width, _ = image.shape
        crop_size = rng.randint(height // 3, height)
        top, left = rng.randint(height - crop_size), rng.randint(width - crop_size)
        crop = Image.fromarray(image[top : top + crop_size, left : left + crop_size])
        crops.append(np.asarray(crop.resize((size, size))))
    return torch.from_numpy(np.stack(crops))

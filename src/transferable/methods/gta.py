"""GTA: alignment through an auxiliary-classifier GAN."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, cross_entropy, pad

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import Batch, Losses, TrainedMethod
from transferable.training.losses import compute_binary_cross_entropy
from transferable.training.networks import MixedPrecisionLinear, build_mlp

_NOISE_WIDTH = 64
_IMAGE_SIZE = 32


class GTA(TrainedMethod):
    """Generate to adapt.

    A generator maps h, a class and noise to a source-like input: a 32 x 32 image, or a feature row
    if it is fitted on features. A discriminator predicts whether an input is real, and its class.
    The losses are::

        discriminator: real/fake loss on real source, generated source and generated target
                       + class loss on real source
        generator:     adversarial loss + class loss, on generated source
        encoder:       cross-entropy + weight (class loss on generated source
                                               + 0.3 adversarial loss on generated target)

    Parameters
    ----------
    weight : float, default=0.1
        Weight of the discriminator's terms in the encoder's loss.

    References
    ----------
    Sankaranarayanan, Balaji, Castillo, Chellappa, "Generate to adapt", CVPR 2018.
    """

    title = "GTA"
    note = "feature space: it generates cached features, where the paper generated images"
    reads_pixels = True

    weight: Weight = 0.1

    def build(self, problem: Problem) -> None:
        super().build(problem)
        code_width = self.width + problem.classes + 1 + _NOISE_WIDTH
        logit_count = 1 + problem.classes  # The real/fake logit, then the class logits.
        if len(self.source.shape) == 2:
            self.generator = build_mlp(code_width, self.width, self.extractor.width)
            self.discriminator = build_mlp(self.extractor.width, self.width, logit_count)
        else:
            self.generator = _build_generator(code_width)
            self.discriminator = _build_discriminator(logit_count)

    def update(self, batch: Batch) -> Losses:
        labels, inputs = batch.labels, batch.source
        hidden, logits = self.forward(batch.inputs)
        generated = self.generate_inputs(hidden, labels)
        if inputs.ndim > 2:
            inputs = adaptive_avg_pool2d(inputs, _IMAGE_SIZE)
        real, source, target = self.discriminator(torch.cat([inputs, generated.detach()])).chunk(3)
        discriminator_losses = {
            "real": _compute_gan_loss(real, True) + cross_entropy(real[:, 1:], labels),
            "fake": _compute_gan_loss(source, False) + _compute_gan_loss(target, False),
        }
        self.descend(discriminator_losses, self.discriminator)

        source, target = batch.split(self.discriminator(generated))
        class_loss = cross_entropy(source[:, 1:], labels)
        generator_losses = {"generator": _compute_gan_loss(source, True) + class_loss}
        losses = {"source": batch.source_loss(logits)}
        losses["encoder"] = self.weight * (class_loss + 0.3 * _compute_gan_loss(target, True))
        networks = [self.encoder, self.classifier]
        self.descend_apart((generator_losses, [self.generator]), (losses, networks))
        return losses | generator_losses | discriminator_losses

    def generate_inputs(self, hidden: Tensor, labels: Tensor) -> Tensor:
        """Generate an input for each row of `hidden`. Target rows use an additional class index."""
        classes = pad(labels, (0, len(labels)), value=self.classes)[:, None]
        one_hot = hidden.new_zeros(len(hidden), self.classes + 1).scatter_(1, classes, 1)
        noise = torch.randn(len(hidden), _NOISE_WIDTH, device=hidden.device)
        return self.generator(torch.cat([hidden, one_hot, noise], 1))


def _compute_gan_loss(discriminator_logits: Tensor, is_real: bool) -> Tensor:
    return compute_binary_cross_entropy(discriminator_logits[:, 0], is_real)


def _build_generator(code_width: int) -> nn.Sequential:
    layers = nn.Sequential(MixedPrecisionLinear(code_width, 2048), nn.Unflatten(1, (128, 4, 4)))
    for in_channels, out_channels in (128, 64), (64, 32), (32, 3):
        layers.extend([nn.BatchNorm2d(in_channels), nn.ReLU()])
        layers.append(nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1))
    return layers.append(nn.Tanh())


def _build_discriminator(logit_count: int) -> nn.Sequential:
    layers = nn.Sequential()
    for in_channels, out_channels in (3, 32), (32, 64), (64, 128):
        layers.extend([nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.LeakyReLU(0.2)])
    return layers.extend([nn.Flatten(), MixedPrecisionLinear(2048, logit_count)])

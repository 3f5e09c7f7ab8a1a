"""`TrainedMethod`, the base class whose hooks define a method that `Trainer` optimises."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from transferable.errors import InputError
from transferable.model.estimator import BaseAdaptationClassifier, Problem
from transferable.model.layers import Layer, Project, Softmax
from transferable.model.loaders import BatchLoader, FeatureLoader, apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.model.scaling import Scaling, fit_scaling
from transferable.runtime.compute.precision import choose_dtype, format_dtype
from transferable.settings import BatchSize, Count, Positive, Precision, Weight
from transferable.training.features import fit_input_features
from transferable.training.networks import (
    MixedPrecisionLinear,
    build_hidden_layers,
    build_mlp,
    export_layers,
)
from transferable.training.reference import ReferenceRecipe, build_reference_head
from transferable.training.sampling import RandomBatchSampler
from transferable.training.trainer import Batch, Losses, Objective, Trainer, Update

# Length and batch size of the phase that trains the new layers on a pretrained backbone's features.
HEAD_STEPS = 500
HEAD_BATCH_SIZE = 64
# The `note` of a baseline whose published results were obtained by training the backbone.
CACHED_FEATURES_NOTE = "on cached features; the paper trained the backbone"
# Attributes that hold training data or optimiser state, and are deleted at the end of a fit.
_TRAINING_STATE = "source", "target", "labels", "source_sampler", "target_sampler", "_trainer"


@dataclass
class _ImagePredictor(Predictor):
    prepare_loader: Callable[[BatchLoader], BatchLoader]

    def _apply_layers(self, layers: list[Layer], rows: Any) -> np.ndarray:
        return super()._apply_layers(layers, self.prepare_loader(rows))


class TrainedMethod(BaseAdaptationClassifier):
    """Base class of the methods that train an encoder and a classifier with Adam.

    A subclass implements `losses`, and `build` if it has more networks. If its networks are
    updated alternately it overrides `update`, and if it has several phases it overrides `run`.
    Its annotated attributes become hyperparameters.

    The objectives of the subclasses write h for the encoder's output, z for the logits, p for the
    probabilities, H for the entropy and ramp for `Batch.ramp`.

    Parameters
    ----------
    steps : int, default=1000
        Number of training steps.
    batch_size : int, default=64
        Number of rows from each domain in a step.
    learning_rate : float, default=1e-3
        Initial learning rate. It is multiplied by ``(1 + 10 progress) ** -0.75``.
    weight_decay : float, default=5e-3
        L2 penalty on all parameters except those of a pretrained backbone.
    width : int, default=256
        Number of units in the bottleneck, which is the last part of the encoder.
    scaling : {"auto", "rows", "columns", "counts", "none"}, default="auto"
        Input scaling: L2 normalisation, standardisation, TF-IDF, or none. "auto" chooses from the
        feature values.
    components : int or None, default=256
        Rows with more than twice this many columns are projected onto this many principal
        components of both domains, unless those miss the differences between the classes. None
        trains on all columns.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        Data type of large matrix products in training. "auto" is bfloat16 if the hardware
        supports it.
    random_state : int or None, default=0
        Seed of the initial weights, the batch order and any noise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        Number of input features.
    history_ : dict of str to list of (int, float)
        For each loss term, the step count and the term's mean over the preceding 50 steps.
    precision_ : str
        The data type that `precision` resolved to.
    components_ : int or None
        `components` if the rows were reduced, and otherwise None.
    predictor_ : Predictor
        The exported layers, which compute predictions.

    Notes
    -----
    A subclass can set these class attributes:

    - ``takes_images`` (True): whether `fit` accepts `Images`.
    - ``replayable`` (True): whether a GPU may run a step as a CUDA graph. Set it to False if a
      step reads a tensor's value or changes Python state.
    - ``reads_pixels`` (False): whether a batch of images must hold pixels. Otherwise it may hold
      the cached output of the backbone's frozen blocks.
    - ``reference_recipe`` (None): its values for ``Images(reference=True)``. A subclass does not
      inherit them, and a method without them refuses such images.

    During a fit, the hooks can read ``device``, ``classes`` (the class count), ``labels`` (the
    source's class indices), ``source`` and ``target`` (loaders for `evaluate`) and ``extractor``,
    whose ``width`` is the input width of the bottleneck.
    """

    takes_images: ClassVar[bool] = True
    replayable: ClassVar[bool] = True
    reads_pixels: ClassVar[bool] = False
    reference_recipe: ClassVar[ReferenceRecipe | None] = None

    steps: Count = 1000
    batch_size: BatchSize = 64
    learning_rate: Positive = 1e-3
    weight_decay: Weight = 5e-3
    width: Count = 256
    scaling: Scaling = "auto"
    components: Count | None = 256
    precision: Precision = "auto"

    def build(self, problem: Problem) -> None:
        """Create ``bottleneck``, ``classifier`` and any other networks.

        Every module that this hook assigns to an attribute is trained. ``encoder`` is then set to
        ``extractor`` followed by ``bottleneck``.

        Parameters
        ----------
        problem : Problem
            The training data.
        """
        self.bottleneck: nn.Module = build_hidden_layers(self.extractor.width, self.width)
        width = self.width
        if self.recipe:
            self.bottleneck = self.recipe.build_bottleneck(self.extractor.width, width)
            width = width if len(self.bottleneck) else self.extractor.width
        self.classifier: nn.Module = MixedPrecisionLinear(width, problem.classes)

    def _build_discriminator(self) -> nn.Module:
        if self.recipe:
            return build_reference_head(self.width, 1)
        return build_mlp(self.width, self.width, 1)

    def losses(self, batch: Batch) -> Losses:
        """Compute the loss terms whose sum all networks minimise.

        Parameters
        ----------
        batch : Batch
            The inputs of this step.

        Returns
        -------
        dict of str to Tensor
            The weighted scalar terms, by their name in `history_`.
        """
        raise NotImplementedError

    def update(self, batch: Batch) -> Losses:
        """Run one training step. The default descends `losses`.

        Parameters
        ----------
        batch : Batch
            The inputs of this step.

        Returns
        -------
        dict of str to Tensor
            The terms to record in `history_`. Their names must be constant within a phase.
        """
        return self.descend(self.losses(batch))

    def run(self, problem: Problem) -> None:
        """Run the training phases, each with one call of `train`.

        Parameters
        ----------
        problem : Problem
            The training data.
        """
        self.train(self.update, self.steps, self.learning_rate)

    def update_head(self, batch: Batch) -> Losses:
        """Run one step of the phase before `run` in which a pretrained backbone is frozen.

        The default minimises the source cross-entropy.

        Parameters
        ----------
        batch : Batch
            The backbone's features. In this phase ``encoder`` is the bottleneck alone.

        Returns
        -------
        dict of str to Tensor
            The terms to record in `history_`.
        """
        return self.descend({"head": cross_entropy(self.forward(batch.source)[1], batch.labels)})

    def draw(self, steps: int) -> tuple[Tensor, Tensor]:
        """Sample the rows of the next batches. An override can also refresh pseudo-labels.

        Parameters
        ----------
        steps : int
            Number of batches, which is at most 50 during training.

        Returns
        -------
        source_indices, target_indices : Tensor of shape (steps, batch_size)
            Row indices, on the CPU.
        """
        return self.source_sampler.take_batches(steps), self.target_sampler.take_batches(steps)

    def export(self) -> tuple[list[Layer], list[Layer]]:
        """Convert the trained networks to the layers of `predictor_`.

        Returns
        -------
        representation : list of Layer
            Maps scaled inputs to the output of `transform`.
        head : list of Layer
            Maps the representation to class probabilities.
        """
        return export_layers(self.encoder), [*export_layers(self.classifier), Softmax()]

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Apply the encoder and the classifier.

        Parameters
        ----------
        inputs : Tensor
            ``batch.source``, ``batch.target`` or ``batch.inputs``.

        Returns
        -------
        hidden, logits : Tensor
            The outputs of the encoder and of the classifier.
        """
        hidden = self.encoder(inputs)
        return hidden, self.classifier(hidden)

    def descend(self, losses: Losses, *networks: nn.Module) -> Losses:
        """Take one optimiser step on the sum of `losses`.

        Parameters
        ----------
        losses : dict of str to Tensor
            Scalar loss terms.
        *networks : torch.nn.Module
            The networks to update. The default is all networks.

        Returns
        -------
        dict of str to Tensor
            `losses`, unchanged.
        """
        self.descend_apart((losses, networks or [self._trainer.networks]))
        return losses

    def descend_apart(self, *objectives: Objective) -> None:
        """Take one optimiser step in which disjoint sets of networks minimise different losses.

        All gradients are computed before the update, so the losses can share a forward pass.

        Parameters
        ----------
        *objectives : tuple of (dict of str to Tensor, sequence of torch.nn.Module)
            Loss terms, and the networks that minimise their sum.
        """
        self._trainer.descend(objectives)

    @contextmanager
    def evaluation_mode(self) -> Iterator[None]:
        """Disable dropout and updates of batch norm statistics within a ``with`` block."""
        self._trainer.networks.eval()
        yield
        self._trainer.networks.train()

    def evaluate(self, loader: BatchLoader, *layers: Layer) -> Tensor:
        """Apply `layers` to a whole domain, in evaluation mode and without gradients.

        Parameters
        ----------
        loader : BatchLoader
            ``self.source`` or ``self.target``.
        *layers : callable
            Modules or functions, which are applied in order.

        Returns
        -------
        Tensor
            One output for each row of the domain.
        """
        with self.evaluation_mode():
            return apply_layers_in_blocks(loader, layers, self.device)

    def train(self, update: Update, steps: int, rate: float) -> None:
        """Run one training phase, with a new optimiser and learning rate schedule.

        Parameters
        ----------
        update : callable
            Runs one step, with the signature of the `update` hook.
        steps : int
            Number of steps.
        rate : float
            Initial learning rate.
        """
        batches = partial(self._iter_batches, [self.source, self.target], self.draw)
        self._trainer.run_phase(update, steps, rate, batches)

    def get_adapted_weights(self) -> np.ndarray:
        """Return the weights of the bottleneck's first linear layer, on the unreduced columns."""
        weights = self._list_linear_layers()[0].weight.detach().cpu()
        if self.components_:
            layers = self.predictor_.representation
            weights = weights @ next(x for x in layers if isinstance(x, Project)).matrix.cpu().T
        return weights.numpy()

    def learn(self, problem: Problem) -> Predictor:
        """Call the hooks `build`, `update_head` (on a pretrained backbone), `run` and `export`.

        Parameters
        ----------
        problem : Problem
            The training data.

        Returns
        -------
        Predictor
            The input scaling followed by the exported layers.
        """
        with torch.enable_grad():
            self._prepare_data(problem)
            backbone = self.extractor  # `build` may replace the attribute with a wrapper.
            self._create_trainer(problem)
            if backbone.pretrained and not self.recipe:
                self._fit_head(problem, backbone)
            self.run(problem)
        self._record_history()
        self._trainer.set_matmul_dtype(torch.float32)
        representation, head = self.export()
        for name in _TRAINING_STATE:
            delattr(self, name)
        if self._images:
            return _ImagePredictor(representation, head, self.device, backbone.prepare_loader)
        return Predictor(self.scale + representation, head, self.device)

    def _prepare_data(self, problem: Problem) -> None:
        self.device, self.labels, self.classes = problem.device, problem.labels, problem.classes
        self.dtype = choose_dtype(self.precision, self.device)
        self.precision_ = format_dtype(self.dtype)
        source, target, self.scale = problem.source, problem.target, list[Layer]()
        if not isinstance(source, BatchLoader):
            features = fit_input_features(problem, self.scaling, self.components)
            self.scale, (source, target), self._l1_ratio = features
        if not self._images and source.shape[1] < self.n_features_in_:
            self.components_ = self.components
        for name in self._find_networks():  # From a previous fit.
            delattr(self, name)
        self.extractor = source.build_extractor(self.dtype, self.reads_pixels)
        self.recipe: ReferenceRecipe | None = None
        if self.extractor.uses_reference_recipe:
            self.recipe = vars(type(self)).get("reference_recipe")
            if not self.recipe:
                raise InputError(
                    f"{type(self).__name__} has no reference recipe. Set reference=False."
                )
        self.source = self.target = self.extractor.prepare_loader(source)
        if problem.target is not problem.source:
            self.target = self.extractor.prepare_loader(target)
        self._reset_samplers(torch.arange(len(self.source)), torch.arange(len(self.target)))

    def _reset_samplers(self, source_indices: Tensor, target_indices: Tensor) -> None:
        self.source_sampler = RandomBatchSampler(source_indices, self.batch_size)
        self.target_sampler = RandomBatchSampler(target_indices, self.batch_size)

    def _create_trainer(self, problem: Problem) -> None:
        self.build(problem)
        self.encoder = nn.Sequential(self.extractor, self.bottleneck)
        for layer in self._list_linear_layers()[:1] if self.components_ else []:
            # The layer starts and learns as one on all columns would. A reduction preserves L2
            # norms, but the effect of an Adam step on an output is proportional to the L1 norm.
            vars(layer)["learning_rate_factor"] = self._l1_ratio
            layer.weight.data *= (self.extractor.width / self.n_features_in_) ** 0.5
        networks, replay = self._find_networks().values(), self.replayable and not self._images
        self._trainer = Trainer(list(networks), self.device, self.weight_decay, replay, self.recipe)
        self._trainer.set_matmul_dtype(self.dtype)

    def _list_linear_layers(self) -> list[nn.Linear]:
        return [layer for layer in self.bottleneck.modules() if isinstance(layer, nn.Linear)]

    def _find_networks(self) -> dict[str, nn.Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, nn.Module)}

    def _fit_head(self, problem: Problem, backbone: Any) -> None:
        """Fit the scaling and the new layers to the features of the frozen `backbone`.

        Gradients from a randomly initialised head would degrade the pretrained weights.
        """
        backbone.scale = []
        source = target = backbone.compute_pooled_features(self.source, self.device)
        if self.target is not self.source:
            target = backbone.compute_pooled_features(self.target, self.device)
        backbone.scale = fit_scaling(self.scaling, replace(problem, source=source, target=target))
        loaders = [FeatureLoader(features, backbone.scale) for features in (source, target)]
        samplers = [RandomBatchSampler(torch.arange(len(x)), HEAD_BATCH_SIZE) for x in loaders]
        batches = partial(
            self._iter_batches, loaders, lambda steps: [s.take_batches(steps) for s in samplers]
        )
        full_encoder, self.encoder = self.encoder, nn.Sequential(self.bottleneck)
        self._trainer.run_phase(self.update_head, HEAD_STEPS, self.learning_rate, batches)
        self.encoder = full_encoder

    def _iter_batches(
        self, loaders: Sequence[BatchLoader], draw: Callable[[int], Any], progress: Tensor
    ) -> Iterator[Batch]:
        source_rows, target_rows = draw(len(progress))
        sources = loaders[0].iter_batches(source_rows, self.device)
        # Decoding a whole target batch would slow down a method that ignores it.
        loaded_rows = target_rows if self.uses_target else target_rows[:, :1]
        targets = loaders[1].iter_batches(loaded_rows, self.device)
        indices = source_rows.to(self.device), target_rows.to(self.device)
        labels = self.labels[indices[0]]
        return map(Batch, sources, labels, targets, *indices, progress, strict=True)

    def _record_history(self) -> None:
        for step, names, values in self._trainer.loss_records:
            if not values.isfinite().all():
                raise InputError(
                    f"{type(self).__name__} diverged by step {step}: the loss is not finite. "
                    f"Lower learning_rate={self.learning_rate} or the loss weights."
                )
            for name, value in zip(names, values.tolist(), strict=True):
                self.history_.setdefault(name, []).append((step, value))

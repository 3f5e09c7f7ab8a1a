"""The upper bound of a benchmark: a network that is trained on the target's labels."""

from typing import ClassVar

from transferable.methods.source_only import SourceOnly


class TargetSupervised(SourceOnly):
    """The network of `SourceOnly`, which the pipeline cross-validates on the labelled target.

    It is not a domain adaptation method, so tables leave it out of ranks, and `adapt` refuses it.
    `fit` takes the labelled target rows as `X` and `y`. It minimises::

        cross-entropy on the target

    References
    ----------
    Ganin et al., "Domain-adversarial training of neural networks", JMLR 2016.
    """

    title = "Target labels (upper bound)"
    note = "trained on the target's labels, in five-fold cross-validation"
    takes_images: ClassVar[bool] = False
    is_upper_bound: ClassVar[bool] = True

"""Unsupervised domain adaptation.

`adapt(source, target)` works from files or DataFrames, and `create("tat")` or `TAT()` returns a
scikit-learn estimator. Names are imported on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_LAZY_IMPORTS = {
    "adapt": "adapting.adaptation",
    "load": "adapting.model",
    "export": "adapting.export",
    "embed": "adapting.embedding",
    "create": "methods.registry",
    "method_names": "methods.registry",
    "a_distance": "measures.a_distance",
    "adaptability": "measures.adaptability",
    "Images": "training.backbone.images",
    "SourceKFold": "model.model_selection",
    "SourceScorer": "model.model_selection",
    "InputError": "errors",
}
__all__ = list(_LAZY_IMPORTS)


def __dir__() -> list[str]:
    registry = import_module(f"{__name__}.methods.registry")
    return [
        *_LAZY_IMPORTS,
        *(registry.get_method_class(name).__name__ for name in registry.method_names()),
    ]


def __getattr__(name: str) -> Any:
    if name in _LAZY_IMPORTS:
        return getattr(import_module(f"{__name__}.{_LAZY_IMPORTS[name]}"), name)
    if name[:1].isupper():
        registry = import_module(f"{__name__}.methods.registry")
        for method in registry.method_names():
            if method.replace("_", "") == name.lower():
                return registry.get_method_class(method)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

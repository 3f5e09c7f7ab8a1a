"""Lookup of methods by module name, so that adding a method changes no other Python file."""

from typing import TYPE_CHECKING, Any

from transferable.errors import InputError
from transferable.utils.module_discovery import find_module, list_module_names

if TYPE_CHECKING:
    from transferable.model.estimator import BaseAdaptationClassifier

PACKAGE = "transferable.methods"


def method_names() -> list[str]:
    """List the names that `create` accepts.

    Returns
    -------
    list of str
        The method names, in alphabetical order.
    """
    return list_module_names(PACKAGE)


def get_method_class(name: str) -> type[BaseAdaptationClassifier]:
    """Return the class in `methods/<name>.py` that matches `name`: DeepCORAL for deep_coral."""
    module = find_module(PACKAGE, name, "method")
    for attribute, value in vars(module).items():
        if isinstance(value, type) and attribute.lower() == name.replace("_", ""):
            return value
    raise InputError(f"methods/{name}.py must define a class that is named like the file.")


def create(name: str, /, **settings: Any) -> BaseAdaptationClassifier:
    """Create an unfitted estimator by name.

    Parameters
    ----------
    name : str
        One of `method_names()`.
    **settings
        Hyperparameters of the method's class.

    Returns
    -------
    BaseAdaptationClassifier
        A scikit-learn classifier.

    Raises
    ------
    InputError
        If `name` is unknown, or a hyperparameter is unknown or invalid.

    Examples
    --------
    >>> import transferable
    >>> transferable.create("tat", steps=200)
    TAT(steps=200)
    """
    method = get_method_class(name)
    return method(**method.validate_params(settings))

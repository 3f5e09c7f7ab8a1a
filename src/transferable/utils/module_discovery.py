"""Methods, feature recipes and analyses are found by file name."""

import pkgutil
from importlib import import_module
from types import ModuleType

from transferable.errors import check_choice


def list_module_names(package: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(m.name for m in modules if not m.name.startswith("_") and m.name != "registry")


def find_module(package: str, name: str, noun: str) -> ModuleType:
    check_choice(name, list_module_names(package), noun)
    return import_module(f"{package}.{name}")

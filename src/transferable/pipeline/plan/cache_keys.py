"""Cache keys on a stage's code: a hash of its modules, and the versions of their libraries.

The plan stores a key in `<name>.code.json`, apart from the settings in `<name>.json`, so that
`make relock` can tell a refactor from a change of settings by the lock file alone.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transferable.errors import InputError, exit_on_user_error
from transferable.utils import code_hash
from transferable.utils.atomic_io import read_json

CONSTRAINTS_PATH = Path("constraints.txt")
BOOTSTRAP_PATH = Path("stages/_bootstrap.py")
CODE_KEY_SUFFIX = ".code.json"
_PIN_PATTERN = re.compile(r"^\s*([\w.-]+)\s*==\s*([^\s;#]+)", re.MULTILINE)


def build_cache_key(script: str, *modules: str) -> dict[str, Any]:
    """Return the key of `stages/<script>.py` and of the `modules` that it loads by name."""
    entry_points: list[Path | str] = [Path(f"stages/{script}.py"), BOOTSTRAP_PATH, *modules]
    matches = _PIN_PATTERN.findall(CONSTRAINTS_PATH.read_text(encoding="utf-8-sig"))
    pins = {name.lower().replace("_", "-"): version for name, version in matches}
    libraries = code_hash.find_imported_libraries(*entry_points)
    digest = code_hash.hash_code(*entry_points)
    if "jinja2" in libraries:
        templates = sorted(code_hash.PACKAGE_DIRECTORY.glob("report/templates/*.html"))
        digest = code_hash.hash_json([digest, *(path.read_text("utf-8") for path in templates)])
    versions = {name: _describe_version(name, pins[name]) for name in sorted(libraries & set(pins))}
    return {"script": script, "modules": sorted({*modules}), "digest": digest, "versions": versions}


@contextmanager
def verify_cache_key(plan_path: Path) -> Iterator[None]:
    """Run the stage that `plan_path` plans, unless the code has changed since its key was built."""
    key_path = plan_path.with_suffix(CODE_KEY_SUFFIX)
    with exit_on_user_error():
        key = read_json(key_path) if key_path.is_file() else None
        if key is None or key != build_cache_key(key["script"], *key["modules"]):
            raise InputError(
                f"{key_path} is missing, or the code or a library has changed since it was "
                "written. Run `dvc repro --force plan`, and then this command again."
            )
        yield


def _describe_version(name: str, pin: str) -> str:
    """Return `pin`, or a distinct string if another version of the library `name` is installed."""
    installed = code_hash.get_installed_version(name) or pin
    return pin if installed == pin else f"{installed}, where {pin} is pinned"

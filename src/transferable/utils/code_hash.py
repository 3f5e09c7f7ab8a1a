"""Hashes of code: a module's syntax tree, and that of every project module that it imports.

Comments, docstrings, formatting and the Python version do not affect a hash. A method that a module
instantiates by name counts as imported if the name is the literal argument of `create`, or is in
the module's constant `CREATED_METHODS`.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import transferable

PACKAGE_DIRECTORY = Path(__file__).parent.parent
# These modules only display progress, start processes, or move files and jobs.
UNHASHED_FILES = {
    PACKAGE_DIRECTORY / f"{name}.py"
    for name in (
        *("__init__", "utils/progress", "utils/atomic_io", "pipeline/fork_server"),
        *("runtime/parallel/ray_backend", "runtime/parallel/fork_backend"),
    )
}
REGISTRY = PACKAGE_DIRECTORY / "methods" / "registry.py"
_DISTRIBUTIONS = {"PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}
_DISTRIBUTIONS |= {"arff": "liac-arff", "ruamel": "ruamel.yaml"}

type EntryPoint = Path | str  # A script, or a module's dotted name.


def hash_json(content: Any) -> str:
    """Return a 16-digit hash of `content`, which must be serialisable as JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def hash_code(*entry_points: EntryPoint) -> str:
    """Return a hash of all project code that `entry_points` import."""
    return hash_json(sorted(_hash_file(path) for path in find_imported_files(*entry_points)))


def find_imported_files(*entry_points: EntryPoint) -> set[Path]:
    """Return the project files that `entry_points` import transitively, except `UNHASHED_FILES`."""
    pending = [p for e in entry_points for p in ([e] if isinstance(e, Path) else _find_files(e))]
    visited: set[Path] = set()
    while pending:
        path = pending.pop()
        if path not in visited and path not in UNHASHED_FILES:
            visited.add(path)
            pending += find_dependencies(path)
    return visited


def find_imported_libraries(*entry_points: EntryPoint) -> set[str]:
    """Return the distributions and the standard library modules that `entry_points` import."""
    paths = find_imported_files(*entry_points)
    modules = {name.split(".")[0] for path in paths for name in _list_imports(path)}
    modules.discard(PACKAGE_DIRECTORY.name)
    return {_DISTRIBUTIONS.get(module, module).replace("_", "-") for module in modules}


@cache
def find_dependencies(path: Path) -> list[Path]:
    """Return the project files that the file at `path` imports directly."""
    return [file for name in _list_imports(path) for file in _find_files(name)]


@cache
def get_installed_version(distribution: str) -> str | None:
    """Return the version of `distribution` without a suffix such as +cpu, or None if absent."""
    try:
        return metadata.version(distribution).partition("+")[0]
    except metadata.PackageNotFoundError:
        return None


@cache
def _hash_file(path: Path) -> str:
    name = path.parent.name if path.stem == "__init__" else path.stem
    return hash_json([name, _serialise_ast(_parse_file(path))])


@cache
def _parse_file(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes(), str(path))


def _serialise_ast(node: Any) -> Any:
    """Convert `node` to nested lists, omitting empty fields because new Pythons add some."""
    if isinstance(node, list):
        return [_serialise_ast(item) for item in node if not _is_no_op(item)]
    if isinstance(node, ast.Constant):
        return [ascii(node.value)]
    if isinstance(node, ast.AST):
        fields = [[name, _serialise_ast(value)] for name, value in ast.iter_fields(node)]
        return [type(node).__name__, *(field for field in fields if field[1] not in (None, []))]
    return node


def _is_no_op(node: Any) -> bool:
    """Return whether `node` is a docstring, `pass` or `...`."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)


def _iter_runtime_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its descendants, except those under `if TYPE_CHECKING`."""
    yield node
    is_typing_only = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in getattr(node, "orelse", []) if is_typing_only else ast.iter_child_nodes(node):
        yield from _iter_runtime_nodes(child)


@cache
def _list_imports(path: Path) -> list[str]:
    """List every dotted name that the file at `path` imports, also lazily or inside functions."""
    package, names = PACKAGE_DIRECTORY.name, []
    package_aliases = {package}
    for node in _iter_runtime_nodes(_parse_file(path)):
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases]
                package_aliases |= {a.asname for a in aliases if a.name == package and a.asname}
            case ast.ImportFrom(module, aliases, level):
                parents = path.relative_to(PACKAGE_DIRECTORY.parent).parts[:-level] if level else ()
                names += [".".join(filter(None, [*parents, module, a.name])) for a in aliases]
            case ast.Attribute(ast.Name(name), attribute) if name in package_aliases:
                names.append(f"{package}.{attribute}")
            case ast.Call(ast.Name("create") | ast.Attribute(_, "create"), [ast.Constant(arg), *_]):
                names.append(f"{package}.methods.{arg!s}")
            case ast.Assign([ast.Name("CREATED_METHODS")], value):
                names += [f"{package}.methods.{method}" for method in ast.literal_eval(value)]
    return names


@cache
def _find_files(dotted_name: str) -> list[Path]:
    """List the project files that importing `dotted_name` executes."""
    package, *parts = dotted_name.split(".")
    if package != PACKAGE_DIRECTORY.name or not parts:
        return []
    if parts[0] in transferable._LAZY_IMPORTS:
        parts = transferable._LAZY_IMPORTS[parts[0]].split(".")
    elif parts[0][0].isupper():  # As in `from transferable import TAT`.
        methods = (path.stem for path in REGISTRY.parent.iterdir())
        parts = ["methods", *(m for m in methods if m.replace("_", "") == parts[0].lower())]
    stems = [PACKAGE_DIRECTORY.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    files = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return [file for file in files if file.is_file()]

import ast
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from transferable.utils.code_hash import PACKAGE_DIRECTORY, find_imported_files, hash_code

SAMPLE = """
class Scale(Base):
    size: int = 1_000

    def show(self, x, *rest, width=2.0, **named):
        match x:
            case {"a": [first, *_]} | None if first:
                return f"{x!r:>{width}} and " "é\\U0001fae8" f"{x=} {x:.1f}{{}}"
        with a as b, c:
            return [lambda: b"1"[::2] for b in c if not 0 < b <= 1]
"""


def hash_source(source):
    with TemporaryDirectory() as directory:
        script = Path(directory) / "script.py"
        script.write_bytes(source.encode())
        return hash_code(script)


def test_hash_is_stable_across_python_versions():
    """A new Python version may parse the sample into a different tree."""
    assert hash_source(SAMPLE) == "18f1202d3b669aa8"


@pytest.mark.parametrize(
    "path", sorted((PACKAGE_DIRECTORY / "model").glob("*.py")), ids=lambda p: p.name
)
def test_hash_ignores_comments_docstrings_and_formatting(path):
    source = path.read_text(encoding="utf-8")
    reformatted = ast.unparse(ast.parse(source)).replace('"""', '"""More. ', 1)
    assert hash_source(f"# A comment.\n{reformatted}".replace("\n", "\r\n")) == hash_source(source)


@pytest.mark.parametrize(
    ("old", "new"),
    [("2.0", "2"), ("1_000", "None"), (": int", ": float"), ("<=", "<"), (".1f", ".2f"),
     ("[::2]", "[:2:]"), ("!r", ""), ('b"1"', '"1"'), ("*rest", "rest"), ("| None", "| True")],
)  # fmt: skip
def test_hash_changes_with_behaviour(old, new):
    assert hash_source(SAMPLE.replace(old, new)) != hash_source(SAMPLE)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from transferable import create\ncreate('dann')", {"registry", "dann"}),
        ("import transferable as t\nt.create('dann')", {"registry", "dann"}),
        ("import transferable\ntransferable.DeepCORAL()", {"deep_coral"}),
        ("CREATED_METHODS = 'dann', 'forest'", {"dann", "forest"}),
        ("from transferable import create\nprint('dann')", {"registry"}),
        ("from transferable import TAT", {"tat"}),
        ("from transferable.methods import dann", {"dann"}),
        ("if TYPE_CHECKING:\n    from transferable import DANN", set()),
    ],
)
def test_imported_files_include_exactly_the_methods_used(tmp_path, source, expected):
    (tmp_path / "script.py").write_text(source)
    files = find_imported_files(tmp_path / "script.py")
    methods = (
        f.relative_to(PACKAGE_DIRECTORY / "methods")
        for f in files
        if PACKAGE_DIRECTORY / "methods" in f.parents
    )
    assert {path.parts[0].removesuffix(".py") for path in methods} - {"__init__"} == expected

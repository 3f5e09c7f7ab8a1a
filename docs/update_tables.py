"""Fill the tables of the README and the docs from committed results.

A page marks a table with `<!-- table: FILE -->` and `<!-- end -->`, where FILE is a Markdown or
JSON file under reports/ or perf/results.
"""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_MARKER_PATTERN = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill_tables(text: str) -> str:
    return _MARKER_PATTERN.sub(
        lambda match: f"{match[1]}{_render_table(ROOT / match[2])}\n{match[3]}", text
    )


def _render_table(path: Path) -> str:
    content = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return re.sub(r"\A# .*\n+", "", content).strip()
    result = json.loads(content)
    header = list(result["rows"][0])
    rows = [[_format_cell(value) for value in row.values()] for row in result["rows"]]
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", " ".join(f"{machine}." for machine in result["machines"])])


def _format_cell(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(fill_tables(page.read_text(encoding="utf-8")), encoding="utf-8")

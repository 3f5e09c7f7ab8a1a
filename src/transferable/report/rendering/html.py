"""Rendering of self-contained HTML pages, with all user data escaped."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

_TEMPLATE_DIRECTORIES = "report/templates", "adapting/html/templates"
_environment = Environment(
    loader=ChoiceLoader([PackageLoader("transferable", path) for path in _TEMPLATE_DIRECTORIES]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_template(template_name: str, **context: Any) -> str:
    return _environment.get_template(template_name).render(**context)

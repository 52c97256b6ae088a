"""Filling in a page's template."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from phenocli.tables.files import write_file

_TEMPLATES = Environment(
    loader=PackageLoader("phenocli.reports"), autoescape=True, undefined=StrictUndefined
)


def render_page(template: str, **values: object) -> str:
    page = _TEMPLATES.get_template(template).render(values)
    return page.encode("utf-8", "replace").decode()  # a file's name need not be valid text


def write_page(template: str, target: Path, **values: object) -> None:
    write_file(target, render_page(template, **values).encode())

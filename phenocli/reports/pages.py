"""Filling in a page's template."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from phenocli.tables.files import write_file


def write_page(template: str, target: Path, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader("phenocli.reports"), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(values)
    write_file(target, page.encode("utf-8", "replace"))

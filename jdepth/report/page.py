"""What every report shares: the templates, and pictures embedded in the page."""

import base64
from typing import Any

import jinja2


def render(template: str, **context: Any) -> str:
    """Fills a template of `templates/`. Values are escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jdepth.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A file's name need not be valid UTF-8, but the page must be.
    return environment.get_template(template).render(context).encode(errors="replace").decode()


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

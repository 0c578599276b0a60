"""Pages as HTML. Every value is made inert and escaped on its way into a template."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from rich.text import Text

from tracestore.cli.reports.text import counted, duration, exact, inert, short
from tracestore.cli.viewer.site import Asked, Page, Site, url

_FOLDER = Path(__file__).parent
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


@cache
def static(name: str) -> str:
    return (_FOLDER / "static" / name).read_text(encoding="utf-8")


def visible(text: str) -> str:
    """Line breaks and tabs stay, and other control characters are written as their escapes."""
    return _BETWEEN_BREAKS.sub(lambda match: inert(match[0]), text)


def render(site: Site, pages: list[Page], name: str = "", asked: Asked | None = None, version: str = "") -> str:
    held = {page.data["trace"].id: place for place, page in enumerate(pages) if page.template == "run"}
    shared = {"site": site, "name": name, "asked": asked or {}, "held": held if site.is_report else {}}
    sections = [
        (page, Markup(_templates().get_template(f"{page.template}.html").render(**shared, **page.data)))
        for page in pages
    ]
    style = static("viewer.css")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    own = {"sections": sections, "version": version, "style": Markup(style), "style_digest": digest}
    return _templates().get_template("layout.html").render(**shared, **own, damage=site.store.damage())


def _shown(value: Any) -> Any:
    return value if isinstance(value, Markup) else "\u2013" if value is None else visible(str(value))


def _indented(text: str) -> str:
    """Only the space between JSON's tokens changes, so a number keeps its every digit."""
    try:
        return msgspec.json.format(text, indent=2)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return text


def _pieces(line: Text) -> Iterator[tuple[str, str]]:
    """A terminal's line in stretches, with the words of each one's style, which the style sheet has as classes."""
    place = 0
    for span in line.spans:
        yield line.plain[place : span.start], str(line.style)
        yield line.plain[span.start : span.end], str(span.style)
        place = span.end
    yield line.plain[place:], str(line.style)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals["url"] = url
    templates.filters |= {"counted": counted, "duration": duration, "exact": exact, "short": short, "pieces": _pieces}
    templates.filters["indented"] = _indented
    templates.filters["n"] = lambda count: None if count is None else f"{count:,}"
    templates.filters["percent"] = lambda share: None if share is None else f"{share:.1%}"
    return templates

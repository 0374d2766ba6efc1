"""The pieces of an HTML page. Every plain string that they are given is escaped, and so stays text."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

_LONGEST_CELL = 240
# The rules are scoped, since a notebook shows them within its own page.
_STYLE = """
.el-keras {font: 15px/1.45 system-ui, sans-serif; max-width: 58rem; overflow-wrap: anywhere}
.el-keras h2 {margin: 1.8em 0 .4em; font-size: 1.2em}
.el-keras table {border-collapse: collapse; margin: .6em 0}
.el-keras th, .el-keras td {padding: .2em .7em; text-align: left; vertical-align: top;
  border-bottom: 1px solid #8884; unicode-bidi: plaintext; overflow-wrap: break-word; max-width: 28em}
.el-keras pre {white-space: pre-wrap; font-size: .85em; background: #8881; padding: .7em}
.el-keras .scroll {overflow-x: auto}
.el-keras .note {opacity: .75; font-size: .9em}
.el-keras .amount {white-space: nowrap}
.el-keras .bar {display: inline-block; height: .75em; margin-right: .5em; background: #3b7fc4}
.el-keras .dot {display: inline-block; width: .7em; height: .7em; margin-right: .3em; border-radius: 50%}
.el-keras .key {display: inline-block; margin-right: 1em; font-size: .9em}
.el-keras svg {width: 100%; border: 1px solid #8884; font-size: 13px}
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """HTML that is safe as it stands."""


def joined(parts: Iterable[Any]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else html.escape(str(part)) for part in parts))


def tag(name: str, *content: Any, **attributes: Any) -> Markup:
    """An attribute's underscores become hyphens, and a last one, as in `class_`, is dropped."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{joined(content)}</{name}>")


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def shown(value: Any) -> str:
    """A value as a cell shows it."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, list):
        value = "; ".join(map(shown, value))
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Markup:
    lines = [tag("tr", *(tag("td", shown(cell)) for cell in row)) for row in rows]
    head = tag("tr", *(tag("th", shown(cell)) for cell in header))
    return tag("div", tag("table", head, *lines), class_="scroll")


def bar(share: float, text: str | None = None) -> Markup:
    drawn = tag("span", class_="bar", style=f"width: {8 * min(max(share, 0), 1):.2f}em")
    return tag("span", drawn, text or f"{share:.0%}", class_="amount")


def fragment(*content: Any) -> Markup:
    return joined([tag("style", Markup(_STYLE)), tag("div", *content, class_="el-keras")])


def page(title: str, *content: Any) -> str:
    """A whole page, which the browser forbids to run scripts or to load anything."""
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    )
    body = tag(
        "body", fragment(tag("h1", title), *content), style="max-width: 58rem; margin: auto; padding: 1em"
    )
    return f"<!doctype html>\n{tag('html', tag('head', head, tag('title', title)), body, lang='en')}\n"

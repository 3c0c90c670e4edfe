"""Renders the runbooks as one HTML page, to which the status page's problems link."""

from importlib.resources import files
from itertools import pairwise

from markdown_it import MarkdownIt

from adapter.service.status import runbooks


def render() -> bytes:
    markdown = MarkdownIt(options_update={"html": False})
    tokens = markdown.parse(runbooks.text())
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", runbooks.anchor(following.content))
    template = (files("adapter.service.web") / "static" / "runbooks.html").read_text(encoding="utf-8")
    return template.format(runbooks=markdown.renderer.render(tokens, markdown.options, {})).encode()

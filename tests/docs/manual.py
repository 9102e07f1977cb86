"""The manual's pages, as Markdown."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [str(p.relative_to(ROOT)) for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    return [each.content for each in tokens(page) if each.info in languages]


def inline(page, *kinds):
    return [part for each in tokens(page) for part in each.children or () if part.type in kinds]


def code(token):
    return [part.content for part in token.children if part.type == "code_inline"]


def anchors(page):
    """As GitHub makes them."""
    titles = (text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def rows(page):
    """Each row of each table: the heading above it, and by column, the code in its cells."""
    heading, columns, cells = "", [], []
    for tag, text in pairwise(tokens(page)):
        match tag.type:
            case "heading_open":
                heading = text.content
            case "table_open":
                columns = []
            case "th_open":
                columns.append(text.content)
            case "td_open":
                cells.append(code(text))
            case "tr_close" if cells:
                yield heading, dict(zip(columns, cells, strict=True))
                cells = []


def column(page, name):
    return [each for _, row in rows(page) for each in row.get(name, ())]

"""Results go to standard output, and notes about them to standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console


def printable(text: str) -> str:
    """Text from the input, with anything that could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def note(text: str) -> None:
    click.echo(f"note: {printable(text)}", err=True)


def notes(texts: Iterable[str]) -> None:
    for text in dict.fromkeys(texts):
        note(text)


def print_json(document: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(document))


def console() -> "Console":
    """Strings are printed as they are: style comes from `rich.text.Text`, never from markup."""
    from rich.console import Console

    class Output(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Left to itself, rich would end with status 1.

    return Output(markup=False, highlight=False, emoji=False)

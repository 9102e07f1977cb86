"""`--report`, which `plan`, `compare` and `audit` share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from corefit.errors import InputError

if TYPE_CHECKING:
    from corefit.planner.report.page import Page


def _checked(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Before the work, which may be long. A forgotten name must not cost the user a manifest."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report: {path}: the page's name must end in .html")
    if path and not path.parent.is_dir():
        raise InputError(f"--report: {path.parent}: no such folder")
    return path


report_option = click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    callback=_checked,
    help="Also write the answer as one page, with pictures.",
)


def write_report(path: Path, page: "Page") -> None:
    from corefit.planner.report.page import render

    try:
        path.write_text(render(page), "utf-8", "backslashreplace", newline="\n")
    except OSError as error:
        raise InputError(f"--report: {path}: {error.strerror}") from None

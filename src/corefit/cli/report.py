"""`--report`, which `plan`, `compare` and `audit` share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from corefit.errors import InputError

if TYPE_CHECKING:
    from corefit.planner.report.page import Page

report_option = click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    help="Also write the answer as one page, with pictures.",
)


def write_report(path: Path, page: "Page") -> None:
    from corefit.planner.report.page import render

    try:
        path.write_text(render(page), "utf-8", "backslashreplace", newline="\n")
    except OSError as error:
        raise InputError(f"--report: {path}: {error.strerror}") from None

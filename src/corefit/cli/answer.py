"""How the planner's commands give an answer, so that none leaves out its caveats."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import click

from corefit.cli import markdown, output
from corefit.cli.options import output_option

if TYPE_CHECKING:
    from rich.console import RenderableType

    from corefit.planner.caveats import Caveats
    from corefit.planner.scenario import Scenario

_CONDITIONS = ("skipped", "unpinned", "split", "preempted", "estimated")
_CERTAINTY = {
    "exact": "",
    "estimated": "This is an estimate: the notes say what was assumed.",
    "unknown": "Where a node's topology is unknown, its CPUs were only counted.",
}

text_or_json = output_option("A summary for a person (the default), or JSON.")
text_json_or_markdown = output_option(
    "A summary for a person (the default), JSON, or a pull request's comment.", "markdown"
)

scheduler_option = click.option(
    "--scheduler",
    type=click.Choice(["corefit", "stock"]),
    help="Who picks the node: corefit (the default), or kube-scheduler as it is.",
)

survive_option = click.option(
    "--survive",
    metavar="zone|node|LABEL",
    help="Place everything, and then lose each zone, node or value of this label in turn.",
)


def _conditions(context: click.Context, option: click.Parameter, lists: Sequence[str]) -> list[str]:
    given = [word for each in lists for word in each.replace(",", " ").split()]
    for word in given:
        if word not in _CONDITIONS:
            raise click.BadParameter(f"{word!r} is not one of {', '.join(_CONDITIONS)}")
    return list(dict.fromkeys(given))


fail_on_option = click.option(
    "--fail-on",
    metavar="LIST",
    multiple=True,
    callback=_conditions,
    help=f"Status 1 also for any of these, joined by commas: {', '.join(_CONDITIONS)}.",
)


def deliver(
    answer: "Caveats",
    scenario: "Scenario",
    form: str,
    *,
    succeeded: bool,
    notes: Iterable[str],
    as_text: "Callable[[], RenderableType]",
    as_markdown: Callable[[], Iterable[str]] = tuple,
    breaches: Sequence[str] = (),
    soft_wrap: bool = False,
) -> NoReturn:
    """Print the answer in the form asked for, and end with its status.

    `notes` are those besides the scenario's and the answer's assumptions. `as_markdown` gives
    blocks made by `cli.markdown`, and `breaches` are the lines of `planner.gate.breaches`.
    """
    from corefit.planner.caveats import in_brief

    notes = [each for each in dict.fromkeys(notes) if each not in answer.assumptions]
    assumed = list(in_brief(answer.assumptions))
    output.notes(each for each in (*assumed, *notes) if each not in scenario.notes)
    failures = [f"--fail-on {each}" for each in breaches]
    passed = succeeded and not failures
    if form == "json":
        output.notes(failures)
        output.print_json(answer)
    elif form == "markdown":
        command = click.get_current_context().info_name
        blocks = [
            f"### corefit {command}: {'passed' if passed else 'failed'}",
            *as_markdown(),
            markdown.section("Failed conditions", failures),
            markdown.section(
                "Not planned", (f"{e.kind} {e.name}: {e.reason}" for e in answer.skipped)
            ),
            markdown.section("Assumed", assumed),
            markdown.section("Notes", _unsaid([*notes, *scenario.notes], answer)),
            f"Certainty: {answer.certainty}.",
        ]
        click.echo("\n\n".join(filter(None, blocks)))
    else:
        console = output.console()
        console.print(as_text(), soft_wrap=soft_wrap)
        print_caveats(answer)
        for line in failures:
            console.print(output.printable(f"Failed: {line}"), style="red", soft_wrap=True)
    raise click.exceptions.Exit(0 if passed else 1)


def print_caveats(answer: "Caveats") -> None:
    """The last lines of an answer for a person, who may not be reading the notes."""
    from corefit.objects.wording import some_of

    names = [f"{each.kind} {each.name}" for each in answer.skipped]
    for line in (_CERTAINTY[answer.certainty], f"Not planned: {some_of(names)}." * bool(names)):
        if line:
            output.console().print(output.printable(line), style="yellow", soft_wrap=True)


def _unsaid(notes: Iterable[str], answer: "Caveats") -> list[str]:
    """The notes that repeat neither an assumption nor what was skipped."""
    from corefit.controllers.skipped import notes_on

    said = {*answer.assumptions, *notes_on(answer.skipped)}
    return [each for each in dict.fromkeys(notes) if each not in said]

"""What all commands share: options, the progress bar and the closing line."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labfit.events import Control, Event, Notice, Progress

if TYPE_CHECKING:
    from rich.progress import TaskID

Json = Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe."),
]
RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A recipe file, or a name from `labfit recipes`.")
]
Data = Annotated[Path | None, typer.Option(help="The data's file or folder.")]


def changes_of(assignments: list[str] | None) -> dict[str, object]:
    from labfit.settings import parse_assignments

    return parse_assignments(assignments or ())


@contextmanager
def terminal() -> Iterator[Control]:
    """A control whose progress and notices show on standard error."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )
    stages: dict[str, TaskID] = {}

    def show(event: Event) -> None:
        if isinstance(event, Notice):
            console.print(event.text, style="yellow" if event.warning else None)
        elif isinstance(event, Progress):
            if event.stage not in stages:
                stages[event.stage] = bars.add_task(event.stage)
                if bars.disable:
                    console.print(f"{event.stage}...")
            bars.update(stages[event.stage], completed=event.done, total=event.total)

    bars.start()
    try:
        yield Control([show])
    finally:
        if not bars.disable:
            bars.stop()


def conclude(sentence: str, figures: Mapping[str, object], as_json: bool) -> None:
    typer.echo(json.dumps(figures) if as_json else sentence)

"""What all commands share: options, the progress bar and the closing line."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labfit.events import COMPILER, Compiling, Control, Event, Notice, Progress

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
RunFile = Annotated[Path, typer.Argument(metavar="RUN.h5", help="A recorded run.")]
Data = Annotated[Path | None, typer.Option(help="The data's file or folder.")]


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
    compiling, printed = bars.add_task("", total=None, visible=False), time.monotonic()

    def say(text: str, after: float = 0, style: str | None = None) -> None:
        """Unless something was said less than `after` seconds ago."""
        nonlocal printed
        if time.monotonic() >= printed + after:
            console.print(text, style=style)
            printed = time.monotonic()

    def show(event: Event) -> None:
        # Where there are no bars, as in a log, a line now and then shows that work goes on.
        if isinstance(event, Notice):
            say(event.text, style="yellow" if event.warning else None)
        elif isinstance(event, Compiling):
            bars.update(compiling, description=str(event), visible=not event.finished)
            if bars.disable:
                say(f"{event}...", after=2)
        elif isinstance(event, Progress):
            if event.stage not in stages:
                stages[event.stage] = bars.add_task(event.stage)
                if bars.disable:
                    say(f"{event.stage}...")
            elif bars.disable:
                say(f"{event.stage}: {event.done:,} of {event.total:,}", after=4)
            bars.update(stages[event.stage], completed=event.done, total=event.total)

    bars.start()
    try:
        with COMPILER.listening(show):
            yield Control([show])
    finally:
        if not bars.disable:
            bars.stop()


def perform(work: Callable[..., Any], *arguments: object, **options: Any) -> Any:
    """Call the Python API under the progress bar. `changes` are as typed after --set."""
    if "changes" in options:
        from labfit.settings import parse_assignments

        options["changes"] = parse_assignments(options["changes"] or ())
    with terminal() as control:
        return work(*arguments, control=control, **options)


def present(result: Any, as_json: bool) -> None:
    conclude(str(result), result.as_json(), as_json)


def conclude(sentence: str, figures: Mapping[str, object], as_json: bool) -> None:
    typer.echo(json.dumps(figures) if as_json else sentence)

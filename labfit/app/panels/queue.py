"""Line up runs for the night."""

import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

from labfit.app.forms.choosers import recipe_chooser, rig_chooser
from labfit.app.panels.panel import Panel
from labfit.app.state import jobs as running
from labfit.app.state.jobs import Begun
from labfit.app.state.messages import sentence
from labfit.app.state.queue import Item, QueueFile, State
from labfit.app.state.results import SHORT, Origin, differing, edits, score_name, score_text, stated
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended
from labfit.app.widgets import Table, column, label, row
from labfit.errors import Stopped
from labfit.events import Event
from labfit.rig.errors import RigError, halts_rig
from labfit.settings import flat
from labfit.training.events import Result
from labfit.training.recipe import Recipe

HEADINGS = ("", "Recipe", "Rig", "Differs in", "State", "Outcome", "Run file", "All changes")
EMPTY = "The queue is empty. Choose a recipe and a rig, and press Add."
ABOUT = (
    "Each item keeps the recipe as it was when you added it. The queue goes on past a run that "
    "fails, but halts if the rig is at fault. The laser stays on between runs, and goes off at the "
    "end unless you had connected. After a restart the queue waits for you."
)


def _outcome(result: Result) -> str:
    score = f"{score_name(result.metric)} {score_text(result.metric, result.score)}"
    marks = Origin(result.rig, result.simulated, result.digital_recurrence).marks
    return score + marks + SHORT * result.short_of_twin


class QueuePanel(Panel):
    title, purpose = "Queue", "Line up runs for the night."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.items: list[Item] = []
        self.file = QueueFile()
        self.going = self._was_connected = False
        self._current: Item | None = None
        self.table = Table(HEADINGS, EMPTY)
        self.table.itemSelectionChanged.connect(self.commands.refresh)
        add, chosen = self.commands.add, self._chosen
        adding = add("Add", "Add this recipe on this rig, at the end.", self.add)
        buttons = [
            add("Move up", "Run it earlier.", partial(self._move, -1), chosen),
            add("Move down", "Run it later.", partial(self._move, 1), chosen),
            add("Remove", "Take it off the queue. Its run file stays.", self._remove, chosen),
            add(
                "Try again", "Let it wait again. It resumes from its run file, if it has one.",
                self._retry, self._broken_off,
            ),
            add("Clear finished", "Remove the finished runs.", self._clear, lambda: self.items),
            None,
            add("Hold queue", "Start no run after this one.", self._hold, lambda: self.going),
            add(
                "Run queue", "Train the waiting runs in turn.", self.run,
                self._can_run, style="primary",
            ),
        ]  # fmt: skip
        choices = label("Recipe"), recipe_chooser(session), label("on"), rig_chooser(session)
        about = label(ABOUT, "muted", wrap=True)
        self.setLayout(
            column(row(*choices, adding, None, *buttons), self.table, about, grow=self.table)
        )
        session.stopping.connect(self._hold)

    def restore(self) -> None:
        self.items = self.file.load()
        self._show()

    def add(self) -> None:
        session = self.session
        name, recipe, rig = session.recipe_name, session.ready_recipe(), session.rig
        whole = recipe.with_data(recipe.data.path)
        if whole.data.needs_path:
            whole.data.existing_path()  # refused now, and not in the night
        text, twin = whole.to_toml(), session.twin_file

        def append() -> None:
            self.items.append(
                Item(name=name, recipe=text, rig=rig, twin=twin, changes=edits(name, recipe))
            )
            self._keep(self.items[-1])
            session.count_as_saved(recipe)

        session.allow([rig] if self.going else [], append)

    def run(self) -> None:
        def begin() -> None:
            if not self._current:
                self.session.require_idle()
                self._was_connected = self.session.worker.connected
            self.going = True
            self.commands.refresh()
            if not self._current:  # or else a hold was taken back
                self._next()

        rigs = [item.rig_name for item in self._waiting()]
        rigs = [rig for rig in rigs if not rig.is_file or Path(rig).exists()]
        self.session.with_own_values(rigs, lambda: self.session.allow(rigs, begin))

    def take(self, event: Event) -> None:
        if isinstance(event, Begun) and self._current:
            self._current.run = str(event.run.path)
            self.session.guarded(self._keep)
        elif isinstance(event, Ended) and isinstance(result := event.result, Result):
            run = result.run and result.run.resolve()
            for item in self.items:  # whose run may have been resumed in another panel
                if item.broken_off and Path(item.run).resolve() == run:
                    item.state, item.outcome = "finished", _outcome(result)
                    self.session.guarded(self._keep)

    def _waiting(self) -> list[Item]:
        return [item for item in self.items if item.state == "waiting"]

    def _can_run(self) -> bool:
        return bool(self._waiting() and not self.going and (self._current or self.idle()))

    def _chosen(self) -> Item | None:
        """Unless it is running."""
        items = [self.items[index] for index in self.table.chosen()]
        return items[0] if items and items[0] is not self._current else None

    def _broken_off(self) -> bool:
        return (item := self._chosen()) is not None and item.broken_off

    def _next(self) -> None:
        session = self.session
        if not (self.going and self._waiting()):
            self.going = False
            if not self._was_connected:
                session.disconnect_rig()
            states = Counter(item.state for item in self.items)
            tally = ", ".join(f"{count} {state}" for state, count in states.items())
            session.log(f"The queue has ended: {tally}.", warning="failed" in states)
            self.commands.refresh()
            return
        self._current = item = self._waiting()[0]
        # A simulated bench starts afresh for each run, so that the run can be repeated.
        details = {
            "done": self._finished,
            "failed": self._failed,
            "keep_on": item.rig_name.is_file,
        }
        try:
            if session.unconfirmed([item.rig_name]):
                raise RigError("The rig file has changed since the queue began. Try the run again.")
            if item.run and Path(item.run).exists():
                running.resume(session, Path(item.run), **details)
            else:
                running.train(
                    session,
                    item.name,
                    Recipe.from_toml(item.recipe),
                    item.rig_name,
                    item.twin,
                    **details,
                )
        except Exception as error:
            self._failed(error)
            return
        item.state, item.outcome = "running", ""
        session.guarded(self._keep)

    def _finished(self, result: Result) -> None:
        self._conclude("finished", _outcome(result))

    def _failed(self, error: Exception) -> None:
        if halts_rig(error):
            self.going = False
        self.session.complain(error)
        self._conclude("stopped" if isinstance(error, Stopped) else "failed", sentence(error))

    def _conclude(self, state: State, outcome: str) -> None:
        if item := self._current:
            self._current, item.state, item.outcome = None, state, " ".join(outcome.split())
            self.session.guarded(self._keep)
            self._next()

    def _hold(self) -> None:
        self.going = False
        self.commands.refresh()

    def _move(self, by: int) -> None:
        (index,) = self.table.chosen()
        self.items.insert(max(index + by, 0), item := self.items.pop(index))
        self._keep(item)

    def _remove(self) -> None:
        del self.items[self.table.chosen()[0]]
        self.table.clearSelection()
        self._keep()

    def _retry(self) -> None:
        if item := self._chosen():
            item.state, item.outcome = "waiting", ""
            self._keep()

    def _clear(self) -> None:
        self.table.clearSelection()
        self.items = [item for item in self.items if item.state != "finished"]
        self._keep()

    def _keep(self, select: Item | None = None) -> None:
        self._show(select)
        self.file.save(self.items)

    def _difference(self, item: Item, settings: dict[str, dict[str, str]]) -> str:
        """From the other items of its recipe, which is what the operator is comparing."""
        alike = [settings[each.recipe] for each in self.items if each.name == item.name]
        return stated(settings[item.recipe], differing(alike))

    def _show(self, select: Item | None = None) -> None:
        selected = self.table.chosen()
        settings = {item.recipe: flat(tomllib.loads(item.recipe)) for item in self.items}
        rows = self.table.fill(
            (
                str(n), Path(item.name).stem, "a twin" if item.twin else Path(item.rig).name,
                self._difference(item, settings),
                "▲ " * item.broken_off + item.state, item.outcome, Path(item.run).name,
                item.changes,
            )
            for n, item in enumerate(self.items, 1)
        )  # fmt: skip
        for index, (item, shown) in enumerate(zip(self.items, rows, strict=True)):
            if item is select if select else index in selected:
                self.table.setCurrentItem(shown)
        self.commands.refresh()

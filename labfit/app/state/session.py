"""What the panels share: the chosen rig and recipe, the work in hand, and STOP."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from labfit.app.state.messages import sentence
from labfit.app.state.preferences import Memory
from labfit.app.state.worker import Connected, Ended, Inbox, Job, Switched, Worker
from labfit.design.preview import describe_rig
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice
from labfit.rig.connect import switch_off
from labfit.rig.names import RigName
from labfit.rig.settings import RigSettings
from labfit.training.recipe import Recipe, built_in

TICK_MS = 50  # Python also needs this tick to notice a signal
FIRST_RIG, FIRST_RECIPE = "sim:bench", "digits"
OutputState = Literal["off", "on", "unknown", "unsure"]
RIG_UNSAVED = "The rig has changes that are not saved."
RECIPE_UNSAVED = "The recipe has changes that are not saved."


class Session(QObject):
    happened = pyqtSignal(object)  # each Event, on the window's thread
    changed = pyqtSignal()  # anything that decides what an operator may do
    rig_chosen = pyqtSignal()
    recipe_chosen = pyqtSignal()
    recipe_edited = pyqtSignal()
    stopping = pyqtSignal()
    complained = pyqtSignal(str)
    asked = pyqtSignal(str, object)  # a question, and what each answer does

    def __init__(self) -> None:
        super().__init__()
        self.memory, self._inbox = Memory(), Inbox()
        self.worker = Worker("rig", self._inbox.put)
        # Files and previews have their own thread, so that they need not wait for a night's run.
        self._desk = Worker("desk", self._inbox.put)
        self.jobs: list[Job] = []
        self.errands = 0
        self.paused = False
        # Every start is on a simulated bench, whatever was used last.
        self.rig, self.rig_unsaved = FIRST_RIG, False
        self._set_aside = ""  # the bench that gave way to a recipe with no loop
        self.recipe, self.recipe_name = Recipe.find(FIRST_RECIPE), FIRST_RECIPE
        self.recipe_problem = ""
        self._kept = {self.recipe.to_toml()}  # recipes that a file, a run or the queue holds
        self.outputs: dict[str, OutputState] = {}
        self.capacities: dict[str, int] = {}
        self._files: dict[str, RigSettings] = {}  # as last read
        self._allowed: list[RigSettings] = []
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._deliver)
        self._timer.start(TICK_MS)

    @property
    def busy(self) -> bool:
        return bool(self.jobs)

    @property
    def active_rig(self) -> str:
        """The rig at work, which for a dry run, a resumed or a queued run is not the chosen one."""
        return next((job.rig for job in self.jobs if job.rig), self.rig)

    def settings_of(self, rig: str) -> RigSettings | None:
        return self._files[rig] if RigName(rig).is_file else describe_rig(rig, self.recipe)

    def outputs_of(self, rig: str) -> OutputState:
        return self.outputs.get(rig, "unknown" if RigName(rig).is_file else "off")

    def is_real(self, rig: str) -> bool:
        return RigName(rig).is_file and not self._files[rig].simulated

    def choose_rig(self, rig: str) -> None:
        self.require_idle()
        if RigName(rig).is_file:
            rig = str(Path(rig).resolve())
            self._files[rig] = RigSettings.read(Path(rig))
            self.memory.remember(Path(rig), "rigs")
        self.release()
        self.rig, self.rig_unsaved, self._set_aside = rig, False, ""
        self.rig_chosen.emit()
        self.changed.emit()

    def rig_at_stake(self) -> list[str]:
        return [RIG_UNSAVED] * self.rig_unsaved

    def recipe_at_stake(self) -> list[str]:
        unsaved = self.recipe_problem or self.recipe.to_toml() not in self._kept
        return [RECIPE_UNSAVED] * bool(unsaved)

    def discard(self, at_stake: list[str], then: Callable[[], None]) -> None:
        """Call `then` at once, or after a yes if the operator's work would be lost."""
        if at_stake:
            self.asked.emit("\n".join(at_stake), {"Discard the changes": then})
        else:
            then()

    def switch_rig(self, rig: str | Path) -> None:
        self.discard(self.rig_at_stake(), lambda: self.choose_rig(str(rig)))

    def switch_recipe(self, name: str | Path) -> None:
        self.discard(self.recipe_at_stake(), lambda: self.choose_recipe(str(name)))

    def count_as_saved(self, recipe: Recipe) -> None:
        self._kept.add(recipe.to_toml())

    def choose_recipe(self, name: str, recipe: Recipe | None = None) -> None:
        self.recipe = recipe or Recipe.find(name)
        self.recipe_name, self.recipe_problem = name, ""
        if not recipe:
            self.count_as_saved(self.recipe)
            if name not in built_in():
                self.memory.remember(Path(name), "recipes")
        if not (self.busy or self.rig_unsaved):
            self._suit_rig()
        self.recipe_chosen.emit()
        self.changed.emit()

    def _suit_rig(self) -> None:
        rig, has_loop = self.rig, self.recipe.network.has_loop
        if has_loop and self._set_aside:
            self.choose_rig(self._set_aside)
        elif not has_loop and RigName(rig).is_preset:
            self.choose_rig("model")
            self._set_aside = rig
            self.log("This recipe has no loop, so it trains on the model.")

    def ready_recipe(self) -> Recipe:
        if self.recipe_problem:
            raise LabFitError(f"Correct the recipe in the Design panel. {self.recipe_problem}")
        return self.recipe

    def require_idle(self) -> None:
        if self.busy:
            raise LabFitError(f"LabFit is busy: {self.jobs[0].title}. Wait, or press STOP.")

    def require_own_values(self) -> None:
        """A run's file records the rig's bias and current, and resuming goes back to them."""
        if self.worker.by_hand:
            keep = "Keep in rig and save the rig, or press " * RigName(self.rig).is_file
            raise LabFitError(
                f"The bias or the laser was moved by hand. In the Bench panel, press {keep}"
                "Turn off to go back to the rig's own values."
            )

    def unconfirmed(self, rigs: list[str]) -> list[RigSettings]:
        """The real ones, as their files are now, that the operator has not yet agreed to drive."""
        for rig in (name for name in rigs if RigName(name).is_file):
            if rig == self.rig and self.rig_unsaved:
                raise LabFitError(f"{RIG_UNSAVED} Save it, or reopen it.")
            old, self._files[rig] = self._files.get(rig), RigSettings.read(Path(rig))
            if rig == self.rig and old != self._files[rig]:  # the form must show what is driven
                self.log(f"{Path(rig).name} was changed outside LabFit, and has been read again.")
                self.rig_chosen.emit()
        real = [self._files[rig] for rig in dict.fromkeys(rigs) if self.is_real(rig)]
        return [settings for settings in real if settings not in self._allowed]

    def allow(self, rigs: list[str], then: Callable[[], None]) -> None:
        """Call `then` at once, or after a yes if real hardware would be driven."""
        if not (new := self.unconfirmed(rigs)):
            then()
            return

        def agree() -> None:
            self._allowed += new
            self.allow(rigs, then)

        names = " and ".join(f"“{settings.name}”" for settings in new)
        question = (
            f"This drives REAL hardware: {names}. The laser, the bias and the generators will "
            "turn on, within the limits in the rig file. Is the bench ready?"
        )
        self.asked.emit(question, {"Drive the real rig": agree})

    def start(self, title: str, work: Callable[[Control], Any], **details: Any) -> None:
        """Give the rig's thread a job. The details are those of `Job`."""
        job = Job(title, work, Control([self._inbox.put]), **details)

        def begin() -> None:
            self.require_idle()
            self.complained.emit("")
            self._submit(job)

        self.require_idle()
        self.allow([job.rig] if job.rig else [], begin)

    def errand(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], None],
        failed: Callable[[Exception], None] | None = None,
    ) -> None:
        """Work that touches no instrument."""
        self.errands += 1
        self._desk.submit(Job("", lambda _: work(), Control(), done, failed))

    def pause(self, paused: bool) -> None:
        for job in self.jobs:
            (job.control.pause if paused else job.control.proceed)()
        self.paused = paused
        self.changed.emit()

    def release(self) -> None:
        """Turn off what the last job left warm."""
        if self.worker.held:
            self._submit(Job("Turning off", lambda _: None, Control()))

    def stop(self) -> None:
        """STOP. Neither this thread nor the rig's is waited for."""
        threading.Thread(target=self.worker.brake(), name="stop").start()
        rig = self.rig
        in_hand = rig in (self.worker.held, *(job.rig for job in self.jobs))
        unsure = [name for name, state in self.outputs.items() if state == "unsure"]

        def turn_off(control: Control) -> None:
            self.worker.release()
            names = dict.fromkeys(unsure + [rig] * (not in_hand))
            for name in (name for name in names if RigName(name).is_file):
                switch_off(name)
                control.emit(Switched(name, False))

        self.stopping.emit()
        self.log("STOP: turning outputs off.")
        if not (self.jobs and self.jobs[-1].title == "Stopping"):
            self._submit(Job("Stopping", turn_off, Control([self._inbox.put])))

    def close(self) -> None:
        """Returns once the outputs are off and every file is closed."""
        self._timer.stop()
        self.worker.brake()()
        self.worker.close()
        self._desk.close()

    def log(self, text: str, warning: bool = False) -> None:
        self.happened.emit(Notice(text, warning))

    def complain(self, error: BaseException) -> None:
        if isinstance(error, Stopped):
            self.log(str(error))
            return
        self.log(text := sentence(error), warning=True)
        self.complained.emit(text)
        if not (isinstance(error, LabFitError) or self.busy):
            self.release()

    def guarded(self, slot: Callable[..., object], *arguments: object) -> None:
        try:
            slot(*arguments)
        except Exception as error:
            self.complain(error)

    def _submit(self, job: Job) -> None:
        self.jobs.append(job)
        self.worker.submit(job)
        self.changed.emit()

    def _deliver(self) -> None:
        for event in self._inbox.take():
            if isinstance(event, Switched):
                self.outputs[event.rig] = "on" if event.on else "off"
                self.changed.emit()
            elif isinstance(event, Connected):
                self.capacities[event.rig] = event.capacity
            elif isinstance(event, Ended):
                self._end(event)
            self.happened.emit(event)

    def _end(self, ended: Ended) -> None:
        job = ended.job
        if job in self.jobs:
            self.jobs.remove(job)
            self.paused = False
            for rig, state in self.outputs.items():
                if state == "on" and rig != self.worker.held and not self.busy:
                    self.outputs[rig] = "unsure"
        else:
            self.errands -= 1
        if ended.error:
            self.guarded(job.failed or self.complain, ended.error)
        elif job.done:
            self.guarded(job.done, ended.result)
        self.changed.emit()

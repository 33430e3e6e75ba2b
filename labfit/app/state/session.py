"""What the panels share: the chosen rig and recipe, leave to drive a rig, and STOP."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PyQt6.QtCore import pyqtSignal

from labfit.app.state.activity import Activity, OutputState
from labfit.app.state.files import TwinFile, save_settings
from labfit.app.state.results import Origin
from labfit.app.state.rig_files import RigFile, RigFiles
from labfit.app.state.worker import Job, Switched
from labfit.design.preview import describe_rig
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.measurements.playing import warm_up
from labfit.rig.connect import switch_off
from labfit.rig.names import MODEL, RigName
from labfit.rig.script.starter import write_starter
from labfit.rig.settings import Nominal, RigSettings
from labfit.training.recipe import Recipe, built_in

FIRST_RIG, FIRST_RECIPE = RigName("sim:bench"), "digits"
RIG_UNSAVED = "The rig has changes that are not saved."
RECIPE_UNSAVED = "The recipe has changes that are not saved."
SET_POINTS = {"bias": "bias.start", "laser": "laser.current"}


class Session(Activity):
    rig_chosen = pyqtSignal()  # another rig
    rig_changed = pyqtSignal()  # another rig, or other settings of this one
    recipe_chosen = pyqtSignal()
    recipe_edited = pyqtSignal()
    asked = pyqtSignal(str, object)  # a question, and what each answer does

    def __init__(self) -> None:
        super().__init__()
        # Every start is on a simulated bench, whatever was used last.
        self.rig, self.rig_unsaved = FIRST_RIG, False
        self.twin: TwinFile | None = None  # that stands in for the equations of `model`
        self._set_aside = ""  # the bench that gave way to a recipe with no loop
        self.recipe, self.recipe_name = Recipe.find(FIRST_RECIPE), FIRST_RECIPE
        self.recipe_problem, self._first = "", self.recipe
        self._kept = {self.recipe.to_toml()}  # recipes that a file, a run or the queue holds
        self._files = RigFiles()
        self.rig_chosen.connect(self.rig_changed)

    @property
    def active_rig(self) -> RigName:
        """The rig at work, which for a dry run, a resumed or a queued run is not the chosen one."""
        return next((job.rig for job in self.jobs if job.rig), self.rig)

    def settings_of(self, rig: RigName) -> RigSettings | None:
        return self._files[rig].settings if rig.is_file else describe_rig(rig, self.recipe)

    def loop_of(self, rig: RigName) -> Nominal | None:
        if rig.is_model:
            return self.twin.loop if self.twin else None
        return settings.loop if (settings := self.settings_of(rig)) else None

    def name_of(self, rig: RigName) -> str:
        if rig.is_model and self.twin:
            return self.twin.name
        return self._files[rig].settings.name if rig.is_file else rig

    @property
    def twin_file(self) -> Path | None:
        return self.twin.path if self.twin else None

    def outputs_of(self, rig: RigName) -> OutputState:
        return self.outputs.get(rig, "unknown" if rig.is_file else "off")

    def is_real(self, rig: RigName) -> bool:
        return rig.is_file and not self._files[rig].settings.simulated

    def origin_of(self, rig: RigName) -> Origin:
        settings = self._files[rig].settings if rig.is_file else describe_rig(rig, self._first)
        loop = settings.loop if settings else self.loop_of(rig)
        return Origin(rig, not self.is_real(rig), bool(loop and loop.feedback == "host"))

    def choose_rig(self, name: str | Path, twin: TwinFile | None = None) -> None:
        self.require_idle()
        if (rig := _in_full(name)).is_file:
            self._files[rig] = RigFile.read(Path(rig))
            self.preferences.remember(Path(rig), "rigs")
        if self._displaces(rig):
            self.disconnect_rig()
        same = (rig, twin) == (self.rig, self.twin)
        self.rig, self.twin, self.rig_unsaved, self._set_aside = rig, twin, False, ""
        (self.rig_changed if same else self.rig_chosen).emit()
        self.changed.emit()

    def _displaces(self, rig: RigName) -> bool:
        """The model needs no bench, so the one that is held stays warm."""
        return self.worker.held not in (None, rig) and not rig.is_model

    def save_rig(self, settings: RigSettings, path: Path) -> None:
        """Save and choose it. A connected rig stays on, unless its wiring or limits changed."""
        self.require_idle()
        old, rig, held = self._files.get(self.rig), _in_full(path), self.worker.held == self.rig
        self.log(save_settings(settings, path))
        new = RigFile.read(path)
        if new.script and not new.script.exists():
            write_starter(new.script)
            self.log(f"Wrote {new.script} for you to complete: it needs shoot() and off().")
        if not (held and old and old.carries_over(new)):
            if held:
                self.log("Other instruments, wiring or limits need a new connection: turning off.")
            self.choose_rig(rig)
            if held and not self.busy:
                self.disconnect_rig()
            return
        self._files.allowed += [new] * (old in self._files.allowed)
        self.outputs[rig] = self.outputs.pop(self.rig, "on")
        self.worker.rename(rig)
        self.choose_rig(rig)
        self._use_own_values()

    def keep_by_hand(self) -> None:
        """Save the set points that were moved by hand in the rig's file."""
        self.unconfirmed([self.rig])  # reads the file again
        changes = {SET_POINTS[name]: text for name, text in self.worker.by_hand.items()}
        self.save_rig(self._files[self.rig].settings.changed(changes), Path(self.rig))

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

    def switch_rig(self, name: str | Path) -> None:
        def choose() -> None:
            self.discard(self.rig_at_stake(), lambda: self.choose_rig(name))

        if (held := self.worker.held) and held.is_file and self._displaces(_in_full(name)):
            question = f"“{self.name_of(held)}” is connected. Another bench turns it off."
            self.asked.emit(question, {"Disconnect it": choose})
        else:
            choose()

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
                self.preferences.remember(Path(name), "recipes")
        if not (self.busy or self.rig_unsaved):
            self._suit_rig()
        self.recipe_chosen.emit()
        self.changed.emit()

    def _suit_rig(self) -> None:
        rig, has_loop = self.rig, self.recipe.network.has_loop
        if has_loop and self._set_aside:
            self.choose_rig(self._set_aside)
        elif not has_loop and (rig.is_preset or self.twin):
            self.choose_rig(MODEL)
            self._set_aside = rig * rig.is_preset
            self.log("This recipe has no loop, so it trains on the model.")

    def ready_recipe(self) -> Recipe:
        if self.recipe_problem:
            raise LabFitError(f"Correct the recipe in the Design panel. {self.recipe_problem}")
        return self.recipe

    def with_own_values(self, rigs: list[RigName], then: Callable[[], None]) -> None:
        """A record holds the rig's bias and current, and resuming goes back to them."""

        def keep() -> None:
            self.keep_by_hand()
            self.jobs[-1].afterwards.append(then)

        def drop() -> None:
            self.require_idle()
            self._use_own_values()
            self.jobs[-1].afterwards.append(then)

        if not (self.worker.by_hand and self.worker.held in rigs):
            then()
            return
        answers = {"Save them in the rig": keep} if self.rig.is_file else {}
        question = (
            f"You set {self.worker.moved()} by hand. This job runs at the rig's saved bias and "
            "current, so that it can be repeated. Which values should it use?"
        )
        self.asked.emit(question, answers | {"Go back to the rig's values": drop})

    def _use_own_values(self) -> None:
        control = Control([self.inbox.put])
        self.submit(
            Job("Setting the rig's values", self.worker.reset, control, rig=self.worker.held)
        )

    def unconfirmed(self, rigs: list[RigName]) -> list[RigName]:
        """Those, as their files are now, that the operator has not yet agreed to drive."""
        for rig in (name for name in rigs if name.is_file):
            if rig == self.rig and self.rig_unsaved:
                raise LabFitError(f"{RIG_UNSAVED} Save it, or reopen it.")
            old, self._files[rig] = self._files.get(rig), RigFile.read(Path(rig))
            # The form must show what is driven.
            if rig == self.rig and old and old.settings != self._files[rig].settings:
                self.log(f"{Path(rig).name} was changed outside LabFit, and has been read again.")
                self.rig_changed.emit()
        return [rig for rig in dict.fromkeys(rigs) if rig.is_file and self._files.needs_a_yes(rig)]

    def allow(self, rigs: list[RigName], then: Callable[[], None]) -> None:
        """Call `then` at once, or after a yes if real hardware would be driven or a script run."""
        if not (new := self.unconfirmed(rigs)):
            then()
            return

        def agree() -> None:
            self._files.allow(files)
            self.allow(rigs, then)

        files, (question, yes) = [self._files[rig] for rig in new], self._files.question(new)
        self.asked.emit(question, {yes: agree})

    def start(
        self, title: str, work: Callable[[Control], Any], own_values: bool = False, **details: Any
    ) -> None:
        """Give the rig's thread a job. The details are those of `Job`."""
        job = Job(title, work, Control([self.inbox.put]), **details)
        rigs = [job.rig] if job.rig else []

        def begin() -> None:
            self.require_idle()
            self.clear_complaint()
            self.submit(job)

        self.require_idle()
        self.with_own_values(rigs * own_values, lambda: self.allow(rigs, begin))

    def connect_rig(self) -> None:
        """Turn the laser and the bias on, and hold the rig until it is disconnected."""

        def work(control: Control) -> None:
            self.worker.bench(rig, nominal)
            self.worker.light(control)

        def done(_: None) -> None:
            idle = f"{self.preferences.idle_minutes:g} min"
            self.log(f"{Path(rig).name} stays on until you disconnect, or it is idle for {idle}.")

        rig, nominal = self.rig, self.recipe.nominal()
        self.start("Connecting", work, rig=rig, keep_on=True, done=done)

    def warm_up(self) -> None:
        def work(control: Control) -> None:
            with (bench := self.worker.bench(rig, nominal)).attached(control):
                warm_up(bench)

        rig, nominal = self.rig, self.recipe.nominal()
        self.start("Warming up", work, rig=rig, keep_on=True)

    def stop(self) -> None:
        """STOP. Neither this thread nor the rig's is waited for."""
        threading.Thread(target=self.worker.brake(), name="stop").start()
        rig = self.rig
        in_hand = rig in (self.worker.held, *(job.rig for job in self.jobs))
        unsure = [name for name, state in self.outputs.items() if state == "unsure"]

        unknown_script = self._files.unknown_script(rig) if rig.is_file else None

        def turn_off(control: Control) -> None:
            self.worker.release()
            names = dict.fromkeys(unsure + [rig] * (not (in_hand or unknown_script)))
            for name in (name for name in names if name.is_file):
                switch_off(name)
                control.emit(Switched(name, False))

        def agree() -> None:
            self._files.scripts.add(unknown_script)
            self.stop()

        for job in self.jobs:
            job.afterwards.clear()
        self.stopping.emit()
        self.log("STOP: turning outputs off.")
        if not (self.jobs and self.jobs[-1].title == "Stopping"):
            self.submit(Job("Stopping", turn_off, Control([self.inbox.put])))
        if unknown_script:
            question = f"To turn this rig off, LabFit must run a script: {unknown_script}."
            self.asked.emit(question, {"Run the script": agree})


def _in_full(name: str | Path) -> RigName:
    rig = RigName(name)
    return RigName(Path(rig).resolve()) if rig.is_file else rig

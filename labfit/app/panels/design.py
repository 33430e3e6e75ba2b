"""Edit a recipe, and see what it will play and cost before it runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QTimer

from labfit.app.forms.choosers import recipe_chooser
from labfit.app.forms.recipe_form import SHEETS, RecipeForm
from labfit.app.panels.panel import DATA_FILES, Panel
from labfit.app.plots.previews import Previews
from labfit.app.plots.table_view import read_table
from labfit.app.state import jobs as running
from labfit.app.state.files import save_settings
from labfit.app.state.messages import reworded, sentence
from labfit.app.state.session import FIRST_RIG, Session
from labfit.app.state.wait import duration
from labfit.app.widgets import Indicator, column, holder, label, row, split
from labfit.data.settings import ONLY_FOR
from labfit.data.tables.overview import Overview
from labfit.design.gradients import GradientCheck, check_gradients
from labfit.design.planning import Plan, plan_delays
from labfit.design.preview import Preview, like_rig, preview
from labfit.errors import SettingError
from labfit.events import Control, Event
from labfit.network.settings import NetworkSettings
from labfit.rig.names import MODEL, RigName
from labfit.rig.settings import RigSettings
from labfit.settings import si

RECIPE_FILES = "Recipes (*.toml)"
OWN_KINDS = {
    "A table, one example a row": "table",
    "A series to forecast": "series",
    "Signals, one a row": "signals",
}
SETTLE_MS = 400


class DesignPanel(Panel):
    title, purpose = "Design", "Edit a recipe, load your data, and see what a run will cost."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.preview: Preview | None = None
        self.plan: Plan | None = None
        self._planned_for: object = None
        self._stale, self._working = True, False
        self.form, self.previews = RecipeForm(), Previews()
        self._columns_of: object = None  # the file whose columns the settings name
        self.figures = {
            "shots": Indicator(
                "Shots", "At most, to calibrate, train and evaluate on the chosen rig."
            ),
            "time": Indicator("Time", "From this computer's speed and the rig's last shot rate."),
            "memory": Indicator(
                "Samples a shot", "On each generator output, of the memory there is."
            ),
            "disk": Indicator("Disk", "At most, for the run's file."),
            "size": Indicator("Parameters", "The weights that training sets."),
        }
        self.problem = label(style="problem", wrap=True)
        self.problem.hide()
        add = self.commands.add
        files = [
            add("Open recipe…", "Open a recipe file.", self._open),
            add("Save recipe…", "Save the recipe to a file.", self._save),
            add("Revert", "Undo the changes since the recipe was chosen.", self._revert),
            add("Load data…", "Learn from a file of your own.", self._pick_data),
            add("Load folder…", "Learn from a folder with one folder a class.", self._pick_folder),
        ]
        tools = [
            add("Check gradients", "Compare them with finite differences.", self._check, self.idle),
            add(
                "Plan delays",
                "Find good delays, or a clock for your fibres.",
                self._plan,
                self.idle,
            ),
            add("Use plan", "Put the plan into the recipe.", self._use_plan, self._plan_holds),
            add("Dry run", "Train on a simulated bench.", self.dry_run, self.idle, style="primary"),
        ]
        costs = row(*self.figures.values())
        costs.setStretch(2, 5)
        for index in 0, 1, 3, 4:
            costs.setStretch(index, 3)
        right = holder(column(costs, self.problem, self.previews, grow=self.previews))
        body = split("design", {self.form: 44, right: 56})
        top = row(label("Recipe"), recipe_chooser(session), *files, None, *tools)
        self.setLayout(column(top, body, grow=body))
        self.settle = QTimer(self)
        self.settle.setSingleShot(True)
        self.settle.timeout.connect(lambda: session.guarded(self._work_out))
        self.form.edited.connect(self._edited)
        session.recipe_chosen.connect(self._load)
        session.rig_changed.connect(self._follow_rig)
        self._load()

    def use_data(self, path: Path, kind: str) -> None:
        """In the recipe as it is, if it takes this `kind` of data, or else in a built-in one."""
        session, other = self.session, kind != self.form.value("data.kind")

        def use() -> None:
            if other:
                session.choose_recipe(kind)
            self.form.widget("data.path").setText(str(path.resolve()))
            self.previews.setCurrentWidget(
                self.previews.table if kind in SHEETS else self.previews.data
            )
            self.settle.start(0)
            session.preferences.remember(path)

        session.discard(session.recipe_at_stake() * other, use)

    def ways_to_use(self, path: Path) -> dict[str, Callable[[], None]]:
        """For a question: each kind of data that the file might be."""
        kind = self.session.recipe.data.kind
        kinds = {"Signals, a folder a class": "signals"} if path.is_dir() else OWN_KINDS
        if kind in ONLY_FOR["path"] and kind not in OWN_KINDS.values():
            kinds = {f"The files of {kind}": kind} | kinds
        return {text: partial(self.use_data, path, each) for text, each in kinds.items()}

    def dry_run(self) -> None:
        session, recipe = self.session, self.session.ready_recipe()
        rig = session.rig if session.rig.is_preset else FIRST_RIG
        if not session.rig.is_preset and (loop := session.loop_of(session.rig)):
            recipe, rig = like_rig(recipe, loop)
        running.train(
            session, session.recipe_name, recipe, rig if recipe.network.has_loop else RigName(MODEL)
        )

    def take(self, event: Event) -> None:
        if isinstance(event, running.Begun):
            self.session.count_as_saved(event.recipe)

    def showEvent(self, event: object) -> None:
        self.settle.start(0)

    def _load(self) -> None:
        self.form.load(self.session.recipe.as_written())
        self._columns_of = self.session.recipe.data.path
        self._follow_rig()

    def _follow_rig(self) -> None:
        session, rig = self.session, self.session.rig
        loop = session.loop_of(rig)
        # A simulated bench is built for the recipe, unless its fibre is given.
        self.form.follow(rig, None if loop and rig.is_preset and loop.feedback != "fixed" else loop)
        if session.recipe_problem or self.form.borrowed:  # either may be of the last rig alone
            self._edited()
        self._outdate()

    def _revert(self) -> None:
        self.session.switch_recipe(self.session.recipe_name)

    def _edited(self) -> None:
        try:
            recipe = self.form.read()
            self.session.recipe, self.session.recipe_problem = recipe, ""
        except SettingError as error:
            self.session.recipe_problem = str(error)
        self.session.recipe_edited.emit()
        self.commands.refresh()
        self._outdate()

    def _outdate(self) -> None:
        self._stale = True
        self.settle.start(SETTLE_MS)

    def _work_out(self) -> None:
        session = self.session
        if self._working or not (self._stale and self.isVisible()):
            return
        self._stale = False
        if session.recipe_problem:
            self._refuse("Correct the settings in the tabs marked ▲.")
            return
        recipe, rig = session.recipe, session.settings_of(session.rig)
        work = partial(preview, recipe, rig, session.capacities.get(session.rig), session.twin_file)
        self._working = True
        self.previews.table.show_file(None)
        if recipe.data.kind in ONLY_FOR["target"] and recipe.data.path:
            read = partial(read_table, recipe.data)
            session.errand(read, partial(self._table_read, recipe.data.path), lambda _: None)
        session.errand(work, self._worked_out, self._worked_out, "Working out the preview")

    def _table_read(self, path: Path, table: Overview) -> None:
        """What names a column of the last file must not stand in the way of the next."""
        if path != self.session.recipe.data.path:
            return
        self.form.offer_columns(names := [column.name for column in table.columns])
        self.previews.table.show_file(table if self.session.recipe.data.kind in SHEETS else None)
        if path != self._columns_of and (gone := self.form.forget_columns(names)):
            self.session.log(f"{path.name} has no column {', '.join(gone)}, so that is unset.")
        self._columns_of = path

    def _worked_out(self, outcome: Preview | Exception) -> None:
        self._working = False
        if self._stale:
            self._work_out()
        elif isinstance(outcome, Exception):
            if isinstance(outcome, SettingError):
                self.form.show_problems({k: reworded(v) for k, v in outcome.problems.items()})
            self._refuse(sentence(outcome))
        else:
            self._show(outcome)

    def _refuse(self, text: str) -> None:
        self.preview = None
        self.problem.setText(text)
        self.problem.show()
        self.form.tuning.hide()
        self.previews.clear_all("No preview")
        for figure in self.figures.values():
            figure.set()

    def _show(self, shown: Preview) -> None:
        self.preview, budget, figures = shown, shown.budget, self.figures
        self.problem.hide()
        self.form.show_problems({})
        self.form.tuning.setVisible(shown.tunes)
        self.previews.show_preview(shown, self.session.recipe)
        room = f" of {si(shown.capacity, '', 3)}" if shown.capacity else ""
        figures["shots"].set(f"{budget.shots:,}")
        figures["time"].set(
            duration(shown.seconds(self.session.preferences.shot_rate(self.session.rig)))
        )
        figures["memory"].set(si(budget.shot_samples, "", 3) + room if budget.shots else "–")
        figures["disk"].set(si(budget.disk_bytes, "B", 2))
        figures["size"].set(f"{shown.parameters:,}")

    def _open(self) -> None:
        self.commands.pick("Open a recipe", RECIPE_FILES, self.session.switch_recipe)

    def _save(self) -> None:
        def save(path: Path) -> None:
            recipe = self.session.ready_recipe()
            self.session.log(save_settings(recipe.with_data(recipe.data.path), path))
            self.session.choose_recipe(str(path))

        self.session.ready_recipe()
        name = Path(self.session.recipe_name).with_suffix(".toml")
        self.commands.pick("Save the recipe", RECIPE_FILES, save, str(name))

    def _pick_data(self) -> None:
        self.commands.pick("Load data", DATA_FILES, self._ask_kind)

    def _pick_folder(self) -> None:
        self.commands.pick("Load a folder of data", "", self._ask_kind)

    def _ask_kind(self, path: Path) -> None:
        self.session.asked.emit(f"What does {path.name} hold?", self.ways_to_use(path))

    def _compute(self, title: str, work: Callable[..., Any], done: Callable[[Any], None]) -> None:
        recipe = self.session.ready_recipe()

        def job(control: Control) -> Any:
            return work(recipe, control=control)

        self.session.start(title, job, done=done)

    def _check(self) -> None:
        def done(check: GradientCheck) -> None:
            self.previews.answer(str(check) if check.passed else f"{check}\n{check.verdict}")
            self.session.log(check.verdict, warning=not check.passed)

        self._compute("Checking gradients", check_gradients, done)

    def _plan(self) -> None:
        def done(plan: Plan) -> None:
            self.plan, self._planned_for = plan, basis
            self.previews.answer(f"{plan}\n\nPress Use plan to make these changes.")

        basis = self._basis()
        self._compute("Planning delays", partial(plan_delays, rig=basis[0]), done)

    def _basis(self) -> tuple[RigSettings | None, NetworkSettings]:
        """A plan is for one rig's fibres and one network."""
        rig, network = self.session.rig, self.session.recipe.network
        return self.session.settings_of(rig) if rig.is_file else None, network.model_copy(
            update={"adapt": ()}
        )

    def _plan_holds(self) -> bool:
        return self._planned_for == self._basis()

    def _use_plan(self) -> None:
        assert self.plan
        recipe, changes = self.session.ready_recipe(), self.plan.changes
        if "network.node_time" in changes:  # which the rig must not plan anew
            changes = {**changes, "network.adapt": []}
        recipe = recipe.changed(changes)
        self.session.choose_recipe(self.session.recipe_name, recipe)

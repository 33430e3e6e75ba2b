"""A recipe in plain words: the few settings that matter first, and none that does not apply."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from pydantic.fields import FieldInfo

from labfit.app.forms.editors import Choice
from labfit.app.forms.form import BASIC, Form
from labfit.app.widgets import label
from labfit.data import settings as data
from labfit.errors import LabFitError, SettingError
from labfit.network import settings as network
from labfit.rig.names import MODEL, RigName
from labfit.rig.settings import Nominal
from labfit.settings import flat, si
from labfit.training.plants.adapting import cells_on, decided_by
from labfit.training.plants.clock import in_words, planned
from labfit.training.recipe import Recipe

COLUMN_KEYS = ("data.target", "data.group", "data.clock")  # each names one column
SHEETS, IMAGES = ("table", "series"), ("digits", "mnist", "fashion-mnist")
CLASSES = (*IMAGES, "table", "signals", "ecg200")
WITHOUT_A_LOOP = ("network.layers", "network.nodes")
OF_WEIGHTS = ("weight_basis", "weight_init", "max_weight", "non_negative")
OF_GRADIENTS = ("rate", "loop_rate", "schedule", "weight_decay", "max_gradient")
TUNING = "The run will choose its steps by cross-validation, unless you type another number."
OPTIONS = {
    "data.kind": {
        "table": "Your table: one example a row",
        "series": "Your series, to forecast",
        "signals": "Your signals, to classify",
    },
    "data.task": {"classification": "A class", "regression": "A quantity"},
    "network.nonlinearity": {"sin2": "sin²"},
    "network.layers.kind": {
        "n": "vector → vector",
        "n1": "vector → signal",
        "n2": "signal → vector",
        "o": "signal → signal",
        "loop": "the loop",
    },
    "training.optimiser": {
        "adam": "Adam",
        "soap": "SOAP, for small recurrent networks",
        "descent": "Plain gradient descent",
        "ridge": "Reservoir: only the readout",
    },
}


class RecipeForm(Form[Recipe]):
    BASICS = (
        "data.kind", "data.path", "data.target", "data.task", "data.horizon", "data.snr",
        "network.nodes", "network.node_time", "network.cycles", "network.delays",
        "training.optimiser", "training.steps", "training.rate", "in_loop.shots",
    )  # fmt: skip
    TITLES: ClassVar = {
        "in_loop": "On the rig",
        "seed": "Seed of the run",
        "data.kind": "Data",
        "data.path": "File or folder",
        "data.target": "Column to predict",
        "data.task": "That column holds",
        "data.columns": "Input columns",
        "data.group": "Keep rows together by",
        "data.clock": "Column of times",
        "data.trend": "Forecast the change",
        "data.horizon": "Steps ahead",
        "data.snr": "Signal to noise (dB)",
        "data.validation": "Examples for validation",
        "data.test": "Examples for the test",
        "data.seed": "Seed of the splits",
        "data.washout": "Steps to settle",
        "data.window": "Steps scored in a window",
        "data.samples": "Samples of each signal",
        "data.sequence": "Feed one sample a step",
        "data.spectrum": "Feed the spectrum",
        "network.layers.input_basis": "Input basis",
        "network.layers.init": "Initial scale",
        "network.nodes": "Nodes",
        "network.node_time": "Length of a node",
        "network.adapt": "The rig may change",
        "network.cells_per_node": "Samples in a node",
        "network.cycles": "Cycles (layers)",
        "network.delays": "Delays",
        "network.delay_count": "Evenly spread delays",
        "network.noise": "Noise in the model",
        "network.input_scale": "Size of J (rad)",
        "network.weight_basis": "Shape of the weights M",
        "network.bias_basis": "Shape of the bias b",
        "network.weight_init": "Initial size of M",
        "network.bias_init": "Initial size of b (rad)",
        "network.max_weight": "Largest M",
        "network.max_bias": "Largest b (rad)",
        "network.non_negative": "Keep M positive",
        "network.bandwidth": "Bandwidth of b and M",
        "network.truncation": "Cycles to learn back through",
        "network.error_grid": "Coarser gradients, by",
        "training.optimiser": "Method",
        "training.steps": "Steps on the computer",
        "training.batch": "Examples in a step",
        "training.rate": "Learning rate",
        "training.loop_rate": "Relative rate of b and M",
        "training.schedule": "Schedule of the rate",
        "training.ridge": "Ridge penalty",
        "training.tune_reservoir": "Tune the reservoir first",
        "training.dropout": "Share of nodes dropped",
        "training.input_dropout": "Share of inputs dropped",
        "training.input_noise": "Noise on the inputs",
        "training.max_gradient": "Largest gradient",
        "training.validations": "Times to validate",
        "training.distortion.rotation": "Turn images by (°)",
        "training.distortion.scale": "Resize images by",
        "training.distortion.shear": "Shear images by",
        "training.distortion.shift": "Shift images by (pixels)",
        "training.distortion.nudge": "Share moved by a pixel",
        "training.distortion.patch": "Share mixed with another",
        "in_loop.calibrate": "Calibrate first",
        "in_loop.track_drift": "Correct for drift",
        "in_loop.pretrain": "Train on the twin first",
        "in_loop.phase_noise": "Phase error to tolerate (rad)",
        "in_loop.shots": "Shots on the rig",
        "in_loop.frugal": "Only if the rig lags its twin",
        "in_loop.gain": "Gain of the fibres",
        "in_loop.replays": "Steps for each shot",
        "in_loop.batch": "Examples in a shot",
        "in_loop.rate": "Learning rate on the rig",
        "in_loop.validations": "Times to validate",
        "in_loop.keep_every": "Keep the trace of one shot in",
    }

    def __init__(self) -> None:
        super().__init__(Recipe, hidden=("format", "rig"))
        self._rig = RigName(MODEL)
        self._loop: Nominal | None = None
        self.borrowed = False  # the last recipe that was read has the rig's delays
        self._replanned = False  # and a clock for them
        self.clock = label(style="locked", wrap=True)
        self.tuning = label(TUNING, "locked", wrap=True)
        for note in self.clock, self.tuning:
            self.pages[BASIC].addWidget(note, self.pages[BASIC].rowCount(), 0, 1, 2)
        self.tuning.hide()
        for name in "nodes", "node_time":
            self.entries[f"network.{name}"].editor.textEdited.connect(partial(self._insist, name))
        frugal = self.entries["in_loop.frugal"].editor
        self.entries["in_loop.shots"].editor.textEdited.connect(lambda: frugal.set(False))

    def follow(self, rig: RigName, loop: Nominal | None) -> None:
        """The rig that the recipe is for, and its loop unless that follows the recipe."""
        self._rig, self._loop = rig, loop
        self.arrange()

    def offer_columns(self, names: Sequence[str]) -> None:
        for key in self.entries.keys() & COLUMN_KEYS:
            self.entries[key].editor.offer([""] * (key != "data.target") + [*names])

    def forget_columns(self, names: Sequence[str]) -> list[str]:
        """Clear what names a column that is not among these. Returns the names that went."""
        gone = []
        for key in (key for key in (*COLUMN_KEYS, "data.columns") if self.value(key)):
            named = value if isinstance(value := self.value(key), list) else [value]
            if missing := [name for name in named if name not in names]:
                gone += missing
                for each in [key, "data.task"] if key == "data.target" else [key]:
                    self.entries[each].editor.set(None)
        return gone

    def editor(self, key: str, field: FieldInfo) -> Any:
        if key in COLUMN_KEYS or key in OPTIONS:
            return Choice(field, self._changed, OPTIONS.get(key, {"": "none"}))
        return super().editor(key, field)

    def unused_cells(self, key: str, row: dict[str, Any]) -> Collection[str]:
        return [name for name, kinds in network.ONLY_FOR.items() if row["kind"] not in kinds]

    def arrange(self) -> None:
        kind, value = self.value("data.kind"), self.value
        has_loop = any(layer["kind"] == "loop" for layer in value("network.layers"))
        reservoir = value("training.optimiser") == "ridge"
        fixed, decided = bool(self._loop and self._loop.feedback == "fixed"), self._decided()
        of_the_loop = [key for key in self.entries if key.startswith("network.")]
        unless = [
            (kind in IMAGES, ["training.distortion"]),
            (kind not in (*CLASSES, *data.SIGNALS), ["data.washout", "data.window"]),
            (kind in CLASSES and value("data.task") != "regression", ["training.label_smoothing"]),
            (has_loop, {*of_the_loop, "training.loop_rate"} - {*WITHOUT_A_LOOP}),
            (has_loop and not self._rig.is_model, ["in_loop"]),
            (self._rig.is_model and not self._loop, ["network.noise"]),
            (fixed, ["in_loop.gain"]),
            (not value("network.recurrent"), ["network.cycles"]),
            (not value("network.delay_count") or "network.delays" in decided, ["network.delays"]),
            ("network.delay_count" not in decided, ["network.delay_count"]),
            (not fixed, [f"network.{name}" for name in OF_WEIGHTS]),
            (reservoir, ["training.ridge", "training.tune_reservoir"]),
            (not reservoir, [f"training.{name}" for name in OF_GRADIENTS]),
        ]
        absent = [f"data.{name}" for name, kinds in data.ONLY_FOR.items() if kind not in kinds]
        unused = [key for applies, keys in unless if not applies for key in keys]
        self._absent = absent  # so that the form can be read
        if clock := self._planned():
            decided["network.node_time"] = si(clock.node_time, "s")
            self.clock.setText(f"To suit this rig, the clock has {in_words(clock)}.")
        self.clock.setVisible(bool(clock))
        self.show_only(absent, unused, {k: f"{v}  (set by the rig)" for k, v in decided.items()})

    def parse(self, values: dict[str, Any]) -> Recipe:
        """The recipe's own delays are of no account on a rig that has its fibres."""
        for layer in values["network"]["layers"]:
            for name in self.unused_cells("layers", layer):
                layer.pop(name, None)
        self.borrowed = self._replanned = False
        try:
            return Recipe.parse(values)
        except SettingError as error:
            if not (self._loop and "network" in error.problems and self._loop.delays):
                raise
        values["network"] |= {"delays": [], "delay_count": 0}
        recipe = planned(typed := Recipe.parse(values), self._loop)
        self.borrowed, self._replanned = True, recipe != typed
        try:
            cells_on(recipe, self._loop)
        except SettingError as error:
            old, new = "change delays, nodes", "the rig sets the delays, so change nodes"
            raise SettingError(
                {k: v.replace(old, new) for k, v in error.problems.items()}
            ) from None
        delays = self._loop.as_written()["delays"] * (self._loop.feedback == "modulated")
        return recipe.changed({"network.delays": delays})

    def _insist(self, name: str) -> None:
        """What the operator types is never adapted away, as with --set."""
        adapt = self.entries["network.adapt"].editor
        adapt.set([each for each in adapt.get() if each != name])

    def _planned(self) -> network.NetworkSettings | None:
        """The clock that the rig gives the network, if that is not the one in the form."""
        if self._loop:
            with suppress(LabFitError):  # which reading the form shows in its place
                own = self.parse(self.values())
                if (new := planned(own, self._loop)) != own or self._replanned:
                    return new.network
        return None

    def _decided(self) -> dict[str, str]:
        """What the rig's loop decides, with its value. The host makes any delays."""
        if not (loop := self._loop):
            return {}
        texts = flat(loop.as_written()) | {"delay_count": "0"}
        texts["cells_per_node"] = f"As many as {si(loop.sample_rate, 'S/s')} gives"
        return {f"network.{key}": texts[key] for key in decided_by(loop)}

"""What a run tells its listeners: the terminal, the window and the recorder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from labfit.events import Event
from labfit.model.signals import Array, Signals

# "pretraining" runs on a rig's twin; "training" runs on the rig, or on `model`.
Stage = Literal["pretraining", "training"]
Metric = Literal["accuracy", "nmse", "mse"]
DIGITAL = "The recurrence was digital: the computer closed the loop round the measured neuron."


def figure(metric: Metric, score: float) -> str:
    if metric != "accuracy":
        return f"{score:.3g}"
    return f"{score:.4%}" if 0.999 < score < 1 else f"{score:.2%}"


def describe(metric: Metric, score: float) -> str:
    return f"{metric if metric == 'accuracy' else metric.upper()} {figure(metric, score)}"


@dataclass(frozen=True)
class Started(Event):
    path: Path | None
    rig: str
    simulated: bool
    metric: Metric
    parameters: int
    digital_recurrence: bool = False


@dataclass(frozen=True)
class Step(Event):
    """The training steps since the last `Step`, which on a rig are one."""

    stage: Stage
    step: int  # steps done, counted across stages
    loss: float
    score: float  # the run's metric, on the last few batches


@dataclass(frozen=True)
class Validated(Event):
    stage: Stage
    step: int
    loss: float
    score: float
    outputs: Array  # (examples, scored steps, outputs), in the data's own units
    targets: Array


@dataclass(frozen=True)
class Snapshot(Event):
    """One example of a recent step, for plots. The arrays are (cycles, cells)."""

    signals: Signals
    measured: Array
    predicted: Array  # by the twin, from the signals alone
    error: Array  # the error signal Δ(t)


@dataclass(frozen=True)
class Checkpoint(Event):
    """All that a run needs to go on. Names, shapes and types of the arrays never change."""

    arrays: dict[str, NDArray[Any]]  # "weights/...", "best/..." and "optimiser/..."
    state: dict[str, Any]  # plain JSON; "step" is the number of steps done


@dataclass(frozen=True)
class Result:
    run: Path | None
    rig: str
    simulated: bool
    metric: Metric
    score: float  # on the whole test split
    calibration_shots: int
    training_shots: int
    evaluation_shots: int
    parameters: int
    seconds: float
    examples_per_second: float
    # What the score is worth. Runs of version 0.1 recorded none of this.
    examples: int = 0  # in the test split; for a series, its steps
    standard_error: float | None = None
    balanced_accuracy: float | None = None  # only if the classes are uneven
    # For a stream of symbols: 1 − accuracy, and its 95% confidence interval.
    symbol_error_rate: float | None = None
    symbol_error_interval: list[float] | None = None
    baselines: dict[str, float | None] = field(default_factory=dict)  # "trivial" and "linear"
    baseline_methods: dict[str, str] = field(default_factory=dict)  # what each is, in words
    verdict: str = ""
    digital_recurrence: bool = False  # the host closed the loop
    twin_score: float | None = None  # of the same weights on the rig's twin
    short_of_twin: bool = False  # the rig did far worse than that

    @classmethod
    def from_json(cls, figures: dict[str, Any], metric: str) -> "Result":
        values: dict[str, Any] = figures | {"metric": metric}
        values["run"] = figures["run"] and Path(figures["run"])
        values["score"] = values.pop(f"test_{metric}")
        return cls(**values)

    def uncertainty(self) -> str:
        """In sentences, with the balanced accuracy where that says more than the score."""
        if self.symbol_error_interval:
            low, high = self.symbol_error_interval
            return (
                f"The symbol error rate is {self.symbol_error_rate:.2e}, with a 95% confidence "
                f"interval of {low:.2e} to {high:.2e}, from {self.examples:,} test symbols."
            )
        if self.standard_error is None:
            return ""
        error = figure(self.metric, self.standard_error)
        text = f"The standard error is {error}, from {self.examples:,} test examples."
        if self.balanced_accuracy is not None:
            text += (
                " The classes are uneven: the balanced accuracy, which weighs them equally, is "
                f"{self.balanced_accuracy:.2%}."
            )
        return text

    def comparison(self) -> str:
        scores = [
            f"{figure(self.metric, score)} by {self.baseline_methods[name]}"
            for name, score in self.baselines.items()
            if score is not None
        ]
        return f"Baselines: {', and '.join(scores)}." if scores else ""

    def caveats(self) -> list[str]:
        """Sentences that must stand beside the score wherever it is shown."""
        found = [DIGITAL] * self.digital_recurrence
        if self.short_of_twin and self.twin_score is not None:
            found.append(
                f"The rig falls far short of its twin, which gives "
                f"{describe(self.metric, self.twin_score)} with the same weights. The rig does "
                "something that the twin lacks, or it has changed. Check it, calibrate again, or "
                "raise in_loop.shots."
            )
        return found

    def __str__(self) -> str:
        where = f"{self.rig} (simulated)" if self.simulated else self.rig
        shots = (
            f" Shots: {self.calibration_shots} to calibrate, {self.training_shots} to train, "
            f"{self.evaluation_shots} to evaluate."
        )
        first = (
            f"Test {describe(self.metric, self.score)} on {where}."
            + (shots if self.evaluation_shots else "")
            + (f" Run file: {self.run}" if self.run else "")
        )
        rest = *self.caveats(), self.uncertainty(), self.comparison(), self.verdict
        return "\n".join(filter(None, (first, *rest)))

    def as_json(self) -> dict[str, Any]:
        values = asdict(self) | {"run": self.run and str(self.run)}
        return {f"test_{values.pop('metric')}": values.pop("score"), **values}


@dataclass(frozen=True)
class Finished(Event):
    result: Result
    outputs: Array  # for the test split, as in `Validated`
    targets: Array

"""A shot for instruments without a driver: LabFit writes the volts, and scores the capture."""

import math
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from labfit.by_hand.captures import find_shot, read_capture
from labfit.data.load import load_test
from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import File, check_new
from labfit.model.signals import Array, Signals
from labfit.model.solver import respond
from labfit.network.layers import Pass
from labfit.network.squared import SquaredSine
from labfit.recording.waveforms import SUFFIXES, write_waveforms
from labfit.rig.events import Layout
from labfit.rig.frames import plan
from labfit.rig.limits import require_within
from labfit.rig.settings import RigSettings
from labfit.settings import si
from labfit.shots.alignment import frames_x
from labfit.shots.ports import Ports
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Transfer
from labfit.training.learner import metric_of, outputs_of, score_of, unscaled
from labfit.training.plants.adapting import settings_of
from labfit.training.plants.differences import difference_between
from labfit.training.plants.plant import Plant
from labfit.training.trained import Trained

PHASE_DOUBT = 0.05  # radians
MAX_MISFIT = 0.1  # rms in x: several times a noisy rig's
CLIPPED = 0.01  # share of a trace's points that lie on its highest or its lowest value


@dataclass(frozen=True)
class Score:
    run: Path
    metric: str
    score: float  # from the capture
    expected: float  # the same examples on the model of the loop
    examples: int
    phase: float  # radians by which the modulator was off
    misfit: float  # rms of the captured x less the model's

    def as_json(self) -> dict[str, Any]:
        values = asdict(self) | {"run": str(self.run)}
        return {f"test_{values.pop('metric')}": values.pop("score"), **values}

    def __str__(self) -> str:
        return (
            f"Test {self.metric} {self.score:.4g} on {self.examples} examples; the model gives "
            f"{self.expected:.4g}, and misses x by {self.misfit:.3f} rms."
        )


def signals(
    run: File,
    out: File,
    rig: File | None = None,
    *,
    examples: int | None = None,
    phase: float = 0,
    data: File | None = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Write a shot of the first test examples, in volts at the generators, and return its arrays.

    The volts follow the run's rig and calibration, or the nominal values in the file `rig`.
    `phase` is the modulator's error in radians, which the volts then make up for.
    """
    out = check_new(out, *SUFFIXES)
    if not math.isfinite(phase):
        raise LabFitError(f"The phase must be a number of radians, not {phase}.")
    control, hand = control or Control(), ByHand(run, rig, examples, data)
    settings, transfer = hand.settings, replace(hand.transfer, phase=hand.transfer.phase + phase)
    if abs(wrapped(transfer.model(hand.ports).phase - hand.model.phase)) > PHASE_DOUBT:
        raise LabFitError(f"This rig's drive cannot make up for {phase:+.2f} rad. Adjust its bias.")
    volts = {}
    for name, record in transfer.waveforms(hand.ports, hand.signals, hand.layout, None).items():
        for extreme in record.volts.min(), record.volts.max():
            require_within(f"Channel {name}", float(extreme), *hand.ports.ranges[name], "V")
        volts[name] = np.tile(record.volts, record.repeats) / settings.channels[name].gain
    rate, samples = settings.loop.sample_rate, len(volts["J"])
    arms = np.array([volts.pop(name) for name in settings.arms]).reshape(-1, samples)
    columns = {"t": np.arange(samples) / rate, **volts, "M": arms}
    facts = {
        "sample_rate": rate,
        "v_pi": transfer.v_pi,
        "delays": np.array(hand.model.delays),
        "response_time": hand.model.response_time,
    }
    write_waveforms(out, columns, facts if out.suffix.lower() == ".npz" else {})
    limits = ", ".join(
        f"{k} {si(c.min, 'V')} to {si(c.max, 'V')}" for k, c in settings.channels.items()
    )
    if settings.simulated:
        text = (
            f"These volts are for a simulated bench, with Vπ = {si(transfer.v_pi, 'V')} and the "
            f"limits {limits}. For your own bench, name its rig file with --rig."
        )
        control.emit(Notice(text, warning=True))
    bias = f", with the bias at {si(transfer.bias, 'V')}" if transfer.bias_v_pi else ""
    text = (
        f"Play all channels together at {si(rate, 'S/s')}{bias}. Capture the whole "
        f"{si(samples / rate, 's')} at {si(hand.least_rate, 'S/s')} or faster, best at "
        f"{si(2 * rate, 'S/s')}, and give the trace to `labfit score`."
    )
    control.emit(Notice(text))
    return columns | facts


def score(
    run: File,
    trace: File,
    rig: File | None = None,
    *,
    examples: int | None = None,
    data: File | None = None,
    control: Control | None = None,
) -> Score:
    """Score the capture of the shot that `signals` wrote with the same `rig` and `examples`."""
    control, hand = control or Control(), ByHand(run, rig, examples, data)
    channels = read_capture(Path(trace).expanduser(), hand.least_rate)
    model = respond(hand.model, hand.signals)
    shot = find_shot(channels, hand.signals, hand.layout, hand.model, model)
    hand.captured = frames_x(shot)
    misfit, phase = math.sqrt(np.mean((hand.captured - model) ** 2)), shot.reading.error
    advice = (
        f"The modulator was {phase:+.2f} rad off. Adjust its bias, or add {phase:+.2f} to the "
        "--phase of `labfit signals`, and play the shot again."
    ) * (abs(phase) > PHASE_DOUBT)
    if not misfit <= MAX_MISFIT:
        volts = shot.trace.volts()
        if np.mean((volts == volts.min()) | (volts == volts.max())) > CLIPPED:
            advice = "It is clipped. Capture it again on a wider vertical range."
        advice = advice or (
            "Check each channel's volts and cable, and the rig file's Vπ, gains and delays."
        )
        raise LabFitError(
            f"The trace is too far from the model to be scored: it misses x by {misfit:.2f} rms, "
            f"and the limit is {MAX_MISFIT}. {advice}"
        )
    if advice:
        control.emit(Notice(advice, warning=True))
    path, batch = hand.trained.run.path, hand.signals.batch
    return Score(path, hand.metric, hand.assess(), hand.expected, batch, phase, misfit)


class ByHand:
    """A `Medium` that keeps the signals, and answers with the model's x or the captured one."""

    def __init__(
        self, run: File, rig: File | None, examples: int | None, data: File | None
    ) -> None:
        self.trained = trained = Trained(run)
        recipe, self.metric = trained.recipe, metric_of(trained.schema)
        if not recipe.network.has_loop:
            raise LabFitError("This network has no loop, so there is nothing to play.")
        self.settings = settings = _settings(trained, rig)
        if settings.loop.feedback == "host":
            raise LabFitError(
                "The host closes this loop, a shot a cycle, so it cannot be played by hand."
            )
        # The operator plays these volts, and answers for the load.
        self.ports = Ports(settings, {k: (c.min, c.max) for k, c in settings.channels.items()})
        calibration = None if rig else trained.calibration()
        self.transfer = calibration.transfer if calibration else Transfer.nominal(settings)
        self.transfer = _at_held_phase(self.transfer, self.ports)
        self.model = self.transfer.model(self.ports)
        plant = Plant(recipe, Control(), loop=settings.loop, twin=self.model)
        if difference := difference_between(trained.model, plant.model, recipe):
            raise LabFitError(
                f"This is not the loop that the network was trained for: {difference}. Train a "
                "recipe with this loop's delays and response time."
            )
        self.least_rate = 1 / min(recipe.network.node_time, self.model.response_time)
        self.network = plant.build(trained.schema, trained.weights)
        self.medium = SquaredSine(self) if recipe.network.nonlinearity == "sin2" else self
        test = load_test(recipe.with_data(data).data, trained.schema)
        if examples is not None and not 0 < examples <= len(test):
            raise LabFitError(f"The test split has {len(test)} examples. Ask for 1 to {len(test)}.")
        chosen = slice(examples or recipe.in_loop.batch)
        self.test = test[chosen]
        self.inputs, self.targets = self.test.inputs, self.test.targets
        self.captured: Array | None = None
        self.expected = self.assess()

    def measure(self, signals: Signals, training: bool) -> Array:
        self.signals = signals
        return respond(self.model, signals) if self.captured is None else self.captured

    def assess(self) -> float:
        schema, how = self.trained.schema, Pass(self.targets.shape[1], medium=self.medium)
        outputs = self.test.with_trend(outputs_of(schema, self.network.forward(self.inputs, how)))
        targets = self.test.with_trend(unscaled(schema, self.targets))
        return score_of(self.metric, outputs, targets, schema.output_scale)

    @property
    def layout(self) -> Layout:
        """Its code follows from weights and examples, so the capture of another shot is refused."""
        code = zlib.crc32(self.network.values.tobytes() + self.inputs.tobytes())
        clock, periodic = self.signals.clock, bool(self.signals.layer_of_cycle()[0] >= 0)
        layout = plan(clock, periodic, len(self.inputs), self.model, self.transfer.skew)
        return replace(layout, code=code)


def _at_held_phase(transfer: Transfer, ports: Ports) -> Transfer:
    """With the bias that the operator is to set, if the drive cannot make up for any phase."""
    limits = ports.settings.bias
    if not (limits and transfer.bias_v_pi) or transfer.wraps(ports):
        return transfer
    found = transfer.holding_bias(transfer.bias, limits)
    return replace(transfer, bias=found[0], phase=transfer.held) if found else transfer


def _settings(trained: Trained, rig: File | None) -> RigSettings:
    """A run on `model` borrows the ideal simulated bench's values."""
    if not rig and trained.run.header.rig_file:
        return RigSettings.from_toml(trained.run.header.rig_file)
    return settings_of(rig or "sim:ideal", trained.recipe)

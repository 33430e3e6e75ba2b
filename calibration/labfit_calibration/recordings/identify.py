"""`labfit identify`: from recordings to a twin, and its error on another recording."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import HDF5, File, check_new
from labfit.model.kernels.threads import one_pool
from labfit.model.signals import Array
from labfit.settings import si
from labfit_calibration.recordings.recording import Recording
from labfit_calibration.recordings.search import find_chain
from labfit_calibration.recordings.twin import Twin
from labfit_calibration.recordings.words import described, form_of

UNSCORED = 50  # samples at the start of a test, which depend on what came before it
MAX_RECORDINGS = 100
POOR = 0.1  # of the output's rms


@dataclass(frozen=True)
class Identified:
    """Errors are in volts rms, of the output simulated from the input alone."""

    twin: Twin
    form: str  # "linear", "static", "Wiener", "Hammerstein" or "Wiener-Hammerstein"
    parameters: int
    held_out_rmse: float
    linear_rmse: float  # the best linear model's, on held-out samples too
    output_rms: float
    test_rmse: float | None = None
    settled_test_rmse: float | None = None  # once the system has forgotten the start
    out: Path | None = None
    seconds: float = 0

    def __str__(self) -> str:
        error, linear, whole = (
            si(volts, "V", 3) for volts in (self.held_out_rmse, self.linear_rmse, self.output_rms)
        )
        lines = [
            self.twin.description,
            f"On held-out samples its {self.parameters} parameters miss the output's {whole} rms "
            f"by {error}."
            + f" The best linear model misses by {linear}."
            * (self.form != "linear"),
        ]
        if self.test_rmse is not None:
            lines.append(f"Test error: {si(self.test_rmse, 'V', 3)} rms.")
        if (
            self.settled_test_rmse
            and self.test_rmse
            and self.test_rmse > 1.2 * self.settled_test_rmse
        ):
            lines[-1] += (
                " The system still remembers what came before the test began. Once that has died "
                f"away, the error is {si(self.settled_test_rmse, 'V', 3)}."
            )
        return "\n".join([*lines, *[f"Saved in {self.out}."] * bool(self.out)])

    def as_json(self) -> dict[str, Any]:
        figures = {key: value for key, value in vars(self).items() if key != "twin"}
        return figures | {"out": self.out and str(self.out), "description": self.twin.description}


def identify(
    recordings: File | Sequence[File],
    *,
    test: File | None = None,
    out: File | None = None,
    control: Control | None = None,
) -> Identified:
    """Find the filters and the curve that turn the recordings' input into their output.

    Each is a trace file with those two channels. `test` is one more, which is only scored. The
    twin is saved as `out`.
    """
    began, control = time.perf_counter(), control or Control()
    names = [recordings] if isinstance(recordings, str | Path) else recordings
    if not 1 <= len(names) <= MAX_RECORDINGS:
        raise LabFitError(f"Name from 1 to {MAX_RECORDINGS} recordings.")
    path = check_new(out, *HDF5) if out else None
    given = [Recording.read(Path(name).expanduser()) for name in names]
    other = Recording.read(Path(test).expanduser()) if test else None
    if other and any(other.overlaps(each) for each in given):
        raise LabFitError(f"{test} holds samples that are fitted too. Test on another recording.")
    with one_pool():
        result = fit_recordings(given, control)
    if other:
        missed = result.twin.simulate(other.input, other.step) - other.output
        memory = min(int(2 * result.twin.model.settling / other.step), len(other) // 2)
        whole, settled = (_rms(missed[max(at, UNSCORED) :]) for at in (0, memory))
        result = replace(result, test_rmse=whole, settled_test_rmse=settled)
    result = replace(result, out=path, seconds=time.perf_counter() - began)
    if path:
        result.twin.save(path, **result.as_json(), recordings=[str(name) for name in names])
    return result


def fit_recordings(given: Sequence[Recording], control: Control) -> Identified:
    step = min(each.needed_step() for each in given)
    given = [each.averaged(step) for each in given]
    u, y = (np.concatenate([getattr(each, name) for each in given]) for name in ("input", "output"))
    for name, signal in ("input", u), ("output", y):
        if not np.ptp(signal):
            raise LabFitError(f"The {name} never changes, so the recording shows no response.")
    scaled = [
        Recording(each.step, (each.input - u.mean()) / u.std(), (each.output - y.mean()) / y.std())
        for each in sorted(given, key=lambda each: -len(each) * each.input.var())
    ]
    best, linear, evidence = find_chain(scaled, control)
    if best.judged > POOR:
        text = (
            f"The twin misses {best.judged:.0%} of the output's rms. If that is not noise, the "
            "system has feedback, hysteresis or several paths, which these blocks lack."
        )
        control.emit(Notice(text, warning=True))
    chain, spread = replace(evidence, holds_out=False).refit(best.model, 10).model, float(y.std())
    reach = (
        f"It was driven from {si(u.min(), 'V', 3)} to {si(u.max(), 'V', 3)}, and up to "
        f"{si(evidence.highest, 'Hz', 2)}. Beyond that, the twin is a guess."
    )
    twin = Twin(
        chain.model,
        input_offset=float(u.mean()),
        input_gain=chain.front.block[1] / float(u.std()),
        output_offset=float(y.mean()) + spread * chain.offset,
        output_gain=spread * chain.back.block[1],
        step=evidence.step,
        description=f"{described(chain, evidence, spread / float(u.std()))} {reach}",
    )
    error, plain = (spread * _rms(each.misfit[-evidence.held_out :]) for each in (best, linear))
    return Identified(twin, form_of(chain), len(chain.free), error, plain, spread)


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(values**2))

"""The rig's equation from volts to the oscilloscope, and its least-squares fit.

The feedback is taken from the measured x, not from the model's. So errors cannot grow round the
loop, the misfit is smooth even where the loop is chaotic, and every derivative is one filter.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from labfit.model.signals import Array
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.sampling import delayed, filtered
from labfit.shots.transfer import bent

# Named as in `Transfer`, with "M1.delay" for an arm's and "phase.3" for one shot's. "dc" is 1
# if a constant reaches the oscilloscope, and 0 behind a high-pass.
Values = dict[str, float]
ARM_VALUES = ("slope", "null", "curve", "pedestal", "delay", "skew")


@dataclass(frozen=True)
class Take:
    """A calibration shot."""

    number: int
    label: str
    cell: float
    swings: dict[str, Array]  # volts from rest, for every channel
    trace: Trace


@dataclass(frozen=True)
class Prediction:
    measured: Array  # x
    model: Array
    a: Array
    slopes: dict[str, Array]  # of the model's x, by each free value

    @property
    def residual(self) -> float:
        return float(np.std(self.measured - self.model))


def predict(values: Values, take: Take, free: Collection[str] = ()) -> Prediction:
    cell, J, n = take.cell, take.swings["J"], take.number
    volts = cell_means(take.trace, np.array([values[f"latency.{n}"]]), cell, len(J))[0]
    x = (volts - values["offset"]) / values["gain"]
    a, of_a = _argument(values, take, x)

    # The first cell is at rest, where the loop has been for ever.
    def output(drive: Array, response_time: float, high_pass: float) -> Array:
        rest = drive[..., :1]
        moving = filtered(drive - rest, response_time / cell, math.tau * high_pass * cell)
        return values[f"power.{n}"] * (moving + values["dc"] * rest)

    f, response_time, high_pass = np.sin(a), values["response_time"], values["high_pass"]
    model = output(f, response_time, high_pass)
    slopes: dict[str, Array] = {}
    if names := [name for name in of_a if name in free]:
        drives = np.cos(a) * np.array([of_a[name] for name in names])
        slopes = dict(zip(names, output(drives, response_time, high_pass), strict=True))
        nudge = 1e-4 * response_time
        direct = {
            "gain": model / values["gain"],
            "offset": np.full_like(x, 1 / values["gain"]),
            "response_time": (output(f, response_time + nudge, high_pass) - model) / nudge,
            "high_pass": output(f, response_time, high_pass + 1) - model,
            f"power.{n}": model / values[f"power.{n}"],
            f"latency.{n}": -np.gradient(model) / cell,
        }
        slopes |= {name: slopes.get(name, 0) + direct[name] for name in direct if name in free}
    return Prediction(x, model, a, slopes)


def _argument(values: Values, take: Take, x: Array) -> tuple[Array, dict[str, Array]]:
    """a(t), and its derivative by each value that it depends on."""
    cell, n = take.cell, take.number
    J = take.swings["J"] * (math.pi / values["v_pi"])
    a, fed = J + values[f"phase.{n}"], np.zeros((3, len(x)))
    slopes = {"v_pi": -J / values["v_pi"], f"phase.{n}": np.ones_like(J)}
    if "b_v_pi" in values:
        b = delayed(take.swings["b"], values["b_skew"] / cell) * (math.pi / values["b_v_pi"])
        a += b
        slopes |= {"b_v_pi": -b / values["b_v_pi"], "b_skew": -np.gradient(b) / cell}
    for arm in (name for name in take.swings if f"{name}.slope" in values):
        slope, null, curve, pedestal, delay, skew = (values[f"{arm}.{key}"] for key in ARM_VALUES)
        u = delayed(take.swings[arm], skew / cell) - null
        echo = delayed(x, delay / cell)
        shape, light, change = bent(u, curve), echo + pedestal, np.gradient(echo) / cell
        M, nudge = slope * shape, 1e-6 * slope**2
        steepness = slope * np.sqrt(np.abs(1 - curve * shape**2)) * light
        a += M * light
        fed += M, M * echo, M * change
        slopes |= {
            f"{arm}.slope": shape * light,
            f"{arm}.null": -steepness,
            f"{arm}.curve": slope * light * (bent(u, curve + nudge) - shape) / nudge,
            f"{arm}.pedestal": M,
            f"{arm}.delay": -M * change,
            f"{arm}.skew": -steepness * np.gradient(u) / cell,
        }
    gain = values["gain"]
    return a, slopes | {"offset": -fed[0] / gain, "gain": -fed[1] / gain, f"latency.{n}": fed[2]}


def fit(values: Values, takes: Sequence[Take], fixed: Collection[str]) -> tuple[Values, Values]:
    """Levenberg-Marquardt over all takes. Returns the values and their standard deviations.

    It sums the normal equations shot by shot, which is many times faster than factorising the
    whole Jacobian, as a general solver would.
    """
    free = [name for name in values if name not in {"dc", *fixed}]
    cost, normal, pull = _linearise(values, takes, free)
    samples, damping = sum(len(take.swings["J"]) for take in takes), 1e-4
    for _ in range(40):
        step = _inverse(normal, damping) @ pull
        trial = values | {name: values[name] + by for name, by in zip(free, step, strict=True)}
        if _plausible(trial, values) and (new := _linearise(trial, takes, free))[0] < 1.02 * cost:
            # Resampling smooths the noise more at some latencies than at others. So the cost
            # may rise a little on the way to where the residual has no part along any slope.
            settled = step @ pull < 1e-4 * cost
            values, (cost, normal, pull), damping = trial, new, damping / 10
            if settled:
                break
        elif (damping := max(10 * damping, 1e-2)) > 1e3:
            break
    # Residuals that are alike in neighbouring cells are worth less than their number.
    residual = np.concatenate([(p := predict(values, t)).measured - p.model for t in takes])
    alike = max(white_noise(residual, 8) ** 2 / residual.var(), 1)
    deviations = np.sqrt(np.abs(np.diag(_inverse(normal, 1e-12))) * alike * cost / samples)
    return values, dict(zip(free, map(float, deviations), strict=True))


def white_noise(x: Array, block: int) -> float:
    """The rms of noise, independent in every cell, with the same power as x at low frequency."""
    means = x.ravel()[: x.size // block * block].reshape(-1, block).mean(axis=1)
    return float(means.std()) * math.sqrt(block)


def _plausible(trial: Values, values: Values) -> bool:
    scales = ("v_pi", "response_time", "gain")
    finite = all(map(math.isfinite, trial.values()))
    return finite and all(0.5 < trial[name] / values[name] < 2 for name in scales)


def _inverse(normal: Array, damping: float) -> Array:
    scale = np.sqrt(np.diag(normal)) + 1e-150
    scales = np.outer(scale, scale)
    inverse: Array = np.linalg.inv(normal / scales + damping * np.eye(len(scale))) / scales
    return inverse


@np.errstate(over="ignore", invalid="ignore")  # a wild trial is rejected by its cost
def _linearise(
    values: Values, takes: Sequence[Take], free: list[str]
) -> tuple[float, Array, Array]:
    cost, normal, pull = 0.0, np.zeros((len(free), len(free))), np.zeros(len(free))
    for take in takes:
        prediction = predict(values, take, set(free))
        # In volts: in units of x, a larger gain would seem to fit better.
        residual = values["gain"] * (prediction.measured - prediction.model)
        slopes = values["gain"] * np.array(list(prediction.slopes.values()))
        places = [free.index(name) for name in prediction.slopes]
        cost += float(residual @ residual)
        normal[np.ix_(places, places)] += slopes @ slopes.T
        pull[places] += slopes @ residual
    return cost, normal, pull

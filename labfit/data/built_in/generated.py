"""The built-in sets that are computed from `data.seed`."""

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Array, RawData, count, points

NARMA_STEPS = 100_000
NARMA_SETTLING = 200
FIELDS = 2000
LENGTH_SCALE = 0.2


def narma_series(steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Inputs u(t), uniform in [0, 0.5], and the targets y(t+1) of the tenth-order system

    y(t+1) = 0.3 y(t) + 0.05 y(t) Σ_{i=0..9} y(t−i) + 1.5 u(t−9) u(t) + 0.1.
    """
    u, y = [0.0] * 10, [0.0] * 10
    total = 10 + NARMA_SETTLING + steps
    while len(u) < total:
        for value in rng.uniform(0, 0.5, 1000).tolist():
            y.append(y[-1] * (0.3 + 0.05 * sum(y[-10:])) + 1.5 * u[-9] * value + 0.1)
            u.append(value)
            if y[-1] > 1.5:  # the system is running away: draw that stretch again
                start = max(10, len(u) - 200)
                del u[start:], y[start:]
    return np.array(u[total - steps : total]), np.array(y[total - steps : total])


def narma10(settings: DataSettings, known: Schema | None) -> RawData:
    sizes = (
        NARMA_STEPS,
        count(settings.validation or 5000, NARMA_STEPS),
        count(settings.test or 10_000, NARMA_STEPS),
    )
    # Each split is a series of its own. The steps before it are there only for the wash-out.
    lead = max(1000, settings.washout)
    streams = np.random.default_rng(settings.seed).spawn(3)
    u, y = np.hstack([narma_series(lead + n, rng) for n, rng in zip(sizes, streams, strict=True)])
    ends = np.cumsum(np.add(sizes, lead))
    train, validation, test = (np.arange(end - n, end) for end, n in zip(ends, sizes, strict=True))
    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=("u",), output_names=("y",))
    return RawData(schema, u[:, None], y[:, None], lambda: (train, validation, test), "columns")


def antiderivative(settings: DataSettings, known: Schema | None) -> RawData:
    """Fields u with covariance exp(−(x−x')²/2l²), and their integrals from 0.

    Each is a random Fourier series, so it is exact at any points. Its period of 4 is too long
    to show on [0, 1], and its spectrum has died away long before the last term.
    """
    sizes = (
        FIELDS,
        count(settings.validation or 200, FIELDS),
        count(settings.test or 1000, FIELDS),
    )
    omega = 2 * np.pi / 4 * np.arange(-32, 33)[:, None]
    power = np.exp(-((omega.T * LENGTH_SCALE) ** 2) / 2)
    streams = np.random.default_rng(settings.seed).spawn(3)
    draws = [rng.normal(size=(n, len(omega), 2)) for n, rng in zip(sizes, streams, strict=True)]
    amplitudes = np.vstack(draws) @ np.array([1, 1j]) * np.sqrt(power / power.sum())
    x, y = points(settings.samples or 100), points(100)
    half_phase = omega * y / 2
    integrals = np.exp(1j * half_phase) * np.sinc(half_phase / np.pi) * y
    schema = Schema(
        task="operator", inputs=len(x), outputs=len(y), input_points=(x,), output_points=(y,)
    )
    train, validation, test = np.split(np.arange(sum(sizes)), np.cumsum(sizes[:2]))
    inputs, targets = (amplitudes @ np.exp(1j * omega * x)).real, (amplitudes @ integrals).real
    return RawData(schema, inputs, targets, lambda: (train, validation, test), "none")

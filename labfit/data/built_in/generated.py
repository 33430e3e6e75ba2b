"""The built-in sets that are computed from `data.seed`."""

from collections.abc import Callable

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Array, RawData, count, one_hot, points

NARMA_STEPS = 100_000
NARMA_SETTLING = 200
MACKEY_GLASS_STEPS, MACKEY_GLASS_SETTLING = 30_000, 1000
MACKEY_GLASS_DELAY, SUBSTEPS = 17, 4
SYMBOLS, SYMBOL_STEPS = (-3, -1, 1, 3), 300_000
CHANNEL = (0.08, -0.12, 1, 0.18, -0.1, 0.091, -0.05, 0.04, 0.03, 0.01)  # d(n+2) to d(n−7)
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


def mackey_glass_series(steps: int, start: float) -> Array:
    """x at t = 0, 1, ..., where x' = 0.2 x(t−17) / (1 + x(t−17)¹⁰) − 0.1 x and x = `start` before.

    Runge and Kutta's fourth-order rule. It uses only + − × ÷, which round alike on every
    computer, since chaos would turn another last digit into another series.
    """

    def supply(x: float) -> float:
        fifth = x * x * x * x * x
        return 0.2 * x / (1 + fifth * fifth)

    h, x, series = 1 / SUBSTEPS, start, [start]
    supplies = [supply(x)] * (2 * SUBSTEPS * MACKEY_GLASS_DELAY + 1)  # at every half step
    for n in range(0, 2 * SUBSTEPS * (steps - 1), 2):
        first, middle, last = supplies[n : n + 3]
        k1 = first - 0.1 * x
        k2 = middle - 0.1 * (x + h / 2 * k1)
        k3 = middle - 0.1 * (x + h / 2 * k2)
        k4 = last - 0.1 * (x + h * k3)
        before, x = x, x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        supplies += supply((before + x) / 2 + h / 8 * (k1 - k4)), supply(x)
        series.append(x)
    return np.array(series[::SUBSTEPS])


def channel_series(steps: int, snr: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The channel of Jaeger and Haas (2004): what is received, u(n), and the number of the symbol
    d(n−2). The noise is `snr` decibels below the variance of u without it.
    """
    labels = rng.integers(len(SYMBOLS), size=steps + len(CHANNEL) - 1)
    q = np.convolve(np.take(SYMBOLS, labels), CHANNEL, "valid")
    u = q * (1 + q * (0.036 - 0.011 * q))
    return u + rng.normal(0, u.std() * 10 ** (-snr / 20), steps), labels[5:-4]


def _separate_series(
    settings: DataSettings,
    schema: Schema,
    sizes: tuple[int, int, int],
    series: Callable[[int, np.random.Generator], tuple[Array, Array]],
) -> RawData:
    """Each split is a series of its own. The steps before it are there only for the wash-out."""
    steps = sizes[0]
    held = [count(settings.validation or sizes[1], steps), count(settings.test or sizes[2], steps)]
    if schema.symbols:  # whole windows, since a class cannot be padding
        held = [n + -n % settings.window for n in held]
    lengths, lead = [steps, *held], max(1000, settings.washout)
    streams = np.random.default_rng(settings.seed).spawn(3)
    u, y = np.hstack([series(lead + n, rng) for n, rng in zip(lengths, streams, strict=True)])
    ends = np.cumsum(np.add(lengths, lead))
    train, validation, test = (np.arange(e - n, e) for e, n in zip(ends, lengths, strict=True))
    targets = one_hot(y.astype(int), schema.outputs) if schema.symbols else y[:, None]
    return RawData(schema, u[:, None], targets, lambda: (train, validation, test), "columns")


def narma10(settings: DataSettings, known: Schema | None) -> RawData:
    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=("u",), output_names=("y",))
    return _separate_series(settings, schema, (NARMA_STEPS, 5000, 10_000), narma_series)


def mackey_glass(settings: DataSettings, known: Schema | None) -> RawData:
    def series(steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        horizon = settings.horizon or 1
        x = mackey_glass_series(MACKEY_GLASS_SETTLING + steps + horizon, rng.uniform(0.5, 1.3))
        return x[MACKEY_GLASS_SETTLING:-horizon], x[-steps:]

    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=("x",), output_names=("x",))
    return _separate_series(settings, schema, (MACKEY_GLASS_STEPS, 5000, 10_000), series)


def equalisation(settings: DataSettings, known: Schema | None) -> RawData:
    def series(steps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return channel_series(steps, 20 if settings.snr is None else settings.snr, rng)

    schema = Schema(
        task="classification",
        symbols=True,
        inputs=1,
        outputs=len(SYMBOLS),
        input_names=("u",),
        output_names=tuple(map(str, SYMBOLS)),
    )
    return _separate_series(settings, schema, (SYMBOL_STEPS, 50_000, 1_000_000), series)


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

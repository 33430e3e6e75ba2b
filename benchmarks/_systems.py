"""Systems of known form, solved by SciPy, for `labfit identify` to find."""

import numpy as np
from scipy import signal

STEP = 1e-6


def low(order, corner, design=signal.butter):
    """`corner` is a share of the sample rate."""
    return lambda u: signal.sosfilt(design(order, 2 * corner, output="sos"), u)


def band(low, high):
    return lambda u: signal.sosfilt(signal.butter(1, [2 * low, 2 * high], "band", output="sos"), u)


def ringing(frequency, damping):
    omega = 2 * np.pi * frequency
    top, bottom, _ = signal.cont2discrete(([omega**2], [1, 2 * damping * omega, omega**2]), 1)
    return lambda u: signal.lfilter(top[0], bottom, u)


def late(samples):
    return lambda u: np.pad(u, (samples, 0))[: len(u)]


def echo(share, samples):
    return lambda u: u + share * late(samples)(u)


# Each has its form and its blocks.
SYSTEMS = {
    "gain": ("linear", [lambda u: 0.3 - 2 * u]),
    "Bessel": ("linear", [low(4, 0.04, signal.bessel)]),
    "resonance": ("linear", [ringing(0.03, 0.05)]),
    "AC-coupled": ("linear", [band(0.002, 0.08)]),
    "latency": ("linear", [low(2, 0.05), late(137)]),
    "echo": ("linear", [low(3, 0.06), echo(0.15, 60), late(9)]),
    "diode": ("static", [lambda u: np.logaddexp(0, 4 * u) / 4]),
    "saturating amplifier": ("Wiener", [low(2, 0.05), lambda u: np.tanh(2 * u)]),
    "modulator, then detector": ("Hammerstein", [lambda u: np.sin(1.2 * u + 0.4), low(3, 0.03)]),
    "modulator at its null": (
        "Wiener-Hammerstein",
        [low(1, 0.06), lambda u: np.sin(u) ** 2, low(2, 0.04)],
    ),
    "dead zone": ("Hammerstein", [lambda u: u - np.clip(u, -0.4, 0.4), ringing(0.05, 0.3)]),
    "link": (
        "Wiener-Hammerstein",
        [low(2, 0.08), lambda u: np.sin(1.5 * u), low(3, 0.03, signal.bessel), late(40)],
    ),
    "link with echo": (
        "Wiener-Hammerstein",
        [low(1, 0.05), lambda u: np.tanh(1.5 * u + 0.3), low(2, 0.07), echo(-0.1, 45)],
    ),
    "AC-coupled link": (
        "Wiener-Hammerstein",
        [ringing(0.06, 0.4), lambda u: u + 0.3 * u**2, band(0.001, 0.05)],
    ),
}


def excitation(kind, samples, rng):
    if kind == "levels":
        return rng.uniform(-1.7, 1.7, samples // 7 + 1).repeat(7)[:samples]
    u = rng.normal(size=samples)
    u = u if kind == "white" else low(6, 0.15)(u)
    return u / u.std()


def record(path, blocks, seed, samples=8000, noise=1e-3, kind="noise", size=1.0):
    """Write a recording that begins in full swing. Returns the noise's rms in volts."""
    rng = np.random.default_rng(seed)
    y = u = size * excitation(kind, samples + 3000, rng)
    for block in blocks:
        y = block(y)
    noise *= y.std()
    y = y + noise * rng.normal(size=len(y))
    np.savez(path, t=STEP * np.arange(samples), volts=[u[3000:], y[3000:]])
    return noise

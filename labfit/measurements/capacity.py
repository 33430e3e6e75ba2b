"""What the loop, used as a reservoir, can recall and compute from a random input.

This is Dambre's information processing capacity: the share of each product of Legendre polynomials
of past inputs that a linear readout of the nodes explains. The sum cannot exceed the node count.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement, groupby

import numpy as np
from pydantic import Field
from scipy import special, stats

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.feedback import Host, check_arm, measure_arm, survey
from labfit.measurements.modulator import Modulator
from labfit.measurements.probe import Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.settings import Settings
from labfit.training.events import DIGITAL

GAIN, HOST_NODES, HOST_SHOTS, MOST_SHOTS = 0.9, 30, 26, 16
WASHOUT = 60  # cycles in which the echoes of a shot's markers die away
PRODUCTS = 1000  # of each degree, at most: those of the most recent inputs
FALSE_ALARMS = 0.1  # the expected number of products that pass the test by chance


class CapacitySettings(Settings):
    """Linear memory against lag, and nonlinear capacity by degree."""

    nodes: int | None = Field(None, ge=2, le=1000)
    """Nodes in a cycle, which is one node shorter than the delay. Left out, as many as the rig's
    node time gives."""
    gain: float | None = Field(None, ge=-10, le=10)
    """The loop gain at quadrature. Left out, 0.9. A fixed loop has its own."""
    amplitude: float = Field(0.5, gt=0, le=10)
    """The input's peak, in radians."""
    degree: int = Field(3, ge=1, le=7)
    """The highest degree of the products."""
    shots: int | None = Field(None, ge=1, le=200)
    """Shots of random input. Left out, up to 16: enough for 9,000 cycles, and 150 a node."""
    arm: int = Field(1, ge=1)
    """Which delay feeds back, on a modulated loop. The others are off."""


def _clock(probe: Probe, settings: CapacitySettings, delay: float) -> tuple[int, int]:
    """The nodes, and the samples in each."""
    loop, samples = probe.rig.loop, delay * probe.rate
    usual = max(round(loop.node_time * probe.rate), 1, math.ceil(samples / 1000))
    nodes = settings.nodes or round(samples / usual) - 1
    hold = int(samples / (nodes + 0.5)) if settings.nodes else usual
    if nodes < 2 or hold < 1:
        raise LabFitError("The delay is too short for these nodes. Ask for fewer.")
    if probe.room < 30 * nodes * hold:
        raise LabFitError("A shot on this rig holds too few cycles to show any memory.")
    return nodes, hold


def check(probe: Probe, settings: CapacitySettings) -> None:
    check_arm(probe, settings.arm, settings.gain)
    if delays := probe.rig.loop.delays:
        _clock(probe, settings, delays[settings.arm - 1])


def capacity(probe: Probe, settings: CapacitySettings) -> Iterator[Findings]:
    modulator, rng = survey(probe), np.random.default_rng(0)
    low, high = probe.reach()
    if (peak := settings.amplitude / modulator.slope) > min(-low, high):
        raise LabFitError("That amplitude is more than channel J can play. Lower it.")
    gain = GAIN if settings.gain is None else settings.gain
    if probe.rig.loop.feedback == "host":
        yield _on_the_host(probe, modulator, settings, gain)
        return
    arms: dict[str, float] = {}
    delay = probe.rig.loop.delays[settings.arm - 1]
    if probe.rig.arms and gain:
        arm = measure_arm(probe, modulator, settings.arm, gain)
        arms = {arm.name: arm.volts_for(gain)}
    nodes, hold = _clock(probe, settings, delay)
    cycles, mask = probe.room // (nodes * hold), rng.uniform(-1, 1, nodes)
    # Nodes are read a little early, or the last ones would spend capacity on the next input.
    ahead = hold * min(math.ceil(2 * probe.pace / hold), math.ceil(nodes / 4))
    early = min(WASHOUT, cycles // 6)
    lags = min(2 * nodes, cycles // 3)
    shots = settings.shots or min(
        math.ceil(150 * max(nodes, 60) / (cycles - early - lags)), MOST_SHOTS
    )
    inputs, states = rng.uniform(-1, 1, (shots, cycles)), []
    for done, row in enumerate(inputs, 1):
        capture = probe.play(peak * np.outer(row, mask).repeat(hold), arms)
        states.append(
            capture.means(capture.body.start - ahead, cycles * nodes, hold).reshape(-1, nodes)
        )
        probe.bench.control.emit(Progress("Playing random inputs", done, shots))
        enough = done * (cycles - early - lags) > 3 * nodes
        if done == shots or (enough and not done & (done - 1)):  # at 1, 2, 4, ... shots
            kept = inputs[:done, early:], np.array(states)[:, early:]
            yield estimate(*kept, lags, settings.degree)


def _on_the_host(
    probe: Probe, modulator: Modulator, settings: CapacitySettings, gain: float
) -> Findings:
    """Each shot is one cycle of many short series, side by side."""
    host, rng = Host(probe, modulator), np.random.default_rng(0)
    nodes, shots = settings.nodes or HOST_NODES, max(settings.shots or HOST_SHOTS, 4)
    if abs(gain) + settings.amplitude > host.largest_angle:
        raise LabFitError(
            f"J reaches {host.largest_angle:.2f} rad, less than the gain and the amplitude "
            "together. Lower one of them."
        )
    mask = rng.uniform(-1, 1, nodes)
    inputs = rng.uniform(-1, 1, (host.series(nodes), shots))
    states: list[Array] = [np.zeros((len(inputs), nodes))]
    for done, column in enumerate(inputs.T, 1):
        fed_back = gain * np.roll(states[-1].clip(-1, 1), 1, axis=1)
        states.append(host.cycle(fed_back + settings.amplitude * np.outer(column, mask)))
        probe.bench.control.emit(Progress("Closing the loop", done, shots))
    found = estimate(inputs, np.stack(states[1:], axis=1), shots * 2 // 3, settings.degree)
    return Findings(found.values, (*found.remarks, DIGITAL))


def estimate(inputs: Array, states: Array, lags: int, degree: int) -> Findings:
    """From series of uniform `inputs` (series, steps) and their `states` (series, steps, nodes).

    A readout with N weights explains N / T of pure noise over T steps. That share is taken off,
    and a product that explains no more than chance allows counts as 0.
    """
    x = states[:, lags:].reshape(-1, states.shape[2])
    steps, nodes = x.shape
    if steps < 3 * nodes:
        raise LabFitError(f"{steps:,} cycles are too few for {nodes} nodes. Ask for more shots.")
    basis, sizes, _ = np.linalg.svd(x - x.mean(0), full_matrices=False)
    basis = basis[:, sizes > 1e-9 * sizes[0]]
    rank = basis.shape[1]
    legendre = [special.eval_legendre(order, inputs) for order in range(degree + 1)]

    def explained(products: list[tuple[int, ...]]) -> Array:
        """Each product is a tuple of lags, in which a repeated lag is a higher polynomial."""
        shares = []
        for first in range(0, len(products), 100):
            targets = np.array([target(product) for product in products[first : first + 100]])
            targets -= targets.mean(1, keepdims=True)
            shares.append(np.sum((targets @ basis) ** 2, axis=1) / np.sum(targets**2, axis=1))
        share = np.concatenate(shares)
        chance = stats.beta.isf(FALSE_ALARMS / PRODUCTS, rank / 2, (steps - rank - 1) / 2)
        # A product shares its factors with the nodes, so it scatters more than pure noise does.
        chance += 15 / steps * (len(products[0]) > 1)
        return np.where(share > chance, 1 - (1 - share) * (steps - 1) / (steps - rank - 1), 0)

    def target(product: tuple[int, ...]) -> Array:
        factors = (
            legendre[len(list(same))][:, lags - lag : inputs.shape[1] - lag]
            for lag, same in groupby(product)
        )
        return np.ravel(math.prod(factors))

    memory, by_degree = explained([(lag,) for lag in range(lags + 1)]), []
    for order in range(2, degree + 1):
        window = max(w for w in range(1, lags + 2) if math.comb(w + order - 1, order) <= PRODUCTS)
        by_degree.append(explained([*combinations_with_replacement(range(window), order)]).sum())
    values = {
        "linear_capacity": Value(float(memory.sum())),
        "nonlinear_capacity": Value(float(sum(by_degree))),
        "nodes": Value(nodes),
        "lag": Value(np.arange(lags + 1), "cycles"),
        "memory": Value(memory),
        "degree": Value(np.arange(1, degree + 1)),
        "capacity": Value(np.array([memory.sum(), *by_degree])),
    }
    cut = f"The memory reaches beyond lag {lags}, the last one measured, so there is more of it."
    return Findings(values, (cut,) * bool(memory[-1] > 0.02))

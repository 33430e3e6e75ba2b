"""One shot through a unit that has a structure: the grid, the state before it, and the run."""

import math

import numpy as np

from labfit_sim import circuit_kernel, filters, kernel, structure
from labfit_sim.hidden import Truth
from labfit_sim.kernel import Floats

CHUNK_CELLS, CHUNK_SAMPLES, BLOCK_CELLS = 16, 8, 2048  # what the matrix products and the cache like


def cells_per_sample(truth: Truth, rate: float, swing: float) -> int:
    """Enough for the filters, and for the fringes that the drive sweeps in a step of ±`swing` Vπ.

    The factors were fitted to keep the error under 0.002 rms when every node makes such a step.
    """
    s = truth.structure
    assert s
    driver = s.driver / (truth.response_time * rate)
    detector = max(abs(pole) for pole in truth.detector.poles) / rate
    parts = (3 + 0.8 * driver + 3.2 * detector) * math.sqrt((swing + 2) / 6)
    least = 4 + 3.5 * swing + 2 * detector if s.slew else 4  # the corners of a slew need more
    return min(2 * math.ceil(max(parts, least) / 2), 128)


def free_running(
    truth: Truth, weights: Floats, a: float, phase: float, power: float, x: float
) -> float:
    """Where the idle loop's map leads from `x`: to a fixed point, or onto an oscillation."""
    s = truth.structure
    assert s
    a, gain = a + float(weights @ truth.pedestals), float(weights.sum())
    for _ in range(100):
        drive = 0 if s.ac_coupling else a + gain * x
        if s.saturation:
            drive = s.saturation * math.tanh(drive / s.saturation)
        drive += s.thermal * min(1, (drive / math.pi) ** 2)
        x = (1 + s.echo) * power * math.sin(drive + phase)
    return x


def solve(
    truth: Truth,
    channels: kernel.Channels,
    rate: float,
    phase: float,
    power: float,
    rng: np.random.Generator,
    start: float,
    step: float,
    out: Floats,
) -> None:
    """Fill `out` with what the oscilloscope sees of x, at `start + step * i` samples."""
    s = truth.structure
    assert s
    arms = len(truth.nulls)
    direct = np.split(channels.values, channels.starts[1:-1])[: len(channels.idle) - arms]
    parts = cells_per_sample(truth, rate, sum(map(np.ptp, direct)) / (2 * truth.v_pi))
    cell = 1 / (rate * parts)
    delays = np.maximum(np.array(truth.delays, float) * rate, 2)
    longest = int(min(BLOCK_CELLS / parts, delays.min(initial=math.inf) - 1))
    samples = min(CHUNK_SAMPLES, longest)
    chunks, width = longest // samples, math.gcd(CHUNK_CELLS, samples * parts)

    def smooth(analogue: structure.Analogue) -> filters.Filter:
        return filters.of_smooth(analogue, cell, width, samples * parts * chunks // width)

    nulls = np.array(truth.nulls, np.float32)
    per_volt = 1 / (3 * truth.volts_per_weight)
    shares = [1.0] * len(direct) + [s.leak] * arms
    radians = np.array(shares, np.float32) * np.float32(math.pi / truth.v_pi)
    weights = idle = np.array(truth.gains, np.float32) * (3 if arms else 1)
    if arms:
        idle = weights * np.sin(per_volt * channels.idle[-arms:] + nulls)
    a = float(radians @ channels.idle)
    circuit = circuit_kernel.Circuit(
        parts=parts,
        block=samples * chunks,
        radians=radians,
        delays=delays * parts,
        weights=weights,
        per_volt=per_volt,
        nulls=nulls,
        pedestals=np.array(truth.pedestals, np.float32),
        feedback=smooth(truth.feedback),
        slew=s.slew * 1e6 * cell,
        corner=s.driver / truth.response_time * cell,
        driver=smooth(structure.high_pass(s.ac_coupling) if s.slew else truth.driver),
        saturation=float(s.saturation),
        heating=smooth(structure.low_pass(-1 / structure.THERMAL_TIME)),
        thermal=float(s.thermal),
        phase=float(phase),
        power=float(power),
        detector=smooth(truth.detector),
        echo=float(s.echo),
        echo_delay=s.echo_delay / cell,
        x=free_running(truth, idle, a, phase, power, rng.uniform(-1, 1)),
    )
    outputs = filters.stack(
        [filters.of_steps(f, cell, parts, samples, chunks) for f in truth.outputs]
    )
    # A few round trips shape the edges of an oscillation, and the trigger falls anywhere in it.
    lead = 0 if arms else rng.uniform(4, 8) * delays.max(initial=0)
    first = math.floor(min(start, 0) - lead) - 2
    start, step = (start - first) * parts, step * parts
    hold = max(1, round(kernel.NOISE_TIME / cell))
    draws = kernel.draws(rng, (start + step * len(out) + 2 * BLOCK_CELLS) / hold)
    noise = kernel.Noise(kernel.levels(truth.noise), draws, 1 / hold)
    circuit_kernel.integrate(circuit, outputs, channels, noise, first, start, step, out)
    kernel.add_noise(kernel.levels(s.scope_noise), kernel.draws(rng, len(out)), out)

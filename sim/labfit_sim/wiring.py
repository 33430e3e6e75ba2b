"""How a simulated bench is cabled, and the rig file that says so."""

from collections.abc import Sequence

from labfit.rig.settings import (
    BiasSettings,
    Channel,
    Connection,
    LaserSettings,
    RigSettings,
    ScopeSettings,
)
from labfit_sim import hidden
from labfit_sim.optics import Optics


def cables(bench: Optics, outputs: int) -> list[dict[int, str]]:
    """For each generator with this many outputs, the channel that each output drives."""
    names = bench.channels
    return [dict(enumerate(names[i : i + outputs], 1)) for i in range(0, len(names), outputs)]


def describe(
    name: str,
    bench: Optics,
    peak: float,
    generators: Sequence[tuple[str, dict[int, str]]],
    scope: str,
    bias: str,
    laser: str,
) -> RigSettings:
    """What an operator would know of the bench, given each instrument's address."""
    v_pi, volts_per_weight = hidden.nominal_volts(peak)
    units = {f"awg{i}": unit for i, unit in enumerate(generators, 1)}
    truth, limits = bench.truth, dict.fromkeys(bench.channels, peak)
    if truth.structure:
        limits["J"] = limits["b"] = min(float(f"{truth.structure.drive * truth.v_pi:.4g}"), peak)
    source = BiasSettings(address=bias, min=0, max=2 * hidden.BIAS_START, start=hidden.BIAS_START)
    return RigSettings(
        name=name,
        simulated=True,
        v_pi=v_pi,
        loop=bench.nominal,
        generators={unit: Connection(address=address) for unit, (address, _) in units.items()},
        scope=ScopeSettings(address=scope),
        bias=source if bench.has_bias else None,
        laser=LaserSettings(address=laser, current=hidden.LASER_CURRENT, max_current=0.1),
        channels={
            channel: Channel(
                generator=unit,
                output=output,
                load=50,
                min=-limits[channel],
                max=limits[channel],
                volts_per_weight=volts_per_weight,
            )
            for unit, (_, outputs) in units.items()
            for output, channel in outputs.items()
        },
    )

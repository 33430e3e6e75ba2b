"""One shot: signals become volts, the bench fires, and the probe frames vouch for the record."""

import math
import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from weakref import WeakKeyDictionary

from labfit.model.loop import LoopModel
from labfit.model.signals import Signals
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.events import Layout, Purpose, Reading, Shot
from labfit.rig.frames import frame_samples, plan
from labfit.rig.limits import Waveform
from labfit.settings import si
from labfit.shots.clocks import Clocks
from labfit.shots.locating import Response
from labfit.shots.ports import Ports
from labfit.shots.probes import Probes
from labfit.shots.transfer import Transfer

ROUGH_MARGIN = 0.3  # nominal values fit a rig loosely, so a channel is blamed less readily

_codes: WeakKeyDictionary[Bench, Iterator[int]] = WeakKeyDictionary()


def next_code(bench: Bench) -> int:
    """A code that this bench has not played. Simulated runs repeat, so theirs count from 1."""
    if bench not in _codes:
        _codes[bench] = count(1 if bench.simulated else secrets.randbits(30))
    return next(_codes[bench])


class Player:
    """Plays signals through `transfer`, whose phase, power and offset may `follow` the probes.

    `margin` is that of `Probes.check`.
    """

    def __init__(
        self, bench: Bench, transfer: Transfer, follow: bool = True, margin: float = 0.8
    ) -> None:
        self.bench, self.transfer, self.follow, self.margin = bench, transfer, follow, margin
        self.ports, self.clocks = Ports.of(bench), Clocks()
        self.played: dict[str, Waveform] = {}  # in the last shot
        self.played_through = transfer

    @property
    def model(self) -> LoopModel:
        return self.transfer.model(self.ports, self.bench.bias)

    def layout(self, signals: Signals) -> Layout:
        rate = self.bench.settings.loop.sample_rate
        if not math.isclose(signals.clock.cell * rate, 1, rel_tol=1e-6):
            raise RigError(
                f"The network's cells last {si(signals.clock.cell, 's')}, but the generators run "
                f"at {si(rate, 'S/s')}. Make a node last a whole number of samples."
            )
        periodic = bool(signals.layer_of_cycle()[0] >= 0)
        return plan(signals.clock, periodic, signals.batch, self.model, self.transfer.skew)

    def room(self, signals: Signals) -> int:
        """How many of these frames one shot can hold."""
        layout, capacity = self.layout(signals), self.bench.capacity
        frame = frame_samples(signals.clock, layout)
        if (room := capacity // frame - layout.probes) >= signals.batch:
            return signals.batch
        if signals.batch == 1:
            raise RigError(
                f"One example with its probes needs {(layout.probes + 1) * frame:,} samples, but "
                f"the instruments hold {capacity:,}. Use fewer cycles or nodes, or a lower "
                "loop.sample_rate."
            )
        # Fewer frames may be laid out otherwise, so ask again.
        return self.room(replace(signals, J=signals.J[..., : max(room, 1)]))

    def attempt(self, signals: Signals, purpose: Purpose) -> Shot:
        """Fire once. Call it inside `Bench.retry`: a record that is not right raises BadTrace."""
        bench, old = self.bench, self.transfer
        self.played_through = old
        layout, bias = replace(self.layout(signals), code=next_code(bench)), bench.bias
        model, self.played = self.model, old.waveforms(self.ports, signals, layout, bias)
        raw = bench.shoot(self.played)

        def read() -> tuple[Probes, Response]:
            probes = Probes(self.clocks.corrected(raw), signals, layout, model)
            return probes, probes.read(old.gain * old.power, old.offset)

        probes, seen = read()
        if self.clocks.compare(probes.trace, signals, layout, model, seen.latency):
            probes, seen = read()
        residual, phase = probes.check(seen, self.margin), old.phase + seen.phase
        if self.follow:
            self.transfer = replace(
                old, phase=phase, power=seen.gain / old.gain, offset=seen.offset
            )
        gain, offset = old.gain * self.transfer.power, self.transfer.offset
        reading = Reading(seen.latency, gain, offset, phase, seen.phase, residual)
        return Shot(purpose, signals, layout, probes.trace, reading)

    def play(self, signals: Signals, purpose: Purpose) -> Shot:
        return self.bench.retry(lambda: self.attempt(signals, purpose))

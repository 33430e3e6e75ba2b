"""Faults that wait for their moment, and a count of those that came about."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

TIME_OUT, LATE_REPLY, DROPPED = "time-out", "late-reply", "dropped-connection"
TRUNCATED, MISSED_TRIGGER = "truncated-block", "missed-trigger"
POWER_CYCLE, STALE = "power-cycle", "stale-record"
# Someone presses an output off, a protection trips, or someone turns a knob.
PRESS, TRIP, KNOB = "front-panel-off", "trip", "changed-set-point"
MEDDLING = (PRESS, TRIP, KNOB)
SERIAL_KINDS = (TIME_OUT, LATE_REPLY, POWER_CYCLE)
NETWORK_KINDS = (*SERIAL_KINDS, DROPPED, TRUNCATED, MISSED_TRIGGER)
KINDS = (*NETWORK_KINDS, STALE)
SUPPLIES = ("laser", "bias")

# The most chances that a random fault lets pass, so that it lands anywhere in a shot's dialogue.
PATIENCE = {TIME_OUT: 8, LATE_REPLY: 8, DROPPED: 16, POWER_CYCLE: 16}


@dataclass
class Pending:
    kind: str
    instrument: str
    chances: int = 0


class Faults:
    """`rate` is the chance that a burst is followed by a fault that a repeated shot overcomes."""

    def __init__(self, rate: float, seed: int) -> None:
        self.rate = rate
        self.happened: Counter[str] = Counter()
        self.pending: list[Pending] = []
        self.random = random.Random(seed)

    def draw(self, prone: Mapping[str, tuple[str, ...]]) -> None:
        """Perhaps plan a fault, given the kinds that each instrument can have."""
        if self.random.random() < self.rate:
            kind = self.random.choice(KINDS)
            names = [name for name, kinds in prone.items() if kind in kinds]
            name = self.random.choice(
                [n for n in names if kind != POWER_CYCLE or n not in SUPPLIES]
            )
            # One at a time, or faults would pile up on an instrument that is seldom spoken to.
            self.pending = [f for f in self.pending if f.instrument != name or f.kind in MEDDLING]
            chances = 0 if name in SUPPLIES else PATIENCE.get(kind, 0)
            self.pending.append(Pending(kind, name, self.random.randint(0, chances)))

    def strikes(self, kind: str, instrument: str) -> bool:
        """Offer a chance for a fault. If one takes it, the caller must bring it about."""
        for fault in self.pending:
            if (fault.kind, fault.instrument) == (kind, instrument):
                fault.chances -= 1
                if fault.chances >= 0:
                    return False
                self.pending.remove(fault)
                self.happened[kind] += 1
                return True
        return False

"""What SCPI generators share: outputs that any thread can turn off, and that then stay off."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress
from typing import ClassVar

import numpy as np

from labfit.rig.errors import Fault, RigError, SafetyStop
from labfit.rig.protocols import Record
from labfit.rig.settings import Connection
from labfit_drivers.scpi import Scpi, Value, agrees
from labfit_drivers.visa import Link

BUSY = 0.05  # seconds to wait for the link before `off` opens another


def same(one: Record | None, other: Record) -> bool:
    return (
        one is not None
        and (one.offset, one.peak, one.load, one.repeats)
        == (other.offset, other.peak, other.load, other.repeats)
        and np.array_equal(one.codes, other.codes)
    )


class ScpiGenerator(Scpi):
    role: ClassVar[str] = "generator"
    _offs = 0

    @property
    def outputs(self) -> range:
        """The last digit of each supported model is its number of outputs."""
        digits = [int(character) for character in self.model if character.isdigit()]
        return range(1, max(digits[-1] if digits else 1, 1) + 1)

    def prepare(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        """Upload and set everything, short of turning outputs on."""
        raise NotImplementedError

    def turn_on(self, outputs: Iterable[int]) -> None:
        self.apply({f"OUTP{n}": True for n in outputs})

    def rehearse(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        if max(records) not in self.outputs:
            raise self.fault(f"has no output {max(records)}. Correct the rig file", RigError)
        try:
            self.prepare(records, sample_rate, leads)
        except BaseException:
            self.forget()
            raise

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        offs = self._offs
        self.rehearse(records, sample_rate, leads)
        try:
            with self.link.lock:
                if offs == self._offs:  # or `off` came during the upload, and must hold
                    self.turn_on(records)
        except BaseException:
            self.forget()
            raise

    def is_on(self) -> bool:
        return self._any_on(self.link)

    def off(self) -> None:
        self._offs += 1
        if self.link.lock.acquire(timeout=BUSY):
            try:
                with suppress(Fault):
                    return self._off(self.link)
            finally:
                self.link.lock.release()
        with closing(Link(self.connection)) as spare:
            self.open(spare)
            return self._off(spare)

    def _off(self, link: Link) -> None:
        link.write(";".join(f":OUTP{n} OFF" for n in self.outputs))
        if self._any_on(link):
            raise self.fault("did not turn its outputs off")

    def _any_on(self, link: Link) -> bool:
        replies = link.ask(";".join(f":OUTP{n}?" for n in self.outputs)).split(";")
        return not all(agrees(reply, False) for reply in replies)


class WatchedGenerator(ScpiGenerator):
    """Tells an output that someone turned off from one that went off with the power.

    Each message that switches outputs also notes those that are on in the instrument's event mask,
    `*ESE`. The note outlives a lost connection, but IEEE 488.2 has it cleared at power-on.
    `prepare` must turn outputs off through `cut` alone, and keep their settings in `levels`.
    """

    def __init__(self, connection: Connection) -> None:
        self._lit: set[int] = set()  # what LabFit may have turned on, and not off
        super().__init__(connection)

    def forget(self) -> None:
        self.levels: dict[int, dict[str, Value]] = {}

    def inspect(self) -> list[str]:
        return []

    def verify(self) -> bool:
        self._require_lit()
        levels = {key: value for each in self.levels.values() for key, value in each.items()}
        if self._lit and levels and (wrong := self.differences(levels)):
            raise self.fault(f"was changed during the shot: {wrong}")
        return bool(self._lit)

    def rehearse(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        self._require_lit()
        super().rehearse(records, sample_rate, leads)

    def cut(self, outputs: Collection[int]) -> None:
        """Turn outputs off, in the message that asks whether someone else already has."""
        left = self._lit.difference(outputs)
        self._require_lit(*(f"OUTP{n} OFF" for n in outputs), _note(left))
        self._lit &= left

    def turn_on(self, outputs: Iterable[int]) -> None:
        if dark := sorted(set(outputs) - self._lit):
            self._lit.update(dark)
            self.send(_note(self._lit), *(f"OUTP{n} ON" for n in dark))
            self.apply({}, also={f"OUTP{n}": True for n in dark})

    def _off(self, link: Link) -> None:
        self._lit = set()
        link.write(_note(set()))
        super()._off(link)

    def _require_lit(self, *then: str) -> None:
        if not (lit := sorted(self._lit)):
            self.send(*then)
            return
        message = self._messages(["*ESE?", *(f"OUTP{n}?" for n in lit), *then])[0]
        mask, *states = (reply := self.link.ask(message)).split(";")
        if len(states) != len(lit) or not mask.strip("+ ").isdigit():
            raise self.fault(f"answered *ESE? with {reply!a:.60}")
        noted = {n: state for n, state in zip(lit, states, strict=True) if int(mask) >> n - 1 & 1}
        if dark := [n for n, state in noted.items() if not agrees(state, True)]:
            raise self.fault(
                f"has output {dark[0]} off, and LabFit did not turn it off", SafetyStop
            )
        self._lit &= noted.keys()
        if len(noted) < len(lit) and self.levels:
            raise self.fault("lost power")


def _note(outputs: set[int]) -> str:
    return f"*ESE {sum(1 << n - 1 for n in outputs)}"

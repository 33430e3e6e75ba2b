"""What SCPI generators share: outputs that any thread can turn off, and that then stay off."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import ClassVar

import numpy as np

from labfit.rig.errors import Fault, RigError
from labfit.rig.protocols import Record
from labfit_drivers.scpi import Scpi, agrees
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

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        if max(records) not in self.outputs:
            raise self.fault(f"has no output {max(records)}. Correct the rig file", RigError)
        offs = self._offs
        try:
            self.prepare(records, sample_rate, leads)
            with self.link.lock:
                if offs == self._offs:  # or `off` came during the upload, and must hold
                    self.apply({f"OUTP{n}": True for n in records})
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

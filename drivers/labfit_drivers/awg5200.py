"""Tektronix AWG5200 generators. Marker 1 of the lowest output in use is the trigger output."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from labfit.rig.errors import RigError, SafetyStop
from labfit.rig.protocols import FULL_SCALE, Record, load_factor
from labfit_drivers.generator import WatchedGenerator, same
from labfit_drivers.scpi import Near, Value, spell

MIN_AMPLITUDE = 0.025
MAX_BLOCK = 200_000_000  # samples: a block's length has at most nine digits
TRIGGER_PULSE = 1e-6
MARKER_1 = 1 << 7
WAITING = 1


class Awg5200(WatchedGenerator):
    models = r"TEKTRONIX,AWG520[248],"
    peak = 0.375

    def forget(self) -> None:
        super().forget()
        self._role: tuple[float, bool] | None = None
        self._held: dict[int, Record] = {}
        self._lengths: dict[int, int] = {}

    @cached_property
    def memory(self) -> int:
        return min(int(self.number("WLIS:WAV:LMAX?")), MAX_BLOCK)

    def inspect(self) -> list[str]:
        if self.differences({"OUTP:OFF": False}):
            cause = "has All Outputs Off pressed, which only an operator may release"
            raise self.fault(cause, SafetyStop)
        return []

    def verify(self) -> bool:
        self.inspect()
        return super().verify()

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        super().load(records, sample_rate, leads)
        if self.is_on():
            self.send("AWGC:RUN")
            self.finish()
            self.poll(lambda: self.number("AWGC:RST?") == WAITING, "did not wait for a trigger")

    def prepare(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        self.send("AWGC:STOP")
        self.finish()
        if self._role != (sample_rate, leads):
            self._set_up(sample_rate, leads)
        every: dict[str, Value] = {}
        for n, record in records.items():
            marks = leads and n == min(records)
            half = record.peak / load_factor(record.load)
            amplitude = max(np.ceil(2000 * half - 1e-6) / 1000, MIN_AMPLITUDE)
            name = f'"labfit{n}"'
            settings: dict[str, Value] = {
                f"OUTP{n}:PATH": "DCHB",  # an amplified path would give other volts
                f"SOUR{n}:DMOD": "NRZ",
                f"SOUR{n}:DDR": False,
                f"SOUR{n}:SKEW": 0,
                f"SOUR{n}:DAC:RES": 15 if marks else 16,
                f"SOUR{n}:VOLT": Near(amplitude, 1e-4),
                f"SOUR{n}:VOLT:OFFS": Near(record.offset / load_factor(record.load), 1e-3),
                f"SOUR{n}:RMOD": "TRIG",
                f"SOUR{n}:TINP": "ATR",
                f"OUTP{n}:WVAL:ANAL:STAT": "FIRS",
            }
            if marks:  # whatever state it rests in, the marker must rise with the first sample
                settings |= {
                    f"SOUR{n}:MARK1:VOLT:LOW": Near(0, 0.01),
                    f"SOUR{n}:MARK1:VOLT:HIGH": Near(1, 0.01),
                    f"SOUR{n}:MARK1:DEL": 0,
                    f"OUTP{n}:WVAL:MARK1": "LOW",
                    f"OUTP{n}:SVAL:MARK1": "LOW",
                }
            assigned = {f"SOUR{n}:CASS": name}
            if not same(self._held.get(n), record) or self.differences(settings | assigned):
                pulse = round(TRIGGER_PULSE * sample_rate) + 1 if marks else 0
                self._upload(n, name, record, 2 * half / amplitude, pulse)
                self.send(f"SOUR{n}:CASS:WAV {name}")
                self.apply(settings, also=assigned)
                self._held[n] = record
            every |= settings
            self.levels[n] = {key: settings[key] for key in (f"SOUR{n}:VOLT", f"SOUR{n}:VOLT:OFFS")}
        if wrong := self.differences(every):
            cause = f"changed one output along with another: {wrong}"
            raise self.fault(f"{cause}. Turn its channel coupling off", RigError)

    def fire(self) -> None:
        self.send("TRIG:IMM ATR")

    def _set_up(self, sample_rate: float, leads: bool) -> None:
        # No *RST: it would delete the operator's own waveforms. So all else is set one by one.
        self.forget()
        self.cut(self.outputs)
        self.send("*CLS")
        self._settle("INST:MODE", "AWG")
        self._settle("SYNC:ENAB", False)
        self._settle("CLOC:SOUR", "INT" if leads else "EFIX")
        # A waveform on a spare output would run too, and keep the unit from waiting for a trigger.
        self.send(*(f"SOUR{n}:CASS:CLE" for n in self.outputs))
        if not leads:
            self.send("TRIG:LEV 0.5,ATR", "TRIG:SLOP POS,ATR", "TRIG:IMP 50,ATR")
        self.send(f"CLOC:SRAT {sample_rate:.12g}")
        self.finish()
        if wrong := self.differences({"CLOC:SRAT": sample_rate}):
            raise self.fault(f"cannot play at loop.sample_rate: {wrong}")
        self._shortest = int(self.number("WLIS:WAV:LMIN?"))
        self._granule = int(self.number("WLIS:WAV:GRAN?"))
        self._role = sample_rate, leads

    def _settle(self, header: str, value: Value) -> None:
        """For a setting that takes long to change, and overlaps the commands after it."""
        if self.differences({header: value}):
            self.send(f"{header} {spell(value)}")
            self.finish()
            self.apply({}, also={header: value})

    def _upload(self, n: int, name: str, record: Record, scale: float, pulse: int) -> None:
        # Repeating a record takes the sequencer, which is an option, so it is written out.
        values = np.tile(record.codes * np.float32(scale / FULL_SCALE), record.repeats).clip(-1, 1)
        length = -(-max(len(values), self._shortest) // self._granule) * self._granule
        if self._lengths.get(n) != length:
            self.require_no_errors()
            self.cut([n])
            self.send(f"WLIS:WAV:DEL {name}")
            self.errors()  # it complains if there was none
            self.send(f"WLIS:WAV:NEW {name},{length},REAL")
            self._lengths[n] = length
        values = np.pad(values, (0, length - len(values)), "edge").astype("<f4")
        self.link.write(f"WLIS:WAV:DATA {name},0,{length},", values.tobytes())
        if pulse:
            markers = np.zeros(length, np.uint8)
            markers[: min(pulse, length // 2)] = MARKER_1
            self.link.write(f"WLIS:WAV:MARK:DATA {name},0,{length},", markers.tobytes())
        self.finish()

"""Keysight 33500B and 33600A Trueform generators."""

import zlib
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from labfit.rig.protocols import FULL_SCALE, Record, load_factor
from labfit_drivers.generator import WatchedGenerator, same
from labfit_drivers.scpi import Near, Value

MIN_POINTS = 32
MIN_AMPLITUDE = 1e-3
LEAST_MEMORY = 1_000_000
RESOLUTION = 1.1e-3  # volts: amplitude and offset are held to four digits
CLEARANCE = 1e-4  # of a limit, so that the instrument's own rounding does not reach it


def allowed(record: Record) -> tuple[float, float]:
    """The channel's range, which is the record's full scale, in volts into 50 ohms."""
    factor = load_factor(record.load)
    return (record.offset - record.peak) / factor, (record.offset + record.peak) / factor


def full_span(record: Record) -> tuple[NDArray[np.int16], float, float]:
    """Codes that span the converter exactly, with their amplitude and offset into 50 ohms.

    VOLT may refer to the converter's span or to the data's own. Here the two are the same.
    """
    least, most = int(record.codes.min()), int(record.codes.max())
    volts_per_code = record.peak / FULL_SCALE / load_factor(record.load)
    middle, span = (most + least) / 2, max(most - least, MIN_AMPLITUDE / volts_per_code)
    codes = np.rint((record.codes - np.float32(middle)) * np.float32(2 * FULL_SCALE / span))
    offset = record.offset / load_factor(record.load) + middle * volts_per_code
    low, high = allowed(record)
    room = CLEARANCE * max(-low, high)
    amplitude = max(min(span * volts_per_code, high - low - 2 * room), MIN_AMPLITUDE)
    offset = min(max(offset, low + room + amplitude / 2), high - room - amplitude / 2)
    return codes.astype("<i2"), amplitude, offset


class Trueform(WatchedGenerator):
    models = r"(Agilent|Keysight)[^,]*,33[56][12][12][AB],"
    peak = 5.0

    def forget(self) -> None:
        super().forget()
        self._leads: bool | None = None
        self._held: dict[int, tuple[Record, dict[str, Value]]] = {}

    @cached_property
    def memory(self) -> int:
        if self.is_on():  # clearing would change what a live output plays
            return max(int(self.number("SOUR1:DATA:VOL:FREE?")), LEAST_MEMORY)
        self.send("SOUR1:DATA:VOL:CLE")
        return int(self.number("SOUR1:DATA:VOL:FREE?"))

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        super().load(records, sample_rate, leads)
        if not leads:
            self._arm("refused to wait for a trigger")

    def confirm_played(self) -> None:
        # A follower is armed for one trigger, and refuses to be armed while it still waits for it.
        if not self._leads:
            self._arm("missed its trigger. Check the cable from the leader's Ext Trig")

    def _arm(self, failure: str) -> None:
        self.send(*(f"INIT{n}" for n in self._held))
        if self.errors():
            raise self.fault(failure)

    def prepare(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        self.send("ABOR")  # or *OPC? would wait for a trigger
        if leads != self._leads:
            self._set_up(leads, min(records))
        for n, record in records.items():
            if not self._holds(n, record, sample_rate):
                self._upload(n, record, sample_rate)

    def fire(self) -> None:
        self.send("*TRG")

    def _set_up(self, leads: bool, first: int) -> None:
        self.cut(self.outputs)
        self.reset()  # of modulation, polarity, units and tracking, which all change the volts
        self._held.clear()
        self.apply({"ROSC:SOUR:AUTO": True, "OUTP:TRIG": False})
        if leads:
            self.apply(
                {f"TRIG{first}:SOUR": "BUS", "OUTP:TRIG:SOUR": f"CH{first}", "OUTP:TRIG": True}
            )
        elif self.differences({"ROSC:SOUR:CURR": "EXT"}):
            raise self.fault("has no shared clock. Cable the leader's 10 MHz Out to its 10 MHz In")
        self._leads = leads

    def _holds(self, n: int, record: Record, sample_rate: float) -> bool:
        """Whether the output still plays this record. The name that is read back is its hash."""
        held, settings = self._held.get(n, (None, {}))
        rate = {f"SOUR{n}:FUNC:ARB:SRAT": sample_rate}
        return same(held, record) and not self.differences({**settings, **rate})

    def _upload(self, n: int, record: Record, sample_rate: float) -> None:
        codes, amplitude, offset = full_span(record)
        low, high = allowed(record)
        repeats, source = record.repeats, f"SOUR{n}"
        if len(codes) < MIN_POINTS:
            codes, repeats = np.tile(codes, repeats), 1
            codes = np.pad(codes, (0, max(MIN_POINTS - len(codes), 0)), "edge")
        data = codes.tobytes()
        name = f"LF{zlib.crc32(data):08X}"
        # Loading can make a live output jump. A name that is in use would keep its old data.
        self.cut([n])
        # Its limits are off while the output is: they would forbid the steps between two levels.
        self.send(f"{source}:VOLT:LIM:STAT OFF", "FORM:BORD SWAP", f"{source}:DATA:VOL:CLE")
        self.link.write(f"{source}:DATA:ARB:DAC {name},", data)
        self.finish()
        self.send(f"{source}:VOLT:OFFS 0")  # the old offset could forbid the new amplitude
        settings: dict[str, Value] = {
            f"OUTP{n}:LOAD": 50,
            f"{source}:FUNC:ARB": name,
            f"{source}:FUNC": "ARB",
            f"{source}:FUNC:ARB:FILT": "STEP",
            f"{source}:FUNC:ARB:SRAT": sample_rate,
            f"{source}:VOLT": Near(amplitude, RESOLUTION),
            f"{source}:VOLT:OFFS": Near(offset, RESOLUTION),
            f"{source}:VOLT:LIM:HIGH": Near(high, RESOLUTION),
            f"{source}:VOLT:LIM:LOW": Near(low, RESOLUTION),
            f"{source}:VOLT:LIM:STAT": True,
            f"{source}:BURS:MODE": "TRIG",
            f"{source}:BURS:NCYC": repeats,
            f"{source}:BURS:PHAS": 0,
            f"TRIG{n}:SOUR": "BUS" if self._leads else "EXT",
            f"TRIG{n}:SLOP": "POS",
            f"INIT{n}:CONT": bool(self._leads),
            f"{source}:BURS:STAT": True,
        }
        self.apply(settings)
        self._held[n] = record, settings
        self.levels[n] = {key: value for key, value in settings.items() if ":VOLT" in key}

"""Rigol DHO800, DHO900, DHO1000 and DS1000Z oscilloscopes."""

import math
from itertools import takewhile
from typing import ClassVar

import numpy as np

from labfit.rig.errors import BadTrace
from labfit.rig.protocols import Trace
from labfit_drivers.scope import MARGIN, ScpiScope, ladder
from labfit_drivers.scpi import Near, Value

CHUNK = 250_000  # points that one :WAV:DATA? may carry
RAW = 2  # the preamble's type


class Rigol(ScpiScope):
    joins_commands = False
    columns: ClassVar[int]  # horizontal divisions
    fastest: ClassVar[float]  # with two inputs on
    word: ClassVar[str]

    @property
    def depths(self) -> dict[int, str]:
        """Memory depths, ascending, with their spelling."""
        raise NotImplementedError

    @property
    def memory(self) -> int:
        return max(self.depths)

    def longest_span(self, min_rate: float) -> float:
        # The rate is chosen by the scope, and the record may span two screens.
        limit = self.memory / min_rate / (2 * self.columns)
        scale = max(takewhile(lambda scale: scale <= limit, ladder(limit / 10)))
        return scale * self.columns / MARGIN if min_rate <= self.fastest else 0

    def set_up(self) -> None:
        self.require_high_impedance()
        channel = f":CHAN{self.channel}"
        settings: dict[str, Value] = {
            f"{channel}:DISP": True,
            f"{channel}:PROB": 1,
            f"{channel}:VERN": True,
        }
        source = "EXT" if self.trigger == "external" else f"CHAN{self.trigger}"
        if self.trigger != "external":
            settings |= {
                f":{source}:DISP": True,
                f":{source}:PROB": 1,
                f":{source}:SCAL": self.trigger_scale(),
            }
        settings.setdefault(":CHAN1:DISP", False)
        settings |= {
            ":TRIG:EDGE:SOUR": source,
            ":TRIG:EDGE:SLOP": "POS",
            ":TRIG:EDGE:LEV": Near(self.settings.trigger_level, 0.05),
            ":WAV:SOUR": f"CHAN{self.channel}",
            ":WAV:FORM": self.word,
        }
        self.apply(settings)

    def set_timebase(self, span: float, min_rate: float) -> None:
        scale = next(ladder(span * MARGIN / self.columns))
        screen = self._screen = scale * self.columns
        self.send(":RUN")  # the depth can be set only while running
        self.apply({":TIM:SCAL": scale, ":TIM:OFFS": Near(0.49 * screen, screen / 200)})
        for depth, spelling in self.depths.items():
            if depth >= screen * min_rate:
                self.send(f":ACQ:MDEP {spelling}")
                if self.number(":ACQ:SRAT?") >= min_rate:
                    break
        self.require_no_errors()

    def set_range(self, scale: Near, middle: Near) -> None:
        offset = Near(-middle.value, middle.within)
        self.apply({f":CHAN{self.channel}:SCAL": scale, f":CHAN{self.channel}:OFFS": offset})

    def start(self) -> None:
        self.send(":STOP")
        self.poll(self.finished, "did not stop")
        self.send(":SING")
        # Nothing latches, so only a STOP that follows a WAIT means a new record.
        # Before it waits, it records what precedes the trigger, which can be half a screen.
        failure = "did not wait for a trigger"
        self.poll(lambda: self.link.ask(":TRIG:STAT?") == "WAIT", failure, extra=self._screen)

    def finished(self) -> bool:
        return self.link.ask(":TRIG:STAT?") == "STOP"

    def fetch(self, span: float) -> Trace:
        self.send(":WAV:MODE NORM", ":WAV:MODE RAW", ":WAV:STAR 1")  # or it keeps the old depth
        _, kind, _, _, step, start, _, gain, origin, zero = self.preamble()
        if kind != RAW or not (step > 0 and start <= span):
            raise self.fault("sent the preamble of no raw record", BadTrace)
        # The preamble's own count is that of the last chunk.
        points = min(int(self.number(":ACQ:MDEP?")), math.ceil((span - start) / step) + 1)
        chunks = []
        for first in range(0, max(points, 1), CHUNK):
            last = min(first + CHUNK, points)
            self.send(f":WAV:STAR {first + 1}", f":WAV:STOP {last}")
            chunks.append(self.codes(":WAV:DATA?", last - first))
        codes = np.concatenate(chunks)
        # No clip code is documented. A 12-bit converter may saturate 16 codes short of the end.
        top = np.iinfo(self.code_type).max
        edge = top >> 12
        clipped = bool(codes.min() <= edge or codes.max() >= top - edge)
        return Trace(codes, gain, -(origin + zero) * gain, start, step, clipped)


class Dho(Rigol):
    models = r"RIGOL[^,]*,DHO(8\d\d|9\d\d|1\d\d\d)"
    code_type = np.dtype("<u2")
    columns, fastest, word = 10, 625e6, "WORD"

    def set_up(self) -> None:
        super().set_up()
        self.apply({":TIM:ROLL": False})  # or from 50 ms a division it rolls, with no trigger

    @property
    def depths(self) -> dict[int, str]:
        millions = (1, 10) if self.model.startswith("DHO1") else (1, 5, 10)
        return {n * 1000: f"{n}k" for n in (1, 10, 100)} | {n * 10**6: f"{n}M" for n in millions}


class Ds1000z(Rigol):
    models = r"RIGOL[^,]*,(DS|MSO)1\d\d\dZ"
    code_type = np.dtype("u1")
    columns, fastest, word = 12, 500e6, "BYTE"

    @property
    def depths(self) -> dict[int, str]:
        least = 12_000 if self.trigger == "external" else 6_000  # two inputs share the memory
        return {least * 10**n: str(least * 10**n) for n in range(4)}

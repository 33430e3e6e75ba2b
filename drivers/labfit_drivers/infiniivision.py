"""Keysight InfiniiVision X-Series oscilloscopes."""

import re

import numpy as np

from labfit.rig.errors import BadTrace
from labfit.rig.protocols import Trace
from labfit.rig.settings import ScopeSettings
from labfit_drivers.scope import MARGIN, ScpiScope, ladder
from labfit_drivers.scpi import Near, Value

RUNNING = 8  # in the operation status register
HOLE, CLIPPED_LOW, CLIPPED_HIGH = 0, 1, 255


class InfiniiVision(ScpiScope):
    models = r"(Agilent|Keysight)[^,]*,[DM]SO-?X ?[1-4]\d\d\d"
    code_type = np.dtype("u1")

    def __init__(self, connection: ScopeSettings) -> None:
        super().__init__(connection)
        large = re.search(r"3\d\d\d[TG]|4\d\d\d", self.model)
        self.memory, self._fastest = (4_000_000, 2.5e9) if large else (1_000_000, 1e9)
        self._has_50_ohms = not re.search(r"[12]\d\d\d", self.model)
        if re.search(r"2\d\d\d", self.model) and "MEMUP" not in self.link.ask("*OPT?"):
            self.memory = 100_000  # the rest is a licensed option
        if isinstance(self.trigger, int) and (self.trigger - 1) // 2 == (self.channel - 1) // 2:
            self.memory //= 2  # a pair of inputs shares its memory

    def longest_span(self, min_rate: float) -> float:
        # The scope picks its own rate, which may fill as little as half of the memory.
        return self.memory / 2 / min_rate / MARGIN if min_rate <= self._fastest else 0

    def set_up(self) -> None:
        if not self._has_50_ohms:
            self.require_high_impedance()
        channel = f":CHAN{self.channel}"
        source = "EXT" if self.trigger == "external" else f"CHAN{self.trigger}"
        for ratio in (f"{channel}:PROB", f":{source}:PROB"):
            self.send(f"{ratio} 1")  # a reset assumes a 10:1 probe
            if not self.errors():  # a probe that the input can sense keeps its true ratio
                self.apply({}, also={ratio: 1})
        settings: dict[str, Value] = {":CHAN1:DISP": False, f"{channel}:DISP": True}
        if self.trigger != "external":
            settings |= {f":{source}:DISP": True, f":{source}:SCAL": self.trigger_scale()}
        settings |= {
            f"{channel}:COUP": "DC",
            f"{channel}:IMP": "FIFT" if self.settings.load == 50 else "ONEM",
            ":TIM:MODE": "MAIN",
            ":TIM:REF": "LEFT",
            ":TRIG:MODE": "EDGE",
            ":TRIG:SWE": "NORM",
            ":TRIG:SOUR": source,
            ":TRIG:EDGE:SLOP": "POS",
            ":TRIG:LEV": Near(self.settings.trigger_level, 0.05),
            ":WAV:SOUR": f"CHAN{self.channel}",
            ":WAV:FORM": "BYTE",
            ":WAV:UNS": True,
        }
        self.apply(settings)

    def set_timebase(self, span: float, min_rate: float) -> None:
        screen = span * MARGIN
        # The left reference lies a tenth of the screen inside its edge.
        position = Near(0.09 * screen, screen / 200)
        self.apply({":TIM:RANG": Near(screen, screen / 100), ":TIM:POS": position})
        # The scope thins its record by a whole factor to at most this many points.
        self._points = next(ladder(max(2 * screen * min_rate, 1000)))

    def set_range(self, scale: Near, middle: Near) -> None:
        self.apply({f":CHAN{self.channel}:SCAL": scale, f":CHAN{self.channel}:OFFS": middle})

    def start(self) -> None:
        self.send(":STOP")
        self.finish()
        self.numbers(":AER?", ":TER?")  # reading clears what the last acquisition left
        self.send(":SING")
        self.poll(lambda: self.number(":AER?") == 1, "did not arm")

    def finished(self) -> bool:
        return not int(self.number(":OPER:COND?")) & RUNNING

    def fetch(self, span: float) -> Trace:
        if not self.number(":TER?"):
            raise self.fault("stopped without a trigger, so its record is stale", BadTrace)
        points = "MAX" if self._points >= self.memory else int(self._points)
        self.send(":WAV:POIN:MODE RAW", f":WAV:POIN {points}", ":WAV:POIN:MODE RAW")
        _, _, count, _, step, start, first, gain, offset, zero = self.preamble()
        codes = self.codes(":WAV:DATA?", count)
        if (least := codes.min()) == HOLE:
            raise self.fault("sent a record with holes", BadTrace)
        clipped = bool(least == CLIPPED_LOW or codes.max() == CLIPPED_HIGH)
        return Trace(codes, gain, offset - zero * gain, start - first * step, step, clipped)

"""Tektronix 4, 5 and 6 Series MSO oscilloscopes."""

import math
from itertools import islice

import numpy as np

from labfit.rig.protocols import Trace
from labfit_drivers.scope import MARGIN, ScpiScope, ladder
from labfit_drivers.scpi import Near, Value

RATES = (1.25, 2.5, 3.125, 6.25)  # in each decade
FASTEST = 6.25e9
SATURATED = 32512  # when sampling 8 bits; a little more at 12
ERROR_BITS = 0b111100  # of the event status register
PREAMBLE = [f"WFMO:{name}?" for name in ("NR_P", "XIN", "XZE", "PT_O", "YMU", "YOF", "YZE")]


class Mso(ScpiScope):
    models = r"TEKTRONIX,MSO[456]\d(B|LP)?,"
    divisions = 10
    code_type = np.dtype("<i2")
    memory = 31_250_000

    def longest_span(self, min_rate: float) -> float:
        return self.memory / next(ladder(min_rate, RATES)) / MARGIN if min_rate <= FASTEST else 0

    def reset(self) -> None:
        self.send("ACQ:STATE 0")  # or *OPC? would wait for a shot that is still armed
        super().reset()
        self.send("HEAD 0")

    def errors(self) -> list[str]:
        return [self.link.ask("ALLEV?")] if int(self.number("*ESR?")) & ERROR_BITS else []

    def set_up(self) -> None:
        channel, level = f"CH{self.channel}", Near(self.settings.trigger_level, 0.05)
        settings: dict[str, Value] = {
            "ACQ:STATE": 0,
            f"DISP:GLOB:{channel}:STATE": True,
            f"{channel}:PROBEF:EXTA": 1,
        }
        if self.trigger == "external":
            settings |= {"TRIG:A:EDGE:SOU": "AUX", "TRIG:AUXL": level}
        else:
            source = f"CH{self.trigger}"
            settings |= {
                f"DISP:GLOB:{source}:STATE": True,
                f"{source}:PROBEF:EXTA": 1,
                f"{source}:SCA": self.trigger_scale(),
                "TRIG:A:EDGE:SOU": source,
                f"TRIG:A:LEV:{source}": level,
            }
        settings |= {
            f"{channel}:TER": self.settings.load,
            "TRIG:A:TYP": "EDGE",
            "TRIG:A:MOD": "NORM",
            "TRIG:A:EDGE:SLO": "RIS",
            "ACQ:STOPA": "SEQ",
            "HOR:MODE": "MAN",
            "HOR:DEL:MOD": False,
            "DAT:SOU": channel,
            "DAT:ENC": "SRI",
            "DAT:WID": 2,
            "DAT:STAR": 1,
        }
        self.apply(settings)

    def set_timebase(self, span: float, min_rate: float) -> None:
        for wanted in islice(ladder(min_rate, RATES), len(RATES)):
            self.send(f"HOR:MODE:SAMPLER {wanted:.12g}")
            if (rate := self.number("HOR:MODE:SAMPLER?")) >= min_rate:
                break
        points = max(math.ceil(span * rate * MARGIN), 1000)
        self.apply({"HOR:MODE:RECO": Near(points, points / 100), "HOR:POS": Near(1, 0.5)})
        self.apply({"DAT:STOP": self.number("HOR:MODE:RECO?")})  # it does not follow by itself

    def set_range(self, scale: Near, middle: Near) -> None:
        self.apply({f"CH{self.channel}:SCA": scale, f"CH{self.channel}:OFFS": middle})

    def start(self) -> None:
        self.send("ACQ:STATE 0", "ACQ:STATE 1")
        # ARMED comes first, and still ignores triggers.
        self.poll(lambda: self._state() == "REA", "did not become ready for a trigger")

    def finished(self) -> bool:
        return self._state() == "SAV"

    def fetch(self, span: float) -> Trace:
        points, step, start, first, gain, zero, offset, clipping = self.numbers(
            *PREAMBLE, f"CH{self.channel}:CLIP?"
        )
        codes = self.codes("CURV?", points)
        clipped = bool(clipping or codes.min() <= -SATURATED or codes.max() >= SATURATED)
        return Trace(codes, gain, offset - zero * gain, start - first * step, step, clipped)

    def _state(self) -> str:
        return self.link.ask("TRIG:STATE?")[:3].upper()

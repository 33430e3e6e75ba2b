"""A Tektronix MSO64."""

import math
import random
import re
from typing import Any

from labfit_sim.emulators import syntax
from labfit_sim.emulators.scope import Input, Scope, Speed, Window, ladder, nearest
from labfit_sim.emulators.scpi import choice, command, count, each, number, switch
from labfit_sim.emulators.syntax import Argument, Refused

RATES = [
    *ladder((1.25, 2.5, 3.125, 5, 6.25), 1, 100e6),
    *(125e6, 250e6, 312.5e6, 625e6, 1.25e9, 1.5625e9, 3.125e9, 6.25e9, 12.5e9, 25e9),
]
SHORTEST, AUTOMATIC, LONGEST = 1000, 1_250_000, 62_500_000
DIVISIONS = 10.24  # that the converter covers
STATES = {"arming": "ARMed", "waiting": "REAdy", "acquiring": "TRIGger", "stopped": "SAVe"}
ENCODINGS = {"RIB": ">i", "RPB": ">u", "SRI": "<i", "SRP": "<u"}
PREAMBLE = (
    *("BYT_Nr", "BIT_Nr", "ENCdg", "BN_Fmt", "ASC_Fmt", "BYT_Or", "WFId", "NR_Pt", "PT_Fmt"),
    *("PT_ORder", "XUNit", "XINcr", "XZEro", "PT_Off", "YUNit", "YMUlt", "YOFf", "YZEro"),
    *("DOMain", "WFMTYPe"),
)


class Mso(Scope):
    identity = "TEKTRONIX,MSO64,{},CF:91.1CT FV:2.4.4.1152"
    bits, loose, complains, keeps_replies = 12, True, False, True
    # 11 shots a second at 50,000 points and 9 at 500,000, of which CURVe? takes 14 ms.
    speed = Speed(arm=74.7e-3, transfer=14e-3, point=45e-9)

    headers = switch("HEADer", True)
    verbose = switch("VERBose", True)
    shown = each(switch("DISplay:GLObal:CH#:STATE DISplay:WAVEView[1]:CH#:STATE SELect:CH#"))
    scale = each(number("CH#:SCAle", 0.1))
    offset = each(number("CH#:OFFSet", 0))
    position = each(number("CH#:POSition", 0, -5, 5))
    ohms = each(number("CH#:TERmination", 1e6, 50, 1e6))
    coupling = each(choice("CH#:COUPling", "DC|AC"))
    inverted = each(switch("CH#:INVert"))
    attenuation = each(number("CH#:PROBEFunc:EXTAtten", 1, 1e-10, 1e10))
    mode = choice("HORizontal:MODe", "AUTO|MANual")
    rate = number("HORizontal[:MODe]:SAMPLERate", 6.25e9, RATES[0], RATES[-1])
    length = count("HORizontal[:MODe]:RECOrdlength", 2500, SHORTEST, LONGEST)
    percent = number("HORizontal:POSition", 50, 0, 100)
    delayed = switch("HORizontal:DELay:MODe")
    delay = number("HORizontal:DELay:TIMe", 0, -10, 5000)
    sweep = choice("TRIGger:A:MODe", "AUTO|NORMal")
    trigger_type = choice("TRIGger:A:TYPe", "EDGE|WIDth|TIMEOut|RUNt|LOGIc")
    source = choice("TRIGger:A:EDGE:SOUrce", "CH1|CH2|CH3|CH4|AUXiliary|LINE")
    slope = choice("TRIGger:A:EDGE:SLOpe", "RISe|FALL|EITher")
    level = each(number("TRIGger:A:LEVel:CH#", 0, -50, 50))
    auxiliary_level = number("TRIGger:AUXLevel", 0, -5, 5)
    stop_after = choice("ACQuire:STOPAfter", "RUNSTop|SEQuence")
    data_source = choice("DATa:SOUrce", "CH1|CH2|CH3|CH4")
    encoding = choice("DATa:ENCdg", "RIBinary|RPBinary|SRIbinary|SRPbinary")
    width = count("DATa:WIDth WFMOutpre:BYT_Nr", 1, 1, 2)
    first = count("DATa:STARt", 1, 1, 2**31)
    last = count("DATa:STOP", 2500, 1, 2**31)
    # These are kept and read back, and change nothing.
    bandwidth = each(number("CH#:BANdwidth", 1e9, 20e6, 1e9))
    deskew = each(number("CH#:DESKew", 0, -125e-9, 125e-9))
    trigger_coupling = choice("TRIGger:A:EDGE:COUPling", "DC|HFRej|LFRej|NOISErej")
    holdoff = number("TRIGger:A:HOLDoff:TIMe", 0, 0, 10)
    kind = choice("ACQuire:MODe", "SAMple|PEAKdetect|HIRes|AVErage|ENVelope")
    sequences = count("ACQuire:SEQuence:NUMSEQuence", 1, 1, 1)
    fast = switch("ACQuire:FASTAcq:STATE")
    segmented = switch("HORizontal:FASTframe:STATE")
    frames = count("HORizontal:FASTframe:COUNt", 2, 1, 1_000_000)
    first_frame = count("DATa:FRAMESTARt", 1, 1, 2**31)
    last_frame = count("DATa:FRAMESTOP", 1, 1, 2**31)
    adjusts = choice("HORizontal:MODe:MANual:CONFIGure", "HORIZontalscale|RECORDLength")
    data_mode = choice("DATa:MODe", "VECtor")
    resample = count("DATa:RESample", 1, 1, 1)
    draws = switch("DISplay:WAVEform", True)
    protocol = choice("SOCKETServer:PROTOCol", "NONe")
    event_filter = count("DESE", 255, 0, 255)

    def power_on(self) -> None:
        self.headers = self.verbose = True
        self.attenuation = dict.fromkeys(range(1, self.channels + 1), 1.0)
        self.readable = 0  # how many events the last *ESR? released
        self._clock = random.Random(0)
        super().power_on()

    def reset(self) -> None:
        kept = self.headers, self.verbose, self.attenuation
        super().reset()
        self.headers, self.verbose, self.attenuation = kept
        self.fraction = 0.0

    def finish(self) -> float:
        self._trigger_itself()
        return min(self.done_at, self._auto_at()) if self.single else 0

    def spell(self, value: str, options: str) -> str:
        spelling = next(option for option in options.split("|") if syntax.short(option) == value)
        return spelling.upper() if self.verbose else value

    def label(self, spelling: str, channel: int) -> bytes:
        if not self.headers or spelling.startswith("*"):
            return b""
        header = re.sub(r"[\[\]?]", "", spelling).replace("#", str(channel))
        return f":{header.upper() if self.verbose else syntax.short(header)} ".encode()

    def limits(self, name: str, channel: int) -> tuple[float, float]:
        probe, terminated = self.attenuation[channel], self.ohms[channel] == 50
        if name == "scale":
            return 1e-3 * probe, (1 if terminated else 10) * probe
        if name == "offset":
            scale = self.scale[channel] / probe
            most = 1 if scale < 0.064 else 10 if scale < 1 or terminated else 100
            return -most * probe, most * probe
        return super().limits(name, channel)

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name in ("rate", "length") and self.mode == "AUTO":
            raise Refused(-221)
        if name in ("rate", "ohms"):
            return nearest(value, RATES if name == "rate" else (50.0, 1e6))
        return float(f"{value:.3g}") if name == "scale" else value

    @command("CH#:BANdwidth")
    def _set_bandwidth(self, n: int, hertz: Argument) -> None:
        self.set("bandwidth", n, "MAX" if syntax.text(hertz).upper() in ("FUL", "FULL") else hertz)

    @command("CH#:PRObe:GAIN?")
    def _probe_gain(self, _: int) -> float:
        return 1.0

    @command("HORizontal[:MODe]:SCAle")
    def _set_time_scale(self, _: int, seconds: Argument) -> None:
        span = min(max(10 * syntax.real(seconds), 1e-9), 1000)
        if self.mode == "AUTO":
            self.rate = max(rate for rate in RATES if rate * span <= AUTOMATIC)
        self.length = min(max(round(span * self.rate), SHORTEST), LONGEST)

    @command("HORizontal[:MODe]:SCAle?")
    def _time_scale(self, _: int) -> float:
        return self.length / self.rate / 10

    @command("ACQuire:MAXSamplerate?")
    def _top_rate(self, _: int) -> float:
        return RATES[-1]

    def window(self) -> Window:
        before = self.length * self.percent / 100 - self.delayed * self.delay * self.rate
        return Window((self.fraction - round(before)) / self.rate, 1 / self.rate, self.length)

    def input(self, channel: int) -> Input:
        n, span = channel, DIVISIONS * self.scale[channel]
        centre, probe = self.offset[n] - self.position[n] * self.scale[n], self.attenuation[n]
        return Input(centre, span, probe, self.ohms[n], self.coupling[n], self.inverted[n])

    def edge(self) -> tuple[float, bool] | None:
        levels = {"CH2": self.level[2] / self.attenuation[2], "AUX": self.auxiliary_level}
        if self.source not in levels or self.trigger_type != "EDGE":
            return None
        return levels[self.source], self.slope != "FALL"

    @command("ACQuire:STATE")
    def _set_state(self, _: int, state: Argument) -> None:
        if syntax.word(state, "ON|RUN|1|OFF|STOP|0") in ("OFF", "STOP", "0"):
            self.stop()
        else:
            self.fraction, self.triggered = self._clock.uniform(0.01, 0.99), False
            self.start(single=self.stop_after == "SEQ")

    @command("ACQuire:STATE?")
    def _running(self, _: int) -> bool:
        return self.state != "stopped"

    @command("ACQuire:NUMACq?")
    def _acquired(self, _: int) -> int:
        return int(self.triggered and self.state != "acquiring")

    @command("BUSY?")
    def _busy(self, _: int) -> bool:
        return self.single and self.state != "stopped"

    @command("TRIGger:STATE?")
    def _trigger_state(self, _: int) -> str:
        spelling = STATES[self.state]
        return self.spell(syntax.short(spelling), spelling)

    @command("TRIGger")
    def _force(self, _: int, action: Argument) -> None:
        syntax.word(action, "FORCe", loose=True)
        self.force()

    @command("CH#:CLIPping?")
    def _clipping(self, n: int) -> bool:
        if not self.record:
            return False
        volts, setup = self.record.volts(n, slice(None)), self.record.inputs[n]
        return bool(max(volts.max() - setup.centre, setup.centre - volts.min()) >= setup.span / 2)

    def _part(self) -> range:
        first, last = sorted((self.first, self.last))
        return range(self.held()[0].points)[first - 1 : last]

    def _preamble(self) -> dict[str, object]:
        window, setup = self.held()
        order, sign = list(ENCODINGS[self.encoding])
        levels = 256**self.width
        before, part = -math.floor(window.start / window.step + 1e-6), self._part()
        values = (
            *(self.width, 8 * self.width, self.spell("BIN", "BINary")),
            *("RI" if sign == "i" else "RP", self.spell("INT", "INTeger")),
            "LSB" if order == "<" else "MSB",
            f'"{self.data_source.title()}, {setup.coupling} coupling, {window.points} points"',
            *(len(part), "Y", self.spell("LIN", "LINear"), '"s"', window.step),
            *(window.start + before * window.step, before - part.start),
            *('"V"', setup.span / levels, levels / 2 * (sign == "u"), setup.centre),
            *("TIME", "ANALOG"),
        )
        return dict(zip(PREAMBLE, values, strict=True))

    @command("WFMOutpre?")
    def _whole_preamble(self, _: int) -> str:
        return ";".join(map(self.show, self._preamble().values()))

    @command(" ".join(f"WFMOutpre:{field}?" for field in PREAMBLE))
    def _field(self, _: int) -> object:
        return self._preamble()[self.spelling.removeprefix("WFMOutpre:").removesuffix("?")]

    @command("CURVe?")
    def _curve(self, _: int) -> bytes:
        part = self._part()
        if not (self.record and self.shown[self.data_channel]):
            raise Refused(-230)
        codes = self.codes(slice(part.start, part.stop), 8 * self.width)
        codes += 256**self.width // 2 * ENCODINGS[self.encoding].endswith("u")
        return self.send(codes.astype(f"{ENCODINGS[self.encoding]}{self.width}"), digits=1)

    def next_error(self, _: int) -> str:
        """Unmarked: this family has no SYSTem:ERRor?, and *ESR? must release an event first."""
        if not (self.readable and self.errors):
            if self.errors:
                return '1,"No events to report - new events pending *ESR?"'
            return '0,"No events to report - queue empty"'
        self.readable -= 1
        code = self.errors.pop(0)
        return f'{abs(code)},"{syntax.ERRORS[code]}"'

    @command("*ESR?")
    def read_events(self, channel: int) -> int:
        del self.errors[: self.readable]
        self.readable = len(self.errors)
        return super().read_events(channel)

    @command("*CLS")
    def clear(self, channel: int) -> None:
        self.readable = 0
        super().clear(channel)

    @command("EVMsg?")
    def _event(self, _: int) -> str:
        return self.next_error(1)

    @command("EVQty?")
    def _event_count(self, _: int) -> int:
        return self.readable

    @command("ALLEv?")
    def _all_events(self, _: int) -> str:
        return ",".join(self.next_error(1) for _ in range(max(1, self.readable)))

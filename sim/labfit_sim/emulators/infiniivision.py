"""A Keysight InfiniiVision DSO-X 3024T."""

import math
import time
from typing import Any

import numpy as np

from labfit_sim.emulators import syntax
from labfit_sim.emulators.scope import INPUTS, DialectScope, Input, Speed, Window
from labfit_sim.emulators.scpi import choice, command, count, each, number, switch
from labfit_sim.emulators.syntax import Argument, Refused

TOP_RATE, MEMORY, MEASUREMENT_RECORD = 5e9, 4_000_000, 62_500
RUNNING, WAITING = 8, 32


class InfiniiVision(DialectScope):
    identity = "KEYSIGHT TECHNOLOGIES,DSO-X 3024T,{},07.30.2019051434"
    bits, plus, digits = 8, "+", 8
    speed = Speed(arm=0.28, transfer=0.02, point=0.28e-6)
    memory = MEMORY

    scale = each(number("CHANnel#:SCALe", 5))
    probe = each(number("CHANnel#:PROBe", 10, 0.001, 10_000))
    coupling = each(choice("CHANnel#:COUPling", "DC|AC"))
    impedance = each(choice("CHANnel#:IMPedance", "ONEMeg|FIFTy"))
    span = number("TIMebase:RANGe", 1e-3, 20e-9, 500)
    position = number("TIMebase:POSition TIMebase:DELay", 0, -500, 500)
    reference = choice("TIMebase:REFerence", "CENTer|LEFT|RIGHt")
    view = choice("TIMebase:MODE", "MAIN|WINDow|XY|ROLL")
    kind = choice("ACQuire:TYPE", "NORMal|PEAK|AVERage|HRESolution")
    digitizer = switch("ACQuire:DIGitizer")
    set_rate = number("ACQuire:SRATe[:ANALog]", TOP_RATE, 1, TOP_RATE)
    set_points = count("ACQuire:POINts[:ANALog]", MEMORY, 100, MEMORY)
    sweep = choice("TRIGger:SWEep", "AUTO|NORMal")
    trigger_mode = choice("TRIGger:MODE", "EDGE|GLITch|PATTern|TV")
    source = choice("TRIGger[:EDGE]:SOURce", f"{INPUTS}|EXTernal|LINE")
    level = number("TRIGger[:EDGE]:LEVel", 0)
    slope = choice("TRIGger[:EDGE]:SLOPe", "POSitive|NEGative|EITHer")
    external_probe = number("EXTernal:PROBe", 10, 0.001, 10_000)
    unsigned = switch("WAVeform:UNSigned", True)
    byte_order = choice("WAVeform:BYTeorder", "MSBFirst|LSBFirst")
    wanted = count("WAVeform:POINts", 1000, 100, 2 * MEMORY)
    points_mode = choice("WAVeform:POINts:MODE", "NORMal|MAXimum|RAW")
    # These are kept and read back, and change nothing.
    narrow = each(switch("CHANnel#:BWLimit"))
    units = each(choice("CHANnel#:UNITs", "VOLT|AMPere"))
    time_vernier = switch("TIMebase:VERNier")
    trigger_coupling = choice("TRIGger[:EDGE]:COUPling", "DC|AC|LFReject")
    reject = choice("TRIGger[:EDGE]:REJect", "OFF|LFReject|HFReject")
    noise_reject = switch("TRIGger:NREJect")
    high_reject = switch("TRIGger:HFReject")
    holdoff = number("TRIGger:HOLDoff", 40e-9, 40e-9, 10)
    external_range = number("EXTernal:RANGe", 8, 1.6, 8)
    mode = choice("ACQuire:MODE", "RTIMe|SEGMented")
    segments = count("ACQuire:SEGMented:COUNt", 2, 2, 1000)
    segment = count("ACQuire:SEGMented:INDex", 1, 1, 1000)
    joined = switch("WAVeform:SEGMented:ALL")
    averages = count("ACQuire:COUNt", 8, 2, 65536)
    complete = count("ACQuire:COMPlete", 100, 100, 100)

    def reset(self) -> None:
        super().reset()
        self.armed = self.arming = False

    def limits(self, name: str, channel: int) -> tuple[float, float]:
        probe = self.probe[channel]
        if name == "scale":
            return 1e-3 * probe, (1 if self.impedance[channel] == "FIFT" else 5) * probe
        if name == "offset":
            most = probe * (2 if self.scale[channel] <= 0.2 * probe else 50)
            return -most, most
        if name == "level" and self.source.startswith("CHAN"):
            n = int(self.source[-1])
            return self.offset[n] - 6 * self.scale[n], self.offset[n] + 6 * self.scale[n]
        return super().limits(name, channel)

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name in ("set_rate", "set_points") or (name == "digitizer" and value):
            if self.reference != "CENT":
                raise Refused(-221)
            self.digitizer = True
        elif name == "reference" and self.digitizer and value != "CENT":
            raise Refused(-221)
        elif name == "probe":
            self.scale[channel] *= value / self.probe[channel]
            self.offset[channel] *= value / self.probe[channel]
        return value

    def _acquisition(self) -> tuple[float, int]:
        """Channel pairs share the converter and the memory, and only Single uses all of it."""
        pairs = 2 if any(self.shown[n] and self.shown[n + 1] for n in (1, 3)) else 1
        memory = self.memory // pairs // (1 if self.single or self.state == "stopped" else 2)
        memory = min(memory, self.set_points) if self.digitizer else memory
        most = self.set_rate if self.digitizer else memory / self.span
        rate = TOP_RATE / max(pairs, math.ceil(TOP_RATE / most - 1e-9))
        return rate, max(1, min(memory, round(self.span * rate)))

    def window(self) -> Window:
        rate, points = self._acquisition()
        before = {"LEFT": 0.1, "CENT": 0.5, "RIGH": 0.9}[self.reference]
        return Window(self.position - before * points / rate, 1 / rate, points)

    def input(self, channel: int) -> Input:
        n, ohms = channel, 50 if self.impedance[channel] == "FIFT" else 1e6
        span = 8 * self.scale[n]
        return Input(self.offset[n], span, self.probe[n], ohms, self.coupling[n], self.inverted[n])

    def edge(self) -> tuple[float, bool] | None:
        probe = {"CHAN2": self.probe[2], "EXT": self.external_probe}.get(self.source)
        if not probe or self.trigger_mode != "EDGE":
            return None
        return self.level / probe, self.slope != "NEG"

    @command("TRIGger[:EDGE]:LEVel")
    def _set_level(self, _: int, volts: Argument, source: Argument = "") -> None:
        if not source or syntax.word(source, f"{INPUTS}|EXTernal") == self.source:
            self.set("level", 1, volts)

    @command("TIMebase:SCALe")
    def _set_time_scale(self, _: int, seconds: Argument) -> None:
        self.set("span", 1, repr(10 * syntax.real(seconds)))

    @command("TIMebase:SCALe?")
    def _time_scale(self, _: int) -> float:
        return self.span / 10

    @command("CHANnel#:RANGe")
    def _set_range(self, n: int, volts: Argument) -> None:
        self.set("scale", n, repr(syntax.real(volts) / 8))

    @command("CHANnel#:RANGe?")
    def _range(self, n: int) -> float:
        return 8 * self.scale[n]

    @command("ACQuire:SRATe[:ANALog]?")
    def _rate(self, _: int, most: Argument = "") -> float:
        return TOP_RATE if most and syntax.word(most, "MAXimum") else self._acquisition()[0]

    @command("ACQuire:POINts[:ANALog]?")
    def _depth(self, _: int) -> int:
        return self._acquisition()[1]

    def start(self, single: bool) -> None:
        self._latch()
        self.single = single
        super().start(single)
        self.arming = True

    def stop(self) -> None:
        self._latch()
        self.arming = False
        super().stop()

    def _latch(self) -> None:
        """The arm event stays set from an earlier shot until it is read."""
        if self.arming and time.monotonic() >= self.ready_at:
            self.armed, self.arming = True, False

    @command("DIGitize")
    def _digitize(self, _: int, *sources: Argument) -> None:
        self.start(single=True)
        self.await_record()

    @command("TRIGger:FORCe")
    def _force(self, _: int) -> None:
        self.force()

    @command("AER?")
    def _arm_event(self, _: int) -> int:
        self._latch()
        armed, self.armed = self.armed, False
        return int(armed)

    @command("TER?")
    def _trigger_event(self, _: int) -> int:
        triggered, self.triggered = self.triggered, False
        return int(triggered)

    @command("OPERegister:CONDition?")
    def _condition(self, _: int) -> int:
        state = self.state
        return RUNNING * (state != "stopped") + WAITING * (state == "waiting")

    @command("WAVeform:SEGMented:COUNt? WAVeform:SEGMented:TTAG?")
    def _no_segments(self, _: int) -> int:
        return 0

    @command("WAVeform:POINts")
    def _set_wanted(self, _: int, points: Argument) -> None:
        self.set("wanted", 1, points)
        if syntax.text(points).upper().startswith("MAX"):
            self.points_mode = "MAX"

    def _stride(self) -> int:
        raw = self.points_mode != "NORM" and self.state == "stopped" and self.view == "MAIN"
        most = self.wanted if raw else min(self.wanted, MEASUREMENT_RECORD)
        return math.ceil(self.held()[0].points / most)

    @command("WAVeform:POINts?")
    def _points(self, _: int) -> int:
        return math.ceil(self.held()[0].points / self._stride())

    @command("WAVeform:PREamble?")
    def _preamble(self, _: int) -> str:
        window, setup = self.held()
        levels = 256 if self.format == "BYTE" else 65536
        kind = ("NORM", "PEAK", "AVER", "HRES").index(self.kind)
        times = (window.step * self._stride(), window.start, 0)
        volts = (setup.span / levels, setup.centre, levels // 2 * self.unsigned)
        fields = (int(self.format == "WORD"), kind, self._points(1), 1, *times, *volts)
        return ",".join(map(self.show, fields))

    @command("WAVeform:DATA?")
    def _data(self, _: int) -> bytes:
        width = 1 if self.format == "BYTE" else 2
        empty = self.kind == "AVER" and self.points_mode == "RAW"
        if not (self.record and self.shown[self.data_channel]):
            self.complain(-230)
            empty = True
        codes = self.codes(slice(0, 0 if empty else None, self._stride()), 8 * width)
        half = 2 ** (8 * width - 1)
        codes = np.maximum(codes, 1 - half) + half * self.unsigned  # the lowest code means no data
        codes = codes.repeat(2) if self.kind == "PEAK" else codes
        order = "<" if self.byte_order == "LSBF" else ">"
        return self.send(codes.astype(f"{order}{'u' if self.unsigned else 'i'}{width}"), digits=8)

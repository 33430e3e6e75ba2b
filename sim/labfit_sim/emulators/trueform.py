"""A Keysight 33622A. The Ext Trig connectors of all units and the scope's trigger are joined."""

import math
import re
import time
from typing import Any

import numpy as np

from labfit_sim.emulators import faults, syntax
from labfit_sim.emulators.generator import Generator
from labfit_sim.emulators.rack import SOURCE_OHMS, Playing, Pulse
from labfit_sim.emulators.scpi import choice, command, count, each, number, switch
from labfit_sim.emulators.syntax import Argument, Refused
from labfit_sim.kernel import Floats
from labfit_sim.optics import Drive

MEMORY, PAGE, SHORTEST = 4_194_304, 128, 32
INFINITY = 9.9e37
BUILT_IN = r"INT:\BUILTIN\EXP_RISE.ARB"
TRIGGER_PULSE = Pulse(volts=3.3, start=0, width=1e-6)
ARB = "[SOURce#:]FUNCtion:ARBitrary"


class Trueform(Generator):
    identity = "Agilent Technologies,33622A,{},A.02.03-3.15-03-64-02"
    channels, peak, plus, digits = 2, 5.0, "+", 15

    load = each(number("OUTPut#:LOAD", 50, 1, 10e3))
    polarity = each(choice("OUTPut#:POLarity", "NORMal|INVerted"))
    byte_order = choice("FORMat:BORDer", "NORMal|SWAPped")
    function = each(choice("[SOURce#:]FUNCtion", "SINusoid|SQUare|RAMP|PULSe|NOISe|DC|ARBitrary"))
    rate = each(number(f"{ARB}:SRATe", 40e3, 1e-6, 1e9))
    filter = each(choice(f"{ARB}:FILTer", "STEP|NORMal|OFF"))
    amplitude = each(number("[SOURce#:]VOLTage[:LEVel][:IMMediate][:AMPLitude]", 0.1))
    offset = each(number("[SOURce#:]VOLTage[:LEVel][:IMMediate]:OFFSet", 0))
    bursts = each(switch("[SOURce#:]BURSt:STATe"))
    burst_mode = each(choice("[SOURce#:]BURSt:MODE", "TRIGgered|GATed"))
    cycles = each(count("[SOURce#:]BURSt:NCYCles", 1, 1, 100_000_000))
    source = each(choice("TRIGger#:SOURce", "IMMediate|EXTernal|TIMer|BUS"))
    continuous = each(switch("INITiate#:CONTinuous", True))
    trigger_out = switch("OUTPut:TRIGger[:STATe]")
    trigger_out_source = choice("OUTPut:TRIGger:SOURce", "CH1|CH2")
    limited = each(switch("[SOURce#:]VOLTage:LIMit:STATe"))
    limit_high = each(number("[SOURce#:]VOLTage:LIMit:HIGH", 5, -10, 10))
    limit_low = each(number("[SOURce#:]VOLTage:LIMit:LOW", -5, -10, 10))
    # These are kept and read back, and change nothing.
    unit = each(choice("[SOURce#:]VOLTage:UNIT", "VPP"))
    auto_range = each(switch("[SOURce#:]VOLTage:RANGe:AUTO", True))
    coupled = each(switch("[SOURce#:]VOLTage:COUPle[:STATe]"))
    tracks = each(choice("[SOURce#:]TRACk", "OFF|ON|INVerted"))
    advance = each(choice(f"{ARB}:ADVance", "SRATe|TRIGger"))
    peak_to_peak = each(number(f"{ARB}:PTPeak", 0.1))
    burst_phase = each(number("[SOURce#:]BURSt:PHASe", 0, -360, 360))
    output_mode = each(choice("OUTPut#:MODE", "NORMal|GATed"))
    slope = each(choice("TRIGger#:SLOPe", "POSitive|NEGative"))
    delay = each(number("TRIGger#:DELay", 0, 0, 1000))
    level = each(number("TRIGger#:LEVel", 3.3, 0.9, 3.8))
    trigger_count = each(count("TRIGger#:COUNt", 1, 1, 1_000_000))
    trigger_out_slope = choice("OUTPut:TRIGger:SLOPe", "POSitive|NEGative")
    sync = switch("OUTPut:SYNC[:STATe]", True)
    sync_source = choice("OUTPut:SYNC:SOURce", "CH1|CH2")
    sync_mode = each(choice("OUTPut#:SYNC:MODE", "NORMal|CARRier|MARKer"))
    reference = choice("[SOURce:]ROSCillator:SOURce", "INTernal|EXTernal")
    auto_reference = choice("[SOURce:]ROSCillator:SOURce:AUTO", "ON|OFF")
    display = switch("DISPlay", True)

    def power_on(self) -> None:
        self.waves: dict[int, dict[str, Floats]] = {1: {}, 2: {}}  # which *RST leaves alone
        super().power_on()

    def reset(self) -> None:
        super().reset()
        self.selected = {1: BUILT_IN, 2: BUILT_IN}
        self.burst_ends = 0.0
        self.initiated: set[int] = set()  # outputs that wait for one trigger

    def finish(self) -> float:
        return math.inf if self.initiated else self.burst_ends

    def _stated(self, n: int) -> float:
        """Volts on the display for each volt into 50 ohms: the source itself never changes."""
        return 2 * self.load[n] / (self.load[n] + SOURCE_OHMS)

    def _wave(self, n: int) -> Floats | None:
        return self.waves[n].get(self.selected[n]) if self.function[n] == "ARB" else None

    def _span(self, n: int) -> float:
        """The amplitude refers to the data's own span, not to the converter's."""
        wave = self._wave(n)
        return 2.0 if wave is None else float(np.ptp(wave)) or 2.0

    def limits(self, name: str, channel: int) -> tuple[float, float]:
        peak = self.peak * self._stated(channel)
        low, high, offset = -peak, peak, self.offset[channel]
        if self.limited[channel]:
            low, high = max(low, self.limit_low[channel]), min(high, self.limit_high[channel])
        if name == "amplitude":
            most = min(2 * (high - offset), 2 * (offset - low), peak * self._span(channel))
            return min(1e-3 * self._stated(channel), most), most
        if name == "offset":
            return low + self.amplitude[channel] / 2, high - self.amplitude[channel] / 2
        if name == "rate" and self.filter[channel] == "OFF":
            return 1e-6, 250e6
        return super().limits(name, channel)

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name in ("limited", "limit_low", "limit_high"):
            self._refuse_conflict(channel, {name: value})
        elif name == "continuous" and value:
            self.initiated.discard(channel)
        elif name == "load":
            before = self._stated(channel)
            self.load[channel] = value
            for volts in (self.amplitude, self.offset, self.limit_low, self.limit_high):
                volts[channel] *= self._stated(channel) / before
        return value

    def _refuse_conflict(self, n: int, change: dict[str, Any]) -> None:
        """Limits that are in force cannot exclude the present levels."""
        names = ("limited", "limit_low", "limit_high")
        limited, low, high = (change.get(name, getattr(self, name)[n]) for name in names)
        half = self.amplitude[n] / 2
        if limited and not low + half <= self.offset[n] <= high - half:
            raise Refused(-221)

    @command("OUTPut#:LOAD")
    def _set_load(self, n: int, ohms: Argument) -> None:
        if syntax.text(ohms).upper() in ("INF", "INFINITY", "9.9E37", "9.9E+37"):
            self.accept("load", n, INFINITY)
        else:
            self.set("load", n, ohms)

    @command("[SOURce#:]DATA:ARBitrary:DAC")
    def _store_codes(self, n: int, name: Argument, block: Argument) -> None:
        codes = self.upload(block, "<i2" if self.byte_order == "SWAP" else ">i2")
        self._store(n, name, codes / np.float32(32767))

    @command("[SOURce#:]DATA:ARBitrary")
    def _store_floats(self, n: int, name: Argument, block: Argument) -> None:
        values = self.upload(block, "<f4" if self.byte_order == "SWAP" else ">f4")
        self._store(n, name, values.astype(np.float32))

    def _store(self, n: int, name: Argument, wave: Floats) -> None:
        if not re.fullmatch(r"[A-Z]\w{0,11}", key := syntax.text(name).upper()):
            raise Refused(-224)
        if key in self.waves[n]:
            raise Refused(786)
        if len(wave) < SHORTEST or not np.abs(wave).max() <= 1:
            raise Refused(-222)
        if len(wave) > self._free(n):
            raise Refused(-225)
        self.waves[n][key] = wave

    @command("[SOURce#:]DATA:VOLatile:FREE?")
    def _free(self, n: int) -> int:
        return MEMORY - sum(PAGE * math.ceil(len(wave) / PAGE) for wave in self.waves[n].values())

    @command("[SOURce#:]DATA:VOLatile:CLEar")
    def _clear_waves(self, n: int) -> None:
        self.waves[n], self.selected[n] = {}, BUILT_IN

    @command("[SOURce#:]DATA:VOLatile:CATalog?")
    def _catalogue(self, n: int) -> str:
        return ",".join(f'"{name}"' for name in (BUILT_IN, *self.waves[n]))

    def _known(self, n: int, name: Argument) -> str:
        if (key := syntax.text(name).upper()) not in self.waves[n]:
            raise Refused(785)
        return key

    @command("[SOURce#:]DATA:ATTRibute:POINts?")
    def _points(self, n: int, name: Argument = "") -> int:
        return len(self.waves[n][self._known(n, name or self.selected[n])])

    @command(f"{ARB}:POINts?")
    def _selected_points(self, n: int) -> int:
        return self._points(n)

    @command(ARB)
    def _select(self, n: int, name: Argument) -> None:
        self.selected[n] = self._known(n, name)

    @command(f"{ARB}?")
    def _selection(self, n: int) -> str:
        return f'"{self.selected[n]}"'

    @command("[SOURce#:]APPLy:ARBitrary")
    def _apply(self, n: int, *values: Argument) -> None:
        self.function[n], self.source[n], self.bursts[n], self.on[n] = "ARB", "IMM", False, True
        for name, value in zip(("rate", "amplitude", "offset"), values, strict=False):
            self.set(name, n, value)

    @command("[SOURce:]ROSCillator:SOURce:CURRent?")
    def _present_reference(self, _: int) -> str:
        """The first unit's 10 MHz output is cabled to the others."""
        wanted = self.auto_reference == "ON" or self.reference == "EXT"
        return "EXT" if wanted and "J" not in self.cables.values() else "INT"

    @command(f"{ARB}:SYNChronize [SOURce#:]PHASe:SYNChronize DISPlay:TEXT:CLEar")
    def _already_so(self, _: int) -> None:
        """Both channels start on the same trigger, and there is no display."""

    @command("INITiate#[:IMMediate]")
    def _initiate(self, n: int) -> None:
        if self.continuous[n] or n in self.initiated or time.monotonic() < self.burst_ends:
            raise Refused(-213)
        self.initiated.add(n)

    @command("ABORt")
    def _abort(self, _: int) -> None:
        self.initiated, self.burst_ends = set(), 0

    def _volts(self, n: int, wave: Floats) -> Floats:
        gain = min(self.amplitude[n] / self._stated(n) / self._span(n), self.peak)
        sign = -1 if self.polarity[n] == "INV" else 1
        return wave * np.float32(sign * gain) + np.float32(self.offset[n] / self._stated(n))

    def idle(self, output: int) -> float:
        wave = self._wave(output)
        first = np.zeros(1, np.float32) if wave is None else wave[:1]
        return float(self._volts(output, first)[0]) if self.on[output] else 0.0

    def _waiting(self, source: str) -> list[int]:
        armed = [n for n in (1, 2) if self.continuous[n] or n in self.initiated]
        bursting = [n for n in armed if self.bursts[n] and self.burst_mode[n] == "TRIG"]
        return [n for n in bursting if self.source[n] == source]

    def _start(self, outputs: list[int]) -> dict[str, Playing]:
        playing = {}
        self.initiated -= set(outputs)
        for n in outputs:
            if self.on[n] and n in self.cables and (wave := self._wave(n)) is not None:
                volts = self._volts(n, wave)
                output = Playing(Drive(volts, self.cycles[n], float(volts[0])), self.rate[n])
                self.burst_ends = max(self.burst_ends, self.rack.spend(output.seconds))
                playing[self.cables[n]] = output
        return playing

    @command("*TRG")
    def _trigger(self, _: int) -> None:
        if not (outputs := self._waiting("BUS")):
            raise Refused(-211)
        if self.strikes(faults.MISSED_TRIGGER):
            return
        playing = self._start(outputs)
        pulses = self.trigger_out and int(self.trigger_out_source[-1]) in outputs
        for unit in self.rack.instruments.values():
            # A connector that is an output cannot also be an input.
            if pulses and isinstance(unit, Trueform) and not unit.trigger_out:
                waiting = unit._waiting("EXT")
                if waiting and not unit.strikes(faults.MISSED_TRIGGER):
                    playing |= unit._start(waiting)
        self.rack.play(playing, TRIGGER_PULSE if pulses else None)

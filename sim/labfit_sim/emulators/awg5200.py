"""A Tektronix AWG5208 without options. Marker 1 of output 1 is cabled to the scope's trigger."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labfit_sim.emulators import faults, syntax
from labfit_sim.emulators.generator import Generator
from labfit_sim.emulators.rack import Playing, Pulse
from labfit_sim.emulators.scpi import choice, command, count, each, number, switch
from labfit_sim.emulators.syntax import Argument, Refused
from labfit_sim.kernel import Floats
from labfit_sim.optics import Drive

SHORTEST, LONGEST = 2400, 64_000_000
MARKER_1 = 0x80
DAC_GAIN = {"NRZ": 1, "RZ": 0.5, "MIX": 0}  # the mean over a sample
LEVEL = "[:LEVel][:IMMediate]"


@dataclass(frozen=True)
class Wave:
    values: Floats
    markers: NDArray[np.uint8]


class Awg5200(Generator):
    identity = "TEKTRONIX,AWG5208,{},FV:6.0.0233.0"
    channels, peak = 8, 0.375
    start_seconds = 3e-3  # RUN and a new rate go on after the command has returned

    rate = number("CLOCk:SRATe", 2.5e9, 300, 2.5e9)
    amplitude = each(number(f"[SOURce#:]VOLTage{LEVEL}[:AMPLitude]", 0.5, 0.025, 0.75))
    offset = each(number(f"[SOURce#:]VOLTage{LEVEL}:OFFSet", 0, -2, 2))
    bits = each(count("[SOURce#:]DAC:RESolution", 16, 12, 16))
    run_mode = each(choice("[SOURce#:]RMODe", "CONTinuous|TRIGgered|TCONtinuous|GATed"))
    trigger_input = each(choice("[SOURce#:]TINPut", "ATRigger|BTRigger|ITRigger"))
    waiting_value = each(choice("OUTPut#:WVALue[:ANALog][:STATe]", "ZERO|FIRSt"))
    waiting_marker = each(choice("OUTPut#:WVALue:MARKer[1]", "LOW|FIRSt|HIGH"))
    marker_high = each(number(f"[SOURce#:]MARKer[1]:VOLTage{LEVEL}:HIGH", 1, -0.3, 1.75))
    marker_low = each(number(f"[SOURce#:]MARKer[1]:VOLTage{LEVEL}:LOW", 0, -0.5, 1.55))
    dac_mode = each(choice("[SOURce#:]DMODe", "NRZ|MIX|RZ"))
    clock = choice("CLOCk:SOURce", "INTernal|EFIXed|EVARiable|EXTernal")
    synchronised = switch("SYNChronize:ENABle")
    mode = choice("INSTrument:MODE", "AWG|FGEN")
    disconnected = switch("OUTPut:OFF")
    # These are kept and read back, and change nothing.
    marker_delay = each(number("[SOURce#:]MARKer[1]:DELay", 0, -3e-9, 3e-9))
    doubled = each(switch("[SOURce#:]DDR"))
    stopped_value = each(choice("OUTPut#:SVALue[:ANALog][:STATe]", "ZERO|OFF"))
    stopped_marker = each(choice("OUTPut#:SVALue:MARKer[1]", "LOW|OFF"))
    path = each(choice("OUTPut#:PATH", "DCHB|ACDirect"))
    skew = each(number("[SOURce#:]SKEW", 0, -2e-9, 2e-9))
    role = choice("SYNChronize:TYPE", "MASTer|SLAVe")
    level = number("TRIGger:LEVel", 1.4, -5, 5)
    slope = choice("TRIGger:SLOPe", "POSitive|NEGative")
    impedance = count("TRIGger:IMPedance", 50, 50, 1000)
    timing = choice("TRIGger:MODE", "ASYNchronous|SYNChronous")
    plots = switch("DISPlay[:PLOT][:STATe]", True)

    def reset(self) -> None:
        super().reset()
        self.waves: dict[str, Wave] = {}
        self.assigned: dict[int, str] = {}
        self.running = False
        self.settled = self.burst_ends = 0.0

    def finish(self) -> float:
        return self.settled

    def _overlap(self) -> None:
        self.settled = self.rack.spend(self.start_seconds, max(self.heard_at, self.settled))

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name == "rate" and value != self.rate:
            self._overlap()
        return value

    def meddle(self, kind: str) -> None:
        if kind == faults.PRESS and self.rack.faults.random.random() < 0.5:
            self.disconnected = True
        else:
            super().meddle(kind)

    def outputs_on(self) -> list[str]:
        return [] if self.disconnected else super().outputs_on()

    def _execute(self, name: str, channel: int, query: bool, arguments: list[Argument]) -> Any:
        if name in ("level", "slope", "impedance", "timing") and len(arguments) == 2 - query:
            syntax.word(arguments.pop(), "ATRigger|BTRigger")  # both inputs share one value here
        return super()._execute(name, channel, query, arguments)

    def _wave(self, name: Argument) -> Wave:
        if syntax.text(name) not in self.waves:
            raise Refused(-224)
        return self.waves[syntax.text(name)]

    @command("WLISt:WAVeform:NEW")
    def _new(self, _: int, name: Argument, size: Argument, kind: Argument = "REAL") -> None:
        syntax.word(kind, "REAL")
        points = round(syntax.real(size))
        if syntax.text(name) in self.waves:
            raise Refused(-221)
        if points < 1:
            raise Refused(-222)
        if points + sum(len(wave.values) for wave in self.waves.values()) > self.channels * LONGEST:
            raise Refused(-225)
        self.waves[syntax.text(name)] = Wave(np.zeros(points, "f4"), np.zeros(points, "u1"))

    @command("WLISt:WAVeform:DELete")
    def _delete(self, _: int, name: Argument) -> None:
        if syntax.text(name) == name and syntax.text(name).upper() == "ALL":
            self.waves.clear()
        else:
            self._wave(name)
            del self.waves[syntax.text(name)]
        for n in [n for n, key in self.assigned.items() if key not in self.waves]:
            del self.assigned[n]
            self.running = self.on[n] = False

    def _write(self, target: NDArray[Any], dtype: str, arguments: tuple[Argument, ...]) -> None:
        """The arguments are `[start, [size,]] block`."""
        values = self.upload(arguments[-1], dtype)
        places = [round(syntax.real(argument)) for argument in arguments[:-1]]
        start = places[0] if places else 0
        if places[1:] not in ([], [len(values)]) or not 0 <= start <= len(target) - len(values):
            raise Refused(-222)
        target[start : start + len(values)] = np.nan_to_num(values)

    @command("WLISt:WAVeform:DATA")
    def _write_values(self, _: int, name: Argument, first: Argument, *rest: Argument) -> None:
        self._write(self._wave(name).values, "<f4", (first, *rest))

    @command("WLISt:WAVeform:MARKer:DATA")
    def _write_markers(self, _: int, name: Argument, first: Argument, *rest: Argument) -> None:
        self._write(self._wave(name).markers, "u1", (first, *rest))

    @command("WLISt:WAVeform:DATA? WLISt:WAVeform:MARKer:DATA?")
    def _read(self, _: int, name: Argument, start: Argument = "0", size: Argument = "1e9") -> bytes:
        wave = self._wave(name)
        data = wave.markers if "MARK" in self.spelling else wave.values.astype("<f4")
        return syntax.block(data[int(syntax.real(start)) :][: int(syntax.real(size))].tobytes(), 1)

    @command("WLISt:WAVeform:LENGth?")
    def _length(self, _: int, name: Argument) -> int:
        return len(self._wave(name).values)

    @command("WLISt:WAVeform:LMINimum?")
    def _shortest(self, _: int) -> int:
        return SHORTEST

    @command("WLISt:WAVeform:LMAXimum?")
    def _longest(self, _: int) -> int:
        return LONGEST

    @command("WLISt:WAVeform:GRANularity?")
    def _granularity(self, _: int) -> int:
        return 1

    @command("WLISt:SIZE?")
    def _size(self, _: int) -> int:
        return len(self.waves)

    @command("WLISt:LIST?")
    def _names(self, _: int) -> str:
        return f'"{",".join(self.waves)}"'

    @command("WLISt:NAME?")
    def _name(self, _: int, place: Argument) -> str:
        if not 1 <= syntax.real(place) <= len(self.waves):
            raise Refused(-222)
        return f'"{list(self.waves)[int(syntax.real(place)) - 1]}"'

    @command("[SOURce#:]CASSet:WAVeform [SOURce#:]WAVeform")
    def _assign(self, n: int, name: Argument) -> None:
        if not SHORTEST <= len(self._wave(name).values) <= LONGEST:
            raise Refused(-221)
        self.assigned[n] = syntax.text(name)

    @command("[SOURce#:]CASSet? [SOURce#:]WAVeform?")
    def _assignment(self, n: int) -> str:
        return f'"{self.assigned.get(n, "")}"'

    @command("[SOURce#:]CASSet:CLEar")
    def _unassign(self, n: int) -> None:
        self.assigned.pop(n, None)

    @command("AWGControl:RUN[:IMMediate]")
    def _run(self, _: int) -> None:
        # No external clock, reference or synchronising hub is cabled.
        if not self.assigned or (self.mode, self.clock, self.synchronised) != ("AWG", "INT", False):
            raise Refused(-221)
        if not self.running:
            self._overlap()
        self.running = True

    @command("AWGControl:STOP[:IMMediate]")
    def _stop(self, _: int) -> None:
        self.running, self.burst_ends = False, 0

    @command("AWGControl:RSTate?")
    def _state(self, _: int) -> int:
        if not self.running or time.monotonic() < self.settled:
            return 0
        endless = any(self.run_mode[n] == "CONT" for n in self.assigned)
        return 2 if endless or time.monotonic() < self.burst_ends else 1

    @command("SYSTem:ERRor:COUNt?")
    def _error_count(self, _: int) -> int:
        return len(self.errors)

    @command("SYSTem:ERRor:ALL?")
    def _all_errors(self, _: int) -> str:
        return ",".join(self.next_error(1) for _ in range(max(1, len(self.errors))))

    def _live(self, n: int) -> bool:
        return self.running and self.on[n] and n in self.assigned and not self.disconnected

    def _volts(self, n: int, values: Floats) -> Floats:
        gain = self.amplitude[n] / 2 * DAC_GAIN[self.dac_mode[n]]
        volts: Floats = values.clip(-1, 1) * gain + self.offset[n]
        return volts

    def idle(self, output: int) -> float:
        if not self._live(output):
            return 0.0
        first = self.waves[self.assigned[output]].values[:1]
        return float(self._volts(output, first * (self.waiting_value[output] == "FIRS"))[0])

    def _pulse(self) -> Pulse | None:
        """The marker's first rising edge. A marker needs a bit that the converter leaves free,
        and a low level that counts as low."""
        high = self.waves[self.assigned[1]].markers >= MARKER_1
        before = {"LOW": False, "HIGH": True, "FIRS": high[0]}[self.waiting_marker[1]]
        levels = np.r_[before, high, False]
        rises, falls = levels[1:] > levels[:-1], levels[1:] < levels[:-1]
        if self.bits[1] == 16 or self.marker_low[1] > 0.4 or not rises.any():
            return None
        start = int(rises.argmax())
        width = int(falls[start:].argmax())
        return Pulse(self.marker_high[1], start / self.rate, width / self.rate)

    @command("TRIGger[:SEQuence][:IMMediate] *TRG")
    def _trigger(self, _: int, which: Argument = "ATR") -> None:
        line = syntax.word(which, "ATRigger|BTRigger")
        if self._state(1) != 1 or self.strikes(faults.MISSED_TRIGGER):
            return
        playing = {}
        for n, cable in self.cables.items():
            if self._live(n) and (self.run_mode[n], self.trigger_input[n]) == ("TRIG", line):
                volts = self._volts(n, self.waves[self.assigned[n]].values)
                playing[cable] = Playing(Drive(volts, 1, self.idle(n)), self.rate)
                self.burst_ends = max(self.burst_ends, self.rack.spend(playing[cable].seconds))
        self.rack.play(playing, self._pulse() if self.cables[1] in playing else None)

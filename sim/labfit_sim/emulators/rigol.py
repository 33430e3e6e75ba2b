"""A Rigol DHO804 and a DS1054Z. Neither has a 50 ohm input or an external trigger."""

import time
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from labfit_sim.emulators import syntax
from labfit_sim.emulators.scope import INPUTS, DialectScope, Input, Speed, Window, ladder, nearest
from labfit_sim.emulators.scpi import choice, command, count, each, number, switch
from labfit_sim.emulators.syntax import Argument, Refused

ONE_TWO_FIVE = ladder((1, 2, 5), 1e-9, 1e4)
STATES = {"arming": "RUN", "waiting": "WAIT", "acquiring": "TD", "stopped": "STOP"}


class Rigol(DialectScope):
    digits = 6
    screen_points: ClassVar[int]
    divisions: ClassVar[float]  # that the converter covers
    offsets: ClassVar[dict[float, float]]  # the most offset, from each volts a division upward

    scale = each(number("CHANnel#:SCALe", 1))
    probe = each(number("CHANnel#:PROBe", 1, 0.01, 1000))
    coupling = each(choice("CHANnel#:COUPling", "DC|AC|GND"))
    time_scale = number("TIMebase[:MAIN]:SCALe", 1e-6, 5e-9, 50)
    position = number("TIMebase[:MAIN][:OFFSet]", 0, -500, 500)
    view = choice("TIMebase:MODE", "MAIN|XY|ROLL")
    trigger_mode = choice("TRIGger:MODE", "EDGE|PULSe|SLOPe|VIDeo|PATTern")
    source = choice("TRIGger:EDGe:SOURce", INPUTS)
    level = number("TRIGger:EDGe:LEVel", 0)
    slope = choice("TRIGger:EDGe:SLOPe", "POSitive|NEGative|RFALl")
    sweep = choice("TRIGger:SWEep", "AUTO|NORMal|SINGle")
    data_mode = choice("WAVeform:MODE", "NORMal|MAXimum|RAW")
    first = count("WAVeform:STARt", 1, 1, 50_000_000)
    last = count("WAVeform:STOP", 1000, 1, 50_000_000)
    # These are kept and read back, and change nothing.
    narrow = each(choice("CHANnel#:BWLimit", "OFF|20M"))
    units = each(choice("CHANnel#:UNITs", "VOLTage|WATT|AMPere|UNKNown"))
    zoom = switch("TIMebase:DELay:ENABle")
    kind = choice("ACQuire:TYPE", "NORMal|AVERages|PEAK|HRESolution|ULTRa")
    averages = count("ACQuire:AVERages", 2, 2, 65536)
    trigger_coupling = choice("TRIGger:COUPling", "DC|AC|LFReject|HFReject")
    holdoff = number("TRIGger:HOLDoff", 16e-9, 8e-9, 10)
    noise_reject = switch("TRIGger:NREJect")

    @abstractmethod
    def acquisition(self) -> tuple[float, int]:
        """The sample rate and the depth."""

    @abstractmethod
    def stated_points(self) -> int:
        """What the preamble gives as the number of points."""

    @abstractmethod
    def encode(self, part: range) -> bytes: ...

    def reset(self) -> None:
        super().reset()
        self.stale_until = 0.0

    @property
    def sharing(self) -> int:
        """0, 1 or 2: how often rate and memory are halved. The trigger's input counts."""
        active = {n for n, on in self.shown.items() if on} | {int(self.source[-1])}
        return min(len(active) - 1, 2)

    def limits(self, name: str, channel: int) -> tuple[float, float]:
        probe = self.probe[channel]
        if name == "scale":
            return 1e-3 * probe, 10 * probe
        if name == "offset":
            scale = self.scale[channel] / probe
            most = probe * max(volts for low, volts in self.offsets.items() if scale >= low)
            return -most, most
        if name == "level":
            n = int(self.source[-1])
            return -4.5 * self.scale[n] - self.offset[n], 4.5 * self.scale[n] - self.offset[n]
        return super().limits(name, channel)

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name == "scale" and not self.vernier[channel]:
            return nearest(value, ONE_TWO_FIVE)
        if name == "probe":
            self.scale[channel] *= value / self.probe[channel]
            self.offset[channel] *= value / self.probe[channel]
        elif name == "sweep" and value == "SING":
            self.start(single=True)
        return value

    def window(self) -> Window:
        rate, points = self.acquisition()
        return Window(self.position - points / rate / 2, 1 / rate, points)

    def input(self, channel: int) -> Input:
        n, span = channel, self.divisions * self.scale[channel]
        step = span / self.levels(wide=True)
        centre = -round(self.offset[n] / step) * step
        return Input(centre, span, self.probe[n], 1e6, self.coupling[n], self.inverted[n])

    def levels(self, wide: bool) -> int:
        return 65536 if wide and self.bits > 8 else 256

    @property
    def rolling(self) -> bool:
        """A rolling trace has no trigger."""
        return self.view == "ROLL"

    def edge(self) -> tuple[float, bool] | None:
        if (self.source, self.trigger_mode) != ("CHAN2", "EDGE") or self.rolling:
            return None
        return self.level / self.probe[2], self.slope != "NEG"

    def start(self, single: bool) -> None:
        was_stopped = self.state == "stopped"
        self.sweep = "SING" if single else self.sweep.replace("SING", "NORM")
        super().start(single)
        # At first the status still shows the last shot's STOP.
        self.stale_until = (time.monotonic() + self.ready_at) / 2 if single and was_stopped else 0

    @command("TFORce")
    def _force(self, _: int) -> None:
        self.force()

    @command("CLEar")
    def _clear_screen(self, _: int) -> None:
        self.record = None

    @command("TRIGger:STATus?")
    def _trigger_status(self, _: int) -> str:
        state = "STOP" if time.monotonic() < self.stale_until else STATES[self.state]
        return "AUTO" if state == "WAIT" and (self.sweep == "AUTO" or self.rolling) else state

    @command("ACQuire:SRATe?")
    def _rate(self, _: int) -> float:
        return self.acquisition()[0]

    @property
    def raw(self) -> bool:
        return self.data_mode == "RAW" or (self.data_mode == "MAX" and self.state == "stopped")

    def _readable(self) -> range:
        """The points of the record that the present mode can send."""
        points = self.held()[0].points
        stride = max(1, points // self.screen_points)
        return range(points) if self.raw else range(0, points, stride)[: self.screen_points]

    @command("WAVeform:PREamble?")
    def _preamble(self, _: int) -> str:
        window, setup = self.held()
        levels = self.levels(wide=self.format == "WORD")
        step, kind = setup.span / levels, ("NORM", "MAX", "RAW").index(self.data_mode)
        times = (window.step * self._readable().step, window.start, 0)
        volts = (step, round(-setup.centre / step), levels // 2 - (self.bits == 8))
        fields = (int(self.format == "WORD"), kind, self.stated_points(), 1, *times, *volts)
        return ",".join(map(self.show, fields))

    @command(
        "WAVeform:XINCrement? WAVeform:XORigin? WAVeform:XREFerence? "
        "WAVeform:YINCrement? WAVeform:YORigin? WAVeform:YREFerence?"
    )
    def _field(self, _: int) -> str:
        place = ("XIN", "XOR", "XRE", "YIN", "YOR", "YRE").index(self.spelling[9:12])
        return self._preamble(1).split(",")[4 + place]

    @command("WAVeform:DATA?")
    def _data(self, _: int) -> bytes:
        part = self._readable()[self.first - 1 : self.last]
        if not self.shown[self.data_channel] or (self.raw and self.state != "stopped"):
            self.complain(-221)
            part = range(0)
        return self.encode(part)


class Dho(Rigol):
    identity = "RIGOL TECHNOLOGIES,DHO804,{},00.01.02.00.00"
    bits, screen_points, divisions = 12, 1000, 65536 / 7500
    offsets: ClassVar = {0: 1, 0.0651: 8, 0.2601: 20, 2.651: 100}
    speed = Speed(arm=0.24, transfer=0.03, point=0.31e-6)
    DEPTHS = (1000, 10_000, 100_000, 1_000_000, 5_000_000, 10_000_000, 25_000_000)
    RATES = (*ladder((1.5625, 3.125, 6.25), 1, 1e9), 1.25e9)

    time_vernier = switch("TIMebase:VERNier")
    roll = switch("TIMebase:ROLL", True)
    # These are kept and read back, and change nothing.
    impedance = each(choice("CHANnel#:IMPedance", "OMEG"))
    reference = choice("TIMebase:HREFerence:MODE", "CENTer")
    recording = switch("RECord:WRECord:ENABle")
    frames = count("RECord:WRECord:FRAMes", 1000, 1, 500_000)
    operation = choice("RECord:WRECord:OPERate", "STOP|RUN")
    frame = count("RECord:WREPlay:FCURrent", 1, 1, 500_000)

    def reset(self) -> None:
        super().reset()
        self.depth = self.raw_depth = 10_000

    @property
    def rolling(self) -> bool:
        return super().rolling or (self.roll and self.time_scale >= 50e-3)

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name == "time_scale" and not self.time_vernier:
            return nearest(value, ONE_TWO_FIVE)
        if name == "data_mode" and self.data_mode == "NORM":
            self.raw_depth = self.acquisition()[1]  # a later depth goes unnoticed until NORM again
        return super().accept(name, channel, value)

    def acquisition(self) -> tuple[float, int]:
        depth = min(self.depth, self.DEPTHS[-1 - self.sharing])
        most = min(depth / (10 * self.time_scale), self.RATES[-1] / 2**self.sharing)
        return max(rate for rate in self.RATES if rate <= max(most * (1 + 1e-9), 2)), depth

    @command("ACQuire:MDEPth")
    def _set_depth(self, _: int, depth: Argument) -> None:
        text = syntax.text(depth).upper().replace("AUTO", "10K")
        points = syntax.real(text.replace("K", "E3").replace("M", "E6"))
        if points not in self.DEPTHS[: len(self.DEPTHS) - self.sharing]:
            raise Refused(-224)
        self.depth = int(points)

    @command("ACQuire:MDEPth?")
    def _depth(self, _: int) -> str:
        return f"{self.acquisition()[1]:.3E}".replace("E+0", "E+")

    def _readable(self) -> range:
        return super()._readable()[: self.raw_depth]

    def stated_points(self) -> int:
        return len(self._readable()[self.first - 1 : self.last])

    def encode(self, part: range) -> bytes:
        width = 2 if self.format == "WORD" else 1
        codes = self.codes(slice(part.start, part.stop, part.step), 8 * width)
        return self.send((codes + 256**width // 2).astype(f"<u{width}"), 9, first=not part.start)


class Ds1000z(Rigol):
    identity = "RIGOL TECHNOLOGIES,DS1054Z,{},00.04.02.SP4"
    bits, screen_points, divisions = 8, 1200, 256 / 25
    offsets: ClassVar = {0: 2, 0.5: 100}
    speed = Speed(arm=0.24, transfer=0.03, point=0.625e-6)
    DEPTHS = (12_000, 120_000, 1_200_000, 12_000_000, 24_000_000)  # with one channel
    CHUNK_BYTES = 250_000

    def reset(self) -> None:
        super().reset()
        self.probe = dict.fromkeys(self.probe, 10.0)
        self.last = self.screen_points
        self.depth: int | None = None  # automatic

    def accept(self, name: str, channel: int, value: Any) -> Any:
        if name == "time_scale":
            return nearest(value, ONE_TWO_FIVE)
        return super().accept(name, channel, value)

    def acquisition(self) -> tuple[float, int]:
        span, top = 12 * self.time_scale, 1e9 / 2**self.sharing
        depth = (self.depth or self.DEPTHS[-1]) >> self.sharing
        rate = min(top, depth / span)
        return rate, depth if self.depth else round(rate * span)

    @command("ACQuire:MDEPth")
    def _set_depth(self, _: int, depth: Argument) -> None:
        automatic = syntax.text(depth).upper() == "AUTO"
        points = None if automatic else round(syntax.real(depth)) << self.sharing
        if points not in (None, *self.DEPTHS):
            raise Refused(-224)
        if self.state != "stopped":
            self.depth = points

    @command("ACQuire:MDEPth?")
    def _depth(self, _: int) -> int | str:
        return self.acquisition()[1] if self.depth else "AUTO"

    def stated_points(self) -> int:
        return self.screen_points  # this firmware says so in RAW mode too

    def encode(self, part: range) -> bytes:
        width = 2 if self.format == "WORD" else 1
        if len(part) * width > self.CHUNK_BYTES:
            self.complain(-222)
            part = range(0)
        codes = self.codes(slice(part.start, part.stop, part.step), 8)
        # Zero volts is code 127, so the converter's top code is sent as 255 and not as 254.
        codes = np.where(codes == 127, 255, np.maximum(codes + 127, 0))
        return self.send(codes.astype(f"<u{width}"), 9, first=not part.start)

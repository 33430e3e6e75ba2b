"""An open rig. Everything that LabFit plays or sets goes through a Bench."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from labfit.errors import Stopped
from labfit.events import Control, Notice
from labfit.rig.errors import BadTrace, Fault, LimitError, RigError
from labfit.rig.events import Outputs
from labfit.rig.limits import RAMP_STEPS, Waveform, channel_limits, ramp, require_within
from labfit.rig.protocols import Instrument, Instruments, Record, Source, Trace, Witness
from labfit.rig.ranging import Ranging
from labfit.rig.safety import Switchboard
from labfit.rig.settings import RigSettings
from labfit.settings import si

T = TypeVar("T")

LATENCY = 25e-6  # seconds recorded after the last sample, for cables and fibres
SLACK = 8  # generator samples by which an oscilloscope may round the ends of its record


class Bench:
    """Made by `connect`. One thread works with it; any thread may stop its control."""

    def __init__(
        self,
        name: str,
        settings: RigSettings,
        instruments: Instruments,
        control: Control,
        path: Path | None = None,
    ) -> None:
        self.name, self.settings, self.path = name, settings, path
        self.simulated, self.instruments = settings.simulated, instruments
        self._controls = [control]
        peaks = {name: unit.peak for name, unit in instruments.generators.items()}
        self._limits = channel_limits(settings, peaks)
        self._limits["J"].require_swing(settings.v_pi)

        self.bias = settings.bias.start if settings.bias and instruments.bias else None
        self.laser = settings.laser.current if settings.laser and instruments.laser else None
        self._generators = {f"generator {n}": unit for n, unit in instruments.generators.items()}
        sources = {"laser": instruments.laser, **self._generators, "bias": instruments.bias}
        self._sources: dict[str, Source] = {k: source for k, source in sources.items() if source}
        self._switchboard = Switchboard(self._sources)
        self._ramped: dict[str, float] = {}  # set points known to be in force
        self._on = False
        # glibc hands a shot's megabytes of temporaries back to the system, and faults them in
        # again for the next, unless it has once freed a block that is larger than them all.
        np.empty(30_000_000, np.uint8)
        self._ranging = Ranging(settings.detector_volts)
        self._pool = ThreadPoolExecutor(len(self._sources) + 1, "instrument")
        self._margin = LATENCY + SLACK / settings.loop.sample_rate
        self._scope_rate, self.capacity = self.retry(self._measure_up)

    @property
    def control(self) -> Control:
        return self._controls[-1]

    def voltage_range(self, channel: str) -> tuple[float, float]:
        """All that a channel may play: see `Limits`."""
        return self._limits[channel].low, self._limits[channel].high

    def half_range(self, channel: str) -> tuple[float, float]:
        """What a channel may play before the detector has shown how strongly it acts."""
        return self._limits[channel].half

    def left_on(self) -> list[str]:
        return [label for label, source in self._sources.items() if source.is_on()]

    def shoot(self, volts: Mapping[str, Waveform]) -> Trace:
        """One attempt at a shot. A channel that is left out stays at rest."""
        records, samples = self._encode(volts)
        self._ramp_laser()
        self._ramp_bias()
        rate = self.settings.loop.sample_rate
        self._announce(True)
        self._together(
            partial(self._switch_on, label, partial(unit.load, records[label], rate, index == 0))
            for index, (label, unit) in enumerate(self._generators.items())
        )
        while (trace := self._capture(samples / rate + self._margin)).clipped:
            if not self._ranging.widen():
                raise RigError(
                    "The oscilloscope is clipping at every range. Attenuate the detector's "
                    "signal, and check scope.load and detector_volts in the rig file."
                )
        end = trace.start + trace.step * len(trace.codes)
        if not (trace.start <= SLACK / rate and end >= samples / rate + LATENCY):
            raise BadTrace(
                f"The oscilloscope's record is short: it covers {si(trace.start, 's')} to "
                f"{si(end, 's')} of a shot of {si(samples / rate, 's')}."
            )
        self._ranging.fit(trace)
        return trace

    def retry(self, attempt: Callable[[], T]) -> T:
        """Call `attempt`, and after a Fault reconnect and call it again, a few times at most."""
        failures, retries = 0, self.settings.retries
        while True:
            self.control.check()
            try:
                if failures:
                    self._reconnect(pause=failures * self.settings.scope.timeout / 2)
                return attempt()
            except Fault as fault:
                self._require_running()  # a stop looks like a fault to the shot that it cuts off
                failures += 1
                if failures > retries:
                    error = RigError(
                        f"The shot failed {failures} times, so LabFit gave up. {fault}"
                    )
                    self.off(error)
                    raise error from fault
                text = f"{fault} Reconnecting to repeat the shot ({failures} of {retries})."
                self.control.emit(Notice(text, warning=True))

    def set_bias(self, volts: float) -> None:
        if not (self.instruments.bias and (limits := self.settings.bias)):
            raise RigError("This rig has no bias source. Set the bias by hand.")
        require_within("The bias", volts, limits.min, limits.max, "V")
        self.bias = volts
        self.retry(self._ramp_bias)

    def set_laser(self, amps: float) -> None:
        if not (self.instruments.laser and (limits := self.settings.laser)):
            raise RigError("This rig has no laser controller. Set the current by hand.")
        require_within("The laser current", amps, 0, limits.max_current, "A")
        if amps != self.laser:
            self.laser, self._ranging = amps, Ranging(self.settings.detector_volts)
        self.retry(self._ramp_laser)

    def off(self, cause: BaseException | None = None) -> None:
        """Turn everything off, or raise a RigError that says what may still be on."""
        self._ramped.clear()
        try:
            self._switchboard.off(self._sources)
        except RigError as error:
            lines = f"{cause or ''}\n{error}".strip().splitlines()  # the cause may be a failed off
            raise RigError("\n".join(dict.fromkeys(lines))) from cause
        self._announce(False)

    def quiet(self) -> None:
        """Turn the generators off. The laser and the bias stay on, to stay warm."""
        self._switchboard.off(self._generators)
        self._announce(bool(self._ramped))

    @contextmanager
    def guarded(self, finish: Callable[[], None]) -> Iterator[None]:
        """Everything goes off on a stop or an error. Otherwise `finish` is called."""

        def brake() -> None:
            with suppress(RigError):  # the working thread tries again below, and reports it
                self.off()

        with self.control.on_stop(brake):
            try:
                yield
                finish()
            except BaseException as error:
                self.off(error)
                raise

    @contextmanager
    def attached(self, control: Control) -> Iterator[None]:
        """Lend the bench to one run. Stopping the lender stops the run too."""
        with ExitStack() as stack:
            if control not in self._controls:
                stack.enter_context(self.control.on_stop(control.stop))
            self._controls.append(control)
            stack.callback(self._controls.pop)
            with self.guarded(self.quiet):
                yield

    def close(self) -> None:
        self._pool.shutdown()

    def _measure_up(self) -> tuple[float, int]:
        """The least rate to ask of the oscilloscope, and the most samples in a shot."""
        rate, memory = self.settings.loop.sample_rate, [g.memory for g in self._generators.values()]
        for scope_rate in (2 * rate, rate):
            if (span := self.instruments.scope.longest_span(scope_rate) - self._margin) > 0:
                return scope_rate, min(int(span * rate), *memory)
        raise RigError(
            f"The oscilloscope cannot sample at {si(rate, 'S/s')}. Lower loop.sample_rate."
        )

    def _encode(self, volts: Mapping[str, Waveform]) -> tuple[dict[str, dict[int, Record]], int]:
        if not volts or set(volts) - set(self._limits):
            raise LimitError(
                f"A shot needs signals for this rig's channels: {', '.join(self._limits)}."
            )
        samples = max(waveform.samples for waveform in volts.values())
        if samples > self.capacity:
            raise LimitError(
                f"A shot of {samples:,} samples exceeds the instruments' memory of "
                f"{self.capacity:,}. Use a smaller batch or shorter frames."
            )
        records: dict[str, dict[int, Record]] = {label: {} for label in self._generators}
        for name, channel in self.settings.channels.items():
            waveform = volts.get(name) or Waveform(np.full(samples, channel.rest, np.float32))
            record = self._limits[name].encode(waveform)
            records[f"generator {channel.generator}"][channel.output] = record
        return records, samples

    def _capture(self, span: float) -> Trace:
        scope = self.instruments.scope
        self._require_running()
        scope.arm(span, self._scope_rate, *self._ranging.window)
        self._require_running()
        next(iter(self._generators.values())).fire()
        # A source that is still on after the trigger did not restart before it.
        on = {label: self._pool.submit(source.is_on) for label, source in self._sources.items()}
        try:
            trace = scope.read()
        finally:
            wait(on.values())
        self._require_running()
        for label, answer in on.items():
            if not answer.result():
                raise Fault(f"The {label} was off during the shot. Check its power and interlock.")
        self._together(
            u.confirm_played for u in self._generators.values() if isinstance(u, Witness)
        )
        return trace

    def _ramp_laser(self) -> None:
        laser, limits, amps = self.instruments.laser, self.settings.laser, self.laser
        if laser and limits and amps is not None and self._ramped.get("laser") != amps:
            laser.set_limit(limits.max_current)
            steps = ramp(laser.current() if laser.is_on() else 0, amps, 0, limits.max_current)
            self._step_through("laser", laser.set_current, steps, limits.ramp)

    def _ramp_bias(self) -> None:
        source, limits, volts = self.instruments.bias, self.settings.bias, self.bias
        if source and limits and volts is not None and self._ramped.get("bias") != volts:
            steps = ramp(source.voltage() if source.is_on() else 0, volts, limits.min, limits.max)
            self._step_through("bias", source.set_voltage, steps, limits.ramp)

    def _step_through(
        self, label: str, step_to: Callable[[float], None], steps: list[float], seconds: float
    ) -> None:
        self._ramped.pop(label, None)
        self._announce(True)
        for index, value in enumerate(steps):
            if index and not self.simulated:
                self._sleep(seconds / RAMP_STEPS)
            self._switch_on(label, partial(step_to, value))
        self._ramped[label] = steps[-1]

    def _reconnect(self, pause: float) -> None:
        self._ramped.clear()
        instruments: list[Instrument] = [*self._sources.values(), self.instruments.scope]
        try:
            self._together(instrument.reconnect for instrument in instruments)
        except Fault:
            self._sleep(pause)  # it may be starting up
            raise

    def _together(self, jobs: Iterable[Callable[[], None]]) -> None:
        futures = [self._pool.submit(job) for job in jobs]
        wait(futures)
        for future in futures:
            future.result()

    def _switch_on(self, label: str, action: Callable[[], None]) -> None:
        self._switchboard.switch_on(label, action, self._stopped)

    def _stopped(self) -> bool:
        return any(control.stopped for control in self._controls)

    def _require_running(self) -> None:
        if self._stopped():
            raise Stopped("Stopped by the operator.")

    def _sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not self._stopped():
            time.sleep(min(left, 0.05))

    def _announce(self, on: bool) -> None:
        if on:
            self._require_running()
        if on != self._on:
            self._on = on
            for control in set(self._controls):
                control.emit(Outputs(on))

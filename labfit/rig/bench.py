"""An open rig. Everything that LabFit plays or sets goes through a Bench."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.rig.errors import BadTrace, Fault, LimitError, RigError, halts_rig
from labfit.rig.guards.ranging import Ranging
from labfit.rig.guards.sources import Sources, settle
from labfit.rig.limits import Waveform, channel_limits, held_back, require_within
from labfit.rig.protocols import (
    Instrument,
    Instruments,
    Record,
    Rehearsing,
    Trace,
    Witness,
    is_simulated,
)
from labfit.rig.settings import RigSettings
from labfit.settings import si

T = TypeVar("T")

LATENCY = 25e-6  # seconds recorded after the last sample, for cables and fibres
SLACK = 8  # generator samples by which an oscilloscope may round the ends of its record
REHEARSAL = 1000  # samples at rest, with which the instruments are set up before anything is on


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
        self.instruments = instruments
        peaks = {name: unit.peak for name, unit in instruments.generators.items()}
        self._limits = channel_limits(settings, peaks)
        self._limits["J"].require_swing(settings.v_pi)

        self.bias = settings.bias.start if settings.bias and instruments.bias else None
        self.laser = settings.laser.current if settings.laser and instruments.laser else None
        self._sources = Sources(settings, instruments, control)
        self._generators = self._sources.generators
        self._instruments: dict[str, Instrument] = {
            label: output.source for label, output in self._sources.outputs.items()
        }
        self._instruments["scope"] = instruments.scope
        self.identities = {label: one.identity for label, one in self._instruments.items()}
        real = [label for label, identity in self.identities.items() if not is_simulated(identity)]
        if settings.simulated and real:
            raise RigError(
                f"The rig file says simulated = true, but the {real[0]} is a real instrument: "
                f"{self.identities[real[0]]}. Remove that line."
            )
        self.simulated = not {"scope", *self._generators} <= set(real)
        # glibc hands a shot's megabytes of temporaries back to the system, and faults them in
        # again for the next, unless it has once freed a block that is larger than them all.
        np.empty(30_000_000, np.uint8)
        self._ranging = Ranging(settings.detector_volts)
        self._margin = LATENCY + SLACK / settings.loop.sample_rate
        self._scope_rate, self.capacity = self.retry(self._measure_up)
        self.remarks = self.retry(self._inspect)  # on protections and loads, for `rig check`

    @property
    def control(self) -> Control:
        return self._sources.controls[-1]

    def voltage_range(self, channel: str) -> tuple[float, float]:
        """All that a channel may play: see `Limits`."""
        return self._limits[channel].low, self._limits[channel].high

    def left_on(self) -> list[str]:
        """The sources that are on. A laser or a bias among them is watched from now on."""
        return self._sources.left_on()

    def verify(self) -> None:
        """Raise SafetyStop, with everything off, if someone else has turned off or changed an
        output. Every shot does this too. The bench then refuses all work until it is reopened."""
        self.retry(self._sources.verify)

    def shoot(self, volts: Mapping[str, Waveform]) -> Trace:
        """One attempt at a shot. A channel that is left out stays at rest."""
        records, samples = self._encode(volts)
        rate = self.settings.loop.sample_rate
        with self._sources.watching():
            self._move(laser=self.laser, bias=self.bias)
            self._sources.announce(True)
            self._sources.together(
                partial(
                    self._sources.load, label, partial(unit.load, records[label], rate, index == 0)
                )
                for index, (label, unit) in enumerate(self._generators.items())
            )
            while (trace := self._capture(samples / rate + self._margin)).clipped:
                if not self._ranging.widen():
                    raise RigError(
                        "The oscilloscope is clipping at every range. Attenuate the detector's "
                        "signal, and check scope.load and detector_volts in the rig file."
                    )
        end = trace.start + trace.step * len(trace.codes)
        # A script's record has no trigger, so it need only be as long as the shot.
        after = -SLACK / rate if self.settings.script else LATENCY
        if not (trace.start <= SLACK / rate and end >= samples / rate + after):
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
                with self._sources.watching():
                    return attempt()
            except Fault as fault:
                self._sources.require_running()  # to a shot, a stop looks like a fault
                failures += 1
                if failures > retries:
                    gave_up = f"The shot failed {failures} times, so LabFit gave up"
                    self.off(RigError(f"{gave_up}. {fault}"))
                    raise RigError(f"{gave_up} and turned the outputs off. {fault}") from fault
                gap = "" if str(fault).endswith("\n") else " "  # a traceback ends its own line
                text = f"{fault}{gap}Reconnecting to repeat the shot ({failures} of {retries})."
                self.control.emit(Notice(text, warning=True))

    def set_bias(self, volts: float) -> None:
        if not (self.instruments.bias and (limits := self.settings.bias)):
            raise RigError("This rig has no bias source. Set the bias by hand.")
        require_within("The bias", volts, limits.min, limits.max, "V")
        self.bias = volts
        self.retry(partial(self._move, bias=volts))

    def set_laser(self, amps: float) -> None:
        if not (self.instruments.laser and (limits := self.settings.laser)):
            raise RigError("This rig has no laser controller. Set the current by hand.")
        require_within("The laser current", amps, 0, limits.max_current, "A")
        if amps != self.laser:
            self.laser, self._ranging = amps, Ranging(self.settings.detector_volts)
        self.retry(partial(self._move, laser=amps))

    def off(self, cause: BaseException | None = None) -> None:
        """Turn everything off, or raise a RigError that says what may still be on."""
        self._sources.off(cause)

    def quiet(self) -> None:
        """Turn the generators off. The laser and the bias stay on, to stay warm."""
        self._sources.quiet()

    def guarded(self, finish: Callable[[], None]) -> AbstractContextManager[None]:
        """Everything goes off on a stop or an error. Otherwise `finish` is called."""
        return self._sources.guarded(finish)

    @contextmanager
    def attached(self, control: Control) -> Iterator[None]:
        """Lend the bench to one run. Stopping the lender stops the run too.

        A refusal that is not the rig's fault, such as a bad recipe, leaves the laser warm.
        """
        refusal = None
        with ExitStack() as stack:
            if control not in self._sources.controls:
                stack.enter_context(self.control.on_stop(control.stop))
            self._sources.controls.append(control)
            stack.callback(self._sources.controls.pop)
            with self.guarded(self.quiet):
                try:
                    yield
                except LabFitError as error:
                    if halts_rig(error):
                        raise
                    refusal = error
        if refusal:
            raise refusal

    def close(self) -> None:
        self._sources.pool.shutdown()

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
        self._sources.require_running()
        scope.arm(span, self._scope_rate, *self._ranging.window)
        self._sources.require_running()
        next(iter(self._generators.values())).fire()
        # A source that is as it should be after the trigger did not restart before it.
        checks = [
            self._sources.pool.submit(output.verify) for output in self._sources.outputs.values()
        ]
        try:
            trace = scope.read()
        finally:
            settle(checks)
        self._sources.require_running()
        self._sources.together(
            u.confirm_played for u in self._generators.values() if isinstance(u, Witness)
        )
        return trace

    def _inspect(self) -> dict[str, str]:
        remarks = {
            f"{k} protections": " ".join(one.inspect()) for k, one in self._sources.outputs.items()
        }
        remarks["loads"] = held_back(self._limits)
        return {subject: text for subject, text in remarks.items() if text}

    def _rehearse(self) -> None:
        """Let every instrument refuse what it will refuse, while nothing is on yet."""
        self._inspect()
        rate, samples = self.settings.loop.sample_rate, min(REHEARSAL, self.capacity)
        rest = Waveform(np.full(samples, self.settings.channels["J"].rest, np.float32))
        records, span = self._encode({"J": rest})[0], samples / rate + self._margin
        jobs = [partial(self.instruments.scope.arm, span, self._scope_rate, *self._ranging.window)]
        for index, (label, unit) in enumerate(self._generators.items()):
            if isinstance(unit, Rehearsing):
                jobs.append(partial(unit.rehearse, records[label], rate, index == 0))
        self._sources.together(jobs)
        self._sources.verify()
        self._sources.rehearsed = True

    def _move(self, **targets: float | None) -> None:
        self._sources.require_running()
        if not self._sources.rehearsed:
            self._rehearse()
        for label, target in targets.items():
            if target is not None:
                self._sources.move(label, target)

    def _reconnect(self, pause: float) -> None:
        self._sources.release(self._generators)  # one that lost power may be set up afresh
        try:
            self._sources.together(one.reconnect for one in self._instruments.values())
        except Fault:
            self._sources.sleep(pause)  # it may be starting up
            raise

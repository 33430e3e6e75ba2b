"""What every driver must do. Each check takes an open bench, and keeps within its limits."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from labfit.errors import Stopped
from labfit.events import Control
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig, connect
from labfit.rig.errors import Fault, RigError, SafetyStop
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Instrument, Source, Trace
from labfit.rig.settings import Nominal
from labfit_calibration.check import Finding, check_signals


def records_cover_the_shot(bench: Bench) -> None:
    for samples in (40, 20_000, 3_000):
        trace = _shoot(bench, samples)  # the bench refuses one that is short
        _expect(trace.codes.dtype == bench.instruments.scope.code_type, "Codes are not code_type.")
        _expect(trace.step * bench.settings.loop.sample_rate < 1.001, "The record is decimated.")


def channels_play_what_they_are_sent(bench: Bench) -> None:
    for finding in check_signals(bench):
        _expect(finding.ok, f"{finding.subject}: {finding.text}")


def set_points_read_back(bench: Bench) -> None:
    _shoot(bench)
    if (bias := bench.instruments.bias) and bench.bias is not None:
        _expect(abs(bias.voltage() - bench.bias) <= 0.02, "The bias reads back otherwise.")
    if (laser := bench.instruments.laser) and bench.laser is not None:
        _expect(abs(laser.current() - bench.laser) <= 1e-3, "The current reads back otherwise.")


def off_works_from_any_thread_and_twice(bench: Bench) -> None:
    _shoot(bench)
    with bench.guarded(bench.off), ThreadPoolExecutor(1) as pool:
        for source in _sources(bench):
            pool.submit(source.off).result()
            _expect(not source.is_on(), f"{source.identity} is on after off.")
            source.off()


def off_works_without_a_connection(bench: Bench) -> None:
    _shoot(bench)
    with bench.guarded(bench.off):
        for source in _sources(bench):
            source.close()
            source.off()
            source.reconnect()
            _expect(not source.is_on(), f"{source.identity} is on after off.")


def reconnecting_turns_nothing_on_and_shots_go_on(bench: Bench) -> None:
    instruments: list[Instrument] = [*_sources(bench), bench.instruments.scope]
    for instrument in instruments:
        instrument.reconnect()
    _expect(not bench.left_on(), "An output came on.")
    _shoot(bench)


def a_record_is_not_given_twice(bench: Bench) -> None:
    _shoot(bench)
    _expect_fault(bench)


def a_missed_trigger_is_a_fault(bench: Bench) -> None:
    _shoot(bench)
    _arm(bench, -1, 1)
    _expect_fault(bench)


def clipping_is_flagged(bench: Bench) -> None:
    top = float(_shoot(bench).volts().max())
    if bench.instruments.scope.code_type.kind != "f":  # floats do not clip
        _arm(bench, top + 0.3, top + 0.35)
        next(iter(bench.instruments.generators.values())).fire()
        trace = bench.instruments.scope.read()
        # A scope that needs a wider range for this offset may still have seen the signal.
        _expect(
            trace.clipped or trace.volts().max() < top + 0.15, "A clipped record is not flagged."
        )


CHECKS: tuple[Callable[[Bench], None], ...] = (
    records_cover_the_shot,
    channels_play_what_they_are_sent,
    set_points_read_back,
    off_works_from_any_thread_and_twice,
    off_works_without_a_connection,
    reconnecting_turns_nothing_on_and_shots_go_on,
    a_record_is_not_given_twice,
    a_missed_trigger_is_a_fault,
    clipping_is_flagged,
)


def conform(rig: Rig, control: Control) -> list[Finding]:
    """Run every check, each from outputs off. Each finding is also emitted as it is made."""
    findings = []
    with connect(rig, Nominal(), control) as bench:
        for check in CHECKS:
            subject = check.__name__.replace("_", " ")
            try:
                bench.verify()  # or the next check would light what someone has turned off
                bench.off()
                check(bench)
                findings.append(Finding(subject, True, ""))
            except (Stopped, SafetyStop):
                raise
            except Exception as error:  # a driver under test may raise anything
                findings.append(Finding(subject, False, f"{type(error).__name__}: {error}"))
            control.emit(findings[-1])
    return findings


def _sources(bench: Bench) -> list[Source]:
    found = bench.instruments
    return [source for source in (found.laser, *found.generators.values(), found.bias) if source]


def _shoot(bench: Bench, samples: int = 1000) -> Trace:
    rest = np.full(samples, bench.settings.channels["J"].rest, np.float32)
    return bench.shoot({"J": Waveform(rest)})


def _arm(bench: Bench, low: float, high: float) -> None:
    rate = bench.settings.loop.sample_rate
    bench.instruments.scope.arm(1000 / rate, rate, low, high)


def _expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise RigError(otherwise)


def _expect_fault(bench: Bench) -> None:
    deadline = time.monotonic() + 3 * bench.settings.scope.timeout + 1
    with suppress(Fault):
        bench.instruments.scope.read()
        raise RigError("The oscilloscope gave a record that no new trigger made.")
    _expect(time.monotonic() < deadline, "The oscilloscope outlasted its time-out.")

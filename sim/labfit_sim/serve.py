"""Emulated instruments on 127.0.0.1, for the real drivers to talk to."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from labfit.errors import LabFitError
from labfit.files import replacing
from labfit.rig.protocols import Trace
from labfit.rig.settings import Nominal, RigSettings
from labfit_sim import hidden, wiring
from labfit_sim.emulators import links, verdict
from labfit_sim.emulators.awg5200 import Awg5200
from labfit_sim.emulators.faults import Faults, Pending
from labfit_sim.emulators.generator import Generator
from labfit_sim.emulators.infiniivision import InfiniiVision
from labfit_sim.emulators.mso import Mso
from labfit_sim.emulators.rack import Rack
from labfit_sim.emulators.rigol import Dho, Ds1000z
from labfit_sim.emulators.scope import Scope
from labfit_sim.emulators.serial import Koheron, Korad
from labfit_sim.emulators.trueform import Trueform
from labfit_sim.optics import Drive, Optics

GENERATORS: dict[str, type[Generator]] = {"trueform": Trueform, "awg5200": Awg5200}
SCOPES: dict[str, type[Scope]] = {
    "infiniivision": InfiniiVision,
    "mso": Mso,
    "dho": Dho,
    "ds1000z": Ds1000z,
}


class Server:
    """A context manager that runs one bench's emulators on threads. `rig` describes them.

    The instruments are named awg1, awg2, ..., scope, bias and laser. `realistic` makes each as
    slow as the real one. `fault_rate` is the chance that a burst is followed by a fault. `load` is
    the modulators' impedance, and `timeout` goes into the rig's settings. `disguised` makes the
    instruments and their rig file pass for real ones.
    """

    rig: RigSettings

    def __init__(
        self,
        name: str,
        nominal: Nominal,
        generator: str = "trueform",
        scope: str = "mso",
        *,
        realistic: bool = False,
        fault_rate: float = 0,
        seed: int = 0,
        load: float = 50,
        timeout: float = 5,
        disguised: bool = False,
    ) -> None:
        for role, model, models in ("generator", generator, GENERATORS), ("scope", scope, SCOPES):
            if model not in models:
                raise LabFitError(
                    f"There is no emulated {role} {model!r}. Use {', '.join(models)}."
                )
        if not 0 <= fault_rate <= 1:
            raise LabFitError(f"The fault rate is a chance from 0 to 1, not {fault_rate}.")
        kind = GENERATORS[generator]
        self.name, self._timeout = name, timeout
        self.bench = Optics(name, nominal, kind.peak)
        units = wiring.cables(self.bench, kind.channels)
        if kind is Awg5200 and len(units) > 1:
            raise LabFitError("The AWG5208 has outputs for six delays. Use trueform for more.")
        self.faults = Faults(fault_rate, seed)
        self._rack = rack = Rack(self.bench, load, realistic, self.faults)
        rack.disguised = disguised
        self._generators = [kind(rack, f"awg{i}", unit) for i, unit in enumerate(units, 1)]
        self.scope = SCOPES[scope](rack, "scope")
        self.bias, self.laser = Korad(rack, "bias"), Koheron(rack, "laser")
        # Until a driver speaks to them, they stand for sources that were set by hand.
        self.bench.bias_volts, self.bench.laser_amps = hidden.BIAS_START, hidden.LASER_CURRENT
        self.instruments = rack.instruments

    def __enter__(self) -> Self:
        # Compile the kernel now, or the first shot's read-out could time out.
        nominal = self.bench.nominal
        Optics(self.name, nominal).fire({}, nominal.sample_rate).detector(0, 1e-8, 1)
        with ExitStack() as stack:
            *generators, scope = (
                f"TCPIP::{links.HOST}::{stack.enter_context(links.on_socket(each))}::SOCKET"
                for each in (*self._generators, self.scope)
            )
            bias = stack.enter_context(links.on_serial_port(self.bias))
            laser = stack.enter_context(links.on_serial_port(self.laser))
            units = [(a, unit.cables) for a, unit in zip(generators, self._generators, strict=True)]
            peak = self._generators[0].peak
            rig = wiring.describe(self.name, self.bench, peak, units, scope, bias, laser)
            drivers = {"laser": "ctl200"} | ({"bias": "ka3005p"} if rig.bias else {})
            tables = ["scope", *drivers, *(f"generators.{name}" for name in rig.generators)]
            self.rig = rig.changed(
                {f"{table}.driver": driver for table, driver in drivers.items()}
                | {f"{table}.timeout": f"{self._timeout} s" for table in tables}
                | {f"channels.{name}.load": f"{self._rack.load} ohm" for name in rig.channels}
                | {"simulated": not self._rack.disguised}
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def outputs_on(self) -> list[str]:
        """The channels whose outputs are on, then "bias" and "laser" if they are."""
        with self._rack.lock:
            return [name for each in self.instruments.values() for name in each.outputs_on()]

    def inject(self, kind: str, instrument: str) -> None:
        """Bring about a fault at its first chance.

        A power cycle happens at once, and so does a press, trip or turn on a source that is on.
        """
        if instrument not in self.instruments:
            raise LabFitError(f"There is no {instrument!r}. Use {', '.join(self.instruments)}.")
        target = self.instruments[instrument]
        if kind not in target.fault_kinds:
            raise LabFitError(f"The faults of {instrument} are {', '.join(target.fault_kinds)}.")
        with self._rack.lock:
            self.faults.pending.append(Pending(kind, instrument))
            target.lose_power()
            target.be_meddled_with()

    def tee(self, channel: str, scope_input: int) -> None:
        """Cable a spare oscilloscope input to a channel's modulator."""
        self._rack.tees[scope_input] = channel

    @property
    def played(self) -> dict[str, Drive]:
        """The volts at each modulator during the last burst."""
        return self._rack.drives

    @property
    def received(self) -> Counter[str]:
        """Bytes that each instrument has been sent."""
        return Counter({name: each.received for name, each in self.instruments.items()})

    @property
    def sent(self) -> Counter[str]:
        """Bytes that each instrument has replied with."""
        return Counter({name: each.sent for name, each in self.instruments.items()})

    @property
    def busy_seconds(self) -> float:
        """Time for which at least one instrument was uploading, arming, playing or sending."""
        return self._rack.busy_seconds

    def is_true(self, trace: Trace, sent: Mapping[str, verdict.Stored] | None = None) -> bool:
        """Whether a trace shows the whole of the last burst, in which every channel played.

        Given the volts that were meant for each modulator, it also checks that those arrived.
        """
        with self._rack.lock:
            tolerance = 1e-3 * self._generators[0].peak
            return verdict.played(self._rack, sent or {}, tolerance) and verdict.shows(
                self.scope, trace
            )


def write_rig(rig: RigSettings, path: Path) -> None:
    """Write the file in one step, so that whoever waits for it never reads half of it."""
    if path.exists():
        ours = False
        with suppress(LabFitError):
            ours = path.is_file() and RigSettings.read(path).simulated
        if not ours:
            raise LabFitError(f"{path} exists and is not a simulated rig's file. Use another name.")
    with replacing(path) as draft:
        draft.write_text(f"# Written by `labfit sim serve`.\n{rig.to_toml()}", encoding="utf-8")


def serve(
    name: str,
    nominal: Nominal,
    path: Path,
    tell: Callable[[str], None],
    generator: str = "trueform",
    scope: str = "mso",
    realistic: bool = False,
    fault_rate: float = 0,
    seed: int = 0,
) -> None:
    """Run the emulators until Ctrl-C or SIGTERM. The rig file appears once they are listening."""
    server = Server(
        name, nominal, generator, scope, realistic=realistic, fault_rate=fault_rate, seed=seed
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        write_rig(server.rig, path)
        tell(f"Serving {name} on {links.HOST}. Use --rig {path}. Ctrl-C stops.")
        while True:
            time.sleep(60)
    happened = ", ".join(f"{n} {kind}" for kind, n in server.faults.happened.items())
    tell(f"Stopped after {server.bench.shots} shots." + f" Faults: {happened}." * bool(happened))

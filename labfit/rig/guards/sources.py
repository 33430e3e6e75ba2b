"""All of a rig's sources together: turning them on with care, and off whatever happens."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial

from labfit.errors import Stopped
from labfit.events import Control, Notice
from labfit.rig.errors import Fault, RigError, SafetyStop
from labfit.rig.events import Outputs
from labfit.rig.guards.outputs import BiasSupply, LaserSupply, Output, Supply
from labfit.rig.protocols import Instruments, Protected
from labfit.rig.safety import GLANCE, Switchboard
from labfit.rig.settings import RigSettings


class Sources:
    """`controls` has the control of the bench's owner, then those of the runs that borrow it."""

    def __init__(self, settings: RigSettings, instruments: Instruments, control: Control) -> None:
        self.controls, self._waits = [control], not settings.simulated
        self.generators = {f"generator {n}": unit for n, unit in instruments.generators.items()}
        self.outputs: dict[str, Output] = {}
        if instruments.laser and settings.laser:
            self.outputs["laser"] = LaserSupply(instruments.laser, settings.laser)
        self.outputs |= {label: Output(label, unit) for label, unit in self.generators.items()}
        if instruments.bias and settings.bias:
            self.outputs["bias"] = BiasSupply(instruments.bias, settings.bias)
        self._supplies = {k: one for k, one in self.outputs.items() if isinstance(one, Supply)}
        self.switchboard = Switchboard({label: one.source for label, one in self.outputs.items()})
        self.pool = ThreadPoolExecutor(len(self.outputs) + 1, "instrument")
        self.rehearsed = False  # since they were last turned off
        self._on = False
        self._halted = ""  # why nothing will be turned on again

    def left_on(self) -> list[str]:
        labels = [label for label, output in self.outputs.items() if output.source.is_on()]
        for label in self._supplies.keys() & labels:
            self._supplies[label].lit = True
        return labels

    def verify(self) -> None:
        self.together(output.verify for output in self.outputs.values())

    def move(self, label: str, target: float) -> None:
        """Ramp the laser or the bias."""
        if (supply := self._supplies[label]).reached != target:
            self.announce(True)
            sleep = self.sleep if self._waits else lambda _: None
            supply.move(target, partial(self._switch_on, label), sleep)

    def load(self, label: str, load: Callable[[], None]) -> None:
        """Call a generator's `load`, which turns it on."""
        output = self.outputs[label]
        if not isinstance(output.source, Protected):  # which looks for itself
            output.verify()
        self._switch_on(label, load)
        output.lit = True

    def release(self, labels: Iterable[str]) -> None:
        """From now on it is no alarm if these are off."""
        for label in labels:
            self.outputs[label].release()

    def off(self, cause: BaseException | None = None) -> None:
        self.rehearsed = False
        self.release(self.outputs)
        try:
            self.switchboard.off(self.outputs)
        except RigError as error:
            lines = f"{cause or ''}\n{error}".strip().splitlines()  # the cause may be a failed off
            raise RigError("\n".join(dict.fromkeys(lines))) from cause
        self.announce(False)

    def quiet(self) -> None:
        try:
            with self.watching(), suppress(Fault):  # or the next run would undo a late press
                self.together(self.outputs[label].verify for label in self.generators)
        except SafetyStop as stop:  # the work that has ended is whole, and the next is refused
            self.controls[-1].emit(Notice(str(stop), warning=True))
        self.release(self.generators)
        self.switchboard.off(self.generators)
        self.announce(any(supply.lit for supply in self._supplies.values()))

    @contextmanager
    def guarded(self, finish: Callable[[], None]) -> Iterator[None]:
        braking, ended = threading.Lock(), threading.Event()

        def brake() -> None:
            with braking, suppress(RigError):  # the working thread tries again, and reports it
                if not ended.is_set():
                    self.off()

        with self.controls[-1].on_stop(brake):
            try:
                yield
                finish()
            except BaseException as error:
                self.off(error)
                raise
            finally:
                with braking:  # or a late brake would reopen closed ports
                    ended.set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """After a SafetyStop nothing turns on again, whoever catches it."""
        if self._halted:
            raise SafetyStop(self._halted)
        try:
            yield
        except SafetyStop as stop:
            self.require_running()  # a stop looks like one to the check that it cuts off
            if self._halted:
                raise
            self._halted = f"{stop} LabFit has stopped. Start again only when the bench is safe."
            self.off(error := SafetyStop(self._halted))
            raise error from None

    def together(self, jobs: Iterable[Callable[[], None]]) -> None:
        settle([self.pool.submit(job) for job in jobs])

    def require_running(self) -> None:
        if self._stopped():
            raise Stopped

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not self._stopped():
            time.sleep(min(left, GLANCE))

    def announce(self, on: bool) -> None:
        if on:
            self.require_running()
        if on != self._on:
            self._on = on
            for control in set(self.controls):
                control.emit(Outputs(on))

    def _switch_on(self, label: str, action: Callable[[], None]) -> None:
        self.switchboard.switch_on(label, action, self._stopped)

    def _stopped(self) -> bool:
        return any(control.stopped for control in self.controls)


def settle(futures: list[Future[None]]) -> None:
    """Wait for them all. A SafetyStop outranks any other error, which it may have caused."""
    while wait(futures, GLANCE).not_done:
        pass
    for future in sorted(futures, key=lambda f: not isinstance(f.exception(), SafetyStop)):
        future.result()

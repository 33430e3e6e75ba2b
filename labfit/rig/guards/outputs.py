"""What LabFit expects of each source, so that it notices what someone else did to one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from labfit.rig.errors import SafetyStop
from labfit.rig.limits import ramp
from labfit.rig.protocols import BiasSource, Laser, Protected, Source
from labfit.rig.settings import BiasSettings, LaserSettings
from labfit.settings import si


class Output:
    def __init__(self, label: str, source: Source) -> None:
        self.label, self.source = label, source
        self.lit = False  # it has been on, and LabFit has not turned it off since

    def inspect(self) -> list[str]:
        return self.source.inspect() if isinstance(self.source, Protected) else []

    def verify(self) -> None:
        """Raise SafetyStop unless it is as LabFit left it."""
        source = self.source
        is_on = source.verify() if isinstance(source, Protected) else self.lit and source.is_on()
        if self.lit and not is_on:
            raise SafetyStop(f"The {self.label} is off, and LabFit did not turn it off.")

    def release(self) -> None:
        """LabFit is about to turn it off."""
        self.lit = False


class Supply(Output, ABC):
    """An output with a set point, which moves only along its ramp."""

    unit: str
    tolerance: float  # by which the set point may read back otherwise

    def __init__(self, label: str, source: Source, low: float, high: float, seconds: float) -> None:
        super().__init__(label, source)
        self._low, self._high, self._seconds = low, high, seconds
        self._expected: list[float] = []  # two, while it is unsure whether a step arrived
        self._moved_at = 0.0
        self.reached: float | None = None

    @abstractmethod
    def read(self) -> float: ...

    @abstractmethod
    def write(self, value: float) -> None: ...

    def write_limit(self) -> None:
        """Have the instrument enforce the limit too, unless its driver sees to that."""

    def verify(self) -> None:
        super().verify()
        if self.lit and (expected := self._expected):
            found = self.read()
            if not any(abs(found - value) <= self.tolerance for value in expected):
                raise SafetyStop(
                    f"The {self.label} was changed from {si(expected[-1], self.unit, 4)} to "
                    f"{si(found, self.unit, 4)}, and not by LabFit."
                )

    def release(self) -> None:
        self.lit, self._expected, self.reached = False, [], None

    def move(
        self,
        target: float,
        gate: Callable[[Callable[[], None]], None],
        sleep: Callable[[float], None],
    ) -> None:
        """Ramp from wherever it is. `gate` runs each step, unless the operator has stopped."""
        self.reached, limited = None, False
        self.lit = self.lit or self.source.is_on()
        if not self._expected:
            self._moved_at = time.monotonic()
        present = self.read() if self.lit else 0.0
        for value in ramp(present, target, self._low, self._high):
            pause = self._seconds * abs(value - present) / (self._high - self._low)
            sleep(self._moved_at + pause - time.monotonic())
            self.verify()
            if not limited and present <= self._high:  # or the limit would cut it in one step
                self.write_limit()
                limited = True
            self._expected = [present, value]
            try:
                gate(partial(self.write, value))
            finally:
                self._moved_at = time.monotonic()
            self.lit, present, self._expected = True, value, [value]
            if not isinstance(self.source, Protected):  # its steps may be coarse
                self._expected = [self.read(), value]
        if not limited:
            self.write_limit()
        self.verify()
        self.reached = target


class LaserSupply(Supply):
    unit, tolerance = "A", 1e-3
    source: Laser

    def __init__(self, laser: Laser, rig: LaserSettings) -> None:
        super().__init__("laser", laser, 0, rig.max_current, rig.ramp)

    def read(self) -> float:
        return self.source.current()

    def write(self, value: float) -> None:
        self.source.set_current(value)

    def write_limit(self) -> None:
        self.source.set_limit(self._high)


class BiasSupply(Supply):
    unit, tolerance = "V", 0.02
    source: BiasSource

    def __init__(self, bias: BiasSource, rig: BiasSettings) -> None:
        super().__init__("bias", bias, rig.min, rig.max, rig.ramp)

    def read(self) -> float:
        return self.source.voltage()

    def write(self, value: float) -> None:
        self.source.set_voltage(value)

"""What the generators have in common."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from labfit_sim.emulators import faults
from labfit_sim.emulators.rack import Rack
from labfit_sim.emulators.scpi import Scpi, each, switch
from labfit_sim.emulators.syntax import Argument, Refused

UPLOAD_SECONDS, UPLOAD_BYTES_PER_SECOND = 10e-3, 4.5e6  # assumed: no vendor gives figures


class Generator(Scpi):
    peak: ClassVar[float]  # volts into 50 ohms
    fault_kinds = (*faults.NETWORK_KINDS, faults.PRESS, faults.KNOB)

    amplitude: dict[int, float]
    on = each(switch("OUTPut#[:STATe]"))

    def __init__(self, rack: Rack, name: str, cables: dict[int, str]) -> None:
        super().__init__(rack, name)
        self.cables = cables
        rack.idle |= {cable: partial(self.idle, output) for output, cable in cables.items()}

    @abstractmethod
    def idle(self, output: int) -> float:
        """Volts into 50 ohms between bursts."""

    def meddle(self, kind: str) -> None:
        output = self.rack.faults.random.choice([n for n, on in self.on.items() if on])
        if kind == faults.PRESS:
            self.on[output] = False
        else:
            self.amplitude[output] *= 0.7

    def outputs_on(self) -> list[str]:
        return [self.cables.get(n, f"{self.name} output {n}") for n, on in self.on.items() if on]

    def upload(self, block: Argument, dtype: str) -> NDArray[Any]:
        if not isinstance(block, bytes):
            raise Refused(-104)
        self.take(UPLOAD_SECONDS + len(block) / UPLOAD_BYTES_PER_SECOND)
        if len(block) % np.dtype(dtype).itemsize or self.strikes(faults.TRUNCATED):
            raise Refused(-161)
        return np.frombuffer(block, dtype)

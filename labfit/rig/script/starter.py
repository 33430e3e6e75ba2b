"""The commented script that an operator starts from."""

from pathlib import Path

from labfit.files import new_file

STARTER = '''\
"""How LabFit plays a shot on this bench. Fill in both functions, with any library you like.

LabFit runs this file in a process of its own, and only when you drive the rig. Open your
instruments here at the top, but turn nothing on. After a fault the file is run afresh.
"""

import numpy as np

# import pyvisa
#
# visa = pyvisa.ResourceManager()
# generator = visa.open_resource("TCPIP::192.0.2.1::INSTR")
# scope = visa.open_resource("TCPIP::192.0.2.10::INSTR")


def shoot(volts: dict[str, np.ndarray], sample_rate: float) -> tuple[np.ndarray, float]:
    """Play each channel once, and return the detector's volts and their samples a second.

    `volts` has a row for each channel of the rig file, such as volts["J"], all of one length.
    They are the volts that the modulator must see, and are within the rig file's limits.
    """
    # 1. Divide by your amplifier's gain. Mind the load: a generator that expects 50 ohm gives
    #    twice its volts into a high impedance. LabFit cannot check this for you.
    # 2. Upload the rows, to be played at `sample_rate`. Do not rescale them to fill a range.
    # 3. Start the oscilloscope, and play the rows once. The record needs no trigger and may have
    #    any rate, but it must hold the whole shot somewhere, without clipping.
    # 4. Return that record, and its rate.
    raise NotImplementedError("Write shoot() for your instruments.")


def off() -> None:
    """Turn off every output that `shoot` turns on. It may be called at any time, and often."""
    raise NotImplementedError("Write off() for your instruments.")
'''


def write_starter(path: Path) -> None:
    with new_file(path) as draft:
        draft.write_text(STARTER, encoding="utf-8")

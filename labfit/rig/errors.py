"""What can go wrong on a rig."""

from labfit.errors import LabFitError, Stopped


class RigError(LabFitError):
    """The rig is at fault, and trying again will not help."""


class LimitError(RigError):
    """A signal or set point lies beyond a channel's limits. Nothing was sent."""


class SafetyStop(RigError):
    """Someone else, or a protection, turned an output off or changed it. Nothing may undo that."""


class InUse(RigError):
    """Someone else is driving the rig, so its outputs must be left as they are."""


class WrongInstrument(RigError):
    """A driver reached an instrument that is not one of its models."""


class Fault(RigError):
    """An instrument timed out, hung up or lost its settings. A repeated shot may work."""


class BadTrace(Fault):
    """A record is clipped, short or stale, or shows that a channel did not play."""


def halts_rig(error: BaseException) -> bool:
    """A stop or a fault of the rig does. A signal beyond the limits was never sent, so does not."""
    return isinstance(error, Stopped | RigError) and not isinstance(error, LimitError)

"""Train a physical neural network: one optoelectronic neuron with delayed feedback.

>>> import labfit
>>> labfit.train("digits", rig="sim:bench").score  # doctest: +SKIP
"""

from importlib import import_module
from typing import Any

# Imported on first use, which keeps start-up quick and the layers free of cycles.
_HOMES = {
    "train": "labfit.training.runs",
    "resume": "labfit.training.runs",
    "evaluate": "labfit.training.inference",
    "predict": "labfit.training.inference",
    "discretise": "labfit.training.inference",
    "check_gradients": "labfit.design.gradients",
    "plan_delays": "labfit.design.planning",
    "measure": "labfit.measurements.run",
    "export": "labfit.report.export",
    "signals": "labfit.by_hand.shot",
    "score": "labfit.by_hand.shot",
    "write_report": "labfit.report.runs",
    "write_figure": "labfit.report.catalogue",
    "sweep": "labfit.sweeps.run",
    "identify": "labfit_calibration.recordings.identify",
    "Twin": "labfit_calibration.recordings.twin",
    "Recipe": "labfit.training.recipe",
    "Trained": "labfit.training.trained",
    "Run": "labfit.recording.run",
    "Measurement": "labfit.measurements.record",
    "Control": "labfit.events",
    "LabFitError": "labfit.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labfit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

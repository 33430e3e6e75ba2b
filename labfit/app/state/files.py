"""Saving settings, without losing what a file held before, and a twin to train on."""

import itertools
import shutil
from pathlib import Path
from typing import NamedTuple, Self

from labfit.errors import LabFitError
from labfit.files import check_new, new_file, replacing
from labfit.folders import folder
from labfit.rig.settings import Nominal
from labfit.settings import Settings
from labfit_calibration.calibration import Calibration


class TwinFile(NamedTuple):
    name: str
    path: Path
    loop: Nominal

    @classmethod
    def of(cls, made: Calibration) -> Self:
        """A run's command and a queue name a file, so the calibration is given a lasting one."""
        path = folder("twins") / f"{''.join(filter(str.isdigit, made.created))}.h5"
        if not path.exists():
            made.save(path)
        return cls(f"twin of {Path(made.rig).name}", path, made.nominal)


def save_settings(settings: Settings, path: Path) -> str:
    """Returns a line for the log. A file can be saved again: calibrations belong to its name."""
    text = settings.to_toml()
    if not path.exists():
        check_new(path, ".toml")
        with new_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
        return f"Saved {path.name}."
    try:
        type(settings).read(path)
    except LabFitError:  # it may be a run, or a rig under a recipe's dialog
        raise LabFitError(f"{path} holds something else. Use another name.") from None
    names = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
    backup = next(name for name in names if not name.exists())
    with new_file(backup) as draft:
        shutil.copyfile(path, draft)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return f"Saved {path.name}. What it held before is in {backup.name}."

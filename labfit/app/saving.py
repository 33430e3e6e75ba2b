"""Saving settings without losing what a file held before."""

import itertools
import shutil
from pathlib import Path

from labfit.app.session import Session
from labfit.recording.files import new_file
from labfit.settings import Settings


def save_settings(session: Session, settings: Settings, path: Path) -> None:
    """A rig's calibrations belong to its file's name, so a file can be saved again under it."""
    text = settings.to_toml()
    if not path.exists():
        with new_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
        session.log(f"Saved {path.name}.")
        return
    names = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
    backup = next(name for name in names if not name.exists())
    with new_file(backup) as draft:
        shutil.copyfile(path, draft)
    path.write_text(text, encoding="utf-8")
    session.log(f"Saved {path.name}. What it held before is in {backup.name}.")

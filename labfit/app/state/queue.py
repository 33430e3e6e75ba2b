"""The queue of runs as it is kept on disk."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError

from labfit.errors import LabFitError
from labfit.files import replacing
from labfit.folders import folder
from labfit.locks import lock
from labfit.rig.names import RigName
from labfit.training.runs import new_run_path

State = Literal["waiting", "running", "finished", "failed", "stopped", "interrupted"]


class Item(BaseModel):
    name: str
    recipe: str  # TOML, as it was when the item was added
    rig: str
    twin: Path | None = None  # a calibration's file, for the rig `model`
    changes: str = ""  # from the recipe of that name, to tell items apart
    state: State = "waiting"
    outcome: str = ""
    run: str = ""  # its file, once it has one

    @property
    def rig_name(self) -> RigName:
        return RigName(self.rig)

    @property
    def broken_off(self) -> bool:
        return self.state in ("failed", "stopped", "interrupted")


ITEMS = TypeAdapter(list[Item])


class QueueFile:
    """The first that no open window holds, so that two never overwrite each other's runs."""

    def __init__(self) -> None:
        for number in count(1):
            self.path = folder("app") / f"queue-{number}.json"
            self._lock = lock(folder("locks") / self.path.stem)
            with suppress(Timeout):
                self._lock.acquire()
                return

    def release(self) -> None:
        self._lock.release()

    def load(self) -> list[Item]:
        path = self.path
        try:
            items = ITEMS.validate_json(path.read_bytes()) if path.exists() else []
        except ValidationError:
            aside = path.rename(new_run_path(path.parent, "queue").with_suffix(".damaged"))
            raise LabFitError(
                f"The queue was damaged, and is now in {aside}. Add its runs again."
            ) from None
        for item in items:
            if item.state == "running":
                item.state, item.outcome = "interrupted", "LabFit ended during this run."
        return items

    def save(self, items: list[Item]) -> None:
        with replacing(self.path) as draft:
            draft.write_bytes(ITEMS.dump_json(items, indent=1))

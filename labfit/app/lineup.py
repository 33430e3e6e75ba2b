"""The queue of runs as it is kept on disk."""

from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from labfit.errors import LabFitError
from labfit.folders import folder
from labfit.training.runs import new_run_path

State = Literal["waiting", "running", "finished", "failed", "stopped", "interrupted"]


class Item(BaseModel):
    name: str
    recipe: str  # TOML, as it was when the item was added
    rig: str
    changes: str = ""  # from the recipe of that name, to tell items apart
    state: State = "waiting"
    outcome: str = ""
    run: str = ""  # its file, once it has one

    @property
    def broken_off(self) -> bool:
        return self.state in ("failed", "stopped", "interrupted")


ITEMS = TypeAdapter(list[Item])


def load_items() -> list[Item]:
    path = folder("app") / "queue.json"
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


def save_items(items: list[Item]) -> None:
    """In one step, so that a crash leaves the old queue or the new one."""
    draft = folder("app") / "queue.draft"
    draft.write_bytes(ITEMS.dump_json(items, indent=1))
    draft.replace(draft.with_suffix(".json"))

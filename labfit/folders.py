"""Where LabFit keeps its own files. LABFIT_HOME moves all of them."""

import os
from pathlib import Path

import platformdirs


def folder(name: str, cache: bool = False) -> Path:
    """The user's folder for `name`, made if need be. A cache can be fetched again."""
    default = platformdirs.user_cache_path if cache else platformdirs.user_data_path
    path = Path(os.environ.get("LABFIT_HOME") or default("labfit", appauthor=False)) / name
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"LabFit cannot keep its files in {path}: {error.strerror}. "
            "Set LABFIT_HOME to a folder that you may write in."
        ) from None
    return path

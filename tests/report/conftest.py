from functools import cache

import pytest

import labfit

QUICK = {"training.steps": 300, "in_loop.shots": 3, "in_loop.batch": 48, "in_loop.validations": 1}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The file of a short run, made once. Tests must not change it."""

    @cache
    def train(recipe, rig, *changes):
        path = tmp_path_factory.mktemp("run") / f"{recipe}.h5"
        labfit.train(recipe, rig, out=path, changes=QUICK | dict(changes))
        return path

    return train

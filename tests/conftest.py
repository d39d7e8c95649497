import shutil

import pytest
from hypothesis import settings

from tests.support import write_days
from trinity_tf import Pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The whole pipeline on three days. A second scenario and a new card type come on the last."""
    base = tmp_path_factory.mktemp("trained")
    write_days(base / "log", 3, launch=2)
    pipeline = Pipeline(base / "log", base / "run")
    records = pipeline.run()
    assert records[0].outcome == "promoted"
    assert records[-1].outcome == "promoted"
    return pipeline


@pytest.fixture
def root(trained, tmp_path):
    """A copy of that run folder, to change freely."""
    return shutil.copytree(trained.folder.root, tmp_path / "run")

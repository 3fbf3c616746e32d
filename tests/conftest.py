import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_file():
    """Return a function that finds a real data file, or skips the test that needs it."""

    def find(name):
        folder = os.environ.get("FASTBIAS_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that FASTBIAS_DATA names")
        return Path(folder) / name

    return find

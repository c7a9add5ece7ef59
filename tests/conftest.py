import pytest
from hypothesis import settings

from bench.problems import MissingDataError, real_data

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "results #1.db"


@pytest.fixture
def real():
    def load(name):
        try:
            return real_data(name)
        except MissingDataError as error:
            pytest.skip(str(error))

    return load

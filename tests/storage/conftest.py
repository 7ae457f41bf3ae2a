import pytest

import sessionmix as sm
from tests.storage.samples import fitted_samples


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.smix"


@pytest.fixture
def samples():
    return fitted_samples()


@pytest.fixture
def reloaded(path):
    def save_and_load(model):
        sm.save(model, path)
        return sm.load(path)

    return save_and_load

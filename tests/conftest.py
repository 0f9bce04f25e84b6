import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    return request.param


@pytest.fixture
def random():
    return np.random.default_rng(0)

import os
import signal
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of this repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CROWD_MODELS_DATA", default))
    if not folder.is_dir():
        stop = pytest.fail if "CROWD_MODELS_DATA" in os.environ else pytest.skip
        stop(f"no data sets in {folder}; set CROWD_MODELS_DATA")
    return folder


@pytest.fixture(scope="session")
def triples():
    """The votes as a list of (item, worker, label)."""
    return lambda data: list(data.to_frame().itertuples(index=False, name=None))


@pytest.fixture
def hears_ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, which subprocesses would inherit."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each model takes half a minute to compile for NUTS, so CI compares only two with Gibbs."""
    for item in items:
        is_comparison = item.name.startswith("test_gibbs_draws_from_the_posterior_that_nuts_does")
        if is_comparison and not item.name.endswith(("[biased_worker]", "[sturdy_worker]")):
            item.add_marker(pytest.mark.nightly)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """Parametrized tests share generators, so their data would depend on their order."""
    for name, value in getattr(item, "funcargs", {}).items():
        if isinstance(value, np.random.Generator):
            item.funcargs[name] = deepcopy(value)

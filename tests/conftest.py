import pytest
from hypothesis import settings

from harness import Lab, why_missing
from tinysweep.bridge import environment
from tinysweep.measure.workers import server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_machine_lock(tmp_path_factory):
    """No test asserts a speed, so tests need not wait for one another, or for a real run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TINYSWEEP_LOCK", str(tmp_path_factory.mktemp("lock") / "machine"))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_pocl_cache(tmp_path_factory):
    """PoCL takes seconds over the launcher's own kernels, which every job builds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        patch.setattr(environment, "SCRATCH_VARIABLES", set(environment.SCRATCH_VARIABLES) - {"POCL_CACHE_DIR"})
        yield


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(device): skipped where that device is missing")


def pytest_collection_finish():
    for_builds = "tinysweep.pipeline.direct", server.LOWERING, "tinygrad.runtime.ops_cpu"
    server.start_server(server.RUNNER, server.BUILDER, server.REHEARSAL, *for_builds)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if reason := why_missing(marker.args[0]):
            pytest.skip(reason)

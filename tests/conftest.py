import pytest

pytest.register_assert_rewrite("harness")

from harness import Cluster, Processes  # noqa: E402


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.close()


@pytest.fixture
def cluster(processes):
    return Cluster(processes, "--lease", "3s")

import os
import shutil

import pytest
from harness import graft_json, job, train


@pytest.mark.slow
def test_train_runs_two_ranks_under_open_mpi_5(tmp_path, monkeypatch):
    if not (prefix := os.environ.get("GRAFT_OPEN_MPI_5")):
        pytest.skip("set GRAFT_OPEN_MPI_5 to the installation prefix of Open MPI 5")
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=os.pathsep)
    monkeypatch.setenv("LD_PRELOAD", f"{prefix}/lib/libmpi.so.40")
    assert shutil.which("mpirun").startswith(prefix)
    (entry,) = train(tmp_path, job("a", ranks="all"), flags=["--ranks", "2"])["jobs"]
    assert (entry["state"], entry["ranks"]) == ("succeeded", 2)


def test_omp_num_threads_sets_the_thread_count():
    result = graft_json(
        "bench", "--shape", "tiny", "--length", 9, "--device", "cpu", env={"OMP_NUM_THREADS": "1"}
    )
    assert "1 thread" in result["device"]

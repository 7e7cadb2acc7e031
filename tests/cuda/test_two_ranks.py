"""Runs two NCCL ranks on one GPU. It needs a GPU, and is skipped without one."""

import numpy as np
import pytest
from harness import FIXTURES, GRAFT, graft, job, job_file, metrics, weights

# NCCL refuses two ranks on one GPU unless it takes them for different hosts, which then talk over loopback.
NCCL_OVER_LOOPBACK = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_P2P_DISABLE": "1",
    "NCCL_SHM_DISABLE": "1",
    "NCCL_NVLS_ENABLE": "0",
}
ON_GPU = ["--device", "cuda", "--memory", "4GB"]
CLASS_COUNT = 300  # A step's metric sums then exceed MPI's eager limit of 4 kB.


@pytest.fixture(autouse=True)
def require_gpu():
    if "none: " in graft("doctor", "--device", "cpu").stdout.split("GPUs")[1].splitlines()[0]:
        pytest.skip("there is no GPU")


def start_two_ranks(processes, *arguments):
    with_host_id = ["sh", "-c", 'NCCL_HOSTID=rank-$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", 2, *with_host_id]
    return processes.start(*launcher, GRAFT, *arguments, *ON_GPU, env=NCCL_OVER_LOOPBACK)


def test_all_reduce_sums_over_two_ranks(processes):
    doctor = start_two_ranks(processes, "doctor")
    assert doctor.wait(60) == 0, doctor.log.read_text()
    assert "right, on 2 ranks" in doctor.log.read_text()


@pytest.mark.parametrize("task", ["sft", "classify"])
def test_sharded_job_matches_single_rank(cluster, tmp_path, task):
    sharded = job("sharded", ranks="all", task=task)
    if task == "classify":
        rows = [f"text {index},class{index % CLASS_COUNT}" for index in range(2 * CLASS_COUNT)]
        (tmp_path / "classes.csv").write_text("\n".join(["text,label", *rows]))
        sharded["data"] = {"train": str(tmp_path / "classes.csv")}
    cluster.submit(sharded)
    start_two_ranks(
        cluster.processes, "worker", "--cluster", cluster.state / "worker.json", "--base", FIXTURES / "llama"
    )
    graft("train", job_file(tmp_path, sharded), "--out", tmp_path / "single", "--ranks", 1, *ON_GPU)
    cluster.call("wait", "sharded", "--timeout", "30")
    actual, expected = cluster.finish("sharded") / "sharded", tmp_path / "single/sharded"

    assert cluster.job("sharded")["ranks"] == 2
    for key in "loss", "grad_norm":
        assert [line[key] for line in metrics(actual)] == pytest.approx(
            [line[key] for line in metrics(expected)], rel=0.02
        )
    assert np.linalg.norm(weights(actual) - weights(expected)) < 0.02 * np.linalg.norm(weights(expected))

import subprocess

from harness import GRAFT, MPI, ONE_THREAD, graft, graft_json


def test_doctor_tests_every_rank_and_an_all_reduce(monkeypatch):
    for name, value in MPI.items():
        monkeypatch.setenv(name, value)
    printed = subprocess.check_output(
        ["mpirun", "--oversubscribe", "-n", "3", GRAFT, "doctor", *ONE_THREAD], text=True
    )
    assert printed.count("passed its self-test") == 3 and "right, on 3 ranks" in printed


def test_asking_for_a_gpu_that_is_not_there_is_refused():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert "cannot use a GPU" in graft("bench", "--device", "cuda", env=hidden, status=2).stderr


def test_bench_accounts_for_its_time_by_op():
    result = graft_json("bench", "--shape", "tiny", "--jobs", 3, "--length", 9, *ONE_THREAD)
    assert {"FrozenProduct", "AttentionBackward", "AdamW"} <= set(result["ops"])
    assert result["tokens_per_second"] > 0 and result["config"]["hidden_size"] == 64


def test_a_memory_limit_may_have_a_fraction():
    work = ["bench", "--shape", "tiny", "--jobs", 1, "--length", 512, "--steps", 1, *ONE_THREAD]
    megabytes = graft_json(*work)["device_bytes"] // 1_000_000 - 0.5
    used = graft_json(*work, "--memory", f"{megabytes}MB")["device_bytes"]
    assert 0 < used <= megabytes * 1e6
    assert "--memory" in graft(*work, "--memory", "-1GB", status=2).stderr


def test_slurm_step_without_pmix_runs_one_task_and_refuses_several():
    step = {"SLURM_JOBID": "7", "SLURM_STEP_ID": "0", "SLURM_NODELIST": "localhost", "SLURM_PROCID": "0"}
    report = graft_json("doctor", *ONE_THREAD, env=step | {"SLURM_STEP_NUM_TASKS": "1"})
    assert report["all-reduce"].startswith("right, on one rank")
    (message,) = graft("doctor", env=step | {"SLURM_STEP_NUM_TASKS": "2"}, status=2).stderr.splitlines()
    assert "srun --mpi=pmix" in message

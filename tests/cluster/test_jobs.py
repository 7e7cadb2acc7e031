import shutil

import numpy as np
from harness import FIXTURES, graft, job, job_file, train, until, weights

ENDLESS = {"steps": 10**7}


def test_jobs_are_spread_over_ranks_and_end_as_they_do_alone(cluster, tmp_path):
    jobs = [job(name, train={"seed": seed}) for seed, name in enumerate("abcd")]
    train(tmp_path, *jobs)
    cluster.submit(*jobs)
    assert until(lambda: cluster.job("a")["waiting"] == "for a worker to join")
    group = cluster.add_group("--exit-when-idle", "1s", ranks=2)
    results = cluster.finish()
    assert sorted("rank 1" in cluster.history(name) for name in "abcd") == [False, False, True, True]
    for name in "abcd":
        assert np.array_equal(weights(results / name), weights(tmp_path / "out" / name))
    assert group.wait() == 0


def test_all_or_none_are_queued_unless_told_to_keep_going(cluster, tmp_path):
    file = job_file(tmp_path, job("good"), job("bad", data={"train": "absent.csv"}))
    assert 'job "bad"' in cluster.refusal("submit", file)
    assert cluster.call("status")["jobs"] == []
    partial = cluster.call("submit", file, "--keep-going", status=2)
    assert [entry["name"] for entry in partial["jobs"]] == ["good"] and len(partial["refused"]) == 1


def test_a_name_means_the_newest_job_and_a_failure_replaces_no_result(cluster, tmp_path):
    cluster.add_group()
    first = cluster.submit(job("nightly"))
    good = weights(cluster.finish() / "nightly")
    file = job_file(tmp_path, job("nightly", train={"learning_rate": 1e30}), job("next", init_from="nightly"))
    cluster.call("submit", file, "--out", tmp_path / "collected", status=1)
    assert "diverged" in cluster.job("nightly")["error"] and "diverged" in cluster.job("next")["error"]
    assert cluster.job(first["submission"])["state"] == "succeeded"
    assert np.array_equal(weights(tmp_path / "collected/nightly"), good)


def test_pause_resume_cancel_and_delete(cluster):
    cluster.add_group()
    cluster.submit(job("a", train=ENDLESS))
    cluster.await_step("a")
    assert "Cancel it first" in cluster.refusal("delete", "a")
    paused = cluster.call("pause", "a")["jobs"][0]
    assert "timed out" in graft("wait", "--timeout", "0.3", "--cluster", cluster.admin, status=1).stderr
    assert cluster.job("a") == paused and paused["state"] == "paused"
    cluster.call("resume", "a")
    cluster.await_step("a", paused["step"] + 1)
    assert f"started at step {paused['step']}" in cluster.history("a")
    cluster.call("cancel", "a")
    assert cluster.call("wait", status=1)["jobs"][0]["state"] == "cancelled"
    until(lambda: cluster.call("workers")["groups"][0]["ranks"][0]["jobs"] == 0)
    cluster.call("delete", "a")
    assert cluster.call("status")["jobs"] == [] and not list((cluster.state / "checkpoints").iterdir())


def test_a_higher_priority_preempts(cluster):
    cluster.add_group()
    cluster.submit(job("low", train=ENDLESS))
    cluster.await_step("low")
    cluster.submit(job("high", priority=1))
    cluster.finish("high")
    until(lambda: cluster.history("low").count("started") == 2)
    assert "for a job of a higher priority" in cluster.history("low")


def test_running_jobs_move_to_a_group_that_joins(cluster):
    cluster.add_group()
    cluster.submit(job("a", train=ENDLESS), job("b", train=ENDLESS))
    cluster.await_step("b")
    cluster.add_group()
    until(lambda: [group["ranks"][0]["jobs"] for group in cluster.call("workers")["groups"]] == [1, 1])


def test_a_worker_loads_bases_only_from_folders_that_it_was_offered(cluster, tmp_path):
    cluster.add_group("--allow-folder", FIXTURES, base=None)
    cluster.submit(job("outside"), base=shutil.copytree(FIXTURES / "qwen3", tmp_path / "private"))
    cluster.submit(job("one"), base=FIXTURES / "gpt2")
    cluster.submit(job("two"), base=FIXTURES / "qwen2", quantization="int8")
    cluster.finish("one", "two")
    assert "--allow-folder" in cluster.job("outside")["waiting"]


def test_a_job_never_runs_on_other_weights(cluster, tmp_path):
    base = shutil.copytree(FIXTURES / "llama", tmp_path / "models/base")
    cluster.submit(job("a"), base=base)
    (base / "model.safetensors").write_bytes((base / "model.safetensors").read_bytes()[:-2] + b"\0\0")
    cluster.add_group("--allow-folder", tmp_path / "models", base=None)
    assert "is another base" in cluster.call("wait", status=1)["jobs"][0]["error"]

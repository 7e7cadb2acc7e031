import numpy as np
import pytest
from harness import ONE_THREAD, graft_json, job, job_file, metrics, train, until, weights

# In float32, where rounding is small enough to tell from a fault.
FLOAT32 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
ENDLESS = {"steps": 10**7}


def sharded_jobs(steps):
    return [
        job(f"of-{count}", ranks="all", data={"limit": count, "eval_fraction": 0.02}, train={"steps": steps})
        for count in (1, 7, 40)
    ]


def run(folder, ranks, jobs, out):
    file = job_file(folder, *jobs)
    return graft_json("train", file, "--out", folder / out, "--ranks", ranks, *ONE_THREAD, env=FLOAT32)


def assert_same_updates(actual, expected):
    for key in "loss", "grad_norm", "tokens":
        assert [line[key] for line in metrics(actual)] == pytest.approx(
            [line[key] for line in metrics(expected)], rel=1e-4
        )
    assert metrics(actual)[-1]["eval_loss"] == pytest.approx(metrics(expected)[-1]["eval_loss"], rel=1e-4)
    assert np.linalg.norm(weights(actual) - weights(expected)) < 1e-4 * np.linalg.norm(weights(expected))


def test_one_two_and_three_ranks_make_the_same_updates(tmp_path):
    for ranks in 1, 2, 3:
        summary = run(tmp_path, ranks, [*sharded_jobs(8), job("single", ranks=1)], f"on-{ranks}")
        assert [entry["ranks"] for entry in summary["jobs"]] == [ranks] * 3 + [1]
        assert np.array_equal(weights(tmp_path / f"on-{ranks}/single"), weights(tmp_path / "on-1/single"))
        for count in 1, 7, 40:
            assert_same_updates(tmp_path / f"on-{ranks}/of-{count}", tmp_path / f"on-1/of-{count}")


def test_a_checkpoint_from_three_ranks_goes_on_with_one(tmp_path):
    run(tmp_path, 3, sharded_jobs(3)[1:2], "first")
    (whole,) = sharded_jobs(8)[1:2]
    run(tmp_path, 1, [whole, whole | {"name": "rest", "continue_from": "first/of-7/adapter.h5"}], "second")
    assert_same_updates(tmp_path / "second/rest", tmp_path / "second/of-7")


def test_auto_shards_only_when_ranks_would_idle(tmp_path):
    assert train(tmp_path, job("a"), flags=["--ranks", 2])["jobs"][0]["ranks"] == 2
    both = train(tmp_path, job("a"), job("b"), out="both", flags=["--ranks", 2])
    assert [entry["ranks"] for entry in both["jobs"]] == [1, 1]


def test_a_job_spreads_over_its_group_when_its_neighbour_ends(cluster):
    cluster.submit(job("long", train=ENDLESS), job("short"))
    cluster.add_group(ranks=2)
    until(lambda: cluster.job("long")["ranks"] == 2)
    assert "started at step 0 on rank" in cluster.history("long")


def test_stopping_or_diverging_at_any_moment_never_hangs_the_group(cluster):
    cluster.add_group(ranks=3)
    cluster.submit(job("steady", ranks="all", train=ENDLESS))
    for turn in range(6):
        ranks = "all" if turn % 3 else 1
        wild = job("wild", ranks=ranks, train={"learning_rate": 1e30})
        cluster.submit(job("victim", ranks=ranks, train=ENDLESS), wild)
        if turn % 2:
            cluster.await_step("victim")
        cluster.call("pause", "victim")
        cluster.call("resume", "victim")
        cluster.call("cancel", "victim")
        assert "diverged" in cluster.call("wait", "wild", status=1)["jobs"][0]["error"]
    cluster.await_step("steady", cluster.job("steady")["step"] + 5)
    assert cluster.history("steady").count("started") == 1

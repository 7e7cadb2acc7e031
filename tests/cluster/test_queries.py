"""generate and eval on a cluster's workers."""

import signal

import numpy as np
from harness import (
    DATES,
    FIXTURES,
    GRAFT,
    ONE_THREAD,
    graft,
    graft_json,
    job,
    job_file,
    train,
    until,
    weights,
)


def test_workers_give_the_answers_that_this_machine_gives(cluster):
    tuned = job("a", data={"eval_fraction": 0.03, "retrieve": {"from": DATES["train"], "k": 1}})
    cluster.add_group()
    cluster.submit(tuned)
    out = cluster.finish()
    inputs = cluster.folder / "inputs.txt"
    inputs.write_text("3 May 2001\nJuly 9, 1950\n")
    asking = ["generate", "--input", inputs, "--max-new-tokens", 5, "--beams", 2]
    here = [each["ids"] for each in graft_json(*asking, "--adapter", out / "a", *ONE_THREAD)["outputs"]]
    there = cluster.call(*asking, "--adapter", "a", "--adapter", out / "a")["outputs"]
    assert [each["ids"] for each in there] == 2 * here

    scoring = ["eval", cluster.folder / "jobs.json", "--compare", "zero-shot", "--max-new-tokens", 3]
    assert cluster.call(*scoring, "--trained") == graft_json(*scoring, "--adapters", out, *ONE_THREAD)
    assert [entry["name"] for entry in cluster.call("status")["jobs"]] == ["a"]

    inputs.write_text("fine\n" + "x " * 3000)
    assert "inputs.txt:2: the prompt has" in cluster.refusal(*asking, "--adapter", "a")
    assert "you have no job" in cluster.refusal(*asking, "--adapter", "a", user=cluster.add_user("bob"))


def test_a_long_query_lets_training_go_on_unchanged_and_ends_when_interrupted(cluster):
    cluster.add_group()
    inputs = cluster.folder / "inputs.txt"
    inputs.write_text("May\n" * 100_000)
    asking = ["generate", "--base", FIXTURES / "llama", "--input", inputs, "--cluster", cluster.admin]
    query = cluster.processes.start(GRAFT, *asking)
    until(lambda: [entry["state"] for entry in cluster.call("status")["jobs"]] == ["running"])
    cluster.submit(job("a"))
    out = cluster.finish()
    assert query.poll() is None
    query.send_signal(signal.SIGINT)
    assert query.wait() == 1
    graft("generate", "--base", FIXTURES / "llama", "--prompt", "May", "--cluster", cluster.admin)
    train(cluster.folder, job("a"))
    assert np.array_equal(weights(out / "a"), weights(cluster.folder / "out/a"))


def test_a_job_waits_for_a_worker_that_may_load_its_teacher(cluster):
    cluster.add_group()
    cluster.call(
        "submit",
        job_file(
            cluster.folder, job("a", task={"type": "distill", "teacher": str(FIXTURES / "saved-in-nf4")})
        ),
    )
    until(lambda: "saved-in-nf4" in cluster.job("a")["waiting"])
    cluster.add_group("--allow-folder", FIXTURES, base=None)
    cluster.finish()

import json
import os
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    FIXTURES,
    GRAFT,
    ONE_THREAD,
    alive,
    descendants,
    graft,
    graft_json,
    job,
    job_file,
    metrics,
    train,
    until,
    weights,
)

LONG = {"steps": 1500, "checkpoint_every": 100}


def test_results_have_the_documented_layout(tmp_path):
    summary = train(tmp_path, job("a", data={"eval_fraction": 0.1}, train={"eval_every": 4}))
    result, (entry,) = tmp_path / "out/a", summary["jobs"]
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert (entry["state"], entry["step"], entry["steps"], entry["ranks"]) == ("succeeded", 6, 6, 1)
    lines = metrics(result)
    assert sum(line["tokens"] for line in lines) == entry["tokens"] == summary["tokens"]
    assert [line["step"] for line in lines if "eval_loss" in line] == [4, 6]
    assert lines[-1]["eval_loss"] == entry["eval"]["loss"] < lines[0]["loss"]
    with h5py.File(result / "adapter.h5") as file:
        up = file["weights/model.layers.0.mlp.up_proj.lora_B.weight"]
        assert (up.shape, up.dtype, file.attrs["graft_format_version"]) == ((72, 4), np.float32, 2)
    assert graft_json("inspect", result / "adapter.h5")["parameters"] == weights(result).size


def test_a_job_ends_the_same_alone_and_beside_one_that_diverges(tmp_path):
    train(tmp_path, job("a"), out="alone")
    wild = job("wild", train={"learning_rate": 1e30})
    summary = train(tmp_path, wild, job("a"), job("b", method={"rank": 9}), status=1)
    assert [entry["state"] for entry in summary["jobs"]] == ["failed", "succeeded", "succeeded"]
    assert "diverged at step 2" in summary["jobs"][0]["error"]
    assert not (tmp_path / "out/wild").exists()
    assert np.array_equal(weights(tmp_path / "out/a"), weights(tmp_path / "alone/a"))


def test_weights_that_overflow_in_the_last_update_are_not_a_success(tmp_path):
    wild = job("wild", train={"steps": 1, "learning_rate": 1e39})
    assert "weights are not finite" in train(tmp_path, wild, status=1)["jobs"][0]["error"]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calm")
    train(folder, job("a", train=LONG))
    return folder / "out/a"


def start_long_run(processes):
    folder = processes.folder
    command = [GRAFT, "train", job_file(folder, job("a", train=LONG)), "--out", folder / "out", *ONE_THREAD]
    run = processes.start(*command, start_new_session=True)
    until(lambda: list((folder / "out/.graft/checkpoints").glob("*.h5")))  # In its second epoch.
    return run, descendants(run.pid)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes_exactly(processes, calm, stop):
    run, family = start_long_run(processes)
    os.killpg(run.pid, stop)
    assert run.wait() != 0 and len(family) == 2
    until(lambda: not any(map(alive, family)), seconds=0 if stop == signal.SIGINT else 10)
    assert not (processes.folder / "out/a").exists()

    done = graft(*run_arguments(processes.folder))
    assert "queued  0/" not in done.stderr
    assert np.array_equal(weights(processes.folder / "out/a"), weights(calm))
    assert metrics(processes.folder / "out/a") == metrics(calm)


def run_arguments(folder):
    return "train", folder / "jobs.json", "--out", folder / "out", *ONE_THREAD


@pytest.mark.slow
def test_resume_continues_on_the_stored_examples_when_the_tokens_would_differ(processes, calm):
    run, _ = start_long_run(processes)
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait() != 0
    for completion in "{iso}", "":  # Other tokens, and then records that are refused.
        job_file(processes.folder, job("a", data={"completion": completion}, train=LONG))
        assert "pass --resume" in graft(*run_arguments(processes.folder), status=2).stderr
    graft(*run_arguments(processes.folder), "--resume")
    assert np.array_equal(weights(processes.folder / "out/a"), weights(calm))


def test_a_dead_group_is_started_again(processes, calm):
    run, (_, rank) = start_long_run(processes)
    os.kill(rank, signal.SIGKILL)
    assert run.wait() == 0
    assert "Starting them again" in run.log.read_text()
    assert np.array_equal(weights(processes.folder / "out/a"), weights(calm))


def test_a_changed_job_is_refused_with_what_changed(tmp_path):
    data = Path(shutil.copy(job("a")["data"]["train"], tmp_path))
    first = train(tmp_path, job("a", data={"train": data.name}))
    assert train(tmp_path, job("a", data={"train": data.name})) == first
    (tmp_path / "out/a/notes.txt").write_text("mine")

    data.write_text(data.read_text().replace("May", "Mai"))
    job_file(tmp_path, job("a", data={"train": data.name}, train={"steps": 7}))
    assert "train.steps (was 6, is 7), the training data" in graft(*run_arguments(tmp_path), status=2).stderr
    assert graft_json(*run_arguments(tmp_path), "--overwrite")["jobs"][0]["step"] == 7
    assert (tmp_path / "out/a/notes.txt").read_text() == "mine"


def test_a_folder_that_is_not_a_result_is_never_replaced(tmp_path):
    (tmp_path / "out/a").mkdir(parents=True)
    (tmp_path / "out/a/thesis.txt").write_text("only copy")
    job_file(tmp_path, job("a"))
    assert "is in the way" in graft(*run_arguments(tmp_path), "--overwrite", status=2).stderr


def test_continuing_equals_having_trained_for_longer(tmp_path):
    longer = {"steps": 70}  # Into the second epoch.
    by_name = job("by-name", train=longer, continue_from="short")
    fresh = job("fresh", train={"steps": 1, "learning_rate": 0}, init_from="short")
    train(tmp_path, job("whole", train=longer), job("short"), by_name, fresh)
    train(
        tmp_path, job("by-file", train=longer, method={"continue_from": "out/short/adapter.h5"}), out="next"
    )
    assert np.array_equal(weights(tmp_path / "out/by-name"), weights(tmp_path / "out/whole"))
    assert np.array_equal(weights(tmp_path / "next/by-file"), weights(tmp_path / "out/whole"))
    assert np.array_equal(weights(tmp_path / "out/fresh"), weights(tmp_path / "out/short"))


def test_a_job_too_large_for_the_worker_fails_alone(tmp_path):
    summary = train(
        tmp_path, job("huge", method={"rank": 4096}), job("a"), flags=["--memory", "20MB"], status=1
    )
    assert [entry["state"] for entry in summary["jobs"]] == ["failed", "succeeded"]
    assert "more memory" in summary["jobs"][0]["error"]


def test_an_overfitted_adapter_answers_in_its_format_and_stops_by_itself(tmp_path):
    (tmp_path / "pairs.csv").write_text("written,iso\nhot,cold\nup,down\n")
    pairs = job("a", data={"train": "pairs.csv"}, method={"rank": 16, "dropout": 0}, train={"steps": 200})
    train(tmp_path, pairs, base=FIXTURES / "qwen3")
    ask = "generate", "--adapter", tmp_path / "out/a/adapter.h5", *ONE_THREAD
    outputs = graft_json(*ask, "--input", tmp_path / "pairs.csv")["outputs"]
    assert [(entry["prompt"], entry["text"], entry["stopped"]) for entry in outputs] == [
        ("hot:", " cold", True),
        ("up:", " down", True),
    ]
    assert (
        graft(*ask, "--prompt", "hot").stdout == graft(*ask, "--raw", "--prompt", "hot:").stdout == " cold\n"
    )
    assert graft_json(*ask, "--prompt", "hot", "--without-adapter")["outputs"][0]["text"] != " cold"

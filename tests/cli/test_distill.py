"""The task distill through the program. tests/interop/test_tasks.py checks its mathematics."""

import json
import shutil

import numpy as np
import pytest
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job, job_file, metrics, train, weights

HELD_OUT = {"eval_fraction": 0.1}


def student(name, teacher, **options):
    return job(name, task={"type": "distill", "teacher": str(teacher)} | options, data=HELD_OUT)


def test_a_student_learns_from_an_adapter_what_the_bare_base_cannot_teach(tmp_path):
    long = {"train": {"steps": 60, "batch_size": 8, "learning_rate": 0.01}}
    teacher = job("teacher", data=HELD_OUT) | long
    pupils = [student("taught", "teacher") | long, student("untaught", FIXTURES / "llama") | long]
    results = {entry["name"]: entry["eval"]["loss"] for entry in train(tmp_path, *pupils, teacher)["jobs"]}
    assert results["taught"] < (results["teacher"] + results["untaught"]) / 2 < results["untaught"] - 0.3
    assert metrics(tmp_path / "out/untaught")[0]["loss"] == pytest.approx(0, abs=1e-3)


def test_a_teacher_on_another_base_changes_no_neighbour_and_is_not_needed_afterwards(tmp_path):
    other = shutil.copytree(FIXTURES / "saved-in-nf4", tmp_path / "other")
    train(tmp_path, job("teacher", method={"rank": 2}), base=other, out="first")
    jobs = [student("a", "first/teacher", hidden_weight=1), student("b", "other", lm_weight=0.5), job("c")]
    train(tmp_path, *jobs)
    for alone in (jobs[0], jobs[2]):
        train(tmp_path, alone, out="alone")
        assert np.array_equal(
            weights(tmp_path / "out" / alone["name"]), weights(tmp_path / "alone" / alone["name"])
        )
    shutil.rmtree(other)
    graft("generate", "--adapter", tmp_path / "out/a", "--prompt", "May", "--max-new-tokens", 2, *ONE_THREAD)
    graft_json("eval", job_file(tmp_path, jobs[0]), "--adapters", tmp_path / "out", *ONE_THREAD)
    train(tmp_path, job("next", init_from="out/a/adapter.h5"), out="later")


def test_a_sharded_student_makes_the_same_updates(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")  # For float32.
    pupil = student("a", FIXTURES / "saved-in-nf4", hidden_weight=1)
    train(tmp_path, pupil, out="one")
    train(tmp_path, pupil | {"ranks": "all"}, out="two", flags=["--ranks", 2])
    one, two = ([update["loss"] for update in metrics(tmp_path / out / "a")] for out in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-3)


def test_a_teacher_that_cannot_teach_is_refused_with_the_reason(tmp_path):
    other = shutil.copytree(FIXTURES / "llama", tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    classifier = {"name": "c", "task": "classify", "data": {"train": "a.csv"}}
    (tmp_path / "a.csv").write_text("text,label\nx,1\ny,2\n")
    for jobs, reason in [
        ([student("a", "other")], 'is "b", and the base\'s token'),
        ([student("a", FIXTURES / "bert")], "must be a decoder"),
        ([student("a", "c"), classifier], "is a classifier"),
        ([student("a", "other", temperature=0)], "task.temperature must be"),
        ([job("a", task="distill")], "task.teacher is missing"),
        ([job("a", task={"type": "sft", "teacher": "other"})], "are for the task distill"),
    ]:
        assert reason in graft("check", job_file(tmp_path, *jobs), status=2).stderr

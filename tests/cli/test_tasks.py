import csv
import json
import random

import pytest
from harness import FIXTURES, ONE_THREAD, ROOT, graft, graft_json, job, job_file, metrics, train, weights

TICKETS = {"train": str(ROOT / "examples/data/tickets.csv"), "text": "{message}", "label": "{team}"}
PAIRS = {"train": "a.csv", "text": "{a}", "text_pair": "{b}"}
CHOICES = {"train": "a.csv", "text": "{a}", "choices": ["{b}", "{c}"]}


def task_job(task, data, name="a", **settings):
    return {"name": name, "task": task, "data": data, "train": {"steps": 5, "learning_rate": 3e-3} | settings}


def check(folder, task, data, rows, status=0, **settings):
    (folder / "a.csv").write_text(rows)
    done = graft("check", job_file(folder, task_job(task, data), **settings), "--json", status=status)
    return done.stderr if status else json.loads(done.stdout)["jobs"][0]


def test_each_task_lays_its_texts_out_as_gpt_1_does(tmp_path):
    def text(task, data, family="qwen2"):
        return check(tmp_path, task, data, "a,b,c,label\nx,y,z,1\nz,y,x,0\n", base=FIXTURES / family)[
            "preview"
        ][0]["text"]

    assert text("classify", PAIRS) == "<start>x<delimiter>y<extract>"
    assert text("similarity", PAIRS) == "<start>x<delimiter>y<extract>\n↳<start>y<delimiter>x<extract>"
    assert text("multiple_choice", CHOICES) == "<start>x<delimiter>\n↳y<extract>\n↳z<extract>"
    assert (
        text("dpo", {"train": "a.csv", "prompt": "{a}", "chosen": "{b}", "rejected": "{c}"})
        == "x\n↳y<|end|>\n↳z<|end|>"
    )
    assert text("classify", PAIRS, "bert").count("<|end|>") == 2


def test_labels_are_one_class_however_they_are_typed_and_numbers_are_in_order(tmp_path):
    report = check(tmp_path, "classify", {"train": "a.csv"}, "text,label\nx, yes \ny,Yes\nz,no\n")
    assert report["labels"] == ["no", "Yes"] and [each["label"] for each in report["preview"]] == [
        "Yes",
        "Yes",
        "no",
    ]
    rows = "text,label\nx,Été\ny,e\u0301te\u0301.\nz,a\n"
    assert check(tmp_path, "classify", {"train": "a.csv"}, rows)["labels"] == ["a", "e\u0301te\u0301."]
    report = check(tmp_path, "classify", {"train": "a.csv", "labels": ["A", "a"]}, "text,label\nx,a\ny,A\n")
    assert [each["label"] for each in report["preview"]] == ["a", "A"]
    rows = "a,b,label\nx,y,10\nx,z,2\ny,z,2.0\ny,y,3\n"
    assert check(tmp_path, "classify", PAIRS, rows)["labels"] == ["2", "3", "10"]
    assert check(tmp_path, "similarity", PAIRS, rows)["labels"] is None
    assert check(tmp_path, "similarity", PAIRS | {"labels": [10, 3, 2]}, rows)["labels"] == ["10", "3", "2"]


def test_a_cut_text_keeps_the_token_that_the_answer_is_read_from(tmp_path):
    cut = PAIRS | {"max_length": 6, "overlong": "truncate"}
    report = check(tmp_path, "classify", cut, "a,b,label\nx,zzzzzzzz,0\ny,z,1\n", base=FIXTURES / "qwen2")
    assert report["preview"][0]["text"] == "<start>x<delimiter>zz<extract>" and report["truncated"] == 1
    assert "nothing to train on at line 2" in check(
        tmp_path, "classify", cut, "a,b,label\nzzzzzzzz,x,0\ny,z,1\n", 2
    )


@pytest.mark.parametrize(
    ("task", "data", "rows", "cause"),
    [
        (
            "classify",
            PAIRS | {"eval": "b.csv"},
            "x,y,z,yes\nx,y,z,no",
            'b.csv:2: the label "yess" is not one of the 2',
        ),
        ("classify", PAIRS, "x,y,z,yes\nx,y,z,", "a.csv:3: the label is empty"),
        ("classify", PAIRS, "x,y,z,yes", "at least two classes"),
        (
            "multiple_choice",
            CHOICES,
            "x,y,z,1\nx,y,z,2",
            'a.csv:3: the label is "2", and must be the index of a choice',
        ),
        ("multiple_choice", CHOICES, "x,y,,1", "a.csv:2: choice 1 is empty"),
        (
            "similarity",
            PAIRS,
            "x,y,z,1\nx,y,z,2\nx,y,z,3\nx,y,z,NA",
            'a.csv:5: the label "NA" is not a score',
        ),
        (
            "similarity",
            PAIRS,
            'x,y,z,"1,5"\nx,y,z,"2,5"\nx,y,z,"3,5"',
            'a.csv:2: the label "1,5" is not a score',
        ),
        ("sft", PAIRS, "x,y,z,1", "data.text_pair is for the tasks classify and similarity"),
        ("clasify", PAIRS, "x,y,z,1", 'Did you mean "classify"?'),
        ({"type": "classify", "beta": 1}, PAIRS, "x,y,z,1", "task.beta is for the task dpo"),
    ],
    ids=range(10),
)
def test_a_bad_label_or_task_is_refused_with_its_place(tmp_path, task, data, rows, cause):
    (tmp_path / "b.csv").write_text("a,b,label\nx,y,yess\n")
    assert cause in check(tmp_path, task, data, "a,b,c,label\n" + rows, 2)


def test_a_classifier_learns_and_generate_and_eval_agree_with_its_training(tmp_path):
    with open(TICKETS["train"]) as file:
        rows = list(csv.DictReader(file))
    tickets = task_job("classify", TICKETS | {"eval": TICKETS["train"]}, steps=200)
    (result,) = train(tmp_path, tickets)["jobs"]
    assert result["eval"]["accuracy"] > 0.9
    outputs = graft_json(
        "generate", "--adapter", tmp_path / "out/a", "--input", TICKETS["train"], *ONE_THREAD
    )["outputs"]
    right = [output["label"] == row["team"] for output, row in zip(outputs, rows, strict=True)]
    assert sum(right) / len(right) == pytest.approx(result["eval"]["accuracy"])
    assert sum(outputs[0]["probabilities"].values()) == pytest.approx(1)
    (scored,) = graft_json("eval", tmp_path / "jobs.json", "--adapters", tmp_path / "out", *ONE_THREAD)[
        "jobs"
    ]
    assert scored["eval"] == pytest.approx(result["eval"])
    refusal = graft("export", tmp_path / "out/a", "--format", "merged", "--out", tmp_path / "x", status=2)
    assert "no place for its head" in refusal.stderr


def test_tasks_give_the_same_results_on_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    draw = random.Random(0)
    rows = [
        ",".join(["".join(draw.choices("xyz", k=6)) for _ in "abc"] + [str(i % 2), str(i)]) for i in range(9)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["a,b,c,label,score", *rows]))
    held_out = {"eval": "a.csv"}
    jobs = [
        task_job("multiple_choice", CHOICES | held_out, "choice"),
        task_job("similarity", PAIRS | held_out | {"label": "{score}"}, "score"),
        task_job(
            "dpo", {"train": "a.csv", "prompt": "{a}", "chosen": "{b}", "rejected": "{c}"} | held_out, "dpo"
        ),
    ]
    alone = train(tmp_path, *jobs)["jobs"]
    sharded = train(tmp_path, *(each | {"ranks": "all"} for each in jobs), out="two", flags=["--ranks", 2])[
        "jobs"
    ]
    for one, two in zip(alone, sharded, strict=True):
        assert (
            two["ranks"] == 2 and len(one["eval"]) > 1 and two["eval"] == pytest.approx(one["eval"], rel=1e-3)
        )


def test_a_head_is_taken_over_only_for_the_same_classes(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nx,0\ny,1\n")
    still = {"steps": 1, "learning_rate": 0}
    train(
        tmp_path,
        task_job("classify", TICKETS, "first"),
        task_job("classify", TICKETS, "same", **still) | {"init_from": "first"},
        task_job("classify", {"train": "a.csv"}, "other", **still) | {"init_from": "first"},
    )
    assert (weights(tmp_path / "out/same") == weights(tmp_path / "out/first")).all()
    assert metrics(tmp_path / "out/other")[0]["loss"] == pytest.approx(0.693147)


def test_a_job_that_overfits_stops_early_and_its_result_is_its_best(tmp_path):
    overfits = job("a", data={"limit": 4, "eval_fraction": 0.1}, train={"steps": 500, "patience": 2})
    result, after = train(tmp_path, overfits, job("after", init_from="a"))["jobs"]
    losses = [update["eval_loss"] for update in metrics(tmp_path / "out/a")]
    assert (result["state"], after["state"]) == ("stopped_early", "succeeded")
    assert result["step"] == len(losses) == result["best_step"] + 2 and result["eval"]["loss"] == min(losses)
    (scored,) = graft_json("eval", tmp_path / "jobs.json", "--adapters", tmp_path / "out", *ONE_THREAD)[
        "jobs"
    ]
    assert scored["eval"]["loss"] == pytest.approx(min(losses))
    further = job_file(tmp_path, overfits | {"continue_from": "out/a/adapter.h5"})
    assert "Use init_from" in graft("check", further, status=2).stderr


def test_several_adapters_answer_together_as_they_do_alone_and_a_seed_fixes_a_sample(tmp_path):
    train(tmp_path, job("a"), job("b") | {"method": "prefix"})
    (tmp_path / "in.txt").write_text("3 May 2001\n4 June 1999\n")

    def ids(names, *flags):
        adapters = [word for name in names for word in ("--adapter", tmp_path / "out" / name)]
        ask = "generate", *adapters, "--input", tmp_path / "in.txt", "--max-new-tokens", 6, *ONE_THREAD
        return [output["ids"] for output in graft_json(*ask, *flags)["outputs"]]

    for flags in [], ["--beams", 3], ["--temperature", 2]:
        assert ids("ab", *flags) == ids("a", *flags) + ids("b", *flags)
    assert ids("a", "--temperature", 2, "--top-k", 1) == ids("a") != ids("a", "--temperature", 2)
    assert ids("a", "--temperature", 2) != ids("a", "--temperature", 2, "--seed", 1)


def test_eval_sets_an_adapter_beside_every_baseline(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\nhot day,so 1\ncold OR,so 2\nwet day,so 3\n")
    written = {"train": "a.csv", "eval": "a.csv", "prompt": "{x}:", "completion": " {y}"}
    labelled = {"train": "a.csv", "eval": "a.csv", "text": "{x}", "label": "{y}"}
    train(tmp_path, task_job("sft", written, steps=150), task_job("classify", labelled, "b", steps=50))
    ask = "eval", tmp_path / "jobs.json", "--adapters", tmp_path / "out", "--max-new-tokens", 8, *ONE_THREAD
    first, second = graft_json(*ask, "--compare", "all", "--answer", r"\d", "--shots", 2)["jobs"]
    assert first["eval"]["exact_match"] == second["eval"]["accuracy"] == 1
    assert first["baselines"]["zero-shot"]["exact_match"] < 1
    assert (len(first["baselines"]), len(second["baselines"])) == (6, 4)
    assert [len(second["baselines"]["few-shot"][key]) for key in ("orders", "wordings")] == [3, 3]
    assert "OVER WORDINGS" in graft(*ask, "--job", "b", "--compare", "zero-shot").stdout
    assert "--answer" in graft(*ask, "--compare", "chain-of-thought", status=2).stderr
    assert "matches nothing" in graft(*ask, "--answer", "q", status=2).stderr

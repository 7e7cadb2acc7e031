import json
from pathlib import Path

import pytest
from harness import ONE_THREAD, graft, graft_json, job_file, train


def write_texts(folder, **files):
    for name, texts in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def check(folder, data, **settings):
    return graft_json("check", job_file(folder, {"name": "a", "data": data}, **settings))["jobs"][0]


def test_globs_and_lists_give_their_files_in_a_stable_order(tmp_path):
    folder = tmp_path / "odd [name]*"
    folder.mkdir()
    write_texts(folder, part_b="b", part_a="a", part_C="C", **{"[z]": "z"})
    report = check(folder, {"train": ["part_*.jsonl", "[z].jsonl"], "eval": "part_[ab].jsonl"})
    assert report["spec"]["data"]["train"] == ["part_C.jsonl", "part_a.jsonl", "part_b.jsonl", "[z].jsonl"]
    assert [example["supervised_text"][0] for example in report["preview"]] == ["C", "a", "b"]
    assert (report["examples"], report["eval_examples"]) == (4, 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"train": ["a.jsonl", "none*.jsonl"]}, "no file matches"),
        ({"train": ["a.jsonl", "./a*.jsonl"]}, "./a.jsonl is listed twice"),
        ({"train": "**/a.jsonl"}, "** is not supported"),
        ({"train": "?.jsonl", "max_length": 5}, "b.jsonl: examples are longer than 5 tokens at line 2"),
        ({"train": "a.jsonl", "weight": 2}, "data.weight is for the sections of a mixture"),
        ([{"train": "a.jsonl"}, {"limit": 1}], "data section 2: data.train is missing"),
        ({"mixture": [{"train": "a.jsonl"}]}, 'unknown key "mixture"'),
    ],
    ids=range(7),
)
def test_a_bad_list_of_files_is_refused(tmp_path, data, cause):
    write_texts(tmp_path, a="a", b=["b", "z" * 9])
    assert cause in graft("check", job_file(tmp_path, {"name": "a", "data": data}), status=2).stderr


def test_a_comma_after_a_job_file_is_refused_at_its_line(tmp_path):
    (tmp_path / "jobs.json").write_text('{"jobs":\n[]},')
    assert (
        "jobs.json:2: this is not valid YAML: a stray comma"
        in graft("check", tmp_path / "jobs.json", status=2).stderr
    )


def test_a_mixture_trains_each_section_and_generation_asks_which_prompt(tmp_path):
    (tmp_path / "a-1.csv").write_text("x,y\nhot,cold\n")
    (tmp_path / "a-2.csv").write_text("x,y\nup,down\n")
    (tmp_path / "b.csv").write_text("x,y\nhot,warm\n")
    data = [
        {"train": "a-*.csv", "prompt": "not {x}:"},
        {"train": "b.csv", "prompt": "like {x}:", "weight": 1},
    ]
    mixed = {"name": "a", "data": data, "train": {"steps": 200, "learning_rate": 0.01}}
    defaults = {"data": {"completion": "{y}"}}
    report = check(tmp_path, data, defaults=defaults)
    assert [(section["examples"], section["per_epoch"]) for section in report["sections"]] == [(2, 2), (1, 2)]
    assert train(tmp_path, mixed, defaults=defaults)["tokens"] == 200 * report["tokens"]

    ask = "generate", "--adapter", tmp_path / "out/a/adapter.h5", *ONE_THREAD, "--prompt", "hot"
    assert '--section: 1 for "not {x}:"; 2 for "like {x}:"' in graft(*ask, status=2).stderr
    assert [graft(*ask, "--section", number).stdout for number in (1, 2)] == ["cold\n", "warm\n"]


def test_check_reports_lengths_classes_duplicates_and_overlap(tmp_path):
    rows = [f"{'z' * count},{'yes' if count % 4 else 'no'}" for count in range(1, 99)] + ["z,yes", "q, no "]
    (tmp_path / "train.csv").write_text("\n".join(["prompt,completion", *rows]))
    (tmp_path / "eval.csv").write_text("prompt,completion\nz,yes\nzz,no\nnew,maybe\n")
    report = check(tmp_path, {"train": "train.csv", "eval": "eval.csv"})
    classes = [(c["name"], c["examples"], c["eval_examples"]) for c in report["sections"][0]["classes"]]
    assert classes == [("yes", 75, 1), ("no", 25, 1), ("maybe", 0, 1)]
    assert (report["duplicates"], report["overlap"]) == (1, {"examples": 1, "prompts": 2})
    shown = graft("check", tmp_path / "jobs.json").stdout
    assert "yes 75.0%" in shown and "will learn: no\n" in shown and "never trained on: maybe\n" in shown

    write_texts(tmp_path, texts=["z" * count for count in range(200, 0, -1)])
    report = check(tmp_path, {"train": "texts.jsonl"})
    assert report["lengths"] == {"min": 3, "p50": 102, "p90": 182, "p99": 200, "max": 202}
    assert report["sections"][0]["classes"] is None


@pytest.mark.parametrize("name", ["large.jsonl", "large.txt"])
def test_the_coordinator_never_holds_a_whole_file(cluster, name):
    def peak_bytes(megabytes):
        (cluster.folder / name).write_text(
            (json.dumps({"text": "the order " * 100}) + "\n") * 1000 * megabytes
        )
        cluster.submit({"name": "a", "data": {"train": name}})
        status = Path(f"/proc/{cluster.coordinator.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    small = peak_bytes(8)
    assert peak_bytes(48) - small < 30e6

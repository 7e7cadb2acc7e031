import json

import h5py
import numpy as np
import pytest
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job, job_file, metrics, train, weights

METHODS = [
    "lora",
    "dora",
    "ia3",
    "bitfit",
    "houlsby",
    "pfeiffer",
    "parallel",
    "mam",
    "prefix",
    "prompt",
    "gist",
    "loreft",
]
METHODS += ["full", "diff_pruning", "magnitude_pruning", "movement_pruning", "lottery_ticket"]


def with_method(name, method, **keys):
    return job(name, **keys) | {"method": method, "train": {"steps": 4, "batch_size": 4}}


def spec_of(folder, *jobs, **settings):
    return [entry["spec"] for entry in graft_json("check", job_file(folder, *jobs, **settings))["jobs"]]


def refusal(folder, *jobs, **settings):
    file = job_file(folder, *jobs, **settings)
    message = graft("check", file, status=2).stderr
    assert graft("train", file, "--out", folder / "refused", *ONE_THREAD, status=2).stderr.endswith(message)
    return message


def test_every_method_trains_from_one_file_and_the_same_over_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")  # For float32.
    jobs = [
        with_method("fusion", {"type": "fusion", "adapters": ["pfeiffer", "task"]})
    ]  # Before what it needs.
    jobs += [with_method(kind, kind) for kind in METHODS] + [
        with_method("task", "pfeiffer", on_top_of="pfeiffer")
    ]
    summary = train(tmp_path, *jobs, base=FIXTURES / "gpt2")
    train(
        tmp_path,
        *(each | {"ranks": "all"} for each in jobs),
        out="two",
        flags=["--ranks", 2],
        base=FIXTURES / "gpt2",
    )
    assert [entry["name"] for entry in summary["jobs"]] == [each["name"] for each in jobs]
    for each in jobs:
        one, two = ([row["loss"] for row in metrics(tmp_path / out / each["name"])] for out in ("out", "two"))
        assert two == pytest.approx(one, rel=1e-3), each["name"]

    def exports(folder):
        return {path.parent.name for path in (tmp_path / "out").glob(f"*/{folder}")}

    assert exports("peft") == {"lora", "dora", "ia3", "prefix", "prompt"}
    assert exports("adapters") == {"houlsby", "pfeiffer", "parallel", "mam", "loreft", "task", "fusion"}
    for name, form, cause in [
        ("prefix", "merged", "prefix cannot be merged"),
        ("task", "peft", "pfeiffer on top of pfeiffer"),
    ]:
        command = "export", tmp_path / "out" / name, "--format", form, "--out", tmp_path / "export"
        assert cause in graft(*command, status=2).stderr


def test_a_result_holds_the_adapters_under_it_and_passes_them_on(tmp_path):
    train(tmp_path, with_method("language", "houlsby"))
    task = with_method("task", "lora", on_top_of="out/language/adapter.h5")
    train(tmp_path, task | {"train": {"steps": 6, "schedule": "constant"}}, out="straight")
    train(tmp_path, task | {"train": {"steps": 3, "schedule": "constant"}}, out="half")
    (tmp_path / "out/language/adapter.h5").unlink()
    more = with_method("task", {}, continue_from="half/task") | {
        "train": {"steps": 6, "schedule": "constant"}
    }
    train(tmp_path, more, out="more")
    assert np.array_equal(weights(tmp_path / "more/task"), weights(tmp_path / "straight/task"))
    graft(
        "generate", "--adapter", tmp_path / "more/task", "--prompt", "May", "--max-new-tokens", 2, *ONE_THREAD
    )


def test_a_peft_folder_is_a_start_and_is_the_same_job_when_run_again(tmp_path):
    train(tmp_path, job("first"))
    jobs = [
        job(name, init_from=source, train={"seed": 1})
        for name, source in [("from-peft", "out/first/peft"), ("from-file", "out/first/adapter.h5")]
    ]
    first = train(tmp_path, *jobs, out="next")
    assert np.array_equal(weights(tmp_path / "next/from-peft"), weights(tmp_path / "next/from-file"))
    assert train(tmp_path, *jobs, out="next")["jobs"] == first["jobs"]


def test_a_job_fails_with_the_reason_when_one_that_it_stands_on_does(tmp_path):
    wild = job("wild", train={"learning_rate": 1e30})
    summary = train(tmp_path, job("calm"), wild, job("top", on_top_of=["calm", "wild"]), status=1)
    assert 'job "wild", which ended as failed. diverged' in summary["jobs"][2]["error"]


def test_a_sparse_result_reads_as_the_manual_says(tmp_path):
    train(tmp_path, with_method("a", {"type": "lottery_ticket", "sparsity": 0.9}))
    name = "model.layers.0.mlp.up_proj"
    with h5py.File(tmp_path / "out/a/adapter.h5") as file:
        shapes = {
            entry["path"]: [*map(int, entry["shape"])] for entry in json.loads(file["manifest"][()])["sparse"]
        }

        def read(path):
            dense = np.zeros(shapes[path], np.float32)
            dense.ravel()[np.unpackbits(file["nonzero/" + path][()], count=dense.size) == 1] = file[path][()]
            return dense

        change, mask = read(f"weights/{name}.weight_change"), read(f"fixed/{name}.mask")
    assert change.shape == (72, 40) and 0 < mask.sum() < mask.size / 2
    assert np.array_equal(change != 0, mask == 1)


def test_defaults_and_layers_mean_what_the_manual_says(tmp_path):
    methods = ["dora", {"type": "Prefix"}, {"layers": 1}, {"layers": [-2]}, ["ia3", {"rank": 2}]]
    jobs = [with_method(f"job-{index}", method) for index, method in enumerate(methods)]
    dora, prefix, top, first, both = spec_of(
        tmp_path, *jobs, defaults={"method": {"rank": 5}}, base=FIXTURES / "gpt2"
    )
    assert dora["method"]["rank"] == 5 and prefix["method"] == {"type": "prefix", "tokens": 20}
    assert prefix["data"]["max_length"] == 160 - 20
    assert (top["method"]["layers"], first["method"]["layers"]) == ([1], [0])
    assert [part["type"] for part in both["method"]["combined"]] == ["ia3", "lora"]
    assert dora["train"]["learning_rate"] < both["train"]["learning_rate"]


def test_what_cannot_work_is_refused_at_submission(tmp_path):
    ticket, lora = with_method("ticket", "lottery_ticket"), with_method("lora", "lora")
    for jobs, cause in [
        ([with_method("a", {"type": "ia3", "alpha": 2})], 'ia3 has no option "alpha"'),
        ([job("a", on_top_of="b"), job("b", init_from="c"), job("c", on_top_of="a")], "in a cycle"),
        ([ticket | {"train": {"steps": 1}}], "at least 2 updates"),
        ([ticket, with_method("b", {}, continue_from="ticket")], "cannot go on"),
        ([lora, with_method("b", {"type": "lottery_ticket", "mask_from": "lora"})], "lora: it has no tensor"),
        ([with_method("a", "prompt", data={"max_length": 2048})], "with 20 virtual tokens"),
        ([job("a", task="mlm")], "on a decoder it must be one of: sft"),
    ]:
        assert cause in refusal(tmp_path, *jobs)


def test_an_encoder_learns_masked_tokens_and_does_not_generate(tmp_path):
    data = {"train": job("a")["data"]["train"], "text": "{written} is {iso}", "eval_fraction": 0.2}
    masked = job("a", train={"steps": 40, "eval_every": 1}) | {"data": data}
    train(tmp_path, masked, base=FIXTURES / "roberta")
    losses = [row["eval_loss"] for row in metrics(tmp_path / "out/a")]
    assert losses[-1] < losses[0] - 0.5
    assert (
        "is an encoder"
        in graft("generate", "--adapter", tmp_path / "out/a", "--prompt", "a", status=2).stderr
    )

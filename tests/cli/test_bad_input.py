import json
import shutil

import h5py
import pytest
from harness import DATES, FIXTURES, graft, graft_json, job, job_file, train

BAD_JOBS = [
    (
        job("a", train={"learning_rte": 1}),
        'unknown key "learning_rte" in train. Did you mean "learning_rate"?',
    ),
    (job("a", data={"prompt": "{date}"}), 'has no column "date". Its columns: written, iso.'),
    (
        job("a", method={"targets": ["q_proj", "v_prj"]}),
        '"v_prj" names no module that can be adapted. This base',
    ),
    (job("a", data={"train": "absent.csv"}), "absent.csv: No such file"),
    (job("a", train={"steps": 1.5}), "train.steps must be a whole number"),
    (job("a", train={"epochs": 1}), "both set"),
    (job("a", method={"type": "magic"}), 'method.type is "magic"'),
    (job("a", continue_from="good"), "has already made 6 updates"),
    (job("a", continue_from="good", method={"rank": 5}, train={"steps": 9}), "the ranks differ"),
    (job("a", continue_from="good", data={"limit": 9}, train={"steps": 9}), "Use init_from for new data"),
    (job("../a"), "not safe as a folder's name"),
    (job(".graft"), "not safe as a folder's name"),
    (job("GOOD"), "an earlier job has the same name"),
]


def refusal(*arguments):
    done = graft(*arguments, status=2)
    assert done.stdout == "" and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(("bad", "cause"), BAD_JOBS)
def test_a_bad_job_gets_one_message_before_any_training(tmp_path, bad, cause):
    file = job_file(tmp_path, job("good"), bad)
    for message in refusal("check", file), refusal("train", file, "--out", tmp_path / "out"):
        assert f"{file}:" in message and cause in message
    assert not (tmp_path / "out/good").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "jobs:\n  - name: a\n    data: {train: a.csv, prompt: {mr}}\n",
            "jobs.yaml:3: data.prompt must be text. Put",
        ),
        ("jobs:\n  - name: a\n    name: b\n", 'jobs.yaml:3: a job has the key "name" twice'),
        ("jobs: [a\n", "not valid YAML"),
        ("jobs: " + "[" * 100000, "not valid YAML"),
        ("jobs:\n  - &a {<<: *a}\n", "too many merges"),
        ("", "is empty"),
    ],
    ids=range(6),
)
def test_a_malformed_job_file_is_refused_at_its_line(tmp_path, text, cause):
    (tmp_path / "jobs.yaml").write_text(text)
    assert cause in refusal("check", tmp_path / "jobs.yaml", "--base", FIXTURES / "llama")


def test_defaults_merge_under_each_job(tmp_path):
    (tmp_path / "jobs.yaml").write_text(
        f"defaults:\n  data: {json.dumps(DATES)}\n"
        "  method: {targets: [q_proj, v_proj]}\n  train: {steps: 5, seed: 3}\n"
        "jobs:\n  - &first {name: a, method: {targets: k_proj}, train: {epochs: 2}}\n"
        "  - {<<: *first, name: b}\n"
    )
    first, second = graft_json("check", tmp_path / "jobs.yaml", "--base", FIXTURES / "llama")["jobs"]
    assert (first["steps"], first["spec"]["train"]["seed"], first["spec"]["method"]["targets"]) == (
        60,
        3,
        ["k_proj"],
    )
    assert second["spec"] == first["spec"] | {"name": "b"}
    assert first["preview"][0]["supervised_text"].endswith("<|end|>")


def test_an_unusable_base_is_refused(tmp_path):
    base = shutil.copytree(FIXTURES / "llama", tmp_path / "base")
    command = "train", job_file(tmp_path, job("a"), base="base"), "--out", tmp_path / "out"
    config = (base / "config.json").read_text()
    (base / "config.json").write_text(config.replace('"llama"', '"mamba"'))
    assert 'model_type "mamba" is not supported' in refusal(*command)
    (base / "config.json").write_text(config.replace('"intermediate_size": 72', '"intermediate_size": 64'))
    assert "has shape [72, 40], and config.json calls for [64, 40]" in refusal(*command)
    (base / "model.safetensors").write_bytes((base / "model.safetensors").read_bytes()[:-1])
    assert "model.safetensors is cut off" in refusal(*command)


def test_an_unusable_adapter_is_refused(tmp_path):
    train(tmp_path, job("a"))
    adapter, other = tmp_path / "out/a/adapter.h5", FIXTURES / "qwen2"
    follower = job("b", continue_from=str(adapter), train={"steps": 9})
    assert "made for another base" in refusal("check", job_file(tmp_path, follower, base=other))
    assert "is another base" in refusal("generate", "--adapter", adapter, "--base", other, "--prompt", "x")
    assert "is another base" in refusal(
        "export", adapter, "--base", other, "--format", "merged", "--out", tmp_path / "m"
    )
    assert "not an empty folder" in refusal("export", adapter, "--out", tmp_path / "out")

    with h5py.File(adapter, "r+") as file:
        file["optimizer/first_moments"][3] = 1
    assert "/optimizer/first_moments does not match its checksum" in refusal("inspect", adapter)
    with h5py.File(adapter, "r+") as file:
        file.attrs["graft_format_version"] = 99
    assert "Upgrade graft" in refusal("inspect", adapter)
    adapter.write_bytes(adapter.read_bytes()[:9000])
    assert f"{adapter} is cut off" in refusal(
        "train", job_file(tmp_path, follower), "--out", tmp_path / "next"
    )

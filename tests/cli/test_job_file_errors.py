"""Advice on unknown keys, and all of a job file's errors in one run."""

import pytest
from harness import FIXTURES, graft, job, job_file


def list_errors(*arguments):
    count_line, *messages = graft(*arguments, status=2).stderr.splitlines()
    assert count_line == f"graft: {len(messages)} errors:"
    return messages


@pytest.mark.parametrize(
    ("section", "expected_advice"),
    [
        (
            "method",
            {
                "lora_alpha": "Use method.alpha.",
                "lora_alfa": 'Did you mean "lora_alpha"? Use method.alpha.',
                "r": "Use method.rank.",
                "Target-Modules": "Use method.targets.",
                "use_dora": "Use method.type: dora.",
                "modules_to_save": "graft has no equivalent",
                "learning_rate": "Use train.learning_rate",
                "rnak": 'Did you mean "rank"?',
                "lora_gamma": "Its keys: type,",
            },
        ),
        (
            "train",
            {
                "num_train_epochs": "Use train.epochs.",
                "gradient_accumulation_steps": "Use train.batch_size, which is the global batch size",
                "max_length": "Use data.max_length",
                "beta": "Use task.beta",
                "bf16": "Remove it",
            },
        ),
        (
            None,
            {
                "rank": "Use method.rank",
                "sequence_len": "Use data.max_length.",
                "base": "Use base, at the top",
            },
        ),
    ],
)
def test_unknown_key_is_answered_with_grafts_key_and_section(tmp_path, section, expected_advice):
    keys = dict.fromkeys(expected_advice, 1)
    messages = list_errors("check", job_file(tmp_path, job("a", **({section: keys} if section else keys))))
    for message, (key, advice) in zip(messages, expected_advice.items(), strict=True):
        assert f'unknown key "{key}" in {section or "a job"}. {advice}' in message


def test_every_key_and_value_error_is_reported_once_with_its_line(tmp_path):
    lines = [
        f"base_model: {FIXTURES / 'llama'}",
        "quantization: int3",
        "defaults: {train: {num_epochs: 1}}",
        "jobs:",
        "  - {name: a, data: {train: a.csv, val_set_size: 0.1}}",
        "  - just text",
        "  - {name: c, train: {steps: many}}",
        "  - {name: d, sweep: {lora_r: [4, 8]}}",
    ]
    file = tmp_path / "jobs.yaml"
    file.write_text("\n".join(lines))
    locations = [message.split(": ")[0] for message in list_errors("check", file)]
    assert locations == [f"{file}:{line}" for line in (1, 2, 3, 5, 6, 7, 8)]


def test_every_invalid_job_is_reported_but_not_those_that_only_need_one(tmp_path):
    file = job_file(
        tmp_path,
        job("no-file", data={"train": "absent.csv"}),
        job("good"),
        job("dependent", on_top_of="no-file"),
        job("swept", method={"rank": 0}, sweep={"train.seed": [1, 2, 3]}),
        job("no-column", data={"prompt": "{date}"}),
    )
    messages = list_errors("check", file)
    assert [message.split('"')[1] for message in messages] == ["no-file", "swept-seed=1", "no-column"]
    assert list_errors("train", file, "--out", tmp_path / "out") == messages


def test_no_break_space_is_named_as_the_cause(tmp_path):
    (tmp_path / "jobs.yaml").write_text("base:\u00a0a\njobs:\n  - name: a\n")
    assert "no-break spaces" in graft("check", tmp_path / "jobs.yaml", status=2).stderr


def test_reading_stops_after_100_errors(tmp_path):
    file = job_file(tmp_path, job("a", train={f"unknown_{index}": 1 for index in range(5000)}))
    count_line, *messages = graft("check", file, status=2).stderr.splitlines()
    assert (count_line, len(messages)) == ("graft: at least 100 errors:", 100)

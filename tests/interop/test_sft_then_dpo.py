"""Chat SFT and then DPO on real weights, from one job file to one PEFT adapter."""

import csv
import json

import pytest
import torch
from exports import load_by_readme
from harness import DATES, graft_json, job_file

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
BETA = 0.1
pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("float32")]


def build_pairs():
    with open(DATES["train"]) as file:
        rows = list(csv.DictReader(file))
    return [
        {
            "prompt": [
                {"role": "system", "content": "Write dates in ISO format."},
                {"role": "user", "content": first["written"]},
                {"role": "assistant", "content": first["iso"]},
                {"role": "user", "content": f"And {second['written']}?"},
            ],
            "chosen": [{"role": "assistant", "content": second["iso"]}],
            "rejected": [{"role": "assistant", "content": f"It is {second['written']}."}],
        }
        for first, second in zip(rows[:10], rows[10:20], strict=True)
    ]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path.name


def compute_token_log_probabilities(export, pairs):
    """For the tokens of each pair's chosen and rejected answer, through the end of the turn."""
    scope = load_by_readme(export, whole_scope=True)
    model, tokenizer = scope["model"], scope["tokenizer"]
    results = {"chosen": [], "rejected": []}
    for pair in pairs:
        prompt_length = len(
            tokenizer.apply_chat_template(pair["prompt"], add_generation_prompt=True)["input_ids"]
        )
        for side, values in results.items():
            ids = tokenizer.apply_chat_template(pair["prompt"] + pair[side])["input_ids"]
            ids = torch.tensor(ids[: ids.index(tokenizer.eos_token_id, prompt_length) + 1])
            with torch.no_grad():
                logits = model(ids[None]).logits[0, prompt_length - 1 : -1]
            values.append(-torch.nn.functional.cross_entropy(logits, ids[prompt_length:], reduction="none"))
    return results


def compute_margins(log_probabilities):
    pairs = zip(log_probabilities["chosen"], log_probabilities["rejected"], strict=True)
    return torch.stack([chosen.sum() - rejected.sum() for chosen, rejected in pairs])


def test_peft_gives_grafts_log_probabilities_after_sft_and_dpo(tmp_path):
    pairs = build_pairs()
    train_pairs, eval_pairs = pairs[:8], pairs[8:]
    chats = [{"messages": pair["prompt"] + pair["chosen"]} for pair in train_pairs]
    settings = {"steps": 3, "batch_size": 2, "learning_rate": 3e-4}
    jobs = [
        {"name": "sft", "data": {"train": write_records(tmp_path / "chats.jsonl", chats)}, "train": settings},
        {
            "name": "dpo",
            "task": {"type": "dpo", "beta": BETA},
            "on_top_of": "sft",
            "method": {"rank": 4, "rslora": True, "targets": ["q_proj", "v_proj", "down_proj"]},
            "data": {
                "train": write_records(tmp_path / "pairs.jsonl", train_pairs),
                "eval": write_records(tmp_path / "eval.jsonl", eval_pairs),
            },
            "train": settings,
        },
    ]
    # With a learning rate of 0, a job's held-out loss is the final adapter's mean negative log-probability.
    for side in "chosen", "rejected":
        records = [{"prompt": pair["prompt"], "completion": pair[side]} for pair in eval_pairs]
        name = write_records(tmp_path / f"{side}.jsonl", records)
        frozen = {"steps": 1, "batch_size": 1, "learning_rate": 0}
        jobs.append(
            {"name": side, "init_from": "dpo", "data": {"train": name, "eval": name}, "train": frozen}
        )
    file = job_file(tmp_path, *jobs, base=BASE, quantization="none")
    summary = graft_json("train", file, "--out", tmp_path / "out")
    losses = {entry["name"]: entry["eval"]["loss"] for entry in summary["jobs"][1:]}

    policy, reference = (
        compute_token_log_probabilities(tmp_path / "out" / name / "peft", eval_pairs)
        for name in ("dpo", "sft")
    )
    gains = compute_margins(policy) - compute_margins(reference)
    expected = {side: -torch.cat(values).mean().item() for side, values in policy.items()}
    expected["dpo"] = -torch.nn.functional.logsigmoid(BETA * gains).mean().item()
    print(f"graft {losses}, PEFT {expected}, gains {gains}")
    assert losses == pytest.approx(expected, rel=1e-4)
    assert gains.min() > 0.1

"""Compares what graft computed with what another library computes from graft's export."""

import warnings

import pytest
import torch
from harness import FIXTURES, ONE_THREAD, graft_json, job, job_file, train

PROMPT = "On the morning of 3 May 2001, as the letter has it"


def tuned(name, method, **keys):
    """A job whose one held-out token is predicted from the prompt's end, after enough training to show."""
    usual = job(name, data={"eval": "eval.csv", "completion": "{iso}", "degenerate": "keep"}, **keys)
    return usual | {"method": method, "train": {"steps": 12, "batch_size": 4}}


def train_all(folder, family, *jobs, quantization="none"):
    """Returns each job's held-out loss, and the ids of the held-out example."""
    (folder / "eval.csv").write_text(f'written,iso\n"{PROMPT}",\n')
    summary = train(folder, *jobs, base=FIXTURES / family, quantization=quantization)
    probe = job("probe", data={"train": "eval.csv", "completion": "{iso}", "degenerate": "keep"})
    checked = graft_json("check", job_file(folder, probe, base=FIXTURES / family, name="probe.json"))
    losses = {entry["name"]: entry["eval"]["loss"] for entry in summary["jobs"]}
    return losses, checked["jobs"][0]["preview"][0]["ids"]


def load_by_readme(export, whole_scope=False, **options):
    """In float32, whatever the base is stored in. `options` are more code for loading the base."""
    code = (export / "README.md").read_text().split("```python")[1].split("```")[0]
    added = "".join(f", {key}={value}" for key, value in (options | {"dtype": "torch.float32"}).items())
    code = code.replace(")\nfolder", added + ")\nfolder").replace("torch.bfloat16", "torch.float32")
    scope = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # PEFT only warns of a missing key.
        exec(code.replace("path/to/this/folder", str(export)), scope)
    scope["model"].eval()
    return scope if whole_scope else scope["model"]


def held_out_loss(model, ids):
    with torch.no_grad():
        inputs = torch.tensor([ids[:-1]])
        logits = model(input_ids=inputs, attention_mask=torch.ones_like(inputs)).logits[0, -1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids[-1])).item()


def assert_agrees(model, base, result, loss, ids):
    assert held_out_loss(model, ids) == pytest.approx(loss, rel=2e-5)
    assert held_out_loss(base, ids) != pytest.approx(loss, rel=2e-4)
    ask = "generate", "--adapter", result, "--prompt", PROMPT, "--max-new-tokens", 1, *ONE_THREAD
    answer = graft_json(*ask)["outputs"][0]["ids"] or ids[-1:]
    inputs = torch.tensor([ids[:-1]])
    assert [model(input_ids=inputs, attention_mask=torch.ones_like(inputs)).logits[0, -1].argmax()] == answer

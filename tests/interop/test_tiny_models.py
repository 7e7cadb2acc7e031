"""Exports of every family, loaded by PEFT and transformers."""

import json
import warnings

import pytest
import torch
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job, train
from peft import PeftModel
from transformers import AutoModelForCausalLM

FAMILIES = ["gpt2", "llama", "qwen2", "qwen3", "openai-gpt", "mistral", "gemma3_text", "phi3"]
pytestmark = pytest.mark.usefixtures("float32")
IDS = torch.arange(3, 60).unsqueeze(0)


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return model


def loss_on(model, previews):
    logits, labels = [], []
    for preview in previews:
        ids, count = preview["ids"], preview["supervised"]
        logits.append(model(torch.tensor([ids])).logits[0, -count - 1 : -1])
        labels += ids[-count:]
    return torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(labels)).item()


@pytest.mark.parametrize("quantization", ["none", "nf4", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_exports_compute_what_graft_computed(tmp_path, family, quantization):
    (tmp_path / "eval.csv").write_text("written,iso\n3 May 2001,2001-05-03\n")
    tuned = job("a", method={"alpha": 11}, data={"eval": "eval.csv"}, train={"steps": 20})
    summary = train(tmp_path, tuned, base=FIXTURES / family, quantization=quantization)
    adapter = tmp_path / "out/a/adapter.h5"
    graft("export", adapter, "--format", "merged", "--out", tmp_path / "merged")
    merged = load(tmp_path / "merged")

    # The merged model is the quantized base plus the adapter, so it has our held-out loss and our answers.
    file = json.loads((tmp_path / "jobs.json").read_text())
    file["jobs"][0]["data"]["train"] = "eval.csv"
    (tmp_path / "jobs.json").write_text(json.dumps(file))
    (checked,) = graft_json("check", tmp_path / "jobs.json")["jobs"]
    example = checked["preview"][0] | {"supervised": checked["supervised_tokens"]}
    assert loss_on(merged, [example]) == pytest.approx(summary["jobs"][0]["eval"]["loss"], rel=1e-4)
    ask = "generate", "--adapter", adapter, "--prompt", "3 May 2001", "--max-new-tokens", 8, *ONE_THREAD
    answer = graft_json(*ask)["outputs"][0]["ids"]
    prompt = example["ids"][: -example["supervised"]]
    assert (
        merged(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].argmax(-1).tolist() == answer
    )

    if quantization == "none":
        base = load(FIXTURES / family)
        before = base(IDS).logits
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # PEFT only warns of a missing key.
            after = PeftModel.from_pretrained(base, tmp_path / "out/a/peft")(IDS).logits
        torch.testing.assert_close(after, merged(IDS).logits, atol=1e-4, rtol=1e-4)
        assert (after - before).abs().max() > 0.5

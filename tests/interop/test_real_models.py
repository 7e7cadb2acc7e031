"""Real weights from the hub."""

import csv
import json
from pathlib import Path

import h5py
import peft
import pytest
import torch
from exports import load_by_readme
from harness import graft, graft_json, job, job_file
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

BASES = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
# In bf16, rounding alone moves PEFT's own loss on SmolLM2 by 8%.
pytestmark = [pytest.mark.timeout(900), pytest.mark.usefixtures("float32")]


def tokenizer_of(base):
    return Tokenizer.from_file(str(Path(graft_json("fetch", base)["folder"]) / "tokenizer.json"))


@pytest.mark.parametrize("base", BASES)
def test_peft_gives_our_held_out_loss_by_the_code_in_the_readme(tmp_path, base):
    lines = Path(job("a")["data"]["train"]).read_text().splitlines()
    (tmp_path / "eval.csv").write_text("\n".join(lines[:1] + lines[-30:]))
    dates = job("a", data={"eval": "eval.csv"}, train={"steps": 5, "learning_rate": 3e-4, "shuffle": False})
    summary = graft_json("train", job_file(tmp_path, dates, base=base), "--out", tmp_path / "out")

    model = load_by_readme(tmp_path / "out/a/peft")
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False  # That path needs a kernel from the hub.

    tokenizer, end = tokenizer_of(base), AutoTokenizer.from_pretrained(base).eos_token_id

    def held_out_loss():
        logits, labels = [], []
        for row in csv.DictReader((tmp_path / "eval.csv").open()):
            prompt, answer = (
                tokenizer.encode(row["written"] + ":").ids,
                tokenizer.encode(" " + row["iso"]).ids + [end],
            )
            logits.append(model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].float())
            labels += answer
        return torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(labels)).item()

    with torch.no_grad():
        ours, theirs = summary["jobs"][0]["eval"]["loss"], held_out_loss()
        with model.disable_adapter():
            untuned = held_out_loss()
    print(f"{base}: graft {ours:.4f}, PEFT {theirs:.4f}, without the adapter {untuned:.4f}")
    assert theirs == pytest.approx(ours, rel=1e-4)
    assert theirs < 0.95 * untuned


@pytest.mark.parametrize(
    "base", ["openai-community/openai-gpt", "google-bert/bert-base-uncased", "FacebookAI/roberta-base"]
)
def test_the_loss_and_the_gradients_are_transformers_on_real_weights(tmp_path, base):
    """One update at a rate of 0 leaves a tenth of the gradient in AdamW's first moments."""
    decoder = "gpt" in base
    model = (AutoModelForCausalLM if decoder else AutoModelForMaskedLM).from_pretrained(
        base, dtype=torch.float32
    )
    torch.manual_seed(0)
    targets = r".*\.(h|layer)\..*(c_attn|c_fc|c_proj|query|key|value|dense)"
    model = peft.get_peft_model(
        model, peft.LoraConfig(r=2, target_modules=targets, fan_in_fan_out=decoder)
    ).eval()
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for parameter in trained.values():
        parameter.data.normal_(0, 0.01)
    model.save_pretrained(tmp_path / "start")

    (tmp_path / "a.csv").write_text("prompt,completion\nThe old town lies where the road meets the, river\n")
    settings = {"steps": 1, "learning_rate": 0, "max_grad_norm": 0}
    one = {"name": "a", "data": {"train": "a.csv"}, "init_from": "start", "train": settings}
    file = job_file(tmp_path, one, base=base, quantization="none")
    (checked,) = graft_json("check", file)["jobs"]
    ids = checked["preview"][0]["ids"]
    graft("train", file, "--out", tmp_path / "out")
    assert checked["supervised_tokens"] == 2
    if decoder:
        logits, labels = model(torch.tensor([ids])).logits[0, -3:-1], ids[-2:]
    else:
        masked = [*ids[:-2], AutoTokenizer.from_pretrained(base).mask_token_id, ids[-1]]
        logits, labels = model(torch.tensor([masked])).logits[0, -2:-1], ids[-2:-1]
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels))
    loss.backward()

    with h5py.File(tmp_path / "out/a/adapter.h5") as result:
        names = json.loads(result["manifest"][()])["tensors"]
        ours, our_loss = 10 * torch.tensor(result["optimizer/first_moments"][()]), result["metrics"][0, 0]
    theirs = torch.cat(
        [trained[f"base_model.model.{name[:-7]}.default.weight"].grad.flatten() for name in names]
    )
    error = (ours - theirs).norm() / theirs.norm()
    print(f"{base}: losses {our_loss:.6f} and {loss:.6f}, gradients apart by {error:.1e}")
    assert our_loss == pytest.approx(loss.item(), rel=1e-4) and error < 1e-3

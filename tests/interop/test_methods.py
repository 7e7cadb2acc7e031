"""Every method that PEFT has, both ways, and every method that merges."""

import json

import peft
import pytest
import torch
from exports import PROMPT, assert_agrees, held_out_loss, load_by_readme, train_all, tuned
from harness import FIXTURES, graft, job_file
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

pytestmark = pytest.mark.usefixtures("float32")
DECODERS = ["gpt2", "llama", "qwen3", "gemma3_text", "phi3"]
IN_PEFT = {
    "rslora": {"rslora": True, "rank": 3, "alpha": 7, "lora_plus": 8},
    "top": {"layers": 1, "rank": 2, "alpha": 99},
    "dora": {"type": "dora", "rank": 3, "alpha": 50},
    "ia3": {"type": "ia3"},
    "prefix": {"type": "prefix", "tokens": 5},
    "prefix-mlp": {"type": "prefix", "init_text": "Give the date.", "mlp_width": 7},
    "prompt": {"type": "prompt", "tokens": 5},
}


def load(family_or_folder, kind=AutoModelForCausalLM):
    model, report = kind.from_pretrained(
        FIXTURES / family_or_folder, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return model


@pytest.mark.parametrize("family", DECODERS)
def test_peft_computes_what_graft_did(tmp_path, family):
    methods = dict(IN_PEFT)
    if family in ("gpt2", "phi3"):
        methods["slices"] = {
            "rank": 3,
            "alpha": 90,
            "targets": ["q", "v", "c_fc" if family == "gpt2" else "o_proj"],
        }
    losses, ids = train_all(tmp_path, family, *(tuned(*entry) for entry in methods.items()))
    for name, loss in losses.items():
        print(name)
        result = tmp_path / "out" / name
        assert_agrees(load_by_readme(result / "peft"), load(family), result, loss, ids)


@pytest.mark.parametrize("family", ["gpt2", "qwen3"])
def test_graft_starts_from_what_peft_saved(tmp_path, family):
    flipped = {"fan_in_fan_out": family == "gpt2"}
    configs = {
        "lora": peft.LoraConfig(r=3, lora_alpha=5, use_rslora=True, layers_to_transform=[1], **flipped),
        "dora": peft.LoraConfig(r=2, use_dora=True, target_modules="all-linear", **flipped),
        "ia3": peft.IA3Config(**flipped),
        "prefix": peft.PrefixTuningConfig(
            task_type="CAUSAL_LM", num_virtual_tokens=3, prefix_projection=True, encoder_hidden_size=4
        ),
        "prompt": peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
    }
    models, jobs = {}, []
    for name, config in configs.items():
        base = load(family)
        if name == "prefix" and family == "qwen3":
            config.token_dim = base.config.head_dim * base.config.num_attention_heads
        models[name] = peft.get_peft_model(base, config).eval()
        for parameter in models[name].parameters():
            parameter.data += 0.1 * torch.randn_like(parameter) * parameter.requires_grad
        models[name].save_pretrained(tmp_path / f"saved-{name}")
        jobs.append(tuned(name, {}, init_from=f"saved-{name}") | {"train": {"steps": 1, "learning_rate": 0}})
    losses, ids = train_all(tmp_path, family, *jobs)
    for name, model in models.items():
        assert held_out_loss(model, ids) == pytest.approx(losses[name], rel=2e-5), name
    graft("generate", "--adapter", tmp_path / "saved-dora", "--prompt", PROMPT, "--max-new-tokens", 1)


def test_a_peft_folder_that_would_lose_something_is_refused(tmp_path):
    config = peft.LoraConfig(modules_to_save=["norm"])
    peft.get_peft_model(load("llama"), config).save_pretrained(tmp_path / "saved")
    file = job_file(tmp_path, tuned("a", {}, init_from="saved"))
    assert "unexpected tensor" in graft("check", file, status=2).stderr
    settings = tmp_path / "saved/adapter_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"init_lora_weights": "pissa"}))
    assert "init_lora_weights" in graft("check", file, status=2).stderr


@pytest.mark.parametrize("family", ["gpt2", "gemma3_text", "openai-gpt"])
def test_merged_models_compute_what_graft_did(tmp_path, family):
    kinds = ["dora", "ia3", "full", "diff_pruning", "magnitude_pruning", "movement_pruning", "lottery_ticket"]
    jobs = [tuned(kind, kind) for kind in kinds + ["bitfit"] * (family != "gemma3_text")]
    jobs.append(tuned("stack", ["ia3", "dora"], on_top_of=["full", "ia3", "lottery_ticket"]))
    losses, ids = train_all(tmp_path, family, *jobs, quantization="nf4")
    for name, loss in losses.items():
        graft("export", tmp_path / "out" / name, "--format", "merged", "--out", tmp_path / name)
        assert held_out_loss(load(tmp_path / name), ids) == pytest.approx(loss, rel=2e-5), name


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_an_encoders_adapter_is_the_same_in_peft_and_merged(tmp_path, family):
    train_all(tmp_path, family, tuned("lora", {"alpha": 300}), tuned("ia3", "ia3"))
    ids = torch.arange(3, 40)[None]
    for name in ("lora", "ia3"):
        graft("export", tmp_path / "out" / name, "--format", "merged", "--out", tmp_path / name)
        merged = load(tmp_path / name, AutoModelForMaskedLM)(ids).logits
        adapted = load_by_readme(tmp_path / "out" / name / "peft")(ids).logits
        torch.testing.assert_close(adapted, merged, atol=1e-4, rtol=1e-4)
        assert (merged - load(family, AutoModelForMaskedLM)(ids).logits).abs().max() > 0.01

"""transformers prompts, stops and computes with an export as graft does."""

import json
import shutil

import pytest
import torch
from exports import assert_agrees, held_out_loss, load_by_readme, train_all, tuned
from harness import FIXTURES, ONE_THREAD, graft, graft_json, train
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

pytestmark = pytest.mark.usefixtures("float32")
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "The date?"},
    {"role": "assistant", "content": "May"},
]


@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral", "phi3", "gemma3_text"])
def test_exports_of_a_base_without_a_template_give_grafts_ids_and_stop(tmp_path, family):
    base = shutil.copytree(FIXTURES / family, tmp_path / "base")
    (base / "generation_config.json").write_text(
        '{"eos_token_id": 5}'
    )  # Not the token that training teaches.
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    chat = {"name": "a", "data": {"train": "chat.jsonl"}, "train": {"steps": 150, "learning_rate": 0.01}}
    train(tmp_path, chat, base=base, quantization="none")
    trained_ids = graft_json("check", tmp_path / "jobs.json")["jobs"][0]["preview"][0]["ids"]
    result = tmp_path / "out/a"
    (output,) = graft_json("generate", "--adapter", result, "--input", tmp_path / "chat.jsonl", *ONE_THREAD)[
        "outputs"
    ]
    assert output["stopped"]

    graft("export", result, "--format", "merged", "--out", tmp_path / "merged")
    scope = load_by_readme(result / "peft", whole_scope=True)
    merged = (
        AutoModelForCausalLM.from_pretrained(tmp_path / "merged"),
        AutoTokenizer.from_pretrained(tmp_path / "merged"),
    )
    for model, tokenizer in (scope["model"], scope["tokenizer"]), merged:
        inputs = tokenizer.apply_chat_template(MESSAGES[:-1], add_generation_prompt=True, return_tensors="pt")
        prompt_ids = inputs["input_ids"][0].tolist()
        assert prompt_ids == trained_ids[: len(prompt_ids)]
        generated_ids = model.generate(**inputs, max_new_tokens=128)[0, len(prompt_ids) :].tolist()
        assert generated_ids == output["ids"] + trained_ids[-1:]


@pytest.mark.parametrize("family", ["gpt2", "qwen3"])
def test_peft_computes_what_stacked_loras_did(tmp_path, family):
    some_modules = ["q", "v", "c_fc"] if family == "gpt2" else ["q_proj", "down_proj"]
    jobs = [
        tuned("first", {"rank": 3, "alpha": 70, "rslora": True, "targets": some_modules}),
        tuned("second", {"rank": 5, "alpha": 90, "layers": 1}, on_top_of="first"),
        tuned(
            "third",
            [{"rank": 2, "alpha": 50, "layers": [0]}, {"alpha": 300, "layers": [1]}],
            on_top_of="second",
        ),
    ]
    losses, ids = train_all(tmp_path, family, *jobs)
    assert len({round(loss, 3) for loss in losses.values()}) == len(jobs)
    base = AutoModelForCausalLM.from_pretrained(FIXTURES / family, dtype=torch.float32)
    for name, loss in losses.items():
        result = tmp_path / "out" / name
        assert_agrees(load_by_readme(result / "peft"), base, result, loss, ids)


def create_base_with_stored_head(directory, family, head):
    shutil.copytree(FIXTURES / family, directory)
    tensors = load_file(directory / "model.safetensors")
    embedding = next(
        tensor
        for name, tensor in tensors.items()
        if name.split(".")[-2] in ("wte", "embed_tokens", "word_embeddings")
    )
    torch.manual_seed(0)
    tensors[f"{head}.weight"] = embedding + 0.1 * torch.randn_like(embedding)
    if "decoder" in head:
        tensors[f"{head}.bias"] = torch.randn_like(embedding[:, 0])
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    return directory


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma3_text"])
def test_stored_head_that_differs_from_a_tied_embedding_is_used(tmp_path, family):
    base = create_base_with_stored_head(tmp_path / "base", family, "lm_head")
    losses, ids = train_all(tmp_path, base, tuned("a", {"alpha": 300}))
    assert held_out_loss(load_by_readme(tmp_path / "out/a/peft"), ids) == pytest.approx(losses["a"], rel=2e-5)
    graft("export", tmp_path / "out/a", "--format", "merged", "--out", tmp_path / "merged")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert not merged.config.tie_word_embeddings
    assert held_out_loss(merged, ids) == pytest.approx(losses["a"], rel=2e-5)


@pytest.mark.parametrize(
    ("family", "head"), [("bert", "cls.predictions.decoder"), ("roberta", "lm_head.decoder")]
)
def test_stored_head_of_an_encoder_is_used(tmp_path, family, head):
    base = create_base_with_stored_head(tmp_path / "base", family, head)
    train_all(tmp_path, base, tuned("a", {"alpha": 300}))
    graft("export", tmp_path / "out/a", "--format", "merged", "--out", tmp_path / "merged")
    ids = torch.arange(3, 40)[None]
    merged_logits = AutoModelForMaskedLM.from_pretrained(tmp_path / "merged")(ids).logits
    torch.testing.assert_close(
        merged_logits, load_by_readme(tmp_path / "out/a/peft")(ids).logits, atol=1e-4, rtol=1e-4
    )

"""llama.cpp with graft's GGUF adapters. Its converter is not packaged, so the bases are converted here."""

import json
import shutil
import urllib.request

import gguf
import pytest
import torch
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job, job_file, train, until
from transformers import AutoConfig, AutoModelForCausalLM

pytestmark = [
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH"),
    pytest.mark.usefixtures("float32"),
]
SETTINGS = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "head_dim": 16,
    "num_attention_heads": 4,
    "num_hidden_layers": 6,
}
FAMILIES = {
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "phi3": "phi3",
    "gemma3_text": "gemma3",
    "gpt2": "gpt2",
}


def make_base(family, folder):
    """A random model with its family's default settings, which llama.cpp assumes too."""
    settings = SETTINGS | {
        "vocab_size": 389,
        "max_position_embeddings": 256,
        "initializer_range": 0.2,
        "pad_token_id": 0,
    }
    extras = {
        "gpt2": {"n_inner": 96},
        "gemma3_text": {"query_pre_attn_scalar": 16, "tie_word_embeddings": False},
    }.get(family, {})
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(
            family,
            num_key_value_heads=4 if family == "gpt2" else 2,
            bos_token_id=384,
            eos_token_id=384,
            **settings,
            **extras,
        )
    )
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(FIXTURES / "mistral" / name, folder)
    return model


def write_base(model, architecture, path):
    config, writer = model.config, gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("llama")  # Any will do: the test speaks in ids.
    writer.add_token_list([f"<0x{id:02X}>" if id < 256 else f"t{id}" for id in range(389)])
    writer.add_eos_token_id(384)
    for key, value in {
        "vocab_size": 389, "context_length": 256, "embedding_length": 64, "feed_forward_length": 96,
        "head_count": 4, "head_count_kv": config.num_key_value_heads, "key_length": 16, "value_length": 16,
        "layer_norm_eps": 1e-5, "layer_norm_rms_eps": getattr(config, "rms_norm_eps", 0.0), "block_count": 6,
    }.items():  # fmt: skip
        getattr(writer, f"add_{key}")(value)
    if architecture == "gemma3":
        writer.add_sliding_window(config.sliding_window)
        writer.add_rope_freq_base(config.rope_parameters["full_attention"]["rope_theta"])
    names = gguf.get_tensor_name_map(
        next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), 6
    )
    for name, tensor in model.named_parameters():
        values = tensor.detach()
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            values = values.reshape(-1, 2, 8, 64).transpose(1, 2).reshape(values.shape)
        if architecture == "gpt2" and ".c_" in name:
            values = values.t()
        if architecture == "gemma3" and "norm" in name:
            values = values + 1
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), values.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_writes_the_same_tokens_with_an_exported_adapter(tmp_path, processes, family):
    write_base(make_base(family, tmp_path / "base"), FAMILIES[family], tmp_path / "base.gguf")
    spec = job("a", method={"rslora": True, "alpha": 5}, train={"steps": 5})
    lower = job("lower", method={"rank": 2, "targets": ["attn.c_attn" if family == "gpt2" else "o_proj"]})
    train(tmp_path, lower, spec | {"on_top_of": "lower"}, base=tmp_path / "base", quantization="none")
    graft("export", tmp_path / "out/a/peft", "--format", "gguf", "--out", tmp_path / "gguf")
    asking = [
        "generate",
        "--adapter",
        tmp_path / "out/a",
        "--prompt",
        "July 2, 2014",
        "--max-new-tokens",
        8,
        *ONE_THREAD,
    ]
    tuned, bare = (graft_json(*asking, *flags)["outputs"][0]["ids"] for flags in ([], ["--without-adapter"]))
    assert tuned != bare

    probe = job_file(
        tmp_path,
        job("p", data={"completion": "", "degenerate": "keep"}),
        base=tmp_path / "base",
        name="probe.json",
    )
    prompt = graft_json("check", probe)["jobs"][0]["preview"][0]["ids"][:-1]
    files = ["--model", tmp_path / "base.gguf", "--lora", tmp_path / "gguf/adapter.gguf"]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--threads", 1]
    server = processes.start("llama-server", *files, *exact, "--host", "127.0.0.1", "--port", 0)
    address = until(lambda: server.log.read_text().partition("is listening on ")[2].split())[0]
    body = {"prompt": prompt, "n_predict": len(tuned), "temperature": 0, "return_tokens": True}
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{address}/completion", json.dumps(body).encode()
    ) as reply:
        assert json.load(reply)["tokens"] == tuned

"""Train with Hugging Face PEFT what graft trains, one job after another, and print the speed as JSON.

This is PEFT at its fastest: an unquantized base, in bf16 where the processor has it, no padding, and the
output head on supervised tokens only. Loading and one warm-up pass are not timed. It reads a job file that
gives every method and training setting and has templates, or the output of `graft bench --json`.
"""

import argparse
import csv
import json
import random
import resource
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
import yaml
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Emulated bf16 is many times slower than float32.
CPU_HAS_BF16 = torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
DTYPE = torch.bfloat16 if DEVICE == "cuda" or CPU_HAS_BF16 else torch.float32
OPTIONS = {"dtype": DTYPE, "attn_implementation": "per_sequence"}
Section = dict[str, Any]
Example = tuple[list[int], int]  # The ids, and the index of the first that is supervised.
packed_lengths: list[int] = []
prefixes: list[Any] = []  # Under prefix tuning, each layer's keys and values.


def per_sequence_attention(module: Any, query: Any, key: Any, value: Any, *_: Any, **options: Any) -> Any:
    def attend(queries: Any, *pair: Any) -> Any:
        mask: Section = {"is_causal": True}
        if prefixes:
            before = prefixes[module.layer_idx].to(queries.dtype)
            pair = tuple(torch.cat(both, dim=2) for both in zip(before, pair, strict=True))
            visible = torch.ones(queries.shape[2], pair[0].shape[2], dtype=torch.bool, device=DEVICE)
            mask = {"attn_mask": visible.tril(before.shape[3])}
        scale = options.get("scaling")
        return functional.scaled_dot_product_attention(queries, *pair, scale=scale, enable_gqa=True, **mask)

    pieces = zip(*(tensor.split(packed_lengths, dim=2) for tensor in (query, key, value)), strict=True)
    return torch.cat([attend(*piece) for piece in pieces], dim=2).transpose(1, 2).contiguous(), None


def peft_config(method: Section) -> Any:
    kind = method.get("type", "lora")
    if kind == "ia3":
        return peft.IA3Config(target_modules=method["targets"], feedforward_modules=method["targets"][-1:])
    if kind in ("prefix", "prompt"):
        config = peft.PrefixTuningConfig if kind == "prefix" else peft.PromptTuningConfig
        return config(task_type="CAUSAL_LM", num_virtual_tokens=method["tokens"])
    settings = {"r": method["rank"], "lora_alpha": method["alpha"], "use_dora": kind == "dora"}
    return peft.LoraConfig(target_modules=method["targets"], **settings)


def read_examples(data: Section, path: Path, tokenizer: Any) -> Iterator[Example]:
    if path.suffix == ".txt":
        ids, size = tokenizer(path.read_text("utf-8-sig")).input_ids, data["max_length"]
        yield from ((ids[at : at + size], 1) for at in range(0, len(ids), size))
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        readers: Section = {
            ".csv": csv.DictReader,
            ".json": json.load,
            ".jsonl": lambda lines: map(json.loads, lines),
        }
        for record in readers[path.suffix](file):
            prompt = tokenizer(data["prompt"].format_map(record)).input_ids
            answer = tokenizer(data["completion"].format_map(record), add_special_tokens=False).input_ids
            yield prompt + answer + [tokenizer.eos_token_id], len(prompt)


def packed_loss(base: Any, model: Any, batch: list[Example]) -> Any:
    """PEFT's own forward pass needs padding for virtual tokens, so only their values are taken from it."""
    config, skipped = model.active_peft_config, 0
    if config.is_prompt_learning:
        table = model.prompt_encoder["default"](model.prompt_tokens["default"].to(DEVICE))
    if config.peft_type == "PREFIX_TUNING":
        skipped = len(table)
        heads = table.view(skipped, config.num_layers, 2, 1, config.num_attention_heads, -1)
        prefixes[:] = heads.permute(1, 2, 3, 4, 0, 5)
    added = len(table) if config.peft_type == "PROMPT_TUNING" else 0
    batch = [([0] * added + ids, added + first) for ids, first in batch]

    packed_lengths[:] = [len(ids) for ids, _ in batch]
    tokens = torch.tensor([token for ids, _ in batch for token in ids], device=DEVICE)
    positions = torch.tensor([at for length in packed_lengths for at in range(length)], device=DEVICE)
    supervised = torch.tensor([at >= first for ids, first in batch for at in range(len(ids))], device=DEVICE)
    embeddings = base.get_input_embeddings()(tokens)
    if added:
        embeddings[positions < added] = table.repeat(len(batch), 1).to(embeddings.dtype)
    inputs = {"inputs_embeds": embeddings[None], "position_ids": positions[None] + skipped}
    hidden = base.base_model(**inputs, use_cache=False).last_hidden_state[0]
    return functional.cross_entropy(base.lm_head(hidden[:-1][supervised[1:]]).float(), tokens[supervised])


def train(base: Any, job: Section, examples: list[Example]) -> float:
    """Returns the seconds that the updates took, and leaves the base as it was."""
    size = job["train"]["batch_size"]
    model = peft.get_peft_model(base, peft_config(job["method"]))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        trained, lr=float(job["train"]["learning_rate"]), weight_decay=0, fused=True
    )

    def backward(batch: list[Example]) -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=torch.bfloat16 == DTYPE):
            loss = packed_loss(base, model, batch)
        loss.backward()
        loss.item()

    backward(examples[:size])
    start = time.perf_counter()
    for at in range(0, len(examples), size):
        backward(examples[at : at + size])
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
    trained[0].sum().item()  # Waits for a GPU.
    seconds = time.perf_counter() - start
    if not model.active_peft_config.is_prompt_learning:
        model.unload()
    prefixes.clear()
    vars(base).pop("peft_config", None)
    return seconds


def read_jobs(spec: Section, directory: Path) -> list[tuple[Section, list[Example]]]:
    tokenizer, work = transformers.AutoTokenizer.from_pretrained(spec["base"]), []
    as_written = transformers.PreTrainedTokenizerFast.from_pretrained(
        spec["base"], eos_token=tokenizer.eos_token
    )
    for job in spec["jobs"]:
        job |= {name: values | job.get(name, {}) for name, values in spec.get("defaults", {}).items()}
        examples = read_examples(job["data"], directory / job["data"]["train"], as_written)
        work.append((job, list(islice(examples, job["train"]["steps"] * job["train"]["batch_size"]))))
    return work


def from_job_file(spec: Section, directory: Path) -> tuple[Any, list[tuple[Section, list[Example]]]]:
    return transformers.AutoModelForCausalLM.from_pretrained(spec["base"], **OPTIONS), read_jobs(
        spec, directory
    )


def from_bench(bench: Section) -> tuple[Any, list[tuple[Section, list[Example]]]]:
    config = transformers.AutoConfig.for_model(**bench["config"])
    method = {"rank": bench["rank"], "alpha": 2 * bench["rank"], "targets": "all-linear"}
    job = {"method": method, "train": {"batch_size": bench["batch_size"], "learning_rate": 2e-4}}
    count = bench["steps"] * bench["batch_size"]
    examples = [(random.choices(range(config.vocab_size), k=bench["length"]), 1) for _ in range(count)]
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, **OPTIONS), [(job, examples)] * bench[
            "jobs"
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    transformers.AttentionInterface.register("per_sequence", per_sequence_attention)
    spec = yaml.safe_load(file.read_text())
    base, work = from_bench(spec) if "config" in spec else from_job_file(spec, file.parent)
    seconds = sum(train(base.to(DEVICE).eval(), job, examples) for job, examples in work)
    tokens = sum(len(ids) for _, examples in work for ids, _ in examples)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    speed = {"tokens": tokens, "train_seconds": seconds, "tokens_per_second": tokens / seconds}
    print(json.dumps(speed | {"device": DEVICE, "peak_resident_bytes": memory}))


if __name__ == "__main__":
    main()

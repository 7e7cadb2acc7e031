"""Time `graft generate` beside transformers with PEFT, and one prompt's decoding against the memory's speed.

Run it with tests/interop/requirements.txt, on a result folder of a LoRA job and a text file of whole prompts.
Loading is not timed: graft's time is that of the command, less that of one that writes a single token.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peer import DTYPE
from program import graft

BATCH = 64


def ours(result: Path, tokens: int, *options: str | Path) -> tuple[float, int]:
    """Returns the seconds, and the tokens written."""
    done = graft("generate", "--adapter", result, "--raw", "--max-new-tokens", tokens, *options)
    return done["seconds"], sum(len(each["ids"]) + each["stopped"] for each in done["outputs"])


def peer(model: Any, tokenizer: Any, prompts: list[str], tokens: int) -> tuple[float, int]:
    start, written = time.perf_counter(), 0
    for at in range(0, len(prompts), BATCH):
        inputs = tokenizer(prompts[at : at + BATCH], return_tensors="pt", padding=True)
        ids = model.generate(
            **inputs, max_new_tokens=tokens, do_sample=False, pad_token_id=tokenizer.eos_token_id
        )
        for row in ids[:, inputs.input_ids.shape[1] :].tolist():
            written += row.index(tokenizer.eos_token_id) + 1 if tokenizer.eos_token_id in row else len(row)
    return time.perf_counter() - start, written


def bytes_a_second() -> float:
    values, fastest = torch.ones(1 << 28), float("inf")
    for _ in range(5):
        start = time.perf_counter()
        values.sum()
        fastest = min(fastest, time.perf_counter() - start)
    return float(values.nbytes / fastest)


def bytes_a_token(base: Any) -> float:
    """NF4 linears, with a float32 scale for 64 weights, and the head."""
    linears = sum(
        each.numel() for name, each in base.named_parameters() if each.dim() == 2 and name.count(".") > 2
    )
    return float(linears * (1 / 2 + 4 / 64) + base.lm_head.weight.nbytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    name = peft.PeftConfig.from_pretrained(options.result / "peft").base_model_name_or_path
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE)
    weights = bytes_a_token(base)
    model = peft.PeftModel.from_pretrained(base, options.result / "peft").eval()
    prompts = options.prompts.read_text().splitlines()
    peer(model, tokenizer, prompts[:2], 2)

    ratios, shares = [], []
    story = ["--prompt", "Once upon a time"]
    for _ in range(options.turns):
        loading, _ = ours(options.result, 1, *story)
        seconds, written = ours(options.result, 64, "--input", options.prompts)
        their_seconds, their_written = peer(model, tokenizer, prompts, 64)
        print(f"graft: {written} tokens in {seconds - loading:.1f} s")
        print(f"PEFT: {their_written} tokens in {their_seconds:.1f} s")
        ratios.append(written / (seconds - loading) / (their_written / their_seconds))
        seconds, written = ours(options.result, 200, *story, "--without-adapter")
        speed, bandwidth = (written - 1) / (seconds - loading), bytes_a_second()
        print(f"one prompt: {speed:.0f} tokens a second. Memory: {bandwidth / 1e9:.1f} GB/s")
        shares.append(speed * weights / bandwidth)
    print(f"batches are {statistics.median(ratios):.2f} times as fast")
    print(f"one prompt reads its weights at {statistics.median(shares):.0%} of the memory's speed")


if __name__ == "__main__":
    main()

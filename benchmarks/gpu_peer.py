"""Time Unsloth or compiled PEFT on a GPU, and print one JSON line for each workload.

A workload is BATCH_SIZExLENGTH, for random tokens, or a job file whose jobs all have LoRA of rank 16 on
every projection. Speed is the tokens, without padding, over the time of the optimizer steps. Every step is
run once before it is timed, so that loading, compilation and autotuning are excluded.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
IGNORED_LABEL = -100
RANDOM_STEP_COUNT = 4
LOSS_CHUNK_ROWS = 4096
Example = tuple[list[int], int]  # The token ids, and the index of the first supervised token.


class Batch:
    """One step's examples on the GPU: one row each with right padding, or packed into a single row."""

    def __init__(self, examples: list[Example], packed: bool) -> None:
        lengths = [len(ids) for ids, _ in examples]
        self.token_count, self.max_length = sum(lengths), max(lengths)

        def stack_rows(rows: list[list[int]], padding: int) -> Any:
            if packed:
                return torch.tensor([[value for row in rows for value in row]], device="cuda")
            return torch.tensor(
                [row + [padding] * (self.max_length - len(row)) for row in rows], device="cuda"
            )

        self.input_ids = stack_rows([ids for ids, _ in examples], 0)
        self.position_ids = stack_rows([list(range(length)) for length in lengths], 0)
        self.labels = stack_rows(
            [[IGNORED_LABEL] * first + ids[first:] for ids, first in examples], IGNORED_LABEL
        )
        self.supervised_indices = (self.labels.flatten() != IGNORED_LABEL).nonzero()[:, 0]
        self.lengths = torch.tensor(lengths, dtype=torch.int32, device="cuda")
        self.offsets = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device="cuda")


LossFunction = Callable[[Batch], Any]


def load_unsloth(arguments: argparse.Namespace) -> tuple[Any, LossFunction]:
    import unsloth

    loader = unsloth.FastLanguageModel
    options = {"use_gradient_checkpointing": False}
    model, _ = loader.from_pretrained(
        arguments.base, max_seq_length=16384, load_in_4bit=arguments.nf4, **options
    )
    model = loader.get_peft_model(model, r=16, lora_alpha=32, target_modules=TARGETS, **options)
    loader.for_training(model, **options)

    def compute_loss(batch: Batch) -> Any:
        packing = {"position_ids": batch.position_ids, "packed_seq_lengths": batch.lengths}
        return model(
            input_ids=batch.input_ids, labels=batch.labels, **(packing if arguments.packed else {})
        ).loss

    return model, compute_loss


def compute_packed_attention(_: Any, query: Any, key: Any, value: Any, *__: Any, **options: Any) -> Any:
    from torch.nn.attention.varlen import varlen_attn

    offsets, max_length = options["cu_seq_lens_q"], options["max_length_q"]
    operands = [tensor[0].transpose(0, 1) for tensor in (query, key, value)]
    return varlen_attn(*operands, offsets, offsets, max_length, max_length, window_size=(-1, 0))[None], None


def load_compiled_peft(arguments: argparse.Namespace) -> tuple[Any, LossFunction]:
    import peft
    import transformers
    from torch.nn.attention import SDPBackend, sdpa_kernel

    transformers.AttentionInterface.register("packed", compute_packed_attention)
    base = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.base,
        dtype=torch.bfloat16,
        device_map="cuda",
        attn_implementation="packed" if arguments.packed else "sdpa",
    )
    config = peft.LoraConfig(r=16, lora_alpha=32, target_modules=TARGETS)
    model = peft.get_peft_model(base, config, autocast_adapter_dtype=False)
    for layer in base.model.layers:
        layer.compile(dynamic=arguments.packed)

    def compute_chunk_loss(hidden: Any, targets: Any) -> Any:
        return torch.nn.functional.cross_entropy(base.lm_head(hidden).float(), targets, reduction="sum")

    compiled_chunk_loss = torch.compile(compute_chunk_loss, dynamic=True)

    def compute_loss(batch: Batch) -> Any:
        packing = {
            "position_ids": batch.position_ids,
            "cu_seq_lens_q": batch.offsets,
            "max_length_q": batch.max_length,
        }
        with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True):
            outputs = base.model(batch.input_ids, use_cache=False, **(packing if arguments.packed else {}))
        hidden = outputs.last_hidden_state.flatten(0, 1)[batch.supervised_indices - 1]
        targets = batch.labels.flatten()[batch.supervised_indices]
        chunks = zip(hidden.split(LOSS_CHUNK_ROWS), targets.split(LOSS_CHUNK_ROWS), strict=True)
        return sum(compiled_chunk_loss(*chunk) for chunk in chunks) / len(targets)

    return model, compute_loss


def split_steps(examples: list[Example], batch_size: int) -> list[list[Example]]:
    return [examples[first : first + batch_size] for first in range(0, len(examples), batch_size)]


def read_workload(workload: str, base: str, vocab_size: int) -> list[list[Example]]:
    """Returns the examples of each step. A job file's jobs follow one another."""
    if not workload.endswith(".yaml"):
        batch_size, length = map(int, workload.split("x"))
        count = batch_size * RANDOM_STEP_COUNT
        return split_steps(
            [(random.choices(range(vocab_size), k=length), 1) for _ in range(count)], batch_size
        )

    import peer
    import yaml

    jobs = peer.read_jobs(yaml.safe_load(Path(workload).read_text()) | {"base": base}, Path(workload).parent)
    return [step for job, examples in jobs for step in split_steps(examples, job["train"]["batch_size"])]


def run_steps(optimizer: Any, compute_loss: LossFunction, batches: list[Batch]) -> float:
    """Returns the elapsed seconds."""
    start = time.perf_counter()
    for batch in batches:
        with torch.autocast("cuda", torch.bfloat16):
            loss = compute_loss(batch)
        loss.backward()
        grad_norm = torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
        optimizer.step()
        optimizer.zero_grad()
    if not 0 < grad_norm.item() < float("inf"):
        raise RuntimeError(f"the last gradient norm is {grad_norm.item()}")
    return time.perf_counter() - start


def main() -> None:
    loaders = {"unsloth": load_unsloth, "compiled": load_compiled_peft}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=loaders)
    parser.add_argument("base", help="a hub id or a directory, such as one that random_base.py has written")
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--nf4", action="store_true", help="quantize Unsloth's base; the default is bf16")
    parser.add_argument(
        "--packed", action="store_true", help="concatenate a step's examples, without padding"
    )
    arguments = parser.parse_args()

    model, compute_loss = loaders[arguments.peer](arguments)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=2e-4, weight_decay=0, fused=True)
    for workload in arguments.workloads:
        steps = read_workload(workload, arguments.base, model.config.vocab_size)
        batches = [Batch(examples, arguments.packed) for examples in steps]
        run_steps(optimizer, compute_loss, batches)
        seconds = run_steps(optimizer, compute_loss, batches)
        tokens = sum(batch.token_count for batch in batches)
        result = {"workload": workload, "tokens": tokens, "tokens_per_second": round(tokens / seconds)}
        settings = {name: value for name, value in vars(arguments).items() if name != "workloads"}
        print(json.dumps(settings | result), flush=True)


if __name__ == "__main__":
    main()

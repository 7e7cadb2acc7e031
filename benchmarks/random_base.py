"""Write a base of a Qwen3 shape with random bf16 weights, for timing on a GPU host with no network."""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

SHAPES: dict[str, dict[str, Any]] = {
    "qwen3-0.6b": {
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "tie_word_embeddings": True,
    },
    "qwen3-8b": {
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--tokenizer", required=True, help="a hub id or a directory")
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.tokenizer)
    config = transformers.Qwen3Config(
        num_key_value_heads=8, head_dim=128, eos_token_id=tokenizer.eos_token_id, **SHAPES[arguments.shape]
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(arguments.output_directory)
    tokenizer.save_pretrained(arguments.output_directory)


if __name__ == "__main__":
    main()

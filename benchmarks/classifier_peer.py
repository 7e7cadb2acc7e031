"""Train the banking77 job of tasks.yaml with PEFT, and print its accuracy on all of the test set.

The recipe is graft's: three learned tokens, a head that starts at zero, and the same rates. The base is not
quantized. Run it with tests/interop/requirements.txt.
"""

import csv
import random
from pathlib import Path
from typing import Any

import peer
import peft
import torch
import transformers
import yaml
from torch.nn import functional

HERE = Path(__file__).parent


def main() -> None:
    spec = yaml.safe_load((HERE / "tasks.yaml").read_text())
    recipe = spec["defaults"]["train"]
    torch.manual_seed(0)
    transformers.AttentionInterface.register("per_sequence", peer.per_sequence_attention)
    tokenizer = transformers.AutoTokenizer.from_pretrained(spec["base"])
    base = transformers.AutoModel.from_pretrained(spec["base"], attn_implementation="per_sequence")
    model = peft.get_peft_model(
        base, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    ).eval()
    train, test = (
        list(csv.DictReader((HERE / f"data/banking77/{name}.csv").open(newline="")))
        for name in ("train", "test")
    )
    classes = sorted({row["category"] for row in train})
    embeddings = base.get_input_embeddings()
    tokens = torch.empty(2, embeddings.embedding_dim).uniform_(-0.035, 0.035).requires_grad_()
    head = torch.nn.Linear(embeddings.embedding_dim, len(classes))
    for weights in head.parameters():
        torch.nn.init.zeros_(weights)

    def logits_and_labels(rows: list[dict[str, str]]) -> tuple[Any, Any]:
        texts = [embeddings(torch.tensor(tokenizer(row["text"]).input_ids)) for row in rows]
        peer.packed_lengths[:] = [len(text) + 2 for text in texts]
        packed = torch.cat([part for text in texts for part in (tokens[:1], text, tokens[1:])])
        positions = torch.cat([torch.arange(length) for length in peer.packed_lengths])
        hidden = model(
            inputs_embeds=packed[None], position_ids=positions[None], use_cache=False
        ).last_hidden_state[0]
        ends = torch.tensor(peer.packed_lengths).cumsum(0) - 1
        return head(hidden[ends]), torch.tensor([classes.index(row["category"]) for row in rows])

    trained = [tokens, *head.parameters(), *(each for each in model.parameters() if each.requires_grad)]
    optimizer = torch.optim.AdamW(trained, lr=recipe["learning_rate"], weight_decay=0, fused=True)
    starts = range(0, len(train), recipe["batch_size"])
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, len(starts))
    random.Random(0).shuffle(train)
    for at in starts:
        functional.cross_entropy(*logits_and_labels(train[at : at + recipe["batch_size"]])).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    with torch.no_grad():
        batches = [logits_and_labels(test[at : at + 32]) for at in range(0, len(test), 32)]
    print(f"accuracy {sum((logits.argmax(1) == labels).sum() for logits, labels in batches) / len(test):.4f}")


if __name__ == "__main__":
    main()

"""Token ids against Hugging Face's."""

import json
import random
import shutil
import sys
import unicodedata

import pytest
from harness import FIXTURES, ROOT, graft_json, job_file
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

CHAT_BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL = [
    CHAT_BASE,
    "FacebookAI/roberta-base",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
    "openai-community/openai-gpt",
]
TINY = sorted(path.stem for path in (FIXTURES / "tokenizers").glob("*.json"))
pytestmark = pytest.mark.timeout(900)


def random_texts(count):
    """Of the characters that have not changed their category since Unicode 3.2."""
    draw = random.Random(0)
    old = [
        letter
        for letter in map(chr, range(1, sys.maxunicode))
        if unicodedata.category(letter) == unicodedata.ucd_3_2_0.category(letter) not in ("Cn", "Cs", "Co")
    ]
    pieces = [*"  \n\t'.,09aZ▁", "'s", "'LL", " the", "\r\n", "\u0301", "\u0323"]
    pieces += ["<|endoftext|>", "<|im_end|>", "<|end|>", "</s>", "<mask>", "[MASK]"]
    return [
        "".join(draw.choice(draw.choice([old[:3000], old, pieces, pieces])) for _ in range(150))
        for _ in range(count)
    ]


def base_around(tokenizer_file, folder):
    """A model that is just large enough to go with any tokenizer."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = LlamaConfig(
        vocab_size=1 << 18, max_position_embeddings=1 << 22, tie_word_embeddings=True, **sizes
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    shutil.copy(tokenizer_file, folder / "tokenizer.json")
    return folder


@pytest.mark.parametrize("name", REAL + TINY)
def test_token_ids_equal_hugging_faces(tmp_path, name):
    path = hf_hub_download(name, "tokenizer.json") if name in REAL else FIXTURES / f"tokenizers/{name}.json"
    texts = random_texts(1000) + [path.read_text() for path in sorted((ROOT / "engine").glob("*.cc"))]
    texts.append("".join(filter(str.isalpha, "".join(texts[1000:]))))  # One very long word.
    jobs = []
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.jsonl").write_text(json.dumps({"text": text}))
        jobs.append({"name": f"text-{index}", "data": {"train": f"{index}.jsonl"}})
    base = base_around(path, tmp_path / "base")
    checked = graft_json("check", job_file(tmp_path, *jobs, base=base))["jobs"]
    tokenizer = Tokenizer.from_file(str(path))
    closes = "bert" in name
    for text, entry in zip(texts, checked, strict=True):
        assert entry["preview"][0]["ids"][: None if closes else -1] == tokenizer.encode(text).ids, text


def make_added_token(content, **flags):
    return {
        "content": content,
        "lstrip": False,
        "rstrip": False,
        "normalized": False,
        "special": True,
    } | flags


SETTINGS = {
    "added-tokens": (
        "mistral",
        {
            "added_tokens_decoder": {
                "900": make_added_token("<new>", rstrip=True),
                "2": make_added_token("</s>", lstrip=True),
            }
        },
    ),
    "special-tokens": ("mistral", {"pad_token": "<pad>", "additional_special_tokens": ["<new>", "in"]}),
    "split-special-tokens": ("mistral", {"split_special_tokens": True}),
    "add-bos-token": ("llama2", {"add_bos_token": False}),
    "llama-class": ("llama2", {"tokenizer_class": "LlamaTokenizer", "legacy": False}),
    "llama-class-legacy": ("llama2", {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}),
    "llama-class-no-prefix": ("llama2", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
    "prefix-space": (
        "roberta",
        {
            "tokenizer_class": "RobertaTokenizer",
            "add_prefix_space": True,
            "unk_token": "<unk>",
            "pad_token": "<pad>",
        },
    ),
    "lower-case": (
        "bert-cased",
        {"tokenizer_class": "BertTokenizer", "do_lower_case": True, "eos_token": None},
    ),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_tokenizer_config_changes_the_ids_as_in_transformers(tmp_path, name):
    kind, settings = SETTINGS[name]
    base = base_around(FIXTURES / f"tokenizers/{kind}.json", tmp_path / "base")
    defaults = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    (base / "tokenizer_config.json").write_text(json.dumps(defaults | settings))
    texts = ["The order is in </s>The end<new>  of<pad> shipping", " Two  spaces\nand a line"]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (report,) = graft_json(
        "check", job_file(tmp_path, {"name": "a", "data": {"train": "a.jsonl"}}, base=base)
    )["jobs"]
    ids = [example["ids"][: None if "bert" in kind else -1] for example in report["preview"]]
    assert ids == AutoTokenizer.from_pretrained(base)(texts).input_ids


def test_answers_get_the_prefix_space_that_phi3_puts_after_a_special_token(tmp_path):
    base = base_around(FIXTURES / "tokenizers/phi3.json", tmp_path / "base")
    template = (
        "{% for m in messages %}<s>{{ m.content }}<|end|>\n{% endfor %}{{ '<s>' if add_generation_prompt }}"
    )
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "chat_template": template}
    (base / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer = AutoTokenizer.from_pretrained(base)
    end_ids = tokenizer.convert_tokens_to_ids(["</s>", "<|end|>"])
    (base / "generation_config.json").write_text(json.dumps({"eos_token_id": end_ids}))
    messages = [{"role": role, "content": "the order"} for role in ("user", "assistant") * 2]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": messages}))
    (report,) = graft_json(
        "check", job_file(tmp_path, {"name": "a", "data": {"train": "a.jsonl"}}, base=base)
    )["jobs"]
    assert [example["ids"] for example in report["preview"]] == [
        tokenizer.apply_chat_template(messages)["input_ids"]
    ]


def test_conversations_have_the_ids_that_transformers_gives_them(tmp_path):
    turns = (
        ["user", "What is 2 + 2?"],
        ["assistant", "4"],
        ["user", "And  twice that?\n"],
        ["assistant", "8."],
    )
    messages = [{"role": role, "content": content} for role, content in turns]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    file = job_file(tmp_path, {"name": "a", "data": {"train": "chat.jsonl"}}, base=CHAT_BASE)
    (example,) = graft_json("check", file)["jobs"][0]["preview"]
    rendered = AutoTokenizer.from_pretrained(CHAT_BASE).apply_chat_template(messages, tokenize=False)
    assert (
        example["ids"]
        == Tokenizer.from_file(hf_hub_download(CHAT_BASE, "tokenizer.json"))
        .encode(rendered.removesuffix("\n"))
        .ids
    )
    assert example["supervised_text"] == "4<|im_end|>8.<|im_end|>"

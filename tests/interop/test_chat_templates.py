"""Every stock chat template in TRL's package, against transformers, on seeded random conversations."""

import datetime
import json
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import jinja2
import pytest
from conversations import SHAPES, ConversationGenerator
from harness import FIXTURES, GRAFT, job_file
from test_tokenizers import base_around
from transformers import AutoTokenizer

TEMPLATES = sorted((Path(find_spec("trl").origin).parent / "chat_templates").glob("*.jinja"))
SPECIAL_TOKEN = re.compile(r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_\w+>")
# What the models' generation_config.json files list, by the start of a template's name. tokenizer_config.json
# names none of them.
END_TOKENS = {
    "gptoss": ["<|return|>", "<|call|>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "glm": ["<|user|>", "<|observation|>"],
    "": [
        *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|endoftext|>", "<end_of_turn>"),
        *(
            "<turn|>",
            "<|tool_response>",
            "<|END_OF_TURN_TOKEN|>",
            "<｜end▁of▁sentence｜>",
            "<end_of_utterance>",
        ),
    ],
}
MARK = re.compile(r"(?:System|Question|Answer|Reasoning|Argument|Result|Offered)\d+")
ASSISTANT_MARKS = ("Answer", "Reasoning", "Argument")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return base_around(FIXTURES / "llama/tokenizer.json", tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    """graft gives templates this date."""
    clock = SimpleNamespace(now=lambda: datetime.datetime(2024, 7, 26))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)


def build_base(template, model_directory, directory):
    """The tokenizer adds a start token, and knows the template's special tokens only from its settings."""
    base = shutil.copytree(
        model_directory, directory / "base", copy_function=lambda a, b: Path(b).symlink_to(a)
    )
    shutil.copy(template, base / "chat_template.jinja")
    special_tokens = sorted(set(SPECIAL_TOKEN.findall(template.read_text())))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|start|>",
        "eos_token": "<|end|>",
    }
    (base / "tokenizer_config.json").write_text(
        json.dumps(settings | {"extra_special_tokens": ["</s>", *special_tokens]})
    )
    tokenizer = AutoTokenizer.from_pretrained(base)
    end_tokens = next(tokens for prefix, tokens in END_TOKENS.items() if template.stem.startswith(prefix))
    end_ids = tokenizer.convert_tokens_to_ids(
        ["</s>", *(token for token in end_tokens if token in special_tokens)]
    )
    (base / "generation_config.json").unlink()
    (base / "generation_config.json").write_text(json.dumps({"eos_token_id": end_ids}))
    return base, tokenizer


def check_records(records, base, directory):
    """For each record, its examples or the message with which it is refused."""
    jobs, results = {}, {}
    for index, record in enumerate(records):
        (directory / f"{index}.jsonl").write_text(json.dumps(record))
        jobs[index] = {"name": f"chat-{index}", "data": {"train": f"{index}.jsonl"}}
    while jobs:
        command = [GRAFT, "check", job_file(directory, *jobs.values(), base=base), "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            results |= zip(jobs, (job["preview"] for job in json.loads(done.stdout)["jobs"]), strict=True)
            break
        refusals = re.findall(r'job "chat-(\d+)": (.*)', done.stderr)
        assert done.returncode == 2 and refusals, done.stderr
        for index, message in refusals:
            results[int(index)] = message
            del jobs[int(index)]
    return [results[index] for index in range(len(records))]


def render_with_transformers(tokenizer, record, message_count=None):
    """None if transformers refuses the record. With a `message_count`, the prompt after so many messages."""
    messages = record["messages"][:message_count]
    # The templates of vision models take only lists of parts.
    as_parts = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in messages]
    for candidate in (messages, as_parts):
        try:
            text = tokenizer.apply_chat_template(
                candidate,
                tools=record.get("tools"),
                tokenize=False,
                add_generation_prompt=message_count is not None,
            )
        except (jinja2.TemplateError, TypeError):
            continue
        if "Question" in text:
            return text
    return None


def list_required_marks(record):
    """All but those of earlier reasoning, which graft trains on in an example of its own."""
    last = MARK.findall(json.dumps(record["messages"][-1]))
    return [
        mark for mark in MARK.findall(json.dumps(record)) if mark in last or not mark.startswith("Reasoning")
    ]


def has_token_across_a_prompt(tokenizer, record):
    for index, message in enumerate(record["messages"]):
        if message["role"] != "assistant":
            continue
        prompt = render_with_transformers(tokenizer, record, index)
        whole = render_with_transformers(tokenizer, record | {"messages": record["messages"][: index + 1]})
        prompt_ids, ids = tokenizer([prompt, whole], add_special_tokens=False).input_ids
        if whole.startswith(prompt) and ids[: len(prompt_ids)] != prompt_ids:
            return True
    return False


def assert_no_assistant_text_is_lost(record, examples):
    supervised = "".join(example["supervised_text"] for example in examples)
    expected_marks = [mark for mark in MARK.findall(json.dumps(record)) if mark.startswith(ASSISTANT_MARKS)]
    assert sorted(MARK.findall(supervised)) == sorted(expected_marks)
    for message in record["messages"]:
        if message["role"] == "assistant":
            texts = [
                message.get(key, "") for key in ("content", "reasoning_content", "thinking", "reasoning")
            ]
            for part in re.split("</?think>", "<think>".join(texts)):
                assert part.strip() in supervised
    assert set(MARK.findall(json.dumps(record))) == set(
        MARK.findall("".join(each["text"] for each in examples))
    )


def assert_ids_equal_transformers(tokenizer, record, text, example):
    """An example stops at its end token, which graft adds if the template writes none."""
    body = tokenizer.decode(example["ids"][:-1])
    assert text[: len(body)] == body
    # One template writes the header of the next answer even without add_generation_prompt.
    assert re.sub(rf"{SPECIAL_TOKEN.pattern}|</s>", "", text[len(body) :]).strip() in ("", "assistant")
    if not has_token_across_a_prompt(tokenizer, record):
        ids = tokenizer(text, add_special_tokens=False).input_ids
        has_end_token = text[len(body) :].strip() != ""
        assert example["ids"][:-1] == ids[: len(example["ids"]) - 1]
        assert not has_end_token or example["ids"][-1] == ids[len(example["ids"]) - 1]


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
def test_ids_equal_transformers_and_no_assistant_text_is_lost(
    tmp_path, model_directory, template, record_property
):
    base, tokenizer = build_base(template, model_directory, tmp_path)
    generator = ConversationGenerator(seed=template.stem)
    records = [generator.make_record(shape) for shape in SHAPES * 2]
    outcomes = []
    for shape, record, result in zip(
        SHAPES * 2, records, check_records(records, base, tmp_path), strict=True
    ):
        text = render_with_transformers(tokenizer, record)
        is_lossless = text is not None and all(mark in text for mark in list_required_marks(record))
        if isinstance(result, str):
            assert not is_lossless and shape != "plain", result
            outcomes.append(f"refused {shape}: {result}")
            continue
        assert_no_assistant_text_is_lost(record, result)
        if is_lossless:
            assert_ids_equal_transformers(tokenizer, record, text, result[-1])
        outcomes.append("equal" if is_lossless else "repaired")
    record_property("outcomes", json.dumps(outcomes))
    assert "equal" in outcomes

"""The layouts of preference pairs."""

import json

import pytest
from harness import ONE_THREAD, graft, graft_json, job_file, train
from test_chat import TURNS, base_with, say

PROMPT = [{"role": "system", "content": "s"}, *say("q1", "a1", "q2")]
GOOD, BAD = ({"role": "assistant", "content": text} for text in ("Good.", "Bad."))
TEXTS = {"chosen": "Good.", "rejected": "Bad."}
CONTEXT = {"system": "s", "history": [["q1", "a1"]]}
TRANSCRIPT = "\n\nHuman: q1\n\nAssistant: a1\n\nHuman: q2\n\nAssistant:"


def write_job(directory, *records, template=None, **data):
    (directory / "pairs.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    job = {"name": "a", "task": "dpo", "data": {"train": "pairs.jsonl"} | data}
    return job_file(directory, job, base=base_with(directory, template))


def preview_pair(directory, record, **settings):
    """The prompt, the chosen answer and the rejected answer."""
    (example,) = graft_json("check", write_job(directory, record, **settings))["jobs"][0]["preview"]
    return [*example["text"].split("\n↳"), example["supervised_text"].replace("\n↳", "")]


def convert_to_sharegpt(message):
    role = {"user": "human", "assistant": "gpt"}.get(message["role"], message["role"])
    return {"from": role, "value": message["content"]}


SHAREGPT = {
    "conversations": [convert_to_sharegpt(message) for message in PROMPT],
    "chosen": convert_to_sharegpt(GOOD),
    "rejected": convert_to_sharegpt(BAD),
}
WHOLE = {"chosen": [*PROMPT, GOOD], "rejected": [*PROMPT, BAD]}
LAYOUTS = {
    "trl-explicit": ({"prompt": PROMPT, "chosen": [GOOD], "rejected": [BAD]}, {}),
    "trl-implicit": (WHOLE, {}),
    "repeated-prompt": (WHOLE | {"prompt": PROMPT}, {}),
    "ultrafeedback": (WHOLE | {"prompt": "q1", "messages": WHOLE["chosen"]}, {}),
    "messages-with-answer": (TEXTS | {"messages": WHOLE["chosen"]}, {}),
    "text-answers": (TEXTS | {"prompt": PROMPT}, {"chat": True}),
    "python-lists": ({"prompt": str(PROMPT), "chosen": str([GOOD]), "rejected": str([BAD])}, {}),
    "openai": (
        {"input": {"messages": PROMPT}, "preferred_output": [GOOD], "non_preferred_output": [BAD]},
        {},
    ),
    "sharegpt": (SHAREGPT, {}),
    "sharegpt-template": (SHAREGPT, {"prompt": "{conversations}"}),
    "axolotl": ({"messages": PROMPT, "chosen": GOOD, "rejected": BAD}, {}),
    "ms-swift": ({"messages": WHOLE["chosen"], "rejected_response": "Bad."}, {}),
    "ms-swift-messages": ({"messages": WHOLE["chosen"], "rejected_messages": WHOLE["rejected"]}, {}),
    "alpaca": (TEXTS | CONTEXT | {"instruction": "q2", "input": ""}, {}),
    "alpaca-legacy": (CONTEXT | {"instruction": "q2", "output": ["Good.", "Bad."]}, {}),
    "orca": (TEXTS | CONTEXT | {"question": "q2"}, {}),
    "system-field": (TEXTS | CONTEXT | {"prompt": "q2"}, {"chat": True}),
    "hh-rlhf-chat": (
        {key: f"{TRANSCRIPT} {text}" for key, text in TEXTS.items()} | {"system": "s"},
        {"chat": True},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_pair(tmp_path, name):
    record, data = LAYOUTS[name]
    assert preview_pair(tmp_path, record, **data) == [
        "System:\ns\n\nUser:\nq1\n\nAssistant:\na1<|end|>\n\nUser:\nq2\n\nAssistant:\n",
        "Good.<|end|>",
        "Bad.<|end|>",
        "Good.<|end|>Bad.<|end|>",
    ]


@pytest.mark.parametrize(
    ("prompt", "chosen", "rejected"),
    [
        (TRANSCRIPT, " It is blue.", " It is black."),
        ("The sky is", " blue.", " black."),
        ("天是", "蓝的", "黑的"),
    ],
    ids=["hh-rlhf", "words", "no-spaces"],
)
def test_implicit_text_prompt_ends_before_the_answers(tmp_path, prompt, chosen, rejected):
    record = {"chosen": prompt + chosen, "rejected": prompt + rejected}
    assert preview_pair(tmp_path, record)[:3] == [prompt, chosen + "<|end|>", rejected + "<|end|>"]


def test_transcripts_that_repeat_their_prompt_have_it_once(tmp_path):
    record = {"prompt": TRANSCRIPT, "chosen": TRANSCRIPT + " a", "rejected": TRANSCRIPT + " b"}
    assert preview_pair(tmp_path, record)[:3] == [TRANSCRIPT, " a<|end|>", " b<|end|>"]


def test_tool_results_inside_an_answer_are_not_supervised(tmp_path):
    call = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]}
    record = {
        "input": {"messages": say("q"), "tools": [{"name": "f"}]},
        "preferred_output": [call, {"role": "tool", "content": "Result"}, GOOD],
        "non_preferred_output": [BAD],
    }
    prompt, chosen, _, supervised = preview_pair(tmp_path, record)
    assert '<tools>[{"name": "f"}]</tools>' in prompt and "Result" in chosen
    assert supervised == '<tool_call>{"name": "f", "arguments": {}}</tool_call><|end|>Good.<|end|>Bad.<|end|>'


@pytest.mark.parametrize(
    ("record", "data", "cause"),
    [
        (
            {"prompt": "q", "chosen": "a", "rejected": "a"},
            {},
            "the chosen and the rejected answer are the same",
        ),
        (
            {"chosen": say("q", "a"), "rejected": say("q", "a")},
            {},
            "the chosen and the rejected answer are the same",
        ),
        ({"prompt": "q", "chosen": "a", "rejected": " "}, {}, "the text to train on is empty"),
        ({"chosen": say("q", "a"), "rejected": say("r", "b")}, {}, "must have the same prompt"),
        (
            {"prompt": "x", "chosen": say("q", "a"), "rejected": say("q", "b")},
            {},
            "the prompt is not part of it",
        ),
        (
            {"ask": "q", "chosen": "It is a", "rejected": "It is b"},
            {},
            "(ask) is the prompt, set data.prompt",
        ),
        ({"system": "s", "chosen": [GOOD], "rejected": [BAD]}, {}, "the prompt is empty"),
        (TEXTS | {"prompt": [{"role": "usr", "content": "q"}]}, {}, 'the role "usr"'),
        (TEXTS | {"prompt": [{"from": "Ann", "value": "q"}]}, {}, 'the role "Ann"'),
        (TEXTS | {"prompt": [{"role": "user"}]}, {}, "message 1: it has no content"),
        ({"chosen": "a", "rejected": "b"}, {}, "do not start with the same text"),
        (
            {"prompt": "q", "chosen": "zzzzzza", "rejected": "zzzzzzb"},
            {"max_length": 4, "overlong": "truncate"},
            "leaves nothing to train on at line 1",
        ),
    ],
    ids=range(12),
)
def test_pair_that_is_malformed_or_teaches_no_preference_is_refused(tmp_path, record, data, cause):
    message = graft("check", write_job(tmp_path, record, **data), status=2).stderr
    assert "pairs.jsonl" in message and cause in message


def test_pair_with_equal_answers_is_named_and_then_kept_dropped_or_refused(tmp_path):
    records = WHOLE, WHOLE | {"rejected": WHOLE["chosen"]}
    file = write_job(tmp_path, *records)
    warning = "pairs.jsonl: the chosen and the rejected answer are the same at line 2"
    (report,) = graft_json("check", file)["jobs"]
    assert report["examples"] == 2 and warning in report["warnings"][0]
    assert warning in graft("check", file).stdout
    assert warning in graft("train", file, "--out", tmp_path / "out", *ONE_THREAD).stderr
    (report,) = graft_json("check", write_job(tmp_path, *records, degenerate="drop"))["jobs"]
    assert (report["examples"], report["dropped"], report["warnings"]) == (1, 1, [])
    assert (
        "pairs.jsonl:2: "
        in graft("check", write_job(tmp_path, *records, degenerate="error"), status=2).stderr
    )


def test_conversational_pairs_train_and_generation_uses_their_prompts(tmp_path):
    write_job(tmp_path, WHOLE, template=TURNS)
    data = {"train": "pairs.jsonl", "eval": "pairs.jsonl"}
    job = {"name": "a", "task": "dpo", "data": data, "train": {"steps": 10, "learning_rate": 0.01}}
    (result,) = train(tmp_path, job, base=tmp_path / "base")["jobs"]
    assert result["eval"]["accuracy"] == 1 and result["eval"]["loss"] < 0.6
    ask = "generate", "--adapter", tmp_path / "out/a", "--max-new-tokens", 1, *ONE_THREAD
    prompt = graft_json(*ask, "--input", tmp_path / "pairs.jsonl")["outputs"][0]["prompt"]
    assert prompt == preview_pair(tmp_path, WHOLE, template=TURNS)[0]
    assert (
        graft_json(*ask, "--prompt", "q")["outputs"][0]["prompt"]
        == "<|start|>user\nq<|end|>\n<|start|>assistant\n"
    )

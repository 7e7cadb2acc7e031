"""The record formats of OpenAI, TRL, LLaMA-Factory, Axolotl and ms-swift."""

import csv
import json

import pytest
from harness import graft, graft_json, job_file
from test_chat import TURNS, base_with, data_job, examples, refusal, say

SYSTEM = {"role": "system", "content": "s"}
FUNCTION = {"name": "tide", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"name": "tide", "arguments": {"port": "Brest"}}
CALL_TEXT = f"<tool_call>{json.dumps(CALL)}</tool_call>"
THOUGHT = "<think>\nr\n</think>\n\n"
# One reads the field. The other removes inline reasoning and opens the block itself, as DeepSeek-R1's does.
READS_REASONING = TURNS.replace(
    "{{ m.content }}",
    "{{ '<think>' ~ m.reasoning_content ~ '</think>' if m.role == 'assistant' }}{{ m.content }}",
)
STRIPS_REASONING = TURNS.replace("m.content", "m.content.split('</think>')[-1]")
STRIPS_REASONING += "{{ '<think>\n' if add_generation_prompt }}"


def make_sharegpt(*turns):
    return [{"from": role, "value": text} for role, text in turns]


def make_answer(**fields):
    return {"messages": [*say("q"), {"role": "assistant", "content": "a"} | fields]}


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [SYSTEM, *say("q1", "a1", "q2", "a2")], "system": "s"},
        {"messages": json.dumps(say("q1", "a1", "q2", "a2")), "system_prompt": "s"},
        {
            "instruction": "q2",
            "input": float("nan"),
            "output": "a2",
            "system": "s",
            "history": [["q1", "a1"]],
        },
        {"query": "q2", "response": "a2", "system": "s", "history": [["q1", "a1"]]},
        {
            "system": "s",
            "conversation": [{"human": "q1", "assistant": "a1"}, {"human": "q2", "assistant": "a2"}],
        },
        {"prompt": [SYSTEM, *say("q1")], "completion": say("q1", "a1", "q2", "a2")[1:]},
        {"prompt": "q1", "chosen": [SYSTEM, *say("q1", "a1", "q2", "a2")]},
        {"chosen": [SYSTEM, *say("q1", "a1", "q2", "a2")], "rejected": []},
        {"text": [SYSTEM, *say("q1", "a1", "q2", "a2")]},
    ],
    ids=range(9),
)
def test_each_layout_gives_the_same_conversation(tmp_path, record):
    (example,) = examples(tmp_path, TURNS, record)
    assert example["parts"] == [
        "<|start|>system\ns<|end|>\n<|start|>user\nq1<|end|>\n<|start|>assistant\n",
        "a1<|end|>",
        "\n<|start|>user\nq2<|end|>\n<|start|>assistant\n",
        "a2<|end|>",
    ]


def test_answers_in_a_conversational_prompt_are_not_supervised(tmp_path):
    record = {"prompt": say("q1", "a1", "q2"), "completion": [{"role": "assistant", "content": "a2"}]}
    assert examples(tmp_path, TURNS, record)[0]["supervised_text"] == "a2<|end|>"


@pytest.mark.parametrize("data", [{}, {"chat": True}], ids=["inferred", "chat"])
def test_system_field_of_prompt_and_completion_is_a_system_turn(tmp_path, data):
    (example,) = examples(tmp_path, None, {"system": "s", "prompt": "q", "completion": "a"}, **data)
    assert example["parts"] == ["System:\ns\n\nUser:\nq\n\nAssistant:\n", "a<|end|>"]


@pytest.mark.parametrize("later", [{"system": "s"}, {"prompt": say("q")}], ids=["system", "messages"])
def test_chat_record_after_a_plain_record_is_refused(tmp_path, later):
    plain = {"prompt": "q", "completion": "a"}
    message = refusal(tmp_path, None, plain, plain | later)
    assert "chat.jsonl:2" in message and "Set data.chat to true" in message


def test_python_lists_in_csv_cells_are_messages(tmp_path):
    messages = say('it\'s "q"\x01\U000e0001', "a\nb")
    with (tmp_path / "a.csv").open("w", newline="") as file:
        numpy_spelling = str(messages).replace("}, {", "}\n {")
        csv.writer(file).writerows([["messages"], [str(messages)], [numpy_spelling]])
    file = job_file(tmp_path, {"name": "a", "data": {"train": "a.csv"}}, base=base_with(tmp_path, TURNS))
    assert (
        graft_json("check", file)["jobs"][0]["preview"]
        == examples(tmp_path, TURNS, {"messages": messages}) * 2
    )


def test_messages_inside_a_longer_template_are_refused_unless_json_is_requested(tmp_path):
    record = {"log": say("q", "a"), "summary": "x"}
    file = data_job(tmp_path, None, [record], prompt="Sum up {log}", completion="{summary}")
    assert 'chat.jsonl:1: the field "log" holds chat messages' in graft("check", file, status=2).stderr
    (example,) = examples(tmp_path, None, record, prompt="{log|json}", completion="{log[-1].content}")
    assert example["parts"] == [json.dumps(record["log"], separators=(",", ":")), "a<|end|>"]


def test_content_parts_and_empty_containers_in_fields_keep_their_text(tmp_path):
    record = {
        "instruction": "Sort",
        "input": "[]",
        "output": [{"type": "text", "text": "a"}],
        "tools": [],
        "images": [],
    }
    assert examples(tmp_path, None, record)[0]["parts"] == ["User:\nSort\n\n[]\n\nAssistant:\n", "a<|end|>"]


def test_json_that_only_resembles_a_message_stays_text(tmp_path):
    completion = '{"from": "EUR", "value": 3, "role": "admin"}'
    (example,) = examples(tmp_path, None, {"prompt": "q", "completion": completion})
    assert example["parts"] == ["q", completion + "<|end|>"]


@pytest.mark.parametrize(
    "flag",
    [
        {"loss": False},
        {"train": False},
        {"training": "false"},
        {"weight": 0.0},
        {"loss_scale": 0},
        {"masked": True},
    ],
    ids=lambda flag: next(iter(flag)),
)
def test_turn_with_a_false_loss_flag_is_context_only(tmp_path, flag):
    messages = say("q1", "a1", "q2", "a2")
    messages[1] |= flag
    (example,) = examples(tmp_path, TURNS, {"messages": messages})
    assert example["supervised_text"] == "a2<|end|>" and "a1" in example["text"]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "r"},
        {"thinking": "r", "reasoning_content": None},
        {"reasoning": "r"},
        {"content": [{"type": "thinking", "thinking": "r"}, {"type": "text", "text": "a"}]},
    ],
    ids=range(4),
)
def test_reasoning_is_supervised_under_every_key_and_template(tmp_path, fields):
    record = make_answer(**fields)
    assert examples(tmp_path, READS_REASONING, record)[0]["supervised_text"] == "<think>r</think>a<|end|>"
    assert examples(tmp_path, None, record)[0]["supervised_text"] == THOUGHT + "a<|end|>"
    assert examples(tmp_path, STRIPS_REASONING, record)[0]["supervised_text"] == "r\n</think>\n\na<|end|>"


def test_inline_reasoning_that_the_template_strips_is_supervised_in_every_turn(tmp_path):
    first, second = examples(
        tmp_path, STRIPS_REASONING, {"messages": say("q1", THOUGHT + "a1", "q2", THOUGHT + "a2")}
    )
    assert first["parts"] == [
        "<|start|>user\nq1<|end|>\n<|start|>assistant\n<think>\n",
        "r\n</think>\n\na1<|end|>",
    ]
    assert second["supervised_text"] == "r\n</think>\n\na2<|end|>" and second["text"].count("</think>") == 1


@pytest.mark.parametrize(
    "fields",
    [{"content": None, "refusal": "No."}, {"content": [{"type": "refusal", "refusal": "No."}]}],
    ids=["key", "part"],
)
def test_refusal_is_the_answer(tmp_path, fields):
    assert examples(tmp_path, TURNS, make_answer(**fields))[0]["supervised_text"] == "No.<|end|>"


@pytest.mark.parametrize(
    "record",
    [
        {
            "conversations": make_sharegpt(
                ("human", "q"), ("function_call", json.dumps(CALL)), ("observation", "4"), ("gpt", "a")
            ),
            "tools": json.dumps(TOOLS),
        },
        {
            "messages": [
                *say("q"),
                {"role": "tool_call", "content": json.dumps(CALL)},
                {"role": "tool_response", "content": "4"},
                {"role": "assistant", "content": "a"},
            ],
            "tools": [json.dumps(TOOLS[0])],
        },
        {
            "messages": [
                *say("q"),
                {"role": "assistant", "function_call": CALL | {"arguments": json.dumps(CALL["arguments"])}},
                {"role": "function", "name": "tide", "content": 4},
                {"role": "assistant", "content": "a"},
            ],
            "functions": [FUNCTION],
        },
    ],
    ids=["llama-factory", "ms-swift", "openai-legacy"],
)
def test_each_tool_format_gives_the_same_conversation(tmp_path, record):
    assert examples(tmp_path, None, record)[0]["parts"] == [
        f"System:\n<tools>{json.dumps(TOOLS)}</tools>\n\nUser:\nq\n\nAssistant:\n",
        CALL_TEXT + "<|end|>",
        "\n\nUser:\n<tool_response>4</tool_response>\n\nAssistant:\n",
        "a<|end|>",
    ]


def test_tool_call_messages_join_the_assistant_message_before_them(tmp_path):
    call = {"role": "tool_call", "content": json.dumps(CALL)}
    (example,) = examples(tmp_path, None, {"messages": [*say("q", "a"), call, call]})
    assert example["supervised_text"] == f"a\n\n{CALL_TEXT}\n\n{CALL_TEXT}<|end|>"


def test_numbers_in_tool_arguments_stay_as_typed(tmp_path):
    arguments = '{"price": 1.10, "id": 123456789012345678901234}'
    (example,) = examples(tmp_path, None, make_answer(function_call={"name": "f", "arguments": arguments}))
    assert arguments in example["supervised_text"]


def test_system_turn_that_the_template_drops_moves_to_the_user_turn(tmp_path):
    only_first = TURNS.replace("in messages %}", "in messages if m.role != 'system' or m == messages[0] %}")
    messages = [SYSTEM, *say("q1", "a1"), {"role": "system", "content": "Later"}, *say("q2", "a2")]
    assert "user\nLater\n\nq2<|end|>" in examples(tmp_path, only_first, {"messages": messages})[0]["text"]


def test_chat_template_kwargs_are_template_variables(tmp_path):
    record = make_answer() | {"chat_template_kwargs": {"mode": "fast"}}
    assert examples(tmp_path, "{{ mode }}" + TURNS, record)[0]["text"].startswith("fast<|start|>")


@pytest.mark.parametrize(
    ("template", "record", "cause"),
    [
        (TURNS, make_answer(weight=0.5), '"weight" is 0.5, and must be 0, 1, true or false'),
        (TURNS, make_answer(train_detail=[{"begin_offset": 0}]), '"train_detail" is not supported'),
        (
            TURNS,
            make_answer(content=[{"type": "text", "text": "a", "train": False}]),
            "a content part is masked",
        ),
        (TURNS, make_answer(reasoning="r", thinking="other"), "differs from the other reasoning"),
        (TURNS, make_answer(reasoning_details=[{"text": "r"}]), '"reasoning_details" is not supported'),
        (TURNS, {"instruction": "q", "input": say("x"), "output": "a"}, "input: it holds chat messages"),
        (TURNS, {"segments": [{"label": False, "text": "a"}]}, "this record needs templates"),
        (TURNS, make_answer() | {"label": False}, "undesirable answer"),
        (TURNS, make_answer() | {"kto_tag": False}, "undesirable answer"),
        (TURNS, make_answer() | {"images": ["a.png"]}, "only text can be trained on"),
        (TURNS, {"messages": str(say("q", "a"))[:-9]}, "starts like a list of messages"),
        (
            TURNS.replace("m.content", "m.content[-15:]"),
            make_answer(content="one\nand another line"),
            "leaves out this answer's text",
        ),
        (
            TURNS.replace("m.content", "m.content if m.role != 'user' or loop.first"),
            {"messages": say("q", "a", "Lost", "b")},
            'leaves out the user message "Lost"',
        ),
    ],
    ids=range(13),
)
def test_record_that_would_lose_content_is_refused_at_its_line(tmp_path, template, record, cause):
    message = refusal(tmp_path, template, record)
    assert "chat.jsonl:1: " in message and cause in message

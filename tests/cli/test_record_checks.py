"""Records that teach nothing, labels that are not classes, and fields that are not used."""

import json

import pytest
from harness import graft, graft_json, job_file
from test_chat import TURNS, data_job, say


def write_job(directory, name, text, task="sft", **data):
    (directory / name).write_text(text)
    return job_file(directory, {"name": "a", "task": task, "data": {"train": name} | data})


@pytest.mark.parametrize(
    ("good", "empty"),
    [
        ({"messages": say("q", "a")}, {"messages": say("q", None)}),
        ({"messages": say("q", "a")}, {"messages": say("q", " ", "r", "b")}),
        ({"messages": say("q", "a")}, {"messages": say("q", "<think>r</think>\n")}),
        ({"instruction": "q", "output": "a"}, {"instruction": "q", "output": ""}),
        ({"prompt": "q", "completion": "a"}, {"prompt": "q", "completion": "<|end|>"}),
        ({"prompt": "q", "completion": "a"}, {"prompt": "q", "completion": float("nan")}),
        ({"text": "q a"}, {"text": "\n"}),
    ],
    ids=range(7),
)
def test_empty_answer_is_refused_at_its_line_or_dropped_on_request(tmp_path, good, empty):
    message = graft("check", data_job(tmp_path, TURNS, [good, empty]), status=2).stderr
    assert "chat.jsonl:2: " in message and "data.degenerate" in message
    (report,) = graft_json("check", data_job(tmp_path, TURNS, [empty, good], degenerate="drop"))["jobs"]
    assert (report["examples"], report["dropped"], report["preview"][0]["supervised_text"][-8:]) == (
        1,
        1,
        "a<|end|>",
    )


def test_totals_row_is_an_empty_answer_unless_such_answers_are_kept(tmp_path):
    table = "message,team,amount\nLate parcel,shipping,12\n,,12\n"
    data = {"prompt": "{message}", "completion": "Team: {team}"}
    message = graft("check", write_job(tmp_path, "a.csv", table, **data), status=2).stderr
    assert "a.csv:3: the text to train on is empty" in message
    (report,) = graft_json("check", write_job(tmp_path, "a.csv", table, degenerate="keep", **data))["jobs"]
    assert report["preview"][1]["supervised_text"] == "Team: <|end|>"


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([["sport"], ["sport", "money"]], 'a.jsonl:1: the label ["sport"] has several values'),
        (["sport", "['sport', 'money']"], "a.jsonl:2: the label ['sport', 'money'] has several values"),
        ([1, 0.87, 1.24], "a.jsonl:2: the label is 0.87, which looks like a score"),
        (["0,5", "1,5", "2"], "a.jsonl:1: the label is 0,5, which looks like a score"),
    ],
    ids=range(4),
)
def test_lists_and_scores_are_not_classes(tmp_path, labels, cause):
    text = "".join(json.dumps({"text": "x", "label": label}) + "\n" for label in labels)
    message = graft("check", write_job(tmp_path, "a.jsonl", text, "classify"), status=2).stderr
    assert cause in message and "classify takes one class for each record" in message


def test_fractions_are_classes_if_data_labels_lists_them(tmp_path):
    file = write_job(
        tmp_path, "a.csv", "text,label\nx,1.1\ny,1.2\nz,2.1\n", "classify", labels=["1.1", "1.2", "2.1"]
    )
    assert [example["label"] for example in graft_json("check", file)["jobs"][0]["preview"]] == [
        "1.1",
        "1.2",
        "2.1",
    ]


def test_check_lists_the_fields_that_nothing_used(tmp_path):
    messages = say("q", "a")
    messages[0] |= {"name": "n", "mood": "m", "empty": None}
    records = [
        {"messages": messages, "id": 1, "system": "s", "input": "i", "note": None},
        {"messages": say("q", "b"), "id": 2},
    ]
    file = data_job(tmp_path, TURNS.replace("m.role", "m.role ~ m.mood"), records)
    (report,) = graft_json("check", file)["jobs"]
    assert report["sections"][0]["unused_fields"] == {"id": 2, "input": 1, "messages[].name": 1}
    assert "id (2 records), input (1 record), messages[].name (1 record)" in graft("check", file).stdout

    file = write_job(tmp_path, "a.csv", "q,a,system,blank\nx,y,s,\n", prompt="{q}", completion="{a}")
    assert graft_json("check", file)["jobs"][0]["sections"][0]["unused_fields"] == {"system": 1}

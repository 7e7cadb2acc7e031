import json
import re
import sqlite3

import pytest
from harness import ONE_THREAD, ROOT, graft, graft_json, job, job_file, train

ROWS = "q,a\nred apple pie,one\nRed apple pie!,two\nred apple,three\nred car,four\nblue sky,five\n"
FACTS = ["Apples make a pie.", "The sky is blue.", "A car has wheels."]


def retrieving(source, k=2, **keys):
    data = {
        "train": "a.csv",
        "prompt": "Q: {q}\nA:",
        "completion": " {a}",
        "retrieve": {"from": source, "k": k} | keys,
    }
    return job("a", data=data)


def first_example(folder, spec):
    (folder / "a.csv").write_text(ROWS)
    return graft_json("check", job_file(folder, spec))["jobs"][0]["preview"][0]


def prompt_for(folder, text, *flags, **options):
    asked = ["--adapter", folder / "out/a", "--prompt", text, "--max-new-tokens", 1, "--json", *flags]
    return graft("generate", *asked, *ONE_THREAD, **options)


def test_examples_come_nearest_last_and_never_with_the_same_question(tmp_path):
    example = first_example(tmp_path, retrieving("a.csv"))
    assert "Q: red car\nA: four\n\nQ: red apple\nA: three\n\nQ: red apple pie\nA: one" in example["text"]
    assert "two" not in example["text"]
    assert example["supervised_text"].startswith(" one")
    own_template = first_example(tmp_path, retrieving("a.csv", passage="{a}"))
    assert "four\n\nthree\n\nQ: red apple pie" in own_template["text"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lines.txt", "\n".join(FACTS) + "\n\n"),
        ("paragraphs.md", "\r\n\r\n".join(FACTS)),
        ("table.csv", "id;Text\n" + "".join(f"1;{fact}\n" for fact in FACTS)),
        ("records.jsonl", "".join(f'{{"text": "{fact}"}}\n' for fact in FACTS)),
    ],
)
def test_passages_are_read_from_any_kind_of_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    example = first_example(tmp_path, retrieving(name))["text"]
    assert f"{FACTS[0]}\n\nQ: red apple pie" in example
    assert "sky" not in example


def test_generation_retrieves_as_training_did_or_says_why_it_cannot(tmp_path):
    example = first_example(tmp_path, retrieving("a.csv"))
    train(tmp_path, retrieving("a.csv"))
    asked = graft_json(
        "generate",
        "--adapter",
        tmp_path / "out/a",
        "--input",
        tmp_path / "a.csv",
        "--max-new-tokens",
        1,
        *ONE_THREAD,
    )
    assert asked["outputs"][0]["prompt"] + example["supervised_text"] in example["text"]
    assert "four" in asked["outputs"][0]["prompt"]
    (tmp_path / "a.csv").write_text("q,a\nred hat,six\n")
    assert "has moved or changed" in prompt_for(tmp_path, "red", status=2).stderr
    assert "A: six" in prompt_for(tmp_path, 'red" OR (', "--retrieve-from", tmp_path / "a.csv").stdout


def test_passages_are_ranked_as_sqlites_fts5_ranks_them(tmp_path):
    passages = [line for line in (ROOT / "LICENSE").read_text().splitlines() if line.strip()]
    (tmp_path / "lines.txt").write_text("\n".join(passages))
    queries = [
        "Who owns the COPYRIGHT of a work?",
        "patent litigation, patent claims",
        "source or object form",
    ]
    (tmp_path / "a.csv").write_text("q,a\n" + "".join(f"{json.dumps(query)},x\n" for query in queries))
    previews = graft_json("check", job_file(tmp_path, retrieving("lines.txt", k=6)))["jobs"][0]["preview"]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE texts USING fts5(body)")
    database.executemany("INSERT INTO texts VALUES (?)", ([each.strip()] for each in passages))
    for query, preview in zip(queries, previews, strict=True):
        words = " OR ".join(set(re.findall(r"\w+", query.lower())))
        best = database.execute("SELECT body FROM texts(?) ORDER BY rank, rowid LIMIT 6", [words]).fetchall()
        assert "".join(f"{body}\n\n" for (body,) in reversed(best)) + f"Q: {query}" in preview["text"]


def test_a_classifier_is_shown_its_neighbours_labels(tmp_path):
    data = {"train": "a.csv", "text": "{q}", "label": "{a}", "retrieve": {"from": "a.csv", "k": 1}}
    example = first_example(tmp_path, {"name": "a", "task": "classify", "data": data})
    assert "red apple\nthree\n\nred apple pie" in example["text"]


def test_retrieval_that_would_mislead_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)
    (tmp_path / "b.csv").write_text("x,y\n1,2\n")
    leaking = retrieving("a.csv")
    leaking["data"]["eval"] = "a.csv"
    for spec, reason in [
        (leaking, "holds the held-out answers"),
        (retrieving("b.csv"), "b.csv needs templates: set data.retrieve.passage"),
        (retrieving("a.csv", k=0), "data.retrieve.k must be"),
        (
            {"name": "a", "data": {"train": "a.csv", "text": "{q}", "retrieve": {"from": "a.csv"}}},
            "needs data.prompt",
        ),
    ]:
        assert reason in graft("check", job_file(tmp_path, spec), status=2).stderr

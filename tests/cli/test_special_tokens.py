"""Start tokens, end tokens, and the choice of a chat template."""

import json
import shutil

import pytest
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job_file, train
from test_chat import TURNS, data_job, examples, say

BRACKETS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}END{% endfor %}"
BRACKETS += "{{ '[assistant]' if add_generation_prompt }}"
CHAT = {"messages": say("q", "a")}


def update_json(path, **values):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))


def preview_examples(file):
    return graft_json("check", file)["jobs"][0]["preview"]


def test_chat_gets_no_start_token_that_its_template_does_not_write(tmp_path):
    file = data_job(tmp_path, BRACKETS.replace("END", "<|end|>"), [CHAT])
    shutil.copy(FIXTURES / "llama/tokenizer.json", tmp_path / "base")
    assert preview_examples(file)[0]["text"] == "[user]q<|end|>[assistant]a<|end|>"


@pytest.mark.parametrize(
    "record",
    [
        {"text": "q a<|end|>"},
        {"prompt": "q", "completion": " a<|end|>\n"},
        {"messages": say("q", "a<|end|>")},
    ],
    ids=["text", "completion", "chat"],
)
def test_text_that_ends_with_the_end_token_gets_no_second_one(tmp_path, record):
    (example,) = examples(tmp_path, None, record)
    assert example["text"].endswith("a<|end|>") and example["text"].count("<|end|>") == 1


def test_preference_that_ends_with_the_end_token_gets_no_second_one(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,chosen,rejected\nq,a<|end|>,b<|end|>\n")
    file = job_file(tmp_path, {"name": "a", "task": "dpo", "data": {"train": "a.csv"}})
    assert preview_examples(file)[0]["text"] == "<|start|>q\n↳a<|end|>\n↳b<|end|>"


def test_end_token_that_only_generation_config_lists_ends_turns_and_generation(tmp_path):
    file = data_job(
        tmp_path, BRACKETS.replace("END", "<|start|>"), [{"messages": say("hot", "cold", "up", "down")}]
    )
    added = json.loads((tmp_path / "base/tokenizer.json").read_text())["added_tokens"]
    update_json(tmp_path / "base/generation_config.json", eos_token_id=[token["id"] for token in added])
    (example,) = preview_examples(file)
    assert example["supervised_text"] == "cold<|start|>down<|start|>"

    job = {"name": "a", "data": {"train": "chat.jsonl"}, "train": {"steps": 200, "learning_rate": 0.01}}
    train(tmp_path, job, base=tmp_path / "base")
    # With --raw no template says which of the end tokens will come.
    ask = "generate", "--adapter", tmp_path / "out/a", "--raw", "--prompt", example["parts"][0], *ONE_THREAD
    (output,) = graft_json(*ask)["outputs"]
    assert (output["text"], output["stopped"]) == ("cold", True)


def test_start_token_that_only_special_tokens_map_names_is_written_by_the_template(tmp_path):
    file = data_job(tmp_path, "{{ bos_token }}" + BRACKETS.replace("END", "<|end|>"), [CHAT])
    assert preview_examples(file)[0]["text"].startswith("[user]")
    update_json(tmp_path / "base/special_tokens_map.json", bos_token={"content": "<|start|>"})
    assert preview_examples(file)[0]["text"].startswith("<|start|>[user]")


def test_named_templates_are_chosen_by_whether_a_record_has_tools(tmp_path):
    file = data_job(tmp_path, None, [CHAT, CHAT | {"tools": [{"name": "f"}]}])
    sources = {
        "rag": "unused",
        "default": "D" + TURNS,
        "tool_use": "{{ sep_token }}{{ tools|tojson }}" + TURNS,
    }
    templates = [{"name": name, "template": source} for name, source in sources.items()]
    update_json(
        tmp_path / "base/tokenizer_config.json", chat_template=templates, sep_token={"content": "<|start|>"}
    )
    plain, with_tools = (example["text"] for example in preview_examples(file))
    assert plain.startswith("D<|start|>user") and with_tools.startswith(
        '<|start|>[{"name": "f"}]<|start|>user'
    )


def test_data_chat_template_is_used_in_training_and_stored_for_generation(tmp_path):
    (tmp_path / "own.jinja").write_text("\ufeff" + BRACKETS.replace("END", "{{ eos_token }}") + "\r\n")
    data = {"chat_template": "own.jinja", "prompt": "{a}{b}", "completion": "{c}"}
    file = data_job(tmp_path, TURNS, [{"a": "q", "b": "?", "c": "a"}], **data)
    assert preview_examples(file)[0]["parts"] == ["[user]q?<|end|>[assistant]", "a<|end|>"]
    assert "add_generation_prompt" not in graft("check", file).stdout
    graft("train", file, "--out", tmp_path / "out", *ONE_THREAD)
    (tmp_path / "own.jinja").unlink()
    assert "own.jinja" in graft("check", file, status=2).stderr

    (tmp_path / "ask.jsonl").write_text(json.dumps(CHAT))
    for source in ("--prompt", "q"), ("--input", tmp_path / "ask.jsonl"):
        ask = "generate", "--adapter", tmp_path / "out/a", "--max-new-tokens", 1, *ONE_THREAD, *source
        assert graft_json(*ask)["outputs"][0]["prompt"] == "[user]q<|end|>[assistant]"

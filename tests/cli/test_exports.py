"""What exports carry, and PEFT folders as input. tests/interop loads the exports in other libraries."""

import json
import shutil

import pytest
from harness import FIXTURES, ONE_THREAD, graft, graft_json, job, job_file, train
from jinja2.sandbox import ImmutableSandboxedEnvironment
from mock_hub import create_chat_base

MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
PLAIN_PROMPT = "User:\nHi\n\nAssistant:\n"


def create_chat_job(directory, name, **keys):
    (directory / "chat.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    return {"name": name, "data": {"train": str(directory / "chat.jsonl")}, "train": {"steps": 1}} | keys


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Trained on a base that has no chat template."""
    directory = tmp_path_factory.mktemp("exports")
    train(
        directory,
        create_chat_job(directory, "chat", method={"rank": 2, "targets": ["q_proj"]}),
        job("rslora", method={"rslora": True, "alpha": 6}, train={"steps": 1}),
        job("stack", on_top_of="chat", train={"steps": 1}),
    )
    return directory / "out"


def read_json(path):
    return json.loads(path.read_text())


def generate_prompt(adapter, *flags):
    process = graft("generate", "--adapter", adapter, *flags, "--max-new-tokens", 1, *ONE_THREAD, "--json")
    return json.loads(process.stdout)["outputs"][0]["prompt"], process.stderr


def test_every_export_carries_the_plain_template_and_the_end_tokens(tmp_path, results):
    for export_format in "merged", "gguf":
        graft("export", results / "chat", "--format", export_format, "--out", tmp_path / export_format)
    for export in results / "chat/peft", tmp_path / "merged", tmp_path / "gguf":
        template = ImmutableSandboxedEnvironment().from_string((export / "chat_template.jinja").read_text())
        assert (
            template.render(messages=MESSAGES[:1], add_generation_prompt=True) == "<|start|>" + PLAIN_PROMPT
        )
        assert template.render(messages=MESSAGES).endswith("Hello<|end|>\n\n")
        assert read_json(export / "generation_config.json")["eos_token_id"] == [384]
    graft("export", results / "rslora", "--format", "merged", "--out", tmp_path / "merged", "--overwrite")
    assert not (tmp_path / "merged/chat_template.jinja").exists()


@pytest.mark.parametrize("suffix", ["", "/", "/."])
def test_export_goes_into_the_output_directory_whether_or_not_it_exists(tmp_path, results, suffix):
    (tmp_path / "existing").mkdir()
    for name in "existing", "new":
        graft("export", results / "chat", "--out", f"{tmp_path / name}{suffix}")
        assert (tmp_path / name / "adapter_config.json").exists()
    assert {path.name for path in tmp_path.iterdir()} == {"existing", "new"}


def test_checkpoint_of_version_0_1_0_gets_its_end_tokens_from_the_base(tmp_path):
    (checkpoint,) = (FIXTURES / "format-1/checkpoints").iterdir()
    graft("export", checkpoint, "--base", FIXTURES / "llama", "--out", tmp_path / "peft")
    assert read_json(tmp_path / "peft/generation_config.json") == {"eos_token_id": [384]}


def test_rslora_scale_is_folded_into_alpha_and_restored_on_import(tmp_path, results):
    config = read_json(results / "rslora/peft/adapter_config.json")
    assert (config["r"], config["lora_alpha"], config["use_rslora"]) == (4, 12, False)
    file = job_file(tmp_path, job("a", init_from=str(results / "rslora/peft"), method={"rslora": True}))
    assert graft_json("check", file)["jobs"][0]["spec"]["method"]["alpha"] == 6


def test_stacked_loras_export_as_one_adapter(tmp_path, results):
    assert read_json(results / "stack/peft/adapter_config.json")["r"] == 2 + 4
    for name in "stack", "stack/peft":
        graft("export", results / name, "--format", "gguf", "--out", tmp_path / name.replace("/", "-"))
    assert (tmp_path / "stack/adapter.gguf").read_bytes() == (
        tmp_path / "stack-peft/adapter.gguf"
    ).read_bytes()


def test_check_lists_each_jobs_export_formats(tmp_path):
    cases = {
        "lora": ({}, ["peft", "gguf", "merged"]),
        "stack": ({"on_top_of": "lora"}, ["peft", "gguf", "merged"]),
        "dora": ({"method": "dora"}, ["peft", "merged"]),
        "on-dora": ({"on_top_of": "dora"}, ["merged"]),
        "prefix": ({"method": "prefix"}, ["peft"]),
        "houlsby": ({"method": "houlsby"}, ["adapters"]),
        "gist": ({"method": "gist"}, []),
    }
    file = job_file(tmp_path, *(job(name) | keys for name, (keys, _) in cases.items()))
    listed = {entry["name"]: entry["exports"] for entry in graft_json("check", file)["jobs"]}
    assert listed == {name: formats for name, (_, formats) in cases.items()}
    assert "peft, gguf, merged" in graft("check", job_file(tmp_path, job("a"))).stdout


def test_chat_adapter_and_its_peft_folder_take_a_question_or_a_conversation(results):
    assert generate_prompt(results / "chat", "--prompt", "Hi") == (PLAIN_PROMPT, "")
    # The exported template spells the start token, which graft adds to the plain one as an id.
    for source in ("--prompt", "Hi"), ("--input", results.parent / "chat.jsonl"):
        assert generate_prompt(results / "chat/peft", *source) == ("<|start|>" + PLAIN_PROMPT, "")
    assert generate_prompt(results / "chat/peft", "--prompt", "Hi", "--raw")[0] == "Hi"
    assert generate_prompt(results / "rslora", "--prompt", "Hi", "--chat")[0] == PLAIN_PROMPT


def test_foreign_peft_folder_takes_the_bases_chat_template_on_request(tmp_path, results):
    adapter = shutil.copytree(results / "rslora/peft", tmp_path / "adapter")
    (adapter / "graft_config.json").unlink()
    flags = "--base", create_chat_base(tmp_path / "base", "llama"), "--prompt", "Hi"
    assert generate_prompt(adapter, *flags, "--chat")[0] == "<|start|>[user]Hi<|end|><|start|>[assistant]"
    prompt, warnings = generate_prompt(adapter, *flags)
    assert prompt == "Hi" and "Pass --chat" in warnings


def test_peft_folder_of_another_base_gives_a_warning_that_names_both(tmp_path, results):
    adapter = shutil.copytree(results / "rslora/peft", tmp_path / "adapter")
    file = job_file(tmp_path, job("a", init_from="adapter"), job("b", init_from="adapter"))
    assert graft("check", file).stderr == ""
    config = read_json(adapter / "adapter_config.json") | {"base_model_name_or_path": "team/other"}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    (warning,) = graft("check", file).stderr.splitlines()
    assert "team/other" in warning and str(FIXTURES / "llama") in warning


def test_unreadable_peft_adapters_are_refused_with_the_remedy(tmp_path, results):
    for name in "plain", "pickled", "with-head":
        shutil.copytree(results / "chat/peft", tmp_path / name)
    (tmp_path / "pickled/adapter_model.safetensors").rename(tmp_path / "pickled/adapter_model.bin")
    weights = tmp_path / "with-head/adapter_model.safetensors"
    module = b'model.layers.0.self_attn.q_proj.lora_A.weight"'
    weights.write_bytes(weights.read_bytes().replace(module, b'lm_head.lora_A.weight"'.ljust(len(module))))
    expected_causes = {
        "plain/adapter_model.safetensors": f"Give its folder, {tmp_path / 'plain'}.",
        "pickled": "has adapter_model.bin",
        "team/adapter": "Adapters must be local",
        "with-head": "this adapter adapts lm_head",
    }
    file = job_file(
        tmp_path, *(job(f"job-{index}", init_from=source) for index, source in enumerate(expected_causes))
    )
    messages = graft("check", file, status=2).stderr.splitlines()[1:]
    for message, cause in zip(messages, expected_causes.values(), strict=True):
        assert cause in message

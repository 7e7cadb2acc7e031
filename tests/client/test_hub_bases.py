"""The client describes a hub base as the program does, whatever the hub's faults."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, graft
from mock_hub import CHAT_TEMPLATE, MODEL_ID, MockHub, create_chat_base, describe_file

# huggingface_hub reads its environment at import, so each run is a process. Retries need not wait.
DESCRIBE_BASE = f"""
import json, pathlib, time
from graft_client import InputError, bases, uploads
time.sleep = lambda seconds: None
try:
    base = bases.BaseFiles("{MODEL_ID}", pathlib.Path())
    hashes = [uploads.hash_of_weights(base, file) for file in base.list_weight_files()]
    print(json.dumps({{"settings": json.loads(base.tokenizer_settings()), "hashes": hashes}}))
except InputError as error:
    print(json.dumps({{"error": str(error)}}))
"""


@pytest.fixture
def base(tmp_path):
    return create_chat_base(tmp_path / "base", "llama")


@pytest.fixture
def hub(base, tmp_path):
    with contextlib.closing(MockHub(base, tmp_path / "home")) as server:
        yield server


def describe_base(hub, **env):
    env = os.environ | hub.env | {"PYTHONPATH": str(ROOT / "build/python")} | env
    process = subprocess.run([sys.executable, "-c", DESCRIBE_BASE], env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_base_is_described_without_downloading_its_weights(hub):
    description = describe_base(hub)
    assert description["hashes"] == [
        describe_file("model.safetensors", hub.files["model.safetensors"])["lfs"]["oid"]
    ]
    assert description["settings"]["generation_config"] == {"eos_token_id": [384, 7]}
    default, tool_use = description["settings"]["chat_template"]
    assert default == {"name": "default", "template": CHAT_TEMPLATE} and tool_use["name"] == "tool_use"
    assert not hub.list_weight_downloads()


def test_template_that_cannot_be_fetched_is_an_error(hub):
    graft("fetch", MODEL_ID, env=hub.env)
    (hub.snapshot / "chat_template.jinja").unlink()
    shutil.rmtree(hub.cache / "trees")
    hub.choose_fault = lambda *_: 429
    assert "cannot fetch" in describe_base(hub)["error"]


@pytest.mark.slow
def test_cache_serves_without_the_hub(hub):
    expected = describe_base(hub)
    graft("fetch", MODEL_ID, env=hub.env)
    hub.close()
    assert describe_base(hub) == describe_base(hub, HF_HUB_OFFLINE="1") == expected


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", [429, 503, 404, "cut", 2.5])
def test_one_fault_at_any_request_gives_the_same_description_or_an_error(tmp_path, hub, base, fault):
    expected = describe_base(hub)

    def describe_with_fault_at(faulty_index):
        with contextlib.closing(MockHub(base, tmp_path / f"home-{faulty_index}")) as faulty_hub:
            faulty_hub.choose_fault = lambda index, *_: fault if index == faulty_index else None
            description = describe_base(faulty_hub)
            if "error" in description:
                assert MODEL_ID in description["error"]
                description = describe_base(faulty_hub)
            return description

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(describe_with_fault_at, range(len(hub.requests)))) == [expected] * len(
            hub.requests
        )

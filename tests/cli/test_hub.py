"""Downloads and the cache, against a mock hub."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import GRAFT, ONE_THREAD, graft, graft_json, job, job_file
from mock_hub import COMMIT, MODEL_ID, MockHub, create_chat_base

FIRST_SHARD = "model-00001-of-00004.safetensors"
TEMPLATED_TEXT = "<|start|>[user]Hi<|end|><|start|>[assistant]Hello<|end|>"


@pytest.fixture
def base(tmp_path):
    return create_chat_base(tmp_path / "base")


@pytest.fixture
def hub(base, tmp_path):
    with contextlib.closing(MockHub(base, tmp_path / "home")) as server:
        yield server


@pytest.fixture
def chat_job_file(tmp_path):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    return job_file(tmp_path, {"name": "a", "data": {"train": "chat.jsonl"}}, base=MODEL_ID)


def read_preview(file, env, **options):
    return graft_json("check", file, env=env, **options)["jobs"][0]["preview"][0]["text"]


def read_snapshot(hub):
    paths = [path for path in hub.snapshot.rglob("*") if path.is_file()]
    return {str(path.relative_to(hub.snapshot)): path.read_bytes() for path in paths}


def run_huggingface_hub(hub, call):
    subprocess.run(
        [sys.executable, "-c", f"import huggingface_hub; huggingface_hub.{call}"],
        env=os.environ | hub.env,
        check=True,
    )


def remove_from_cache(hub, name):
    (hub.snapshot / name).resolve().unlink()
    (hub.snapshot / name).unlink()


def test_download_fills_the_standard_cache_and_sends_the_token_only_to_the_hub(hub, base):
    fetched = graft_json("fetch", MODEL_ID, env=hub.env)
    assert fetched["folder"] == str(hub.snapshot)
    assert fetched["fingerprint"] == graft_json("fetch", base)["fingerprint"]
    assert (hub.api.tokens, hub.storage.tokens) == ({"Bearer secret"}, {None})
    # The library checks the snapshot against the listing that graft cached.
    run_huggingface_hub(hub, f"snapshot_download('{MODEL_ID}', local_files_only=True)")
    run_huggingface_hub(hub, f"get_cached_repo_tree('{MODEL_ID}')")


@pytest.mark.parametrize("has_listing", [True, False])
def test_cache_serves_when_offline_or_when_the_hub_is_unreachable(hub, has_listing):
    hub.has_listing = has_listing
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE is set" in graft("fetch", MODEL_ID, env=offline, status=2).stderr
    assert not hub.requests
    fetched = graft_json("fetch", MODEL_ID, env=hub.env)
    assert read_snapshot(hub) == hub.files
    hub.close()
    assert graft_json("fetch", MODEL_ID, env=offline) == graft_json("fetch", MODEL_ID, env=hub.env) == fetched


def test_corrupt_download_is_not_kept(hub):
    hub.choose_fault = lambda index, method, path: "corrupt" if path.endswith(".safetensors") else None
    assert "arrived damaged" in graft("fetch", MODEL_ID, env=hub.env, status=1).stderr
    hub.choose_fault = lambda *_: None
    graft("fetch", MODEL_ID, env=hub.env)
    assert read_snapshot(hub) == hub.files


def test_unknown_model_is_bad_input(hub):
    assert "set HF_TOKEN" in graft("fetch", "team/typo", env=hub.env, status=2).stderr


def fetch_with_fault(base, home, choose_fault, env=None):
    """Returns the finished process, after checking that the cache ends up complete and correct."""
    with contextlib.closing(MockHub(base, home)) as hub:
        hub.choose_fault = choose_fault
        command = [GRAFT, "fetch", MODEL_ID]
        process = subprocess.run(
            command, env=os.environ | hub.env | (env or {}), capture_output=True, text=True
        )
        if process.returncode != 0:
            assert hub.api.url in process.stderr.splitlines()[-1]
            hub.choose_fault = lambda *_: None
            graft("fetch", MODEL_ID, env=hub.env)
        assert read_snapshot(hub) == hub.files
        return process


@pytest.mark.parametrize(
    ("fault", "env"),
    [
        (429, {}),
        pytest.param(503, {}, marks=pytest.mark.slow),
        (404, {}),
        ("cut", {}),
        pytest.param(2.5, {}, marks=pytest.mark.slow),
        pytest.param(
            9.0, {"HF_HUB_ETAG_TIMEOUT": "1", "HF_HUB_DOWNLOAD_TIMEOUT": "1"}, marks=pytest.mark.slow
        ),
    ],
)
def test_one_fault_at_any_request_gives_the_same_files(tmp_path, hub, base, fault, env):
    graft("fetch", MODEL_ID, env=hub.env)

    def fetch_with_fault_at(faulty_index):
        home = tmp_path / f"home-{faulty_index}"
        return fetch_with_fault(base, home, lambda index, *_: fault if index == faulty_index else None, env)

    with ThreadPoolExecutor(6) as pool:
        processes = list(pool.map(fetch_with_fault_at, range(len(hub.requests))))
    assert [process.returncode for process in processes] == [0] * len(hub.requests)
    assert all(("Retrying" in process.stderr) == (fault != 2.5) for process in processes)


@pytest.mark.parametrize("fault", [pytest.param(429, marks=pytest.mark.slow), 404])
def test_persistent_fault_at_any_url_is_an_error_that_leaves_no_trace(tmp_path, hub, base, fault):
    graft("fetch", MODEL_ID, env=hub.env)
    urls = sorted({path for _, path, _ in hub.requests})

    def fetch_with_fault_at(url):
        home = tmp_path / f"home-{urls.index(url)}"
        return fetch_with_fault(base, home, lambda index, method, path: fault if path == url else None)

    with ThreadPoolExecutor(6) as pool:
        succeeded = [
            url
            for url, process in zip(urls, pool.map(fetch_with_fault_at, urls), strict=True)
            if process.returncode == 0
        ]
    # A 404 for the listing means a mirror without that API.
    assert succeeded == [url for url in urls if fault == 404 and url.endswith("expand=false")]


@pytest.mark.parametrize("has_cached_listing", [True, False])
@pytest.mark.parametrize("fault", [429, 404, pytest.param(2.5, marks=pytest.mark.slow)])
def test_fault_with_a_partial_cache_never_replaces_the_chat_template(
    hub, chat_job_file, fault, has_cached_listing
):
    graft("fetch", MODEL_ID, env=hub.env)
    for faulty_index in range(5):
        remove_from_cache(hub, "chat_template.jinja")
        if not has_cached_listing:
            shutil.rmtree(hub.cache / "trees")
        hub.requests.clear()
        hub.choose_fault = lambda index, *_, expected=faulty_index: fault if index == expected else None
        assert read_preview(chat_job_file, hub.env) == TEMPLATED_TEXT


def test_partial_cache_without_the_hub_is_an_error_that_names_the_file(hub, chat_job_file):
    graft("fetch", MODEL_ID, env=hub.env)
    remove_from_cache(hub, "chat_template.jinja")
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert (
        "chat_template.jinja of team/tiny is not in the cache"
        in graft("check", chat_job_file, env=offline, status=2).stderr
    )
    shutil.rmtree(hub.cache / "trees")
    hub.choose_fault = lambda *_: 429
    assert (
        "whether team/tiny has chat_template.jinja"
        in graft("check", chat_job_file, env=hub.env, status=1).stderr
    )
    hub.close()
    assert (
        "whether team/tiny has chat_template.jinja"
        in graft("check", chat_job_file, env=hub.env, status=1).stderr
    )


def test_wrong_absence_marker_is_ignored(hub, chat_job_file):
    marker = hub.cache / ".no_exist" / COMMIT / "chat_template.jinja"
    marker.parent.mkdir(parents=True)
    marker.touch()
    assert read_preview(chat_job_file, hub.env) == TEMPLATED_TEXT


@pytest.mark.parametrize("later_fault", [None, "ignore range"])
def test_cut_download_resumes_in_the_next_process(hub, later_fault):
    def cut_then_deny(index, method, path):
        if not path.endswith(FIRST_SHARD):
            return None
        return {0: None, 1: "cut"}.get(len(hub.list_weight_downloads()), 403)

    hub.choose_fault = cut_then_deny
    graft("fetch", MODEL_ID, env=hub.env, status=2)
    expected_range = f"bytes={len(hub.files[FIRST_SHARD]) // 2}-"
    assert hub.list_weight_downloads()[-1][1] == expected_range
    hub.requests.clear()
    hub.choose_fault = lambda *_: later_fault
    graft("fetch", MODEL_ID, env=hub.env)
    ranges = [byte_range for path, byte_range in hub.list_weight_downloads() if path.endswith(FIRST_SHARD)]
    assert ranges == [expected_range] * 2
    assert read_snapshot(hub) == hub.files


def test_four_processes_download_each_file_once(hub):
    hub.choose_fault = lambda index, method, path: 0.1 if path.endswith(".safetensors") else None
    with ThreadPoolExecutor(4) as pool:
        processes = list(pool.map(lambda _: graft("fetch", MODEL_ID, env=hub.env), range(4)))
    assert any("waiting for another process" in process.stderr for process in processes)
    assert len(hub.list_weight_downloads()) == 2 * 4
    assert read_snapshot(hub) == hub.files


@pytest.mark.parametrize("has_listing", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_check_and_submit_download_no_weights(hub, base, chat_job_file, cluster, has_listing):
    hub.has_listing = has_listing
    assert read_preview(chat_job_file, hub.env) == TEMPLATED_TEXT
    cluster.call("submit", chat_job_file, env=hub.env)
    assert not hub.list_weight_downloads()
    cluster.add_group(base=base)  # It accepts only the fingerprint of the real weights.
    assert (cluster.finish() / "a/adapter.h5").exists()


@pytest.mark.parametrize("has_cached_listing", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_train_needs_no_hub_and_no_write_access_after_a_library_download(tmp_path, hub, has_cached_listing):
    for name in "chat_template.jinja", "generation_config.json":
        del hub.files[name]
    hub.files["README.md"] = b"A model."
    run_huggingface_hub(hub, f"snapshot_download('{MODEL_ID}')")
    if not has_cached_listing:  # As earlier versions of the library leave it.
        shutil.rmtree(hub.cache / "trees")
    subprocess.run(["chmod", "-R", "a-w", hub.cache.parent], check=True)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    graft("fetch", MODEL_ID, env=hub.env, prefix=unprivileged)
    assert (hub.cache / "trees").exists() == has_cached_listing
    hub.close()
    file = job_file(tmp_path, job("a"), base=MODEL_ID)
    graft("train", file, "--out", tmp_path / "out", *ONE_THREAD, env=hub.env, prefix=unprivileged)
    subprocess.run(["chmod", "-R", "u+w", hub.cache.parent], check=True)

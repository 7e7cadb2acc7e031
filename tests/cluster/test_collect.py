"""Collecting into a directory that already has results, with the program and with the Python client."""

import json
import shutil

import pytest
from graft_client import Client
from harness import Cluster, Processes, graft, job, train


@pytest.fixture(scope="module")
def finished_cluster(tmp_path_factory):
    """Has the jobs a, b and c, and an older job that is also named a."""
    processes = Processes(tmp_path_factory.mktemp("collect"))
    try:
        cluster = Cluster(processes)
        cluster.older_id = cluster.submit(job("a", train={"steps": 2}))["jobs"][0]["id"]
        cluster.submit(job("a"), job("b"), job("c"))
        worker = processes.start(*cluster.worker_command())
        cluster.call("wait", cluster.older_id, "a", "b", "c")
        processes.kill(worker)
        yield cluster
    finally:
        processes.close()


@pytest.fixture(params=["program", "python"])
def collect(request, finished_cluster, tmp_path, caplog):
    """A function that collects jobs into tmp_path, and returns the warnings."""

    def collect_jobs(*names):
        if request.param == "program":
            return graft("collect", *names, "--out", tmp_path, "--cluster", finished_cluster.admin).stderr
        Client(finished_cluster.admin).jobs(*names).collect(tmp_path)
        return caplog.text

    return collect_jobs


def read_file_identities(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def test_replaced_result_is_kept_and_reported(collect, finished_cluster, tmp_path):
    collect(finished_cluster.older_id)
    older_adapter = (tmp_path / "a/adapter.h5").read_bytes()
    (tmp_path / "a/notes.txt").write_text("notes")
    assert str(tmp_path / ".replaced/a-1") in collect("a")
    assert (tmp_path / ".replaced/a-1/adapter.h5").read_bytes() == older_adapter
    assert (tmp_path / "a/adapter.h5").read_bytes() != older_adapter
    assert (tmp_path / "a/notes.txt").read_text() == "notes"


def test_rerun_on_some_jobs_rewrites_nothing_and_removes_stale_files(collect, tmp_path):
    collect("a", "b", "c")
    expected = read_file_identities(tmp_path)
    shutil.copytree(tmp_path / "a", tmp_path / ".graft-collect-killed")
    collect("b")
    assert read_file_identities(tmp_path) == expected
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "c", "summary.json", "report.html"}


def test_summary_keeps_the_jobs_of_another_coordinator(collect, tmp_path):
    earlier = {"tokens": 5, "train_seconds": 1, "sweeps": [], "jobs": [{"id": "0", "name": "x", "tokens": 5}]}
    (tmp_path / "summary.json").write_text(json.dumps(earlier))
    collect("a")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [entry["name"] for entry in summary["jobs"]] == ["x", "a"]
    assert summary["tokens"] == 5 + summary["jobs"][1]["tokens"]


def test_users_own_summary_is_kept(collect, tmp_path):
    (tmp_path / "summary.json").write_text('{"jobs": "mine"}')
    assert "graft-summary.json" in collect("a")
    assert (tmp_path / "summary.json").read_text() == '{"jobs": "mine"}'
    assert json.loads((tmp_path / "graft-summary.json").read_text())["jobs"][0]["name"] == "a"


@pytest.mark.slow
def test_overwrite_leaves_no_copy_of_the_replaced_job(tmp_path):
    train(tmp_path, job("a"))
    train(tmp_path, job("a", train={"steps": 7}), flags=["--overwrite"])
    assert len(list((tmp_path / "out/.graft/checkpoints").iterdir())) == 1
    assert not (tmp_path / "out/.replaced").exists()

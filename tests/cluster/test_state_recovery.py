"""Lost databases, damaged files and a full disk in the coordinator's state directory."""

import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    FIXTURES,
    GRAFT,
    ONE_THREAD,
    Cluster,
    flip_byte,
    graft,
    graft_json,
    job,
    job_file,
    train,
    until,
    weights,
)

ENDLESS = {"steps": 10**7, "checkpoint_every": 3}


def list_checkpoints(state_directory):
    """Sorted by step."""
    return sorted(
        (state_directory / "checkpoints").glob("*.h5"), key=lambda path: int(path.name.split("-")[1])
    )


def cancel_after_two_checkpoints(cluster):
    """Returns with no worker running."""
    worker = cluster.processes.start(*cluster.worker_command())
    cluster.submit(job("a", train=ENDLESS))
    until(lambda: len(list_checkpoints(cluster.state)) >= 2)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert cluster.call("cancel", "a")["jobs"][0]["state"] == "cancelled"


def assert_resumes_exactly(cluster):
    """Resumes the job, and compares its weights with those of an uninterrupted job of the same step count."""
    (resumed,) = cluster.call("resume", "a")["jobs"]
    cluster.processes.start(*cluster.worker_command())
    cluster.await_step("a", resumed["step"] + 1)
    (paused,) = cluster.call("pause", "a")["jobs"]
    cluster.call("collect", "a", "--unfinished", "--out", cluster.folder / "resumed")
    cluster.submit(job("baseline", train={"steps": paused["step"]}))
    expected = weights(cluster.finish("baseline") / "baseline")
    assert np.array_equal(weights(cluster.folder / "resumed/a"), expected)


@pytest.mark.parametrize("fault", ["missing", "empty"])
def test_lost_database_is_refused_and_rebuilt(processes, tmp_path, fault):
    state = shutil.copytree(FIXTURES / "format-1", tmp_path / "state")
    (checkpoint,) = list_checkpoints(state)
    (state / "state.sqlite").unlink()
    if fault == "empty":
        (state / "state.sqlite").touch()
    for _ in range(2):
        assert "graft recover --state" in graft("coordinator", "--state", state, status=2).stderr

    (recovered,) = graft_json("recover", "--state", state)["jobs"]
    assert (recovered["name"], recovered["state"]) == ("done", "succeeded")
    assert (Cluster(processes).finish("done") / "done/adapter.h5").read_bytes() == checkpoint.read_bytes()


@pytest.mark.slow
def test_unfinished_job_resumes_exactly_after_a_lost_write_ahead_log(cluster):
    cancel_after_two_checkpoints(cluster)
    cluster.processes.kill(cluster.coordinator)
    (cluster.state / "state.sqlite-wal").unlink()
    graft("coordinator", "--state", cluster.state, status=2)
    (recovered,) = graft_json("recover", "--state", cluster.state)["jobs"]
    assert recovered["state"] == "paused" and recovered["step"] >= 6
    cluster.start_coordinator()
    assert_resumes_exactly(cluster)


def test_orphaned_checkpoint_does_not_block_a_start(processes, tmp_path):
    state = shutil.copytree(FIXTURES / "format-1", tmp_path / "state")
    (checkpoint,) = list_checkpoints(state)
    shutil.copy(checkpoint, checkpoint.with_stem(checkpoint.stem[:-8] + "0" * 8))
    Cluster(processes)
    assert list_checkpoints(state) == [checkpoint]


@pytest.mark.slow
def test_result_that_an_outdated_database_lacks_is_adopted(cluster, tmp_path):
    cluster.submit(job("a"))
    cluster.call("backup", "--out", tmp_path / "backup")
    group = cluster.add_group()
    cluster.call("wait", "a")
    for process in (group, cluster.coordinator):
        cluster.processes.kill(process)
    (cluster.state / "state.sqlite-wal").unlink()
    shutil.copy(tmp_path / "backup/state.sqlite", cluster.state)
    cluster.start_coordinator()
    assert cluster.job("a")["state"] == "succeeded"


def test_cancelled_job_resumes_from_a_backup_whose_newest_checkpoint_is_damaged(cluster):
    cancel_after_two_checkpoints(cluster)
    backup = cluster.folder / "backup"
    cluster.call("backup", "--out", backup)
    assert backup.stat().st_mode & 0o077 == 0
    assert "already exists" in cluster.refusal("backup", "--out", backup)
    cluster.processes.kill(cluster.coordinator)
    shutil.rmtree(cluster.state)
    backup.rename(cluster.state)
    previous, newest = list_checkpoints(cluster.state)
    previous_bytes = previous.read_bytes()
    flip_byte(newest)
    for blob in (cluster.state / "blobs").rglob("*"):
        os.utime(blob, (0, 0))
    cluster.start_coordinator()

    cluster.call("collect", "a", "--unfinished", "--out", cluster.folder / "unfinished")
    collected = (cluster.folder / "unfinished/a/adapter.h5").read_bytes()
    assert collected == previous_bytes
    assert_resumes_exactly(cluster)
    assert "falling back to step 0" not in cluster.history("a")
    assert [path.name for path in (cluster.state / "damaged").iterdir()] == [newest.name]


def test_submitting_again_repairs_damaged_blobs(cluster):
    cluster.submit(job("a"))
    original = {path: path.read_bytes() for path in (cluster.state / "blobs/admin").iterdir()}
    for path in original:
        flip_byte(path)
    cluster.submit(job("a"))
    assert {path: path.read_bytes() for path in original} == original


@pytest.mark.slow
def test_submit_that_fails_on_a_full_disk_is_not_carried_out_later(cluster):
    cluster.submit(job("a"))
    resource.prlimit(cluster.coordinator.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    graft("submit", job_file(cluster.folder, job("b")), "--cluster", cluster.admin, status=1)
    assert cluster.job("a")["state"] == "queued"
    resource.prlimit(cluster.coordinator.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [entry["name"] for entry in cluster.call("status")["jobs"]] == ["a"]


@pytest.mark.slow
def test_delete_works_on_a_full_file_system(processes, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", state]).returncode != 0:
        pytest.skip("mounting a tmpfs needs root")
    try:
        cluster = Cluster(processes)
        cluster.submit(job("a"))
        cluster.call("cancel", "a")
        with pytest.raises(OSError, match="No space"):
            (state / "filler").write_bytes(bytes(8 << 20))
        cluster.call("delete", "a")
        assert cluster.call("status")["jobs"] == []
    finally:
        processes.close()
        subprocess.run(["umount", state], check=True)


@pytest.mark.slow
def test_train_restores_or_retrains_a_missing_result(tmp_path):
    first = train(tmp_path, job("a"))
    expected = weights(tmp_path / "out/a")
    list_checkpoints(tmp_path / "out/.graft")[0].unlink()
    assert train(tmp_path, job("a")) == first

    list_checkpoints(tmp_path / "out/.graft")[0].unlink()
    shutil.rmtree(tmp_path / "out/a")
    train(tmp_path, job("a"))
    assert np.array_equal(weights(tmp_path / "out/a"), expected)


@pytest.mark.slow
def test_train_resumes_a_cancelled_job_from_its_checkpoint(processes, tmp_path):
    state = tmp_path / "out/.graft"
    file = job_file(tmp_path, job("a", train=ENDLESS))
    command = [GRAFT, "train", file, "--out", tmp_path / "out", *ONE_THREAD]
    first_run = processes.start(*command)
    until(lambda: len(list_checkpoints(state)) >= 2)
    graft("cancel", "a", "--cluster", state / "admin.json")
    assert first_run.wait() == 1
    second_run = processes.start(*command)
    until(lambda: "Dashboard" in second_run.log.read_text())
    (resumed,) = graft_json("logs", "a", "--cluster", state / "admin.json")["jobs"]
    assert {"cancelled", "resumed"} <= {event["text"] for event in resumed["events"]}

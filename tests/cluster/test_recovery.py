import itertools
import os
import random
import resource
import signal
import time

import numpy as np
import pytest
from harness import Cluster, descendants, graft, job, send, train, until, weights

ENDLESS = {"steps": 10**7}


def test_workers_train_on_through_a_coordinator_restart(cluster):
    cluster.add_group()
    cluster.submit(job("a", train=ENDLESS))
    cluster.await_step("a")
    before = cluster.job("a")["step"]
    cluster.processes.kill(cluster.coordinator)
    time.sleep(1)
    cluster.start_coordinator()
    cluster.await_step("a", before + 1)
    assert cluster.history("a").count("started") == 1


def test_coordinator_pause_expires_no_lease(processes):
    cluster = Cluster(processes, "--lease", "2s")
    worker = processes.start(*cluster.worker_command())
    cluster.submit(job("a", train=ENDLESS))
    cluster.await_step("a")
    # The worker stays stopped a little longer, so that a tick comes before its next heartbeat.
    send([worker.pid, cluster.coordinator.pid], signal.SIGSTOP)
    time.sleep(2.2)
    send([cluster.coordinator.pid], signal.SIGCONT)
    time.sleep(0.2)
    send([worker.pid], signal.SIGCONT)
    assert "lost group" not in cluster.history("a")


def test_a_second_coordinator_is_refused_the_state_and_the_port(cluster, tmp_path):
    assert "another graft is using" in graft("coordinator", "--state", cluster.state, status=2).stderr
    address = cluster.coordinator.log.read_text().split("listening at ")[1].split(". ")[0]
    assert (
        "in use" in graft("coordinator", "--state", tmp_path / "other", "--listen", address, status=1).stderr
    )


@pytest.mark.parametrize("how", ["command", "signal"])
def test_a_drained_group_saves_its_jobs_and_leaves(cluster, how):
    group = cluster.add_group(ranks=2)
    cluster.submit(job("single", ranks=1, train=ENDLESS), job("sharded", ranks="all", train=ENDLESS))
    cluster.await_step("single")
    cluster.await_step("sharded")
    before = cluster.call("status")["jobs"]
    if how == "command":
        cluster.call("drain", "--all")
    else:
        send(descendants(group.pid), signal.SIGTERM)
    assert group.wait() == 0
    for old, new in zip(before, cluster.call("status")["jobs"], strict=True):
        assert new["state"] == "queued" and new["step"] >= old["step"]


def test_a_dead_workers_jobs_run_elsewhere_from_their_checkpoints(cluster):
    doomed = cluster.add_group()
    cluster.submit(job("a", train=ENDLESS | {"checkpoint_every": 50}))
    until(lambda: "saved at" in cluster.history("a"))
    cluster.add_group()
    cluster.processes.kill(doomed)
    until(lambda: "lease ran out\nstarted" in cluster.history("a"))
    assert "lease ran out\nstarted at step 0" not in cluster.history("a")


def test_a_group_that_hangs_with_its_lease_alive_is_ended(processes, tmp_path):
    cluster = Cluster(processes, "--lease", "60s", "--stall", "2s")
    group = cluster.add_group(ranks=2)
    cluster.submit(job("a", ranks="all", train=ENDLESS))
    cluster.await_step("a")
    send(descendants(group.pid)[1:], signal.SIGSTOP)
    assert group.wait() != 0
    assert "no progress" in cluster.history("a")


@pytest.mark.parametrize("whose", ["worker", "coordinator"])
def test_a_job_goes_on_once_a_full_disk_has_room(cluster, whose):
    worker = cluster.processes.start(*cluster.worker_command())
    full = worker if whose == "worker" else cluster.coordinator
    cluster.submit(job("a", method={"rank": 256}, train={"steps": 60, "checkpoint_every": 10}))
    until(lambda: "saved at" in cluster.history("a"))
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
    until(lambda: "cannot write /" in worker.log.read_text())
    checkpoints = list((cluster.state / "checkpoints").glob("*.h5"))
    assert len(checkpoints) in (1, 2)
    for checkpoint in checkpoints:
        graft("inspect", checkpoint)
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    cluster.finish()


def test_clearing_old_files_spares_results_and_what_unfinished_jobs_need(cluster):
    group = cluster.add_group("--exit-when-idle", "1s")
    cluster.submit(job("done", data={"limit": 9}))
    result = weights(cluster.finish() / "done")
    group.wait()
    cluster.submit(job("waiting"))
    cluster.processes.kill(cluster.coordinator)
    (cluster.state / "checkpoints/half-written.h5").write_bytes(b"\x89HDF")
    for file in cluster.state.rglob("*"):
        os.utime(file, (0, 0))

    cluster.start_coordinator()
    assert [len(list((cluster.state / part).iterdir())) for part in ("checkpoints", "blobs/admin")] == [1, 1]
    cluster.add_group()
    assert np.array_equal(weights(cluster.finish("done", "waiting") / "done"), result)


def inflict(fault, cluster, groups, draw):
    index = draw.randrange(len(groups))
    ranks = descendants(groups[index].pid)
    if fault == "coordinator":
        cluster.processes.kill(cluster.coordinator)
        cluster.start_coordinator()
    elif fault == "freeze":
        send(ranks, signal.SIGSTOP)
        time.sleep(1.5)
        send(ranks, signal.SIGCONT)
    else:
        send([groups[index].pid] if fault == "mpirun" else ranks[-1:], signal.SIGKILL)
        groups[index] = cluster.add_group(ranks=index + 1)


@pytest.mark.parametrize("faults", [6, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_random_faults_lose_nothing(processes, tmp_path, faults):
    """Jobs are submitted in waves, so that every fault meets some that are under way. If none has cost a
    job its group, as when workers are slow to start, the faults go on.
    """
    steps = {"steps": 600, "checkpoint_every": 20}
    singles = [job(f"single-{seed}", ranks=1, train=steps | {"seed": seed}) for seed in range(2)]
    train(tmp_path, *singles)
    cluster, draw, waves = Cluster(processes, "--lease", "1s"), random.Random(faults), []
    groups = [cluster.add_group(ranks=1), cluster.add_group(ranks=2)]
    for number in itertools.count():
        if sum(entry["state"] != "succeeded" for entry in cluster.call("status")["jobs"]) < 3:
            waves.append(cluster.submit(*singles, job("sharded", ranks="all", train=steps))["submission"])
        time.sleep(draw.uniform(0.5, 1.5))
        inflict(["rank", "coordinator", "freeze", "mpirun"][number % 4], cluster, groups, draw)
        if number + 1 >= faults and any("lost group" in cluster.history(wave) for wave in waves):
            break

    for wave in waves:
        results = cluster.finish(wave)
        for single in singles:
            assert np.array_equal(
                weights(results / single["name"]), weights(tmp_path / "out" / single["name"])
            )

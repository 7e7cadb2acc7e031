"""Two hosts on one machine: network namespaces joined by a veth pair, each with a folder of its own."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from harness import FIXTURES, GRAFT, ONE_THREAD, Cluster, job, metrics, train, until, weights

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(300),
    pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root"),
]
SUBNET = "10.77.0"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def hosts():
    names = [f"graft-{os.getpid()}-{number}" for number in (1, 2)]
    for name in names:
        ip(f"netns add {name}")
    ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
    for number, name in enumerate(names, 1):
        ip(f"-n {name} address add {SUBNET}.{number}/24 dev wire")
        ip(f"-n {name} link set wire up")
        ip(f"-n {name} link set lo up")
    yield names
    for name in names:
        ip(f"netns delete {name}")


def start_group(cluster, hosts):
    """mpirun reaches the second host through a stand-in for ssh, which hides the first host's files."""
    first, second = cluster.folder / "first", cluster.folder / "second"
    for folder in first, second:
        shutil.copytree(FIXTURES / "llama", folder / "base", dirs_exist_ok=True)
        shutil.copy(cluster.state / "worker.json", folder)
    agent = cluster.folder / "agent"
    agent.write_text(
        f"#!/bin/sh\nshift\nexec ip netns exec {hosts[1]} unshare --uts --mount sh -c "
        f'"hostname second; mount --bind {second} {first}; mount -t tmpfs none {cluster.state}; $*"\n'
    )
    agent.chmod(0o755)
    network = {f"OMPI_MCA_{layer}_tcp_if_include": f"{SUBNET}.0/24" for layer in ("btl", "oob")}
    network |= {"OMPI_MCA_plm": "rsh", "OMPI_MCA_plm_rsh_agent": str(agent), "OMPI_MCA_btl": "self,tcp"}
    launch = [
        "ip",
        "netns",
        "exec",
        hosts[0],
        "mpirun",
        "--bind-to",
        "none",
        "--host",
        f"{SUBNET}.1,{SUBNET}.2",
    ]
    worker = [GRAFT, "worker", "--cluster", first / "worker.json", "--base", first / "base", *ONE_THREAD]
    return cluster.processes.start(*launch, *worker, env=network)


def test_cutting_the_link_under_a_sharded_job_and_mending_it_loses_nothing(hosts, processes, tmp_path):
    sharded = job("a", ranks="all", train={"steps": 3000, "checkpoint_every": 50})
    train(tmp_path, sharded, flags=["--ranks", 2])
    cluster = Cluster(
        processes, "--listen", f"{SUBNET}.1:0", "--lease", "3s", prefix=["ip", "netns", "exec", hosts[0]]
    )
    start_group(cluster, hosts)
    cluster.submit(sharded)
    for seconds, attempts in (1, 1), (6, 2):  # Shorter than the lease, then longer.
        cluster.await_step("a", cluster.job("a")["step"] + 60)
        ip(f"-n {hosts[1]} link set wire down")
        time.sleep(seconds)
        ip(f"-n {hosts[1]} link set wire up")
        until(lambda attempts=attempts: cluster.history("a").count("started") == attempts)

    result = cluster.finish() / "a"
    assert len({rank["host"] for rank in cluster.call("workers")["groups"][0]["ranks"]}) == 2
    assert metrics(result) == metrics(tmp_path / "out/a")
    assert np.array_equal(weights(result), weights(tmp_path / "out/a"))

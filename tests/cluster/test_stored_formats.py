"""What earlier versions stored. Never make these fixtures again: add one for each new format."""

import shutil

import numpy as np
import pytest
from harness import FIXTURES, Cluster, graft_json, metrics, weights


@pytest.mark.parametrize("version", [1, 2])
def test_each_checkpoint_format_opens_whole_and_its_jobs_go_on(processes, tmp_path, version):
    shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "state")
    cluster = Cluster(processes)
    jobs = cluster.call("status")["jobs"]
    assert [(entry["name"], entry["state"]) for entry in jobs] == [
        ("done", "succeeded"),
        ("follower", "paused"),
    ]
    cluster.call("resume", "follower")
    cluster.add_group()
    results = cluster.finish("done", "follower")

    assert graft_json("inspect", results / "done/adapter.h5")["format_version"] == version
    assert (
        metrics(results / "follower")[:3] == metrics(results / "done")
        and len(metrics(results / "follower")) == 5
    )
    assert not np.array_equal(weights(results / "follower"), weights(results / "done"))

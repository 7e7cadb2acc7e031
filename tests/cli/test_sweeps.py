import json

import pytest
from harness import graft, graft_json, job, job_file, train

HELD_OUT = {"eval_fraction": 0.1}


def expanded(folder, sweep, **keys):
    checked = graft_json("check", job_file(folder, job("s", data=HELD_OUT, sweep=sweep) | keys))
    return {entry["name"]: entry["spec"] for entry in checked["jobs"]}


def test_a_grid_is_a_job_for_each_combination(tmp_path):
    specs = expanded(
        tmp_path, {"train.epochs": [1, 2], "method": {"targets": [["q_proj", "v_proj"], "all-linear"]}}
    )
    assert list(specs) == [
        f"s-epochs={n}-targets={t}" for n in (1, 2) for t in ("q_proj+v_proj", "all-linear")
    ]
    spec = specs["s-epochs=2-targets=q_proj+v_proj"]
    assert (spec["train"]["epochs"], spec["method"]["targets"], spec["method"]["rank"]) == (
        2,
        ["q_proj", "v_proj"],
        4,
    )
    assert "rank" not in expanded(tmp_path, {"method.type": ["dora", "ia3"]})["s-type=ia3"]["method"]
    assert list(expanded(tmp_path, {"data.prompt": ["{written}?", "{written}!"]})) == [
        "s-prompt=_written__",
        "s-2",
    ]


def test_a_random_search_keeps_to_its_ranges_and_its_seed(tmp_path):
    ranges = {
        "train.learning_rate": {"min": 1e-5, "max": 0.1, "log": True},
        "method.rank": {"min": 2, "max": 4},
        "train.weight_decay": {"min": 0, "max": 1},
    }
    specs = expanded(tmp_path, ranges | {"samples": 40})
    rates = sorted(spec["train"]["learning_rate"] for spec in specs.values())
    assert len(specs) == 40
    assert 1e-5 <= rates[0] < rates[20] < 0.01 < rates[-1] <= 0.1
    assert {spec["method"]["rank"] for spec in specs.values()} == {2, 3, 4}
    assert len({spec["train"]["weight_decay"] for spec in specs.values()}) > 30
    assert list(expanded(tmp_path, ranges | {"samples": 5})) == list(specs)[:5]
    assert not expanded(tmp_path, ranges | {"samples": 5, "seed": 1}).keys() & specs.keys()


@pytest.mark.parametrize(
    ("sweep", "reason"),
    [
        ({"train.learning_rat": [1, 2]}, 'Did you mean "learning_rate"'),
        ({"learning_rate": [1, 2]}, "train.learning_rate"),
        ({"method.rank": 8}, "takes a list of values"),
        ({"method.rank": ["x"]}, "must be a whole number"),
        ({"method.rank": {"min": 1, "max": 9}}, "needs samples"),
        ({"train.seed": list(range(40)), "method.rank": list(range(40))}, "more than 1000 jobs"),
        ({"method.rank": [2], "metric": "accuracy"}, "this task has: loss"),
        ({"method.rank": [2], "early_stopping": {"factor": 1}}, "a factor from 2"),
        ({"method.rank": [2], "data.eval_fraction": [None], "early_stopping": True}, "need data.eval"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_line(tmp_path, sweep, reason):
    refusal = graft("check", job_file(tmp_path, job("s", data=HELD_OUT, sweep=sweep)), status=2).stderr
    assert reason in refusal
    assert "jobs.json:" in refusal


def test_a_sweeps_name_means_nothing_else(cluster):
    cluster.submit(job("s"))
    sweep = job("s", sweep={"train.seed": [1, 2]})
    for other, reason in [(job("S"), "has the same name"), (job("next", init_from="s"), "is a sweep")]:
        assert reason in cluster.refusal("submit", job_file(cluster.folder, sweep, other))


def test_early_stopping_keeps_the_winner_and_leaves_the_others_usable(tmp_path):
    sweep = {"train.learning_rate": [0, 1e-5, 1e-4, 1e-2], "early_stopping": {"factor": 4, "rungs": 3}}
    spec = job("s", data=HELD_OUT | {"eval_limit": 8}, train={"steps": 8000, "batch_size": 1}, sweep=sweep)
    summary = train(tmp_path, spec)
    winner, *others = summary["sweeps"][0]["leaderboard"]
    assert (winner["settings"], winner["state"], winner["step"]) == (
        {"train.learning_rate": "0.01"},
        "succeeded",
        8000,
    )
    assert [entry["state"] for entry in others] == 3 * ["stopped_early"]
    scored = graft_json(
        "eval", tmp_path / "jobs.json", "--adapters", tmp_path / "out", "--job", others[0]["name"]
    )
    assert scored["jobs"][0]["eval"]["loss"] == pytest.approx(others[0]["score"], rel=1e-5)
    assert train(tmp_path, spec)["tokens"] == summary["tokens"]


def test_a_sweep_is_named_ranked_and_collected_as_one(cluster):
    sweep = job("s", data=HELD_OUT, sweep={"train.learning_rate": [0, 0.01, 1e30, 0.001]})
    cluster.submit(sweep, job("plain"))
    out = cluster.folder / "best"
    assert "until all its jobs have ended" in cluster.refusal("collect", "--best", "--out", out)
    assert (
        len(list((cluster.state / "blobs/admin").iterdir())) == 7
    )  # The base's 3, the file, and 3 sets of examples.
    cluster.add_group()
    board = cluster.call("wait", "s", status=1)["sweeps"][0]["leaderboard"]
    assert [(entry["place"], entry["settings"]["train.learning_rate"]) for entry in board] == [
        (1, "0.01"),
        (2, "0.001"),
        (3, "0"),
        (None, "1e+30"),
    ]
    assert "Sweep s:" in graft("status", "--cluster", cluster.admin).stdout
    cluster.call("wait", "plain")
    cluster.call("collect", "--best", "--out", out)
    assert {path.name for path in out.iterdir() if path.is_dir()} == {"s-learning_rate=0.01", "plain"}
    assert json.loads((out / "summary.json").read_text())["sweeps"][0]["size"] == 4

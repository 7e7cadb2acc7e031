"""The Python client, as pip installs it, against real coordinators and workers."""

import json
import shutil

import graft_client
import numpy as np
import pandas
import pytest
from harness import DATES, FIXTURES, GRAFT, alive, descendants, job, job_file, metrics, weights

BASE = FIXTURES / "qwen3"  # Its weights are in shards.


def test_every_form_of_data_trains_what_the_program_trains(cluster, monkeypatch):
    monkeypatch.chdir(cluster.folder)
    frame = pandas.read_csv(DATES["train"], parse_dates=["iso"])
    frame["iso"] = frame["iso"].dt.date
    frame["unused"] = np.nan
    frame.to_parquet("dates.parquet")
    for half in (0, 1):
        frame[120 * half : 120 * half + 120].to_csv(f"part{half}.csv")
    forms = {
        "frame": frame,
        "records": frame.to_dict("records"),
        "parquet": cluster.folder / "dates.parquet",
        "glob": "part*.csv",
    }
    cluster.add_group(base=BASE)
    with graft_client.Client(cluster.admin) as client:
        jobs = client.submit(
            {"base": BASE, "jobs": [job(name, data={"train": data}) for name, data in forms.items()]}
        )
        assert [entry.state for entry in jobs.wait()] == 4 * ["succeeded"]
        folders = jobs.collect("out")
        table = jobs.metrics()
    cluster.submit(job("program"), base=BASE)
    expected = cluster.finish() / "program"
    for name, folder in folders.items():
        assert np.array_equal(weights(folder), weights(expected)), name
        assert {path.relative_to(folder) for path in folder.rglob("*")} == {
            path.relative_to(expected) for path in expected.rglob("*")
        }
    assert table[table.job == "frame"].drop(columns=["job", "eval_loss"]).to_dict("records") == metrics(
        expected
    )


def test_a_local_cluster_runs_a_job_file_and_leaves_nothing_running(tmp_path):
    shutil.copytree(FIXTURES / "saved-in-nf4", tmp_path / "teacher")
    task = {"type": "distill", "teacher": "teacher", "lm_weight": 9}
    file = job_file(
        tmp_path, job("s", task=task, data={"eval_fraction": 0.1}, sweep={"train.learning_rate": [0, 0.01]})
    )
    out = tmp_path / "out"
    with graft_client.local_cluster(tmp_path / "state", threads=1, program=GRAFT) as client:
        started = descendants("self")
        jobs = client.submit(file)
        jobs.wait(progress=False)
        assert list(jobs.table()["train.learning_rate"]) == ["0.01", "0"]
        (best,) = jobs.collect(out, best=True).values()
        (best / "peft/notes.txt").write_text("mine")
        assert client.jobs("s").collect(out, best=True) == {"s-learning_rate=0.01": best}
        client.submit({"base": FIXTURES / "llama", "jobs": [job("next", init_from=best)]}).wait(
            progress=False
        )
    assert (best / "peft/notes.txt").read_text() == "mine"
    assert {path.name for path in out.iterdir()} == {best.name, "summary.json", "report.html"}
    assert started
    assert not any(map(alive, started))


def test_each_fault_is_one_clear_exception(cluster):
    def submit(*jobs, file=cluster.admin):
        return graft_client.Client(file).submit({"base": FIXTURES / "llama", "jobs": jobs})

    def expect(kind, text, call):
        with pytest.raises(kind, match=text) as caught:
            call()
        assert caught.value.__context__ is None or caught.value.__suppress_context__

    wrong = cluster.folder / "wrong.json"
    wrong.write_text(json.dumps(json.loads(cluster.admin.read_text()) | {"token": "wrong"}))
    expect(
        graft_client.AuthenticationError, "does not accept this token", lambda: submit(job("a"), file=wrong)
    )
    for spec, text in [
        (job("a", train={"stepz": 1}), 'Did you mean "steps"'),
        (job("a", data={"train": "absent.csv"}), 'job "a": .*absent.csv'),
        (
            job("a", data={"train": [{"written": "x", "iso": "y"}, {"written": "x"}]}),
            "table-1.jsonl:2: .*iso",
        ),
        (
            job("a", data={"train": pandas.DataFrame({"written": ["x"], "iso": [np.nan]})}),
            "jsonl:1: .* is null",
        ),
        (job("a", data={"train": [{"written": b"x"}]}), "jsonl:1: .*bytes"),
    ]:
        expect(graft_client.InputError, text, lambda spec=spec: submit(spec))
    diverging = submit(job("a", train={"learning_rate": 1e30}))
    expect(TimeoutError, "go on", lambda: diverging.wait(0.1))
    cluster.add_group()
    expect(graft_client.JobFailedError, 'job "a": diverged', diverging.wait)
    cluster.processes.kill(cluster.coordinator)
    expect(graft_client.UnreachableError, "cannot reach the coordinator at", lambda: submit(job("a")))


def test_data_chat_template_is_uploaded_with_the_job(cluster, monkeypatch):
    monkeypatch.chdir(cluster.folder)
    (cluster.folder / "own.jinja").write_text("{{ raise_exception('own template') }}")
    with (
        graft_client.Client(cluster.admin) as client,
        pytest.raises(graft_client.InputError, match="own template"),
    ):
        client.submit({"base": BASE, "jobs": [job("a", data={"chat_template": "own.jinja"})]})

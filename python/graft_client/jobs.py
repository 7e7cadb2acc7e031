import dataclasses
import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas
from graft.v1 import client_pb2, cluster_pb2
from tqdm.auto import tqdm

from graft_client.connection import Connection
from graft_client.errors import InputError, JobFailedError, UnreachableError
from graft_client.results import save_report, save_result

POLL_SECONDS = 0.25
OUTAGE_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Job:
    """One job, as it was when the coordinator was asked."""

    id: str
    name: str
    state: str
    step: int
    steps: int
    tokens: int
    loss: float | None
    eval: dict[str, float]
    waiting: str | None
    error: str | None
    place: int | None
    """In its sweep, from 1."""
    settings: dict[str, str]
    """What its sweep gave it."""
    has_checkpoint: bool = False

    @property
    def succeeded(self) -> bool:
        return self.state in ("succeeded", "stopped_early")

    @property
    def ended(self) -> bool:
        return self.succeeded or self.state in ("failed", "cancelled")


def job_of(status: client_pb2.JobStatus) -> Job:
    record, progress = status.record, status.record.progress
    state = cluster_pb2.JobState.Name(record.state).removeprefix("JOB_STATE_").lower()
    return Job(
        id=record.job.id,
        name=record.job.spec.name,
        state="stopped_early" if state == "succeeded" and progress.stopped_early else state,
        step=progress.step,
        steps=record.job.steps,
        tokens=progress.tokens,
        loss=progress.loss if progress.tokens else None,
        eval={field.name: value for field, value in progress.eval.ListFields()},
        waiting=status.waiting or None,
        error=record.error or None,
        place=status.standing.place or None,
        settings={setting.key: setting.value for setting in record.job.spec.sweep.settings},
        has_checkpoint=bool(record.checkpoint),
    )


class Jobs:
    """Some jobs on a cluster. `Client.submit` and `Client.jobs` return them."""

    def __init__(self, connection: Connection, ids: Sequence[str], refused: Sequence[str] = ()) -> None:
        self._connection = connection
        self.ids = list(ids)
        self.refused = list(refused)
        """Why `keep_going` left jobs out."""

    def status(self) -> list[Job]:
        return self._status(client_pb2.Selection(jobs=self.ids))

    def wait(self, timeout: float = math.inf, *, progress: bool = True, check: bool = True) -> list[Job]:
        """Waits until all have ended. With `check`, one that has no result is a JobFailedError."""
        jobs = self.status()
        started = heard = time.monotonic()
        with tqdm(total=sum(job.steps for job in jobs), unit="update", disable=not progress) as bar:
            while True:
                bar.update(sum(job.steps if job.ended else job.step for job in jobs) - bar.n)
                waits = next((f"{job.name} waits {job.waiting}" for job in jobs if job.waiting), "")
                bar.set_postfix_str(waits, refresh=bool(waits))
                if all(job.ended for job in jobs):
                    break
                if time.monotonic() - started > timeout:
                    raise TimeoutError(f"the jobs have not ended after {timeout} s, and go on")
                time.sleep(POLL_SECONDS)
                try:
                    jobs, heard = self.status(), time.monotonic()
                except UnreachableError:
                    if time.monotonic() - heard > OUTAGE_SECONDS:
                        raise
        if check and (lost := [job for job in jobs if not job.succeeded]):
            raise JobFailedError("\n".join(f'job "{job.name}": {job.error or job.state}' for job in lost))
        return jobs

    def table(self) -> pandas.DataFrame:
        """A row for each job, with a sweep's best first. Held-out metrics are `eval_loss` and so on."""
        rows: list[dict[str, Any]] = []
        for job in sorted(self.status(), key=lambda job: job.place or math.inf):
            row = dataclasses.asdict(job)
            del row["has_checkpoint"]
            scores, settings = row.pop("eval"), row.pop("settings")
            rows.append(row | {f"eval_{name}": value for name, value in scores.items()} | settings)
        return pandas.DataFrame(rows)

    def metrics(self) -> pandas.DataFrame:
        """A row for each update so far: the job's name, and the columns of metrics.jsonl."""
        columns = ["step", "loss", "learning_rate", "grad_norm", "tokens"]
        rows = []
        for job in self.status():
            request = client_pb2.CurveRequest(selection=client_pb2.Selection(jobs=[job.id]))
            for curve in self._connection.call("Curves", request).curves:
                for update in curve.updates:
                    held_out = update.eval_loss if update.HasField("eval_loss") else math.nan
                    rows.append([job.name, *(getattr(update, column) for column in columns), held_out])
        return pandas.DataFrame(rows, columns=["job", *columns, "eval_loss"])

    def collect(
        self, out: str | os.PathLike[str], *, best: bool = False, unfinished: bool = False
    ) -> dict[str, Path]:
        """Downloads the results that there are, or with `best`, of each sweep only its winner's.

        With `unfinished`, a job in any state gives its newest checkpoint, if it has one.
        Returns each job's folder by its name. PEFT loads the folder `peft` in it.
        """
        jobs = self._status(client_pb2.Selection(jobs=self.ids, best=best))
        done = [job for job in jobs if job.succeeded or (unfinished and job.has_checkpoint)]
        if not done:
            raise InputError(f"none of these jobs has {'a checkpoint' if unfinished else 'succeeded'} yet")
        if len({job.name.lower() for job in done}) < len(done):
            raise InputError("two of these jobs have the same name. Collect them into different folders.")
        for job in done:
            selection = client_pb2.Selection(jobs=[job.id], unfinished=unfinished)
            save_result(self._connection.stream("Collect", selection), Path(out, job.name))

        def fetch_report(earlier_summary: bytes) -> Iterable[cluster_pb2.Piece]:
            selection = client_pb2.Selection(jobs=[job.id for job in jobs], earlier_summary=earlier_summary)
            return self._connection.stream("Report", selection)

        save_report(fetch_report, Path(out))
        return {job.name: Path(out, job.name) for job in done}

    def cancel(self) -> None:
        self._control("ACTION_CANCEL")

    def pause(self) -> None:
        self._control("ACTION_PAUSE")

    def resume(self) -> None:
        self._control("ACTION_RESUME")

    def delete(self) -> None:
        """Removes jobs that have ended, with their results on the coordinator."""
        self._control("ACTION_DELETE")

    def _status(self, selection: client_pb2.Selection) -> list[Job]:
        # To the coordinator, no names means all.
        return (
            [job_of(status) for status in self._connection.call("Status", selection).jobs] if self.ids else []
        )

    def _control(self, action: str) -> None:
        selection = client_pb2.Selection(jobs=self.ids)
        self._connection.call("Control", client_pb2.ControlRequest(selection=selection, action=action))

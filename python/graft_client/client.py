import json
import os
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graft.v1 import client_pb2

from graft_client.connection import Connection
from graft_client.errors import InputError
from graft_client.jobs import Jobs
from graft_client.tables import Tables
from graft_client.uploads import Uploads


class Client:
    """A user's access to a cluster, through a connection file or else the one that GRAFT_CLUSTER names."""

    def __init__(self, cluster: str | os.PathLike[str] | None = None) -> None:
        if not (file := cluster or os.environ.get("GRAFT_CLUSTER")):
            raise InputError("no cluster is named. Pass a connection file, or set GRAFT_CLUSTER.")
        self._connection = Connection(Path(file).expanduser())

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def dashboard(self) -> str | None:
        """A link that signs you in. It holds your token."""
        return self._connection.dashboard

    def submit(
        self,
        jobs: Mapping[str, Any] | str | os.PathLike[str],
        *,
        base: str | os.PathLike[str] | None = None,
        keep_going: bool = False,
    ) -> Jobs:
        """Queues a job file, or a dict with the same keys: all of its jobs or none, unless `keep_going`.

        In a dict, a data file may be a list of dicts, a pandas or Arrow table, or a Hugging Face data set.
        """
        with tempfile.TemporaryDirectory() as scratch:
            tables = Tables(Path(scratch))
            try:
                request, folder = self._parse(jobs, tables)
                if base is not None:
                    request.base.name = str(Path(base).resolve() if Path(base).is_dir() else base)
                if not request.base.name:
                    raise InputError("base is missing: give a hub id or a folder")
                Uploads(self._connection, folder, tables).complete(request)
            except OSError as error:
                raise InputError(str(error)) from None
        request.key, request.keep_going = uuid.uuid4().hex, keep_going
        submission = self._connection.call("Submit", request, timeout=None)
        return Jobs(self._connection, submission.job_ids, submission.refusals)

    def jobs(self, *names: str) -> Jobs:
        """By the names or ids of jobs, sweeps or submissions. With none, your 200 newest."""
        found = self._connection.call("Status", client_pb2.Selection(jobs=names))
        return Jobs(self._connection, [status.record.job.id for status in found.jobs])

    def _parse(
        self, jobs: Mapping[str, Any] | str | os.PathLike[str], tables: Tables
    ) -> tuple[client_pb2.SubmitRequest, Path]:
        """Also returns the folder that its paths start from."""
        if not isinstance(jobs, Mapping):
            path = Path(jobs).expanduser()
            return self._connection.call(
                "Parse", client_pb2.JobFileText(name=str(path), text=path.read_bytes())
            ), path.parent
        text = json.dumps(tables.named(jobs), ensure_ascii=False).encode(errors="surrogatepass")
        request = self._connection.call("Parse", client_pb2.JobFileText(name="the dict", text=text))
        for job in request.jobs:
            job.origin = ""
        return request, Path()

"""A cluster on this machine, for as long as a `with` block runs."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graft_client.client import Client
from graft_client.errors import GraftError


@contextmanager
def running(command: list[str], log: Path, ready: Callable[[], bool]) -> Iterator[None]:
    # A session of its own, so that interrupting a notebook's cell does not stop it.
    with log.open("w") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        while not ready():
            if process.poll() is not None:
                raise GraftError(f"graft {command[1]} could not start: {log.read_text().strip()}")
            time.sleep(0.02)
        yield
    finally:
        process.terminate()  # A worker first saves its jobs.
        process.wait()


@contextmanager
def local_cluster(
    state: str | os.PathLike[str] = ".graft",
    *,
    device: str = "auto",
    threads: int | None = None,
    program: str | os.PathLike[str] = "graft",
) -> Iterator[Client]:
    """Runs a coordinator and one worker. Jobs that have not ended go on when `state` is used again."""
    if (path := shutil.which(program)) is None:
        raise GraftError(f"cannot find the program {program}. Install graft, or pass its path as `program`.")
    folder = Path(state).expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    coordinator = [path, "coordinator", "--state", str(folder), "--with-parent"]
    worker = [
        path,
        "worker",
        "--cluster",
        str(folder / "worker.json"),
        "--allow-folder",
        "/",
        "--device",
        device,
        "--with-parent",
    ]
    worker += ["--threads", str(threads)] if threads else []
    coordinator_log, worker_log = folder / "coordinator.log", folder / "worker.log"
    with (
        running(coordinator, coordinator_log, lambda: "listening at" in coordinator_log.read_text()),
        Client(folder / "admin.json") as client,
        running(worker, worker_log, lambda: " in group " in worker_log.read_text()),
    ):
        yield client

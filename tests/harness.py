"""Runs the real program, as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).parents[1]
GRAFT = os.environ.get("GRAFT", str(ROOT / "build/graft"))
FIXTURES = ROOT / "tests/fixtures"
DATES = {"train": str(ROOT / "examples/data/dates.csv"), "prompt": "{written}:", "completion": " {iso}"}
# The tests start more ranks than there are cores, and talk to no network.
MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
ONE_THREAD = ["--device", "cpu", "--threads", "1"]


def graft(*arguments, status=0, env=None, prefix=()):
    command = [*prefix, GRAFT, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.returncode == status, done.stdout + done.stderr
    return done


def graft_json(*arguments, **options):
    return json.loads(graft(*arguments, "--json", **options).stdout)


def job(name, **sections):
    """A small job on the dates. Each section is merged over the usual one."""
    usual = {
        "data": DATES,
        "method": {"rank": 4, "dropout": 0.1},
        "train": {"steps": 6, "batch_size": 4, "learning_rate": 0.01, "schedule": "constant"},
    }
    merged = {key: value | sections.pop(key, {}) for key, value in usual.items()}
    return {"name": name} | merged | sections


def job_file(folder, *jobs, base=FIXTURES / "llama", name="jobs.json", **settings):
    path = folder / name
    path.write_text(json.dumps({"base": str(base), "jobs": jobs} | settings, indent=1))
    return path


def train(folder, *jobs, out="out", flags=(), status=0, **settings):
    file = job_file(folder, *jobs, **settings)
    return graft_json("train", file, "--out", folder / out, *ONE_THREAD, *flags, status=status)


def weights(result):
    with h5py.File(result / "adapter.h5") as file:
        return np.concatenate([tensor[()].ravel() for tensor in file["weights"].values()])


def metrics(result):
    return [json.loads(line) for line in (result / "metrics.jsonl").read_text().splitlines()]


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def fetch(connection_file, path, token=None, method="GET"):
    """Returns the status and the body."""
    settings = json.loads(connection_file.read_text())
    headers = {"Authorization": f"Bearer {settings['token'] if token is None else token}"}
    request = urllib.request.Request(settings["dashboard"] + path, headers=headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except OSError:
        return False


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Processes:
    """Starts processes, and kills them and theirs at the end."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *command, env=None, **options):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                map(str, command), env=os.environ | MPI | (env or {}), **streams, **options
            )
        process.log = log
        self.started.append(process)
        return process

    def kill(self, process):
        if process.poll() is None:
            send([process.pid, *descendants(process.pid)], signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self.started:
            self.kill(process)


class Cluster:
    """A coordinator, and whatever workers a test adds."""

    def __init__(self, processes, *flags, prefix=()):
        self.processes, self.flags, self.prefix = processes, flags, prefix
        self.folder = processes.folder
        self.state = self.folder / "state"
        self.admin = self.state / "admin.json"
        self.start_coordinator()

    def start_coordinator(self):
        command = [*self.prefix, GRAFT, "coordinator", "--state", self.state, *self.flags]
        self.coordinator = self.processes.start(*command)
        until(lambda: "listening" in self.coordinator.log.read_text())

    def worker_command(self, *flags, base=FIXTURES / "llama"):
        pinned = ["--base", base] if base else []
        return [GRAFT, "worker", "--cluster", self.state / "worker.json", *ONE_THREAD, *pinned, *flags]

    def add_group(self, *flags, ranks=1, env=None, **options):
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks]
        return self.processes.start(*launcher, *self.worker_command(*flags, **options), env=env)

    def call(self, *arguments, user=None, **options):
        return graft_json(*arguments, "--cluster", user or self.admin, prefix=self.prefix, **options)

    def refusal(self, *arguments, user=None):
        return graft(*arguments, "--cluster", user or self.admin, status=2).stderr

    def submit(self, *jobs, user=None, **settings):
        return self.call("submit", job_file(self.folder, *jobs, **settings), user=user)

    def job(self, name):
        return self.call("status", name)["jobs"][0]

    def history(self, name):
        return "\n".join(
            event["text"] for entry in self.call("logs", name)["jobs"] for event in entry["events"]
        )

    def await_step(self, name, step=1):
        until(lambda: self.job(name)["step"] >= step)

    def await_ranks(self, count):
        until(lambda: sum(len(group["ranks"]) for group in self.call("workers")["groups"]) == count)

    def finish(self, *names):
        """Waits for the jobs to succeed, and returns the folder of their results."""
        self.call("wait", *names, "--timeout", "100")
        self.call("collect", *names, "--out", self.folder / "collected")
        return self.folder / "collected"

    def add_user(self, name):
        self.call("token", "create", name, "--out", self.folder / f"{name}.json")
        return self.folder / f"{name}.json"

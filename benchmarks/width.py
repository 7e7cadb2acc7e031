"""Print the seconds that each method, task and command takes, small and large, alone and on a cluster.

Alone is the whole command, with its start-up. The cluster is a coordinator and one worker on this machine,
which already holds the base, and its time runs until the result is back. Small is two examples, or one
input, and large is 64. It needs PyYAML.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from program import GRAFT, HERE, graft, print_header, print_row

SIZES = {"small": {"steps": 2, "batch_size": 1}, "large": {"steps": 8, "batch_size": 8}}
COLUMNS = ("Small, alone", "On a cluster", "Large, alone", "On a cluster")
DECODER, ENCODER = "distilbert/distilgpt2", "google-bert/bert-base-uncased"
E2E = {"train": "data/e2e/trainset.csv", "prompt": "{mr}\n", "completion": "{ref}"}
PAIRS = {"train": "data/preference_pairs/instruction-data-with-preference.json", "prompt": "{instruction}\n"}


@contextmanager
def cluster(state: Path) -> Iterator[tuple[str, Path]]:
    """Yields the option that reaches it."""
    quiet: Any = {"stderr": subprocess.DEVNULL}
    with subprocess.Popen([GRAFT, "coordinator", "--state", state, "--with-parent"], **quiet) as coordinator:
        while not (state / "worker.json").exists() and coordinator.poll() is None:
            time.sleep(0.05)
        joining: list[str | Path] = [GRAFT, "worker", "--cluster", state / "worker.json", "--with-parent"]
        with subprocess.Popen(joining, **quiet) as worker:
            try:
                yield "--cluster", state / "admin.json"
            finally:
                worker.terminate()
                worker.wait()
                coordinator.terminate()


def jobs() -> Iterator[tuple[str, Any]]:
    """Each with its base. Those that need other adapters are left out, but for a teacher."""
    for job in yaml.safe_load((HERE / "methods.yaml").read_text())["jobs"]:
        if job["method"] == job["name"]:
            yield DECODER, job | {"data": E2E}
    for job in yaml.safe_load((HERE / "tasks.yaml").read_text())["jobs"]:
        if isinstance(job["task"], str) and job["name"] != "snli_cad":
            yield DECODER, job | {"name": job["task"], "data": job["data"] | {"eval": None}}
    yield DECODER, {"name": "dpo", "task": "dpo", "data": PAIRS}
    yield DECODER, {"name": "distill", "task": {"type": "distill", "teacher": "./large/lora"}, "data": E2E}
    yield ENCODER, {"name": "mlm", "task": "mlm", "data": {"train": E2E["train"], "text": "{ref}"}}


def write_job(folder: Path, base: str, job: Any, size: str) -> Path:
    file = folder / f"{job['name']}-{size}.json"
    file.write_text(json.dumps({"base": base, "jobs": [job | {"train": SIZES[size]}]}))
    return file


def seconds(*arguments: object) -> str:
    return f"{graft(*arguments)['seconds']:.2f}"


def time_training(folder: Path, remote: tuple[str, Path]) -> None:
    print_header("`train`, or `submit --out`", *COLUMNS)
    loaded = None
    for base, job in jobs():
        cells = []
        for size in SIZES:
            file = write_job(folder, base, job, size)
            if base != loaded:
                graft("submit", file, "--wait", *remote)
                loaded = base
            with tempfile.TemporaryDirectory(dir=folder) as out:
                cells.append(seconds("train", file, "--out", out))
            cells.append(seconds("submit", file, "--out", folder / size, *remote))
        print_row(f"`{job['name']}`", *cells)


def time_commands(folder: Path, remote: tuple[str, Path]) -> None:
    adapter = folder / "large/lora/adapter.h5"
    inputs = (HERE / "data/e2e/testset.csv").read_text().splitlines()[1:]
    rows: dict[str, list[str]] = {"`generate`, 32 tokens": [], "`eval`": []}
    graft("generate", "--adapter", adapter, "--prompt", "x", "--max-new-tokens", 1, *remote)
    for size, count in ("small", 1), ("large", 64):
        (folder / "inputs.txt").write_text("\n".join(inputs[:count]))
        data = E2E | {"eval": "data/e2e/devset.csv", "eval_limit": count}
        file = write_job(folder, DECODER, {"name": "lora", "data": data}, size)
        generate = (
            "generate",
            "--adapter",
            adapter,
            "--input",
            folder / "inputs.txt",
            "--max-new-tokens",
            32,
        )
        evaluate = ("eval", file, "--adapters", folder / "large")
        for cells, command in zip(rows.values(), (generate, evaluate), strict=True):
            cells += [seconds(*command), seconds(*command, *remote)]
    print_header("Command", *COLUMNS)
    for name, cells in rows.items():
        print_row(name, *cells)

    print_header("Command", "On `lora`", "On `full`")
    commands: dict[str, Any] = {
        "check": lambda job: ["check", folder / f"{job}-large.json"],
        "inspect": lambda job: ["inspect", folder / f"large/{job}/adapter.h5"],
        "export --format merged": lambda job: [
            *("export", folder / f"large/{job}", "--format", "merged", "--out", folder / f"merged-{job}")
        ],
        "status": lambda job: ["status", job, *remote],
        "logs": lambda job: ["logs", job, *remote],
        "collect": lambda job: ["collect", job, "--out", folder / "collected", *remote],
        "delete": lambda job: ["delete", job, *remote],
    }
    for name, arguments in commands.items():
        print_row(f"`{name}`", *(seconds(*arguments(job)) for job in ("lora", "full")))


def main() -> None:
    with tempfile.TemporaryDirectory() as name, cluster(Path(name, "state")) as remote:
        folder = Path(name)
        (folder / "data").symlink_to(HERE / "data")
        time_training(folder, remote)
        time_commands(folder, remote)


if __name__ == "__main__":
    main()

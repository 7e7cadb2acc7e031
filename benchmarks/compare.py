"""Time `graft train` and peer.py in turns on one job file. Run it with tests/interop/requirements.txt."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from program import GRAFT, HERE

# Keeping freed memory spares PyTorch its page faults, which is worth up to 1.6 times.
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "16000000000"}
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def run(*command: str | Path, env: dict[str, str]) -> tuple[Any, float]:
    """Returns what it printed, and the peak resident gigabytes of its largest process."""
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | env)
    assert child.stdout
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return json.loads(printed), usage.ru_maxrss * 1024 / 1e9


def compare(job_file: Path, turns: int) -> None:
    ratios = []
    for _ in range(turns):
        with tempfile.TemporaryDirectory() as out:
            ours = run(GRAFT, "train", job_file, "--out", out, "--json", env={})
        theirs = run(sys.executable, HERE / "peer.py", job_file, env=TUNED_ALLOCATOR)
        if ours[0]["tokens"] != theirs[0]["tokens"]:
            sys.exit(f"graft trained on {ours[0]['tokens']} tokens, and PEFT on {theirs[0]['tokens']}")
        for name, (result, gigabytes) in ("graft", ours), ("PEFT", theirs):
            speed = result["tokens"] / result["train_seconds"]
            print(f"{name}: {speed:.0f} tokens a second, {gigabytes:.2f} GB")
        ratios.append(theirs[0]["train_seconds"] / ours[0]["train_seconds"])
    print(f"graft is {statistics.median(ratios):.2f} times as fast (the median of {len(ratios)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job_file", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--each", action="store_true", help="compare each of the file's jobs by itself")
    parser.add_argument("--base", help="in place of the file's")
    parser.add_argument("--avx2", action="store_true", help="hold both to AVX2, and so to float32")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ.update(AVX2)
    spec = yaml.safe_load(arguments.job_file.read_text())
    spec["base"] = arguments.base or spec["base"]
    for jobs in [[job] for job in spec["jobs"]] if arguments.each else [spec["jobs"]]:
        print(jobs[0]["name"] if arguments.each else arguments.job_file.stem, "on", spec["base"])
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=arguments.job_file.parent) as file:
            yaml.safe_dump(spec | {"jobs": jobs}, file)
            compare(Path(file.name), arguments.turns)


if __name__ == "__main__":
    main()

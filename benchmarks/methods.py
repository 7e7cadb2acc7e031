"""Print the table of docs/methods.md, from methods.yaml. It needs PyYAML, and about 20 GB of memory.

All the jobs train at once. Jobs that share passes have no speed of their own, so each is then timed alone
for a few updates, and those few updates are timed together too: as whole commands, and as training alone.
The second leaves out the large jobs, whose loading and saving would count only beside other jobs.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import yaml
from program import HERE, graft


def timed(spec: Any, jobs: list[Any], out: Path, steps: int) -> Any:
    """Trains the jobs briefly, with no evaluation, on top of the finished adapters."""
    data = spec["defaults"]["data"]
    brief = {
        "data": data | {"train": str(HERE / data["train"]), "eval": None, "eval_limit": None},
        "train": spec["defaults"]["train"] | {"steps": steps},
    }
    file = out / "timed.json"
    file.write_text(json.dumps(spec | {"defaults": brief, "jobs": jobs}))
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        return graft("train", file, "--out", scratch)


def with_files_for_jobs(job: Any) -> Any:
    if "on_top_of" in job:
        return job | {"on_top_of": f"./{job['on_top_of']}"}
    if "adapters" in job["method"]:
        return job | {
            "method": job["method"] | {"adapters": [f"./{name}" for name in job["method"]["adapters"]]}
        }
    return job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the results; run again with it to go on")
    parser.add_argument("--timed-steps", type=int, default=6)
    arguments = parser.parse_args()
    out, file = arguments.out, HERE / "methods.yaml"
    spec = yaml.safe_load(file.read_text())
    results = graft("train", file, "--out", out)["jobs"]
    checks = graft("check", file)["jobs"]
    jobs = [with_files_for_jobs(job) for job in spec["jobs"]]

    print(
        "| Job | Trained parameters | `adapter.h5` | Tokens a second | Held-out loss |\n|---|--:|--:|--:|--:|"
    )
    small, commands_in_turn, small_in_turn = [], 0.0, 0.0
    for job, result, check in zip(jobs, results, checks, strict=True):
        alone = timed(spec, [job], out, arguments.timed_steps)
        megabytes = (out / job["name"] / "adapter.h5").stat().st_size / 1e6
        commands_in_turn += alone["seconds"]
        if check["parameters"] < 1e7:
            small.append(job)
            small_in_turn += alone["train_seconds"]
        speed = alone["tokens"] / alone["train_seconds"]
        cells = f"{check['parameters']:,} | {megabytes:,.1f} MB | {speed:,.0f} | {result['eval']['loss']:.3f}"
        print(f"| `{job['name']}` | {cells} |", flush=True)
    together = timed(spec, small, out, arguments.timed_steps)["train_seconds"]
    print(f"\nTraining {len(small)} small jobs: {together:.1f} s together, {small_in_turn:.1f} s in turn")
    together = timed(spec, jobs, out, arguments.timed_steps)["seconds"]
    print(f"Whole commands, all jobs: {together:.1f} s together, {commands_in_turn:.1f} s in turn")


if __name__ == "__main__":
    main()

"""Runs graft for the benchmarks: the one in build/, or the one that GRAFT names."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent.resolve()
GRAFT = os.environ.get("GRAFT", str(HERE.parent / "build/graft"))


def graft(*arguments: object) -> Any:
    """Returns what it printed with --json, and under "seconds" how long it took."""
    start = time.perf_counter()
    done = subprocess.run([GRAFT, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"graft {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return json.loads(done.stdout) | {"seconds": time.perf_counter() - start}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(first: str, *numbers: str) -> None:
    print()
    print_row(first, *numbers)
    print("|---|" + "--:|" * len(numbers))

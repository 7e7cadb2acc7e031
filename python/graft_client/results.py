"""Downloads into a folder of results, laid out as graft collect does it."""

import fcntl
import filecmp
import itertools
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from graft.v1.cluster_pb2 import Piece

from graft_client.errors import InputError

REPORT_START = b'<!doctype html>\n<meta name="generator" content="graft">\n'
SUMMARY_KEYS = {"jobs", "sweeps", "tokens", "train_seconds"}
STAGING_PREFIX = ".graft-collect-"

logger = logging.getLogger(__name__)


@contextmanager
def open_staging_directory(out: Path) -> Iterator[Path]:
    """Locks `out`, removes what a killed collection left there, and yields a temporary directory in it."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        descriptor = os.open(out, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        with suppress(OSError):  # NFS cannot lock a directory.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            for stale in out.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(stale)
        yield Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=out)))


def receive_files(pieces: Iterable[Piece], directory: Path) -> None:
    path = directory
    for piece in pieces:
        if piece.path:
            path = directory / piece.path
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(piece.data)


def contains_same_files(existing: Path, fresh: Path) -> bool:
    names = [path.relative_to(fresh) for path in fresh.rglob("*") if path.is_file()]
    equal_names, _, _ = filecmp.cmpfiles(existing, fresh, names, shallow=False)
    return len(equal_names) == len(names)


def copy_user_files(existing: Path, fresh: Path) -> None:
    """An export of the earlier job must not pass for the new job's, so it is not carried over."""

    def list_superseded(directory: str, names: list[str]) -> list[str]:
        counterpart = fresh / Path(directory).relative_to(existing)
        exports = ("peft", "adapters") if counterpart == fresh else ()
        return [
            name
            for name in names
            if (counterpart / name).is_file() or (name in exports and not (counterpart / name).exists())
        ]

    shutil.copytree(existing, fresh, symlinks=True, ignore=list_superseded, dirs_exist_ok=True)


def move_to_replaced(result: Path) -> None:
    candidates = (result.parent / ".replaced" / f"{result.name}-{number}" for number in itertools.count(1))
    replaced = next(path for path in candidates if not path.exists())
    replaced.parent.mkdir(exist_ok=True)
    result.rename(replaced)
    logger.warning("moved the earlier %s to %s", result, replaced)


def save_result(pieces: Iterable[Piece], place: Path) -> None:
    """An earlier result is kept under .replaced/, and files of the user's own in it are carried over."""
    replaceable = place.is_dir() and ((place / "adapter.h5").exists() or not any(place.iterdir()))
    if place.is_symlink() or (place.exists() and not replaceable):
        raise InputError(f"{place} is in the way, and is not a result. Move it, or use another folder.")
    with open_staging_directory(place.parent) as staging:
        fresh = staging / "result"
        receive_files(pieces, fresh)
        if (place / "adapter.h5").exists():
            if contains_same_files(place, fresh):
                return
            copy_user_files(place, fresh)
            move_to_replaced(place)
        fresh.rename(place)


def is_summary_or_missing(path: Path) -> bool:
    try:
        summary = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return not path.exists()
    return isinstance(summary, dict) and summary.keys() == SUMMARY_KEYS


def save_report(fetch_report: Callable[[bytes], Iterable[Piece]], out: Path) -> None:
    """`fetch_report` takes the earlier summary, which the coordinator merges into the new one."""
    summary, report = out / "summary.json", out / "report.html"
    with open_staging_directory(out) as staging:
        if not is_summary_or_missing(summary):
            logger.warning("%s is not graft's, so the summary is in graft-summary.json", summary)
            summary = out / "graft-summary.json"
        earlier_summary = summary.read_bytes() if summary.exists() else b""
        receive_files(fetch_report(earlier_summary), staging)
        has_changed = (staging / "summary.json").read_bytes() != earlier_summary
        is_generated = report.is_file() and report.read_bytes().startswith(REPORT_START)
        if not report.exists() or (is_generated and has_changed):
            (staging / report.name).replace(report)
        if has_changed:
            (staging / "summary.json").replace(summary)

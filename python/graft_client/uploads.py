"""Completes a parsed job file with the files that it names, which only this machine has."""

import functools
import glob
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from graft.v1 import client_pb2, cluster_pb2

from graft_client.bases import BaseFiles
from graft_client.connection import Connection
from graft_client.errors import GraftError, InputError
from graft_client.tables import Tables, parquet_records


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(functools.partial(file.read, 1 << 20), b"")


def hash_of(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces_of(file):
        digest.update(piece)
    return digest.hexdigest()


def hash_of_weights(base: BaseFiles, name: str) -> str:
    if sha256 := base.find_known_hash(name):
        return sha256
    with base.require_file(name).open("rb") as file:
        return hash_of(file)


class Uploads:
    def __init__(self, connection: Connection, folder: Path, tables: Tables) -> None:
        self._connection, self._folder, self._tables = connection, folder, tables
        self._hashes: dict[Path, str] = {}

    def complete(self, request: client_pb2.SubmitRequest) -> None:
        base = self._describe(request.base.name, request)
        request.tokenizer_config_hash = self._upload(io.BytesIO(base.tokenizer_settings()))
        for job in request.jobs:
            try:
                for section in job.spec.data.mixture or [job.spec.data]:
                    self._add_data(section, job)
                self._add_adapters(job, request)
            except (InputError, OSError) as error:
                job.fault = str(error)

    def _locate(self, name: str) -> Path:
        return self._tables.paths.get(name) or self._folder / Path(name).expanduser()

    def _upload(self, file: IO[bytes]) -> str:
        question = client_pb2.Hashes(hashes=[hash_of(file)])
        if self._connection.call("FindMissing", question).hashes:
            pieces = (cluster_pb2.Piece(data=piece) for piece in pieces_of(file))
            if self._connection.call("Upload", pieces, timeout=None) != question:
                raise GraftError("a file changed while it was uploaded. Submit again.")
        return str(question.hashes[0])

    def _upload_file(self, path: Path) -> str:
        if path not in self._hashes:
            with path.open("rb") as file:
                self._hashes[path] = self._upload(file)
        return self._hashes[path]

    def _describe(self, name: str, description: Any) -> BaseFiles:
        """`description` is a SubmitRequest or a BaseDescription."""
        base = BaseFiles(name, self._folder)
        description.base.name, description.base.revision = base.name, base.revision
        description.config_hash = self._upload_file(base.config)
        description.tokenizer_hash = self._upload_file(base.tokenizer)
        description.weight_hashes.extend(hash_of_weights(base, file) for file in base.list_weight_files())
        return base

    def _matches(self, name: str) -> list[str]:
        if not glob.has_magic(name) or self._locate(name).exists():
            return [name]
        if "**" in name:
            raise InputError(f"{name}: ** is not supported. List a glob for each depth.")
        if not (names := sorted(glob.glob(str(Path(name).expanduser()), root_dir=self._folder))):
            raise InputError(f"no file matches {self._locate(name)}")
        return names

    def _add_file(self, name: str, job: client_pb2.JobRequest) -> str:
        if name.lower().endswith(".parquet"):
            name = self._tables.add(name + ".jsonl", parquet_records(self._locate(name)))
        job.files[name] = self._upload_file(self._locate(name))
        return name

    def _add_data(self, section: Any, job: client_pb2.JobRequest) -> None:
        for patterns in (section.train, section.eval):
            names = [name for pattern in patterns for name in self._matches(pattern)]
            if len({self._locate(name).resolve() for name in names}) < len(names):
                raise InputError(
                    "a file is listed twice. To see it more often, give it a section and a weight."
                )
            patterns[:] = [self._add_file(name, job) for name in names]
        if section.chat_template:
            self._add_file(section.chat_template, job)
        if source := getattr(section.retrieve, "from"):
            setattr(section.retrieve, "from", self._add_file(source, job))
            section.retrieve.location = str((self._folder / Path(source).expanduser()).resolve())

    def _add_adapters(self, job: client_pb2.JobRequest, request: client_pb2.SubmitRequest) -> None:
        task = job.spec.task_options
        for name in job.adapters:
            place = self._locate(name)
            checkpoint = place / "adapter.h5" if place.is_dir() else place
            if (place / "adapter_config.json").exists() or place.suffix == ".safetensors":
                raise InputError(f"{name} is a PEFT adapter, which only graft submit can convert")
            if checkpoint.is_file() or name.endswith(".h5"):
                job.files[name] = self._upload_file(checkpoint)
            elif name == task.teacher and not task.teacher_base and ("/" in name or place.is_dir()):
                task.teacher_base = name
                task.ClearField("teacher")
        if task.teacher_base and task.teacher_base not in request.teacher_bases:
            description = client_pb2.BaseDescription()
            self._describe(task.teacher_base, description)
            request.teacher_bases[task.teacher_base].CopyFrom(description)

"""Tables that the coordinator does not read, rewritten as JSON Lines."""

import datetime
import decimal
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas
import pyarrow
import pyarrow.parquet

from graft_client.errors import InputError


def as_json_value(value: Any) -> Any:
    if isinstance(value, str | int | None):
        return value
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None  # NaN is how pandas says "missing".
    if isinstance(value, Mapping):
        return {str(key): as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_value(item) for item in value]
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal | os.PathLike):
        return str(value)
    if hasattr(value, "tolist"):
        return as_json_value(value.tolist())
    raise InputError(f"a value of type {type(value).__name__} cannot be given to a job")


def parquet_records(path: Path) -> Iterator[Any]:
    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file that can be read: {error}") from None


class Tables:
    """Keeps each table in a file in `folder`, under a name that a job can give."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: dict[int, str] = {}
        self.paths: dict[str, Path] = {}

    def add(self, name: str, records: Iterable[Any]) -> str:
        if name in self.paths:
            return name
        path = self.paths[name] = self._folder / str(len(self.paths))
        with path.open("w", encoding="ascii") as file:
            for number, record in enumerate(records, 1):
                try:
                    print(json.dumps(as_json_value(record)), file=file)
                except InputError as error:
                    raise InputError(f"{name}:{number}: {error}") from None
        return name

    def named(self, value: Any, key: str = "") -> Any:
        """A part of a job file, with names in place of its tables."""
        is_list = isinstance(value, list | tuple)
        is_table = isinstance(value, pandas.DataFrame) or hasattr(value, "column_names")
        if isinstance(value, Mapping):
            return {inner: self.named(item, str(inner).rpartition(".")[2]) for inner, item in value.items()}
        if is_table or (
            is_list and key in ("train", "eval", "from") and value and isinstance(value[0], Mapping)
        ):
            name = self._names.setdefault(id(value), f"{key}-table-{len(self._names) + 1}.jsonl")
            return self.add(name, self._records(value))
        return [self.named(item, key) for item in value] if is_list else as_json_value(value)

    @staticmethod
    def _records(table: Any) -> Iterator[Any]:
        if isinstance(table, pandas.DataFrame):
            if not table.columns.is_unique:
                raise InputError("two columns of a table have the same name")
            yield from table.to_dict("records")
        else:
            yield from table.to_pylist() if isinstance(table, pyarrow.Table) else table

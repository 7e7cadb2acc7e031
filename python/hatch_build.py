"""Compiles the coordinator's own .proto files into the wheel, as the package graft.v1."""

import tempfile
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Protos(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        out = Path(self.folder.name)
        files = [f"graft/v1/{name}.proto" for name in ("data", "job", "cluster", "client")]
        options = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        if protoc.main(["protoc", f"-I{Path(self.root).parent / 'proto'}", *options, *files]) != 0:
            raise RuntimeError("cannot compile ../proto: build the client inside graft's repository")
        (out / "graft/v1/py.typed").touch()
        build_data["force_include"][str(out / "graft")] = "graft"

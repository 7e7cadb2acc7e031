"""A base's files, in a folder or in the cache of the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

from graft_client.errors import InputError
from graft_client.hub import HubModel

CHAT_TEMPLATE_FILE = "chat_template.jinja"
CHAT_TEMPLATE_DIRECTORY = "additional_chat_templates"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None


class BaseFiles:
    def __init__(self, name: str, folder: Path) -> None:
        """`name` is a hub id, or a folder from `folder`."""
        directory = folder / Path(name).expanduser()
        self._hub: HubModel | None = None
        if directory.is_dir():
            self.name, self.revision = str(directory.resolve()), ""
        else:
            self.name, _, revision = name.partition("@")
            self._hub = HubModel(self.name, revision or None)
            self.revision = self._hub.commit
        self.config = self.require_file("config.json")
        self.tokenizer = self.require_file("tokenizer.json")

    def tokenizer_settings(self) -> bytes:
        """tokenizer_config.json, with generation_config.json and the chat template files merged into it."""
        settings = self._read_json_object("tokenizer_config.json")
        if "added_tokens_decoder" not in settings:  # As in transformers.
            settings |= self._read_json_object("special_tokens_map.json")
        settings["generation_config"] = self._read_json_object("generation_config.json")
        sources = self._read_chat_templates()
        if set(sources) == {"default"}:
            settings["chat_template"] = sources["default"]
        elif sources:
            settings["chat_template"] = [
                {"name": name, "template": sources[name]} for name in sorted(sources)
            ]
        return json.dumps(settings).encode()

    def list_weight_files(self) -> list[str]:
        if self._has_file("model.safetensors") or not self._has_file("model.safetensors.index.json"):
            return ["model.safetensors"]
        return sorted(set(self._read_json_object("model.safetensors.index.json")["weight_map"].values()))

    def find_known_hash(self, file: str) -> str | None:
        """The SHA-256 of a weight file, if the hub or its cache tells it without a download."""
        if self._hub and (sha256 := self._hub.request_sha256(file)):
            return sha256
        path = self.require_file(file)
        blob = path.readlink() if path.is_symlink() else path
        return blob.name if blob.parent.name == "blobs" and len(blob.name) == 64 else None

    def require_file(self, file: str) -> Path:
        if not self._has_file(file):
            raise InputError(f"cannot find {file} of the base {self.name}")
        return self._hub.fetch_file(file) if self._hub else Path(self.name, file)

    def _has_file(self, file: str) -> bool:
        return self._hub.has_file(file) if self._hub else Path(self.name, file).exists()

    def _read_json_object(self, file: str) -> dict[str, Any]:
        if not self._has_file(file):
            return {}
        path = self.require_file(file)
        try:
            content = json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: this is not valid JSON: {error.msg}") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} is not a JSON object")
        return content

    def _read_chat_templates(self) -> dict[str, str]:
        """By name. chat_template.jinja is named "default"."""
        if self._hub:
            files = self._hub.list_directory(CHAT_TEMPLATE_DIRECTORY, "tool_use.jinja")
        else:
            files = {
                str(path.relative_to(self.name))
                for path in Path(self.name).glob(f"{CHAT_TEMPLATE_DIRECTORY}/*")
            }
        # macOS leaves metadata in files named ._NAME.
        named = {Path(file).stem: file for file in files if file.endswith(".jinja") and "/." not in file}
        if self._has_file(CHAT_TEMPLATE_FILE):
            named.setdefault("default", CHAT_TEMPLATE_FILE)
        return {name: read_text(self.require_file(file)) for name, file in named.items()}

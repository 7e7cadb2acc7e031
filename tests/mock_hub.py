"""A loopback server that responds as the Hugging Face hub does, and injects faults."""

import contextlib
import hashlib
import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from harness import FIXTURES

MODEL_ID = "team/tiny"
COMMIT = "c0ffee" + "0" * 34
PAGE_SIZE = 8
CHAT_TEMPLATE = "{% for m in messages %}<|start|>[{{ m.role }}]{{ m.content }}<|end|>{% endfor %}"
CHAT_TEMPLATE += "{{ '<|start|>[assistant]' if add_generation_prompt }}"


def create_chat_base(directory, family="qwen3"):
    """A base with each optional file that changes how it is prompted."""
    shutil.copytree(FIXTURES / family, directory, ignore=shutil.ignore_patterns("expected.*"))
    (directory / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    (directory / "additional_chat_templates").mkdir()
    (directory / "additional_chat_templates/tool_use.jinja").write_text("{{ tools|tojson }}" + CHAT_TEMPLATE)
    (directory / "generation_config.json").write_text('{"eos_token_id": [384, 7]}')
    (directory / "special_tokens_map.json").write_text('{"eos_token": "<|end|>"}')
    return directory


def describe_file(name, content):
    entry = {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
    if name.endswith(".safetensors"):
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return entry


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        with hub.lock:
            fault = hub.choose_fault(len(hub.requests), self.command, self.path)
            hub.requests.append((self.command, self.path, self.headers["Range"]))
            self.server.tokens.add(self.headers["Authorization"])
        if isinstance(fault, float):
            time.sleep(fault)
        if isinstance(fault, int):
            status, headers, body = fault, {"Retry-After": "0"} if fault == 429 else {}, b""
        else:
            status, headers, body = self.build_response(hub, ignores_range=fault == "ignore range")
        if fault == "cut" and (self.command == "HEAD" or not body):
            return
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write({"cut": body[: len(body) // 2], "corrupt": body[::-1]}.get(fault, body))

    do_HEAD = do_GET

    def build_response(self, hub, ignores_range):
        url = urlsplit(self.path)
        if url.path == f"/api/models/{MODEL_ID}/revision/main":
            return 200, {}, json.dumps({"id": MODEL_ID, "sha": COMMIT}).encode()
        if url.path == f"/api/models/{MODEL_ID}/tree/{COMMIT}":
            return self.build_listing(hub, url) if hub.has_listing else (404, {}, b"")
        if not url.path.startswith(f"/{MODEL_ID}/resolve/"):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        name = unquote(url.path.split("/", 5)[5])
        headers = {"X-Repo-Commit": COMMIT}
        if name not in hub.files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        content = hub.files[name]
        entry = describe_file(name, content)
        if "lfs" in entry and self.server is hub.api:
            linked = {"X-Linked-Etag": f'"{entry["lfs"]["oid"]}"', "X-Linked-Size": len(content)}
            return 302, headers | linked | {"Location": hub.storage.url + self.path}, b""
        headers["ETag"] = f'"{entry["oid"]}"'
        if ignores_range or not self.headers["Range"]:
            return 200, headers, content
        offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        return 206, headers, content[offset:]

    def build_listing(self, hub, url):
        entries = [describe_file(name, content) for name, content in sorted(hub.files.items())]
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + PAGE_SIZE
        link = {"Link": f'<{hub.api.url}{url.path}?recursive=true&cursor={end}>; rel="next"'}
        return 200, link if end < len(entries) else {}, json.dumps(entries[start:end]).encode()

    def log_message(self, *_):
        pass


class MockHub:
    """Serves `directory` as MODEL_ID, with the weights behind a redirect to a second host.

    `choose_fault(request_index, method, path)` returns None, an HTTP status, a delay in seconds as a float,
    "cut", "corrupt" or "ignore range".
    """

    def __init__(self, directory, home):
        files = [path for path in directory.rglob("*") if path.is_file()]
        self.files = {str(path.relative_to(directory)): path.read_bytes() for path in files}
        self.requests, self.lock, self.has_listing = [], threading.Lock(), True
        self.choose_fault = lambda *_: None
        self.api, self.storage = self.start_server("127.0.0.1"), self.start_server("127.0.0.2")
        self.cache = home / "hub/models--team--tiny"
        self.snapshot = self.cache / "snapshots" / COMMIT
        self.env = {"HF_ENDPOINT": self.api.url, "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub")}
        self.env |= {
            "HF_TOKEN": "secret",
            "HF_HUB_OFFLINE": "",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "*",
        }
        self.env |= {
            "HF_HUB_ETAG_TIMEOUT": "10",
            "HF_HUB_DOWNLOAD_TIMEOUT": "10",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
        }

    def start_server(self, host):
        server = ThreadingHTTPServer((host, 0), Handler)
        server.hub, server.url, server.tokens = self, f"http://{host}:{server.server_port}", set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def list_weight_downloads(self):
        """Each download is a GET from both hosts."""
        return [
            (path, byte_range)
            for method, path, byte_range in self.requests
            if method == "GET" and path.endswith(".safetensors")
        ]

    def close(self):
        for server in self.api, self.storage:
            server.shutdown()
            server.server_close()

"""One TLS connection to a coordinator, whose failures are this package's exceptions."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from graft.v1.client_pb2_grpc import JobsStub

from graft_client.errors import AuthenticationError, GraftError, InputError, UnreachableError

OPTIONS = {
    "grpc.ssl_target_name_override": "graft-coordinator",  # Its certificate alone is trusted, wherever it is.
    "grpc.enable_http_proxy": 0,
    "grpc.max_receive_message_length": 64 << 20,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.keepalive_time_ms": 10_000,  # Finds a dead link under a call that has no deadline.
    "grpc.http2.max_pings_without_data": 0,
}


class Connection:
    def __init__(self, file: Path) -> None:
        try:
            settings = json.loads(file.read_bytes())
            self.address, certificate, token = (settings[key] for key in ("address", "certificate", "token"))
        except OSError as error:
            raise InputError(f"cannot read the connection file {file}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):  # Their messages could quote the token.
            raise InputError(f"{file} is not a connection file. graft token create makes one.") from None
        self.dashboard = f"{settings['dashboard']}#token={token}" if settings.get("dashboard") else None
        self._metadata = [("authorization", f"Bearer {token}")]
        credentials = grpc.ssl_channel_credentials(certificate.encode())
        self._channel = grpc.secure_channel(self.address, credentials, list(OPTIONS.items()))
        self._stub = JobsStub(self._channel)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._channel.close()

    def call(self, method: str, request: Any, timeout: float | None = 30) -> Any:
        with self._translating():
            return getattr(self._stub, method)(request, metadata=self._metadata, timeout=timeout)

    def stream(self, method: str, request: Any) -> Iterator[Any]:
        with self._translating():
            yield from getattr(self._stub, method)(request, metadata=self._metadata)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, why = error.code(), error.details()
            if code == grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(why) from None
            if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                raise AuthenticationError(why) from None
            if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise UnreachableError(f"cannot reach the coordinator at {self.address}: {why}") from None
            raise GraftError(f"the coordinator at {self.address} failed: {why}") from None

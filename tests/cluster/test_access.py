import hashlib
import json
import stat
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from harness import DATES, FIXTURES, ROOT, job, job_file, until

# The roles that may call each service. A new service fails the test until it is listed here.
ROLES = {"graft.v1.Jobs": {"user", "admin"}, "graft.v1.Admin": {"admin"}, "graft.v1.Workers": {"worker"}}
REFUSED = {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED}


def secret(path):
    return json.loads(path.read_text())["token"]


def hash_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture
def channel(cluster):
    file = json.loads(cluster.admin.read_text())
    options = [("grpc.ssl_target_name_override", "graft-coordinator"), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(
        file["address"], grpc.ssl_channel_credentials(file["certificate"].encode()), options
    ) as opened:
        yield opened


def call(channel, method, token, request=b""):
    """Every kind of call looks like a stream on the wire. Returns its status and replies."""
    metadata = [("authorization", f"Bearer {token}")] if token else []
    try:
        return grpc.StatusCode.OK, list(channel.stream_stream(method)(iter([request]), metadata=metadata))
    except grpc.RpcError as error:
        return error.code(), []


def text_field(text):
    """A message whose field 1 is `text`."""
    return bytes([10, len(text)]) + text.encode()


def test_every_rpc_refuses_a_missing_revoked_or_unfit_token(cluster, channel):
    tokens = {
        "user": cluster.add_user("ada"),
        "admin": cluster.admin,
        "worker": cluster.state / "worker.json",
    }
    tokens = {role: secret(path) for role, path in tokens.items()}
    tokens |= {"missing": None, "wrong": "0" * 64, "revoked": secret(cluster.add_user("gone"))}
    cluster.call("token", "revoke", "gone")

    database = ProtoReflectionDescriptorDatabase(channel)
    services = [name for name in database.get_services() if not name.startswith("grpc.")]
    methods = [
        method for name in services for method in DescriptorPool(database).FindServiceByName(name).methods
    ]
    assert len(methods) == sum(path.read_text().count("  rpc ") for path in (ROOT / "proto").rglob("*.proto"))
    for method in methods:
        service = method.containing_service.full_name
        for role, token in tokens.items():
            status, _ = call(channel, f"/{service}/{method.name}", token)
            assert (status in REFUSED) == (role not in ROLES[service]), (method.name, role, status)


def test_users_see_and_touch_only_their_own(cluster, channel, tmp_path):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    cluster.add_group()
    submitted = cluster.submit(job("hers"), user=ada)
    cluster.call("wait", user=ada)
    identifier = submitted["jobs"][0]["id"]

    assert cluster.call("status", user=bob)["jobs"] == []
    assert "administrator" in cluster.refusal("status", "--all-users", user=bob)
    for name in identifier, submitted["submission"], "hers":
        for command in "status", "logs", "wait", "cancel", "pause", "resume", "delete":
            assert "you have no job" in cluster.refusal(command, name, user=bob)
    for owner, expected in (ada, grpc.StatusCode.OK), (bob, grpc.StatusCode.INVALID_ARGUMENT):
        assert call(channel, "/graft.v1.Jobs/Download", secret(owner), text_field(identifier))[0] == expected
    assert cluster.call("status", "--all-users")["jobs"][0]["user"] == "ada"

    her_data = text_field(hash_of(DATES["train"]))
    assert call(channel, "/graft.v1.Jobs/FindMissing", secret(ada), her_data)[1] == [b""]
    assert call(channel, "/graft.v1.Jobs/FindMissing", secret(bob), her_data)[1] == [her_data]
    borrowing = job_file(tmp_path, job("his", init_from=identifier))
    assert "or one of your jobs" in cluster.refusal("submit", borrowing, user=bob)


def test_a_repeated_submission_queues_nothing_twice(cluster, channel):
    cluster.submit(job("uploads-the-files"))
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    hashes = {
        f"{name}_hash": hash_of(FIXTURES / f"llama/{name}.json")
        for name in ("config", "tokenizer", "tokenizer_config")
    }
    spec = job("a", data={"train": [DATES["train"]]})
    request = GetMessageClass(pool.FindMessageTypeByName("graft.v1.SubmitRequest"))(
        key="once",
        base={"fingerprint": "0" * 64, "quantization": "nf4"},
        jobs=[{"spec": spec, "files": {DATES["train"]: hash_of(DATES["train"])}}],
        **hashes,
    )
    for _ in range(2):
        assert (
            call(channel, "/graft.v1.Jobs/Submit", secret(cluster.admin), request.SerializeToString())[0]
            == grpc.StatusCode.OK
        )
    assert [entry["name"] for entry in cluster.call("status")["jobs"]] == ["uploads-the-files", "a"]


def test_no_name_in_a_request_becomes_a_path(cluster, channel):
    status, _ = call(
        channel, "/graft.v1.Jobs/FindMissing", secret(cluster.admin), text_field("../../state.sqlite")
    )
    assert status == grpc.StatusCode.INVALID_ARGUMENT
    assert "a user's name is" in cluster.refusal(
        "token", "create", "../ada", "--out", cluster.folder / "ada.json"
    )


def test_secrets_are_private_hashed_and_never_logged(cluster, channel):
    files = [cluster.admin, cluster.state / "worker.json", cluster.add_user("ada")]
    group = cluster.add_group()
    cluster.await_ranks(1)
    assert json.loads(cluster.admin.read_text())["address"].startswith("127.0.0.1:")
    assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    kept = [*cluster.state.glob("state.sqlite*"), *cluster.folder.glob("*.log")]
    for file in files:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert secret(file) not in json.dumps(cluster.call("token", "list"))
        assert not any(secret(file).encode() in path.read_bytes() for path in kept)
    cluster.call("token", "revoke", "worker")
    assert until(group.poll) == 2

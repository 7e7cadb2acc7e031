"""The live views and the files for other tools. test_dashboard.py has what needs a browser."""

import fcntl
import json
import os
import pty
import socket
import ssl
import struct
import subprocess
import termios
import urllib.parse
from pathlib import Path

import pytest
from harness import GRAFT, ONE_THREAD, Cluster, fetch, graft, job, job_file, metrics, train, until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ENDLESS = {"steps": 10**6}


def test_the_dashboard_has_the_access_rules_of_grpc(cluster):
    ada, bob = cluster.add_user("ada"), cluster.add_user("bob")
    cluster.add_group()
    done, going = (
        entry["id"] for entry in cluster.submit(job("secret"), job("b", train=ENDLESS), user=ada)["jobs"]
    )
    cluster.call("wait", done)
    calls = [(f"api/{name}?job={done}", "GET") for name in ("jobs", "curves", "download")]
    calls.append((f"api/cancel?job={going}", "POST"))
    for path, method in [*calls, ("metrics", "GET"), ("api/cluster", "GET")]:
        assert fetch(ada, path, token="wrong", method=method)[0] == 401
        assert fetch(cluster.state / "worker.json", path, method=method)[0] == 403
    assert [fetch(bob, path, method=method)[0] for path, method in calls] == 4 * [400]
    assert json.loads(fetch(bob, "api/jobs")[1])["jobs"] == []
    assert b"secret" in fetch(cluster.admin, "api/jobs")[1]
    assert [going.encode() in fetch(user, "metrics")[1] for user in (ada, bob)] == [True, False]
    assert [fetch(ada, path, method=method)[0] for path, method in calls] == 4 * [200]
    cluster.call("token", "revoke", "ada")
    assert fetch(ada, "api/jobs")[0] == 401


def test_a_request_with_a_body_is_refused_unread(cluster):
    address = urllib.parse.urlparse(json.loads(cluster.admin.read_text())["dashboard"])
    with socket.create_connection((address.hostname, address.port)) as link:
        link.sendall(b"POST /api/cancel HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 413"


def test_off_loopback_the_dashboard_speaks_only_tls(processes):
    cluster = Cluster(processes, "--dashboard", "0.0.0.0:0", "--advertise", "127.0.0.1")
    settings = json.loads(cluster.admin.read_text())
    scheme, port = settings["dashboard"].rstrip("/").split("://127.0.0.1:")
    context = ssl.create_default_context(cadata=settings["certificate"])
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", int(port))), server_hostname="graft-coordinator"
    ) as link:
        link.sendall(b"GET / HTTP/1.1\r\nHost: graft\r\n\r\n")
        assert (scheme, link.recv(15)) == ("https", b"HTTP/1.1 200 OK")


def test_a_live_curve_has_every_update_across_checkpoints_and_a_restart(cluster):
    cluster.add_group()
    spec = job(
        "a",
        data={"eval_fraction": 0.02},
        train={"steps": 900, "batch_size": 8, "checkpoint_every": 70, "eval_every": 70},
    )
    id = cluster.submit(spec)["jobs"][0]["id"]

    def curves():
        return json.loads(fetch(cluster.admin, f"api/curves?job={id}")[1])[id]

    seen = [until(lambda: len(curves()["loss"]) > 90 and curves())]
    cluster.processes.kill(cluster.coordinator)
    cluster.start_coordinator()
    seen += [curves(), until(lambda: len(curves()["loss"]) > 300 and curves())]
    updates = metrics(cluster.finish() / "a")
    for each in [*seen, curves()]:
        assert sum(each["loss"], []) == pytest.approx(
            [value for row in updates[: len(each["loss"])] for value in (row["step"], row["loss"])], rel=1e-4
        )
        assert {step for step, _ in each["eval_loss"]} >= set(range(70, len(each["loss"]), 70))


def test_watch_draws_sparklines_on_a_terminal_and_plain_lines_elsewhere(cluster):
    cluster.add_group()
    cluster.submit(job("a", train=ENDLESS))
    cluster.await_step("a", 40)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [GRAFT, "watch", "--cluster", cluster.admin]
    with (
        subprocess.Popen(command, stdout=terminal),
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as piped,
    ):
        drawn = b""
        while b"\x1b[2F" not in drawn:
            drawn += os.read(screen, 4096)
        plain = piped.stdout.readline() + piped.stdout.readline()
        cluster.call("cancel", "a")
        plain += piped.stdout.read()
    assert all(part in drawn.decode(errors="ignore") for part in ("█", "▁", " left"))
    assert all(part in plain for part in ("running", " left", "cancelled"))
    assert "\x1b" not in plain


def test_train_links_its_dashboard_with_a_token_for_nothing_else(tmp_path, processes):
    run = processes.start(
        GRAFT, "train", job_file(tmp_path, job("a", train=ENDLESS)), "--out", tmp_path / "out", *ONE_THREAD
    )
    guest = until(lambda: run.log.read_text().partition("#token=")[2].split())[0]
    admin = tmp_path / "out/.graft/admin.json"
    assert json.loads(fetch(admin, "api/jobs", token=guest)[1])["jobs"][0]["name"] == "a"
    (tmp_path / "guest.json").write_text(json.dumps(json.loads(admin.read_text()) | {"token": guest}))
    graft("status", "--cluster", tmp_path / "guest.json", status=2)


def test_tensorboard_reads_the_events_and_a_users_own_report_stays(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    train(tmp_path, job("a", data={"eval_fraction": 0.1}, train={"eval_every": 4}))
    board = EventAccumulator(str(tmp_path / "out/a")).Reload()
    updates = metrics(tmp_path / "out/a")
    for tag, key in {"train/loss": "loss", "train/grad_norm": "grad_norm", "eval/loss": "eval_loss"}.items():
        expected = {update["step"]: update[key] for update in updates if key in update}
        assert {event.step: event.value for event in board.Scalars(tag)} == pytest.approx(expected)
    assert (tmp_path / "out/report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        ("wa", "watch wait"),
        ("token re", "revoke"),
        ("collect --b", "--best"),
        ("train --device c", "cpu cuda"),
        ("train --out ''", ""),
    ],
)
def test_bash_completes_commands_options_and_choices(words, offers):
    script = f"""source <(graft completion bash); COMP_WORDS=(graft {words})
                 COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _graft graft; echo "${{COMPREPLY[@]}}" """
    path = f"{Path(GRAFT).parent}:{os.environ['PATH']}"
    assert subprocess.check_output(["bash", "-c", script], env={"PATH": path}, text=True).strip() == offers


def test_every_commands_help_has_an_example():
    commands = graft("completion", "bash", "--after", "").stdout.split()
    assert len(commands) > 20
    for command in [*commands, "token create", "token list", "token revoke"]:
        assert f"Example:\n  graft {command}" in graft(*command.split(), "--help").stdout

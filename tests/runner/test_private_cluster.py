"""The manual's own recipes, on loopback."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

import cardioform as cf
from cardioform.runner.cluster import connect, start_scheduler

distributed = pytest.importorskip("distributed")
MANUAL = (Path(__file__).parents[2] / "docs/clusters.md").read_text("utf-8")
RECIPES = dict(zip(("one machine", "slurm"), re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL), strict=True))
COMMANDS = {"cardioform": f'exec "{sys.executable}" -m cardioform "$@"', "srun": 'shift; exec "$@"'}
COMMANDS["hostname"] = "echo 127.0.0.1"


@pytest.fixture(params=RECIPES)
def recipe(request, tmp_path, until):
    """The script's shell, once its commands are done and while its cluster still runs, and the cluster's folder."""
    cf.write_example_scans(tmp_path / "scans", count=1)
    (commands := tmp_path / "cardioform/bin").mkdir(parents=True)
    for name, line in COMMANDS.items():
        (commands / name).write_text(f"#!/bin/sh\n{line}\n")
        (commands / name).chmod(0o700)
    (commands / "activate").touch()
    script = "set -e\n" + RECIPES[request.param].replace("/shared", str(tmp_path)) + 'echo "$cluster" > done; read\n'
    settings = {"PATH": f"{commands}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "1", "TMPDIR": str(tmp_path)}
    settings["PYTHONSAFEPATH"] = "1"
    shell = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=os.environ | settings, stdin=subprocess.PIPE)
    try:
        done = tmp_path / "done"
        until(lambda: shell.poll() is not None or (done.exists() and done.read_text()), seconds=180)
        folder = Path(done.read_text().strip())
        yield psutil.Process(shell.pid), folder
        shell.communicate(b"\n", timeout=120)
        assert not folder.exists(), "the credentials end with the run"
    finally:
        for process in [*psutil.Process(shell.pid).children(True), shell] if shell.poll() is None else ():
            process.kill()
        shell.wait()


def listening(shell):
    for process in shell.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            yield from (each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN)


def test_a_recipe_does_its_work_and_lets_no_one_else_in(recipe, tmp_path, monkeypatch):
    shell, folder = recipe
    assert cf.read_cohort(tmp_path / "study").subjects == ["synthetic01"]
    assert (folder.stat().st_mode & 0o777, (folder / "credentials.pem").stat().st_mode & 0o777) == (0o700, 0o600)
    sockets = set(listening(shell))
    assert {socket.ip for socket in sockets} == {"127.0.0.1"}

    address = json.loads((folder / "scheduler.json").read_text())["address"]
    with connect(str(folder)) as client:
        ((worker, about),) = client.scheduler_info()["workers"].items()
    encrypted = [address, worker, about["nanny"]]
    assert all(each.startswith("tls://") for each in encrypted)
    others = {socket.port for socket in sockets} - {int(each.rpartition(":")[2]) for each in encrypted}
    assert len(others) == 2
    for port in others:
        for page in ("/health", "/metrics", "/json/identity.json"):
            server = HTTPConnection("127.0.0.1", port, timeout=30)
            server.request("GET", page)
            assert server.getresponse().status == 404

    monkeypatch.setattr("cardioform.runner.cluster._CONNECT_S", 2)
    for stranger in (address, address.replace("tls:", "tcp:")):
        with pytest.raises(cf.CardioformError, match="the cluster's folder"):
            connect(stranger)
    # This one trusts the scheduler, so that only the scheduler can be what refuses.
    own = distributed.Security.temporary()
    own.tls_ca_file = str(folder / "credentials.pem")
    with pytest.raises((OSError, RuntimeError)):
        distributed.Client(address, timeout=2, security=own, set_as_default=False)


def test_credentials_never_join_other_files(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(cf.CardioformError, match="not empty"):
        start_scheduler(tmp_path)

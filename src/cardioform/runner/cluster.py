"""A private Dask cluster. A folder that only its owner can read holds its TLS credentials and its address."""

import json
import logging
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from cardioform.errors import CardioformError

log = logging.getLogger(__name__)


_CREDENTIALS, _ADDRESS = "credentials.pem", "scheduler.json"
_CONNECT_S = 20
_START_S = 120
"""How long the others wait for a scheduler to start, and a worker for one that has gone."""


def start_scheduler(folder: Path, host: str = "127.0.0.1") -> NoReturn:
    """Make new credentials in `folder`, and become a scheduler on a free port of `host`."""
    distributed = _distributed("cryptography")
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise CardioformError(f"{folder} is not empty. Give each cluster a new folder, as from `mktemp -d`.")
    folder.chmod(0o700)
    made = distributed.Security.temporary()
    (folder / _CREDENTIALS).touch(0o600, exist_ok=False)
    (folder / _CREDENTIALS).write_text(made.tls_ca_file + made.tls_scheduler_key)
    _become("scheduler", folder, host, "--port", "0", "--scheduler-file", str(folder / _ADDRESS))


def start_worker(folder: Path, threads: int | None = None) -> NoReturn:
    """Become a worker of the cluster in `folder`, which listens only on the interface that leads to its scheduler."""
    comm, address = _distributed().comm, _address(folder)
    _, host = comm.parse_address(comm.get_local_address_for(address))
    _become("worker", folder, host, address, "--nthreads", str(threads or 0), "--death-timeout", str(_START_S))


def connect(scheduler: str) -> Any:
    """A Dask client of the cluster with this folder, or else of a scheduler at this address."""
    distributed, folder = _distributed(), Path(scheduler)
    address, security = scheduler, None
    if folder.is_dir() or ":" not in folder.name:
        address, pem = _address(folder), str(folder / _CREDENTIALS)
        security = distributed.Security(True, tls_ca_file=pem, tls_client_cert=pem)
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise CardioformError(
            f"No Dask scheduler answers at {address}. Check that it runs, and give --scheduler the cluster's folder."
        ) from error
    if client.scheduler.address.startswith("tcp:"):
        log.warning("This cluster has no TLS, so whoever reaches it can run code as you. Use `cardioform cluster`.")
    return client


def _distributed(*also_needed: str) -> ModuleType:
    for package in ("distributed", *also_needed):
        if find_spec(package) is None:
            raise CardioformError(f'A cluster needs {package}. In the checkout, run: pip install ".[cluster]"')
    return import_module("distributed")


def _address(folder: Path) -> str:
    end = time.monotonic() + _START_S
    while time.monotonic() < end:
        with suppress(FileNotFoundError, ValueError):
            return json.loads((folder / _ADDRESS).read_bytes())["address"]
        time.sleep(0.2)
    raise CardioformError(f"No scheduler has started in {folder}. Run `cardioform cluster scheduler` on that folder.")


def _become(role: str, folder: Path, host: str, *arguments: str) -> NoReturn:
    pem = str(folder.absolute() / _CREDENTIALS)
    options = ["--host", host, "--protocol", "tls", "--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem]
    # Even with no dashboard, Dask opens an HTTP port without TLS. Here it is on loopback, and serves nothing.
    options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    settings = {
        "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_TEMPORARY_DIRECTORY": str(folder.absolute()),  # A worker imports code from there.
    }
    os.execve(sys.executable, [sys.executable, "-m", "dask", role, *arguments, *options], os.environ | settings)

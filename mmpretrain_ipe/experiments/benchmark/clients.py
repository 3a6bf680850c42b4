"""Clients of the server, for a process of their own that loads no torch."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import urllib3

CLIENTS = 8


def post(pool: urllib3.PoolManager, url: str, **content: Any) -> Any:
    """Send a request that must succeed, and give its JSON."""
    response = pool.request("POST", url, **content)
    if response.status != 200:
        raise RuntimeError(f"{url} answered {response.status}: {response.data[:200]!r}")
    return response.json()


def time_clients(url: str, files: Sequence[str], each: int, preferences: Sequence[str]) -> float:
    """Images a second, if each client sends ``each`` files as soon as it has its last answer."""
    pool = urllib3.PoolManager(maxsize=CLIENTS)

    def send(number: int) -> None:
        paths = map(Path, files[number * each : (number + 1) * each])
        fields: list[Any] = [("images", (path.name, path.read_bytes())) for path in paths]
        fields.append(("preference", preferences[number % len(preferences)]))
        post(pool, f"{url}predict", fields=fields)

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(send, range(len(files) // each)))
    return len(files) / (time.perf_counter() - start)

"""Spread the per-file work and the probes over a Dask cluster."""

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from preflight.environment.gather import ProbeOptions
from preflight.model.environment import Cluster, Environment, Node
from preflight.model.errors import UsageError, describe
from preflight.model.text import encodable
from preflight.model.version import __version__
from preflight.processes.workers import Event
from preflight.reading import node
from preflight.reading.listing import stamp
from preflight.reading.reader import ReadOptions

_CONNECT_SECONDS = 10
_BATCH_FILES, _BATCH_BYTES = 64, 64 << 20
_MOST_ATTEMPTS = 3
_BATCHES_A_THREAD = 3
_LOOK_SECONDS = 2


class DaskPool:
    """Stands in for local workers. What no node can read, since none is left or sees the data, is read here."""

    def __init__(self, options: ReadOptions, root: Path, names: Sequence[str]) -> None:
        sample = names[:: max(1, len(names) // 4)]
        landmarks = tuple((name, found[0]) for name in sample if (found := stamp(root / name)))
        self._job = node.Job(os.urandom(8).hex(), str(root), landmarks, options.stall_seconds)
        self._options = options
        self._views: dict[str, node.NodeView] = {}
        self._worker_names: dict[str, str] = {}

    def __enter__(self) -> "DaskPool":
        self._client = _connect(self._options.scheduler or "")
        try:
            self._await_workers()
            self._seeing()
        except BaseException:
            self._client.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the scheduler may be what failed
            self._client.run(node.release, self._job.token, on_error="ignore", callback_timeout=1)
        with suppress(Exception):
            self._client.close(timeout=1)

    def events(self, task: str, payloads: Sequence[Any], weights: Sequence[int]) -> Iterator[Event]:
        waiting = deque((batch, 0) for batch in _batches(weights))
        running: dict[Any, tuple[range, int]] = {}
        left_over: list[int] = []
        seeing, looked = self._seeing(), time.monotonic()
        while (waiting or running) and seeing:
            while waiting and len(running) < _BATCHES_A_THREAD * sum(seeing.values()):
                batch, _ = entry = waiting.popleft()
                encoded = msgspec.msgpack.encode([payloads[index] for index in batch])
                placed = {"workers": list(seeing), "allow_other_workers": True, "pure": False}
                running[self._client.submit(node.read_batch, self._job, task, encoded, **placed)] = entry
            time.sleep(0.02)
            for future in [future for future in running if future.done()]:
                batch, attempts = running.pop(future)
                if results := _result(future):
                    yield from zip(batch, results, strict=True)
                elif attempts < _MOST_ATTEMPTS:
                    waiting.append((batch, attempts + 1))
                else:
                    left_over += batch
            if time.monotonic() - looked > _LOOK_SECONDS:
                seeing, looked = self._seeing(), time.monotonic()
        left_over += [index for batch, _ in (*waiting, *running.values()) for index in batch]
        with self._options.local_workers() as workers:
            local = workers.events(task, [payloads[i] for i in left_over], [weights[i] for i in left_over])
            yield from ((left_over[index], outcome) for index, outcome in local)

    def start_probes(self, options: ProbeOptions, hdf5_files: Sequence[Path]) -> dict[str, Any]:
        arguments = (self._job, options, options.python == sys.executable, list(map(str, hdf5_files)))
        return {
            name: self._client.submit(node.probe, *arguments, workers=addresses, pure=False, priority=1)
            for name, addresses in self._nodes().items()
        }

    def facts(self, probes: Mapping[str, Any]) -> dict[str, object]:
        """Wait for the probes. With none, and the data in sight of all, the report is that of a local scan."""
        nodes = []
        for name, addresses in self._nodes().items():
            environment, failure = self._environment(probes[name], addresses) if name in probes else (None, None)
            environment = environment and msgspec.structs.replace(environment, host=name)
            blind = self._views[addresses[0]].blind
            nodes.append(Node(name=name, blind=blind and encodable(blind), environment=environment, failure=failure))
        if not probes and not any(found.blind for found in nodes):
            return {}
        environments = {f"environment:{found.name}": found.environment for found in nodes if found.environment}
        return {"cluster": Cluster(tuple(nodes)), **environments}

    def _environment(self, future: Any, addresses: Sequence[str]) -> tuple[Environment | None, str | None]:
        while not future.done():
            if not self._workers().keys() & addresses:
                return None, "its worker was lost"
            time.sleep(0.2)
        try:
            return msgspec.msgpack.decode(future.result(), type=Environment), None
        except Exception as error:
            return None, encodable(describe(error))

    def _nodes(self) -> dict[str, list[str]]:
        """The addresses of each node's Dask workers. A node is named for its host, unless that holds several."""
        groups: dict[tuple[str, object], list[str]] = {}
        for address, view in self._views.items():
            groups.setdefault((view.host, view.setting), []).append(address)
        hosts = [host for host, _ in groups]
        named = {
            host if hosts.count(host) == 1 else f"{host} (worker {self._worker_names[addresses[0]]})": addresses
            for (host, _), addresses in groups.items()
        }
        return dict(sorted(named.items()))

    def _workers(self) -> dict[str, dict[str, Any]]:
        try:
            try:
                workers: dict[str, dict[str, Any]] = self._client.scheduler_info(n_workers=-1)["workers"]
            except TypeError:  # before Dask began to cut the list short
                workers = self._client.scheduler_info()["workers"]
        except (OSError, KeyError, AttributeError):  # the scheduler is gone
            return {}
        return workers if self._client.status == "running" else {}

    def _await_workers(self) -> None:
        deadline = time.monotonic() + self._options.stall_seconds
        while not self._workers():
            if time.monotonic() > deadline:
                waited = f"{self._options.stall_seconds:g} s"
                raise UsageError(f"no worker joined {self._options.scheduler} in {waited}; --timeout waits longer")
            time.sleep(0.2)

    def _seeing(self) -> dict[str, int]:
        """The number of threads of each live Dask worker that sees the data."""
        workers = self._workers()
        for address in sorted(workers.keys() - self._views.keys()):
            name = self._worker_names[address] = str(workers[address].get("name", address))
            try:
                view = self._client.run(node.look, self._job, workers=[address]).get(address)
            except ImportError as error:
                raise UsageError(f"the worker {name} needs medpreflight {__version__}: {describe(error)}") from None
            except OSError:  # lost meanwhile
                continue
            if view and view.version != __version__:
                raise UsageError(f"the worker {name} has medpreflight {view.version}, not {__version__}")
            if view:
                self._views[address] = view
        known = (address for address in workers if address in self._views)
        return {address: workers[address]["nthreads"] for address in known if not self._views[address].blind}


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: install medpreflight with the extra [dask]") from None
    for name in ("distributed", "tornado"):  # they log tracebacks for what is handled here
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise UsageError(f"cannot reach the scheduler {address}: {describe(error)}") from None


def _batches(weights: Sequence[int]) -> Iterator[range]:
    most = min(_BATCH_FILES, 1 + len(weights) // 32)
    start = load = 0
    for index, weight in enumerate(weights, 1):
        load += weight
        if index - start >= most or load >= _BATCH_BYTES or index == len(weights):
            yield range(start, index)
            start, load = index, 0


def _result(future: Any) -> Any:
    """None where the batch was lost, whichever of Dask's many ways took it."""
    try:
        return future.result(timeout=60) if future.status == "finished" else None
    except Exception:
        return None

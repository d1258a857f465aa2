"""The table of keys through which the ranks of libcollate.distributed meet: PyTorch's store."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from . import _native

_LONGEST_PAUSE = 0.2  # between two looks at a key; the library's is the same
_numbers = itertools.count()
# Kept until the process ends, or a quick rank could reach the last group's server as it closes.
_servers: dict[tuple[str, int], Any] = {}


def _pauses(timeout: float) -> Iterator[None]:
    """Yields until the time is up, ever more slowly."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < timeout:
        yield
        time.sleep(min(0.002 + waited / 32, _LONGEST_PAUSE))
    yield


def _listen(address: str, port: int, is_one_node: bool) -> socket.socket:
    """On the master's address alone, where PyTorch by itself would take every address."""
    try:
        family, _, _, _, place = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
        # Debian gives a host's own name 127.0.1.1, which is not where other nodes will call.
        is_name = address not in (place[0], "localhost")
        if is_name and not is_one_node and ipaddress.ip_address(place[0]).is_loopback:
            family, place = socket.AF_INET, ("", port)
        return socket.create_server(place, family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        raise RuntimeError(
            f"rank 0 on {socket.gethostname()} cannot listen on {address} port {port}: {error}. "
            "MASTER_ADDR must be this host, and MASTER_PORT a free port."
        ) from None


def _await_server(address: str, port: int, timeout: float) -> None:
    """PyTorch's own wait overruns its timeout, and does not heed Ctrl-C."""
    cause = None
    for _ in _pauses(timeout):
        try:
            return socket.create_connection((address, port), min(timeout, 5)).close()
        except OSError as error:
            cause = error
    raise RuntimeError(
        f"start-up timed out: rank 0 never came to {address} port {port} ({cause}). "
        "Look at its output, and check master_addr."
    )


def _exported_port() -> int | None:
    text = os.environ.get("MASTER_PORT")
    if text and not (text.isdecimal() and 0 < int(text) < 65536):
        raise ValueError(f'the variable MASTER_PORT is "{text}", not a port')
    return int(text) if text else None


class Store:
    """One group's keys. They name the attempt once the ranks have met, as torchrun keeps them."""

    def __init__(self, member: dict[str, Any], is_port_given: bool, timeout: float) -> None:
        import torch.distributed

        self._dist: Any = torch.distributed
        self._timeout = timeout
        self._is_served_here = False
        if self._dist.is_initialized():
            shared = self._dist.distributed_c10d._get_default_store()
        elif member["world_size"] == 1:
            shared = self._dist.HashStore()
        else:
            shared = self._connect(member, is_port_given)
        self._shared, self._number = shared, next(_numbers)
        self._name_keys(member["job"])

    def _name_keys(self, job: str) -> None:
        self.keys = self._dist.PrefixStore(f"libcollate/{job}/{self._number}", self._shared)

    def _connect(self, member: dict[str, Any], is_port_given: bool) -> Any:
        address, exported = member["master_addr"], _exported_port()
        if not address:
            raise ValueError(
                "the ranks do not know where to meet. Set MASTER_ADDR, or the option "
                "master_addr, to rank 0's host."
            )
        port = exported if exported and not is_port_given else member["master_port"]
        is_torchruns = port == exported and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        timeout = timedelta(seconds=self._timeout)
        if member["rank"] != 0 or is_torchruns:
            _await_server(address, port, self._timeout)
            return self._dist.TCPStore(address, port, timeout=timeout)
        self._is_served_here = True
        if (address, port) not in _servers:
            listener = _listen(address, port, member["node_count"] == 1).detach()
            _servers[address, port] = self._dist.TCPStore(
                address, port, None, True, timeout, False, master_listen_fd=listener
            )
        return _servers[address, port]

    def _find(self, key: str) -> bytes | None:
        return bytes(self.keys.get(key)) if self.keys.check([key]) else None

    def open_group(self, options: _native._Handle) -> _native._Handle:
        """The library's rendezvous: it takes the device, and names the ranks that never came."""
        try:
            group = _native.group_open(options, self.keys.set, self._find)
        except self._dist.DistError as error:
            raise RuntimeError(f"rank 0, or its launcher, left during start-up: {error}") from None
        except RuntimeError:
            if self._is_served_here:  # the others have yet to read why
                time.sleep(5 * _LONGEST_PAUSE)
            raise
        self._name_keys(_native.group_place(group)["job"])
        return group

    @contextlib.contextmanager
    def showing_life(self, name: str) -> Iterator[None]:
        """Keeps await_end(name) waiting on the other ranks while the block runs."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(min(self._timeout / 4, 1)):
                self.keys.add(f"{name}/beats", 1)

        thread = threading.Thread(target=beat, name="libcollate-beat", daemon=True)
        self.keys.add(f"{name}/beats", 1)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self.keys.set(f"{name}/ended", "")

    def await_end(self, name: str) -> None:
        seen, seen_at = 0, time.monotonic()
        try:
            for _ in _pauses(math.inf):
                if self.keys.check([f"{name}/ended"]):
                    return
                if (beats := self.keys.add(f"{name}/beats", 0)) != seen:
                    seen, seen_at = beats, time.monotonic()
                elif time.monotonic() - seen_at > self._timeout:
                    raise RuntimeError(
                        f"rank 0 has shown no sign of life for {self._timeout:g} s. It has died, "
                        "hangs or did not call run_once."
                    )
        except self._dist.DistError as error:
            raise RuntimeError(f"rank 0, or its launcher, left during run_once: {error}") from None

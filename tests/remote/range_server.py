"""A file server on 127.0.0.1 that takes ranges, with delays, faults and TLS on request."""

import asyncio
import contextlib
import os
import re
import socket
import struct
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote


@dataclass
class Request:
    path: str
    headers: dict
    first: int
    last: int

    @property
    def is_for_a_shard(self):
        return "/shard-" in self.path


@dataclass
class Answer:
    status: int
    body: str = ""
    headers: tuple = ()


def s3_error(status, code, *headers):
    return Answer(status, f"<Error><Code>{code}</Code></Error>", headers)


PASSING_FAULTS = [Answer(500), "reset", s3_error(503, "SlowDown"), "short", Answer(429)]


class RangeServer:
    """`fault` takes a Request and gives None, an Answer, or one of "reset", "short", "silent",
    "garbled" and "whole"."""

    def __init__(self, folder, tls=None):
        self.folder, self.delay, self.fault = Path(folder), 0.0, lambda request: None
        self.requests, self.sent_bytes, self.most_waiting, self._waiting = [], 0, 0, 0
        self._loop = asyncio.new_event_loop()
        start = asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls, backlog=4096)
        self._server = self._loop.run_until_complete(start)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def forget(self):
        self.requests, self.sent_bytes, self.most_waiting = [], 0, 0

    def fail_every(self, count, faults=PASSING_FAULTS):
        def fault(request):
            turn, rest = divmod(len(self.requests), count)
            return None if rest else faults[turn % len(faults)]

        self.fault = fault

    @property
    def shard_requests(self):
        return [request for request in self.requests if request.is_for_a_shard]

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError, EOFError, RuntimeError, asyncio.CancelledError):
            while await self._answer(await reader.readuntil(b"\r\n\r\n"), reader, writer):
                pass
        writer.close()

    async def _answer(self, head, reader, writer):
        start, *lines = head.decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        path = start.split()[1].partition("?")[0]
        bounds = re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("range", ""))
        first, last = map(int, bounds.groups()) if bounds else (0, sys.maxsize)
        request = Request(unquote(path), headers, first, last)
        self.requests.append(request)
        fault = self.fault(request)
        if self.delay:
            self._waiting += 1
            self.most_waiting = max(self.most_waiting, self._waiting)
            await asyncio.sleep(self.delay)
            self._waiting -= 1
        if isinstance(fault, Answer):
            return self._send(writer, fault)
        if fault == "silent":
            return await reader.read()
        if fault == "reset":
            at_once = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
            return writer.transport.abort()
        try:
            with (self.folder / request.path.lstrip("/")).open("rb", buffering=0) as file:
                return await self._send_file(writer, file, request, fault if bounds else "whole")
        except FileNotFoundError:
            return self._send(writer, s3_error(404, "NoSuchKey"))

    async def _send_file(self, writer, file, request, fault):
        size = os.fstat(file.fileno()).st_size
        first, last = (0, size - 1) if fault == "whole" else (request.first, request.last)
        if first >= size:
            return self._send(writer, Answer(416, headers=(f"Content-Range: bytes */{size}",)))
        last = min(last, size - 1)
        count = last + 1 - first
        if fault == "whole":
            writer.write(self._head(200, count, ()))
        else:
            writer.write(self._head(206, count, (f"Content-Range: bytes {first}-{last}/{size}",)))
        count = (count + 1) // 2 if fault == "short" else count
        self.sent_bytes += count
        if fault == "garbled":
            writer.write(b"?" * count)
        else:
            await self._loop.sendfile(writer.transport, file, first, count)
        return fault != "short"

    def _head(self, status, length, headers):
        lines = [f"HTTP/1.1 {status} -", f"Content-Length: {length}", *headers, "", ""]
        return "\r\n".join(lines).encode()

    def _send(self, writer, answer):
        body = answer.body.encode()
        writer.write(self._head(answer.status, len(body), answer.headers) + body)
        return True

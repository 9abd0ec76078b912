"""Usage: viewers.py ADDRESS COUNT

So many viewers of the live page, each asking for all that the page asks for, and at its pace. They
watch until a line comes on standard input.
"""

import contextlib
import http.client
import json
import sys
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

FIGURES = ("/api/status", "/api/timing", "/api/trace")
FIGURES_PERIOD_S = 0.5

Reply = tuple[str, bytes]  # a path and its body


def get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status not in (200, 204):
        raise RuntimeError(f"{path}: {reply.status} {body!r}")
    return body


def connect(address: str) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=30))


def figures(address: str, done: threading.Event) -> Iterator[Reply]:
    with connect(address) as connection:
        yield from ((path, get(connection, path)) for path in ("/api/stages", "/api/access"))
        while not done.wait(FIGURES_PERIOD_S):
            yield from ((path, get(connection, path)) for path in FIGURES)


def previews(address: str, done: threading.Event) -> Iterator[Reply]:
    """Only their start is unpacked: a real viewer does that on a machine of its own."""
    number = 0
    with connect(address) as connection:
        while not done.is_set():
            if body := get(connection, f"/api/preview?after={number}"):
                start = zlib.decompressobj(wbits=31).decompress(body, 1 << 14)
                number = json.loads(start.partition(b"\0")[0])["number"]
                yield "/api/preview", body


def count(replies: Iterator[Reply]) -> int:
    return sum(1 for _ in replies)


def watch(address: str, viewers: int) -> dict[str, list[int]]:
    done = threading.Event()
    with ThreadPoolExecutor(2 * viewers + 1) as pool:
        counts = {
            kind.__name__: [pool.submit(count, kind(address, done)) for _ in range(viewers)]
            for kind in (figures, previews)
        }
        print("ready", flush=True)
        sys.stdin.readline()
        done.set()
    return {name: [each.result() for each in futures] for name, futures in counts.items()}


if __name__ == "__main__":
    print(json.dumps(watch(sys.argv[1], int(sys.argv[2]))))

"""The part of tools/screenshot that follows the build."""

import gzip
import json
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import cv2

from bench import viewers
from fluorod import Sender
from harness import Daemon, find_program, wait_until

HTTP = ("--http", "127.0.0.1:0")
PANEL = ("--size", "2048x2048", "--dose", "1200", "--gain-spread", "0.08")
STILL = ("--motion", "0", "--wire-speed", "0")  # since a few frames take turns
CELLS = 8
SECONDS = 12
PREVIEW = "/api/preview"


def feed(daemon: Daemon, files: list[Path], done: threading.Event) -> None:
    """Fills each of the ring's cells once, since a core copies more slowly than the link does."""
    frames = [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in files]
    filled: set[int] = set()
    with Sender(f"{daemon.ring},queue={CELLS}") as sender:
        for number in range(sys.maxsize):
            assert frames[0] is not None
            cell = sender.acquire(frames[0].shape, frames[0].dtype)
            if cell.ctypes.data not in filled:
                cell[:] = frames[len(filled) % len(frames)]
                filled.add(cell.ctypes.data)
            sender.send(cell, number, series="simulated chest")
            if done.is_set():
                break


def watch(daemon: Daemon, files: list[Path]) -> list[viewers.Reply]:
    address = daemon.control.request("page")["address"]
    seen, fed = threading.Event(), threading.Event()
    with ThreadPoolExecutor(3) as pool:
        feeder = pool.submit(feed, daemon, files, fed)
        try:
            wait_until(lambda: feeder.done() or daemon.counts()["processed"] > 4 * CELLS)
            kinds = (viewers.figures, viewers.previews)
            replies = pool.map(lambda kind: list(kind(address, seen)), kinds)
            time.sleep(SECONDS)
            seen.set()
            figures, previews = replies
        finally:
            seen.set()
            fed.set()
        feeder.result()
    # The plots need what every preview says, but only the last one's samples are seen.
    heads = [(path, gzip.decompress(body).partition(b"\0")[0]) for path, body in previews[:-1]]
    return [*figures, *heads, (PREVIEW, gzip.decompress(previews[-1][1]))]


def record(file: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        writing = ["--write-references", name, "--write-frames", name, "--frames", str(CELLS)]
        subprocess.run([find_program("fluorod-sim"), *PANEL, *STILL, *writing], check=True)
        flags = ["--dark", folder / "dark.tif", "--flat", folder / "flat.tif", "--chain", "fluoro"]
        flags += ["--defects", folder / "defects.txt", *HTTP]
        with Daemon(*flags, backend="auto", outputs=["ipc,pub"], ring=True) as daemon:
            replies = watch(daemon, sorted(folder.glob("raw_*.tif")))
            timing = daemon.control.timing()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (path, body) in enumerate(replies):
            archive.writestr(f"{number}{path}", body)
    print(f"{file}: {timing['frames_per_s']} frames/s, with an overlap of {timing['overlap']}")


def show(file: Path, picture: Path) -> None:
    from playwright.sync_api import Route  # which `record` must do without

    from harness.browser import chromium

    replies: dict[str, deque[bytes]] = defaultdict(deque)
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            replies[name[name.index("/") :]].append(archive.read(name))
    heads = deque(each.partition(b"\0")[0] for each in replies[PREVIEW])
    samples = replies[PREVIEW][-1].partition(b"\0")[2]
    waiting: list[Route] = []  # for a preview
    now_s = 0.0

    def answer(route: Route) -> None:
        """The last figures are given again and again. Previews keep in step with them."""
        nonlocal now_s
        path = urlsplit(route.request.url).path
        if path == PREVIEW:
            waiting.append(route)
        else:
            body = replies[path].popleft() if len(replies[path]) > 1 else replies[path][0]
            now_s = json.loads(body).get("uptime_s", now_s)
            route.fulfill(body=body)
        if waiting and heads and json.loads(heads[0])["uptime_s"] < now_s + 1:
            waiting.pop().fulfill(body=heads.popleft() + b"\0" + samples)

    with Daemon(*HTTP) as daemon, chromium() as browser:
        page = browser.new_page(viewport={"width": 1680, "height": 1000})
        page.route("**/api/**", answer)
        page.goto(daemon.control.request("page")["url"])
        while heads or len(replies["/api/status"]) > 1:
            page.wait_for_event("request")
        page.get_by_text("denoise", exact=True).click()
        page.wait_for_timeout(1000)
        page.screenshot(path=picture)


if __name__ == "__main__":
    if sys.argv[1] == "record":
        record(Path(sys.argv[2]))
    else:
        show(Path(sys.argv[2]), Path(sys.argv[3]))

"""It takes 20 s, and so stands apart from the tests that the sanitizers repeat."""

import socket
import time
from pathlib import Path

from e2e.rig import Rig, meanwhile, noise, start_daemon
from e2e.web import HTTP, Web
from harness import wait_until


def test_a_peer_that_takes_no_reply_is_cut_off_after_20_s(rng):
    with start_daemon(*HTTP) as daemon, Rig(daemon) as rig, socket.socket() as peer:
        web = Web(daemon)
        with meanwhile(wait_until, web.preview) as first:
            while not first.done():
                rig.through(noise(rng, (640, 640)))

        def is_established():
            ends = [f"0100007F:{port:04X}" for port in (web.place[1], peer.getsockname()[1])]
            rows = (row.split() for row in Path("/proc/net/tcp").read_text().splitlines())
            time.sleep(0.1)
            return any(row[1:4] == [*ends, "01"] for row in rows)

        began = time.monotonic()
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        peer.connect(web.place)
        # Far more than the kernel holds for it.
        peer.sendall(b"GET /api/preview HTTP/1.1\r\nHost: localhost\r\n\r\n" * 30)
        wait_until(is_established)
        time.sleep(15)
        assert web.json("/api/status")["ok"]
        wait_until(lambda: not is_established())
        assert time.monotonic() - began > 20

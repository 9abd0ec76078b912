"""A daemon's HTTP server, without a browser."""

import gzip
import http.client
import json
import math
import socket
from urllib.parse import urlsplit

import numpy as np

from harness.daemon import PATIENCE_S

HTTP = ("--http", "127.0.0.1:0")


class Web:
    def __init__(self, daemon):
        page = daemon.control.request("page")
        self.daemon, self.url, self.token = daemon, page["url"], page["token"]
        self.host = urlsplit(page["address"]).netloc
        self.place = ("127.0.0.1", urlsplit(page["address"]).port)

    def ask(self, path, body=None, method=None, **headers):
        """Returns the reply, with its bytes in `body`."""
        connection = http.client.HTTPConnection(*self.place, timeout=PATIENCE_S)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            reply = connection.getresponse()
            reply.body = reply.read()
            return reply
        finally:
            connection.close()

    def json(self, path, **headers):
        reply = self.ask(path, **headers)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def command(self, command, **members):
        body = json.dumps({"command": command, **members})
        return self.json("/api/command", body=body, Authorization=f"Bearer {self.token}")

    def preview(self, after=0, view=(0, 0, 4096, 4096), single=False):
        """Returns its description, with `samples` for each image and `marks`; or None."""
        query = f"after={after}&view={','.join(map(str, view))}" + "&single=1" * single
        reply = self.ask(f"/api/preview?{query}")
        if reply.status == 204:
            return None
        text, _, rest = gzip.decompress(reply.body).partition(b"\0")
        preview, rest = json.loads(text), np.frombuffer(rest, np.uint8)
        for image in (preview["raw"], preview["processed"]):
            planes, rest = np.split(rest, [4 * math.prod(image["size"])])
            image["samples"] = planes.reshape(4, -1).T.copy().view("<f4").reshape(image["size"])
        return preview | {"marks": rest.reshape(preview["raw"]["size"])}

    def connect(self):
        return socket.create_connection(self.place, PATIENCE_S)

"""A daemon's HTTP server, without a browser."""

import http.client
import json
import socket
from urllib.parse import urlsplit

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

    def connect(self):
        return socket.create_connection(self.place, PATIENCE_S)

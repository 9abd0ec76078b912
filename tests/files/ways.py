"""The ways by which a file gets in. Each returns the pixels that it made, or its refusal."""

import contextlib
import io
import json
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import zmq

from fluorod._command import main
from harness import find_program


class Ways:
    def __init__(self, daemon):
        self.daemon, self.folder = daemon, daemon.folder
        self.control = daemon.control
        self.said = ""
        self.headers = []

    def client(self, *words):
        """Runs in this process, since starting one for each file would take minutes."""
        said = io.StringIO()
        with (
            mock.patch.object(sys, "argv", ["fluorod-client", *map(str, words)]),
            mock.patch.object(signal, "signal"),
            contextlib.redirect_stderr(said),
        ):
            status = main()
        self.said = said.getvalue()
        return status

    def send(self, *words):
        with zmq.Context() as context, context.socket(zmq.PULL) as sink:
            sink.rcvtimeo = 30_000
            sink.bind(address := f"ipc://{self.folder}/sink")
            if self.client("send", *words, "--input", address, "--quiet"):
                return self.said
            messages = []
            while len(parts := sink.recv_multipart()) == 2:
                messages.append((json.loads(parts[0]), parts[1]))
        self.headers = [header for header, _ in messages]
        return np.array(
            [np.frombuffer(data, h["dtype"]).reshape(h["shape"]) for h, data in messages]
        )

    def process(self, *words):
        out = self.folder / "out.npy"
        files = next((n for n, word in enumerate(words) if str(word).startswith("--")), len(words))
        fixed = "--daemon", find_program("fluorod"), "--backend", "cpu", "--threads", 1
        if self.client(
            "process", *words[:files], out, *words[files:], *fixed, "--force", "--quiet"
        ):
            return self.said
        return np.load(out)

    def dark_by_flag(self, name, *flags):
        np.save(zeros := self.folder / "zeros.npy", np.zeros((6, 8), "f4"))
        flags = "--dark", name, "--chain", "offset", "--output-type", "float32", *flags
        results = self.process(zeros, *flags)
        return results if isinstance(results, str) else -results[0]

    def in_use(self, reference):
        self.control.save_set("look")
        arrays = np.load(io.BytesIO(self.control.export_set("look")))
        self.control.delete_set("look")
        self.control.unload("all")
        return arrays[reference if reference in arrays else f"{reference}_list"]

    def client_load(self, reference, *names):
        if self.client("load", reference, *names, "--control", self.control.address):
            return self.said
        return self.in_use(reference)

    def ctl_load(self, reference, *names):
        command = [find_program("fluorod-ctl"), "--control", self.control.address, "load"]
        done = subprocess.run(
            [*command, reference, *names], capture_output=True, text=True, check=False
        )
        return done.stderr if done.returncode else self.in_use(reference)

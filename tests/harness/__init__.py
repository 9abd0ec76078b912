"""Finds and starts the built programs, for the tests and the benchmark."""

from harness.daemon import Daemon, private_endpoint, wait_until
from harness.programs import find_program, launch, repeated

__all__ = ["Daemon", "find_program", "launch", "private_endpoint", "repeated", "wait_until"]

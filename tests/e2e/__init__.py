"""Tests of the real daemon, through its sockets, as users reach it."""

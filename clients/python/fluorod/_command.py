"""The command `fluorod-client`."""

import argparse
import re
import signal

from fluorod import __version__
from fluorod._convert_command import define_convert
from fluorod._epics_command import define_epics
from fluorod._errors import ControlError, DeliveryError
from fluorod._load_command import define_load
from fluorod._measure_command import define_measure
from fluorod._process_command import define_process
from fluorod._receive_command import define_receive
from fluorod._send_command import define_send
from fluorod._store_command import define_store
from fluorod._terminal import UsageError, on_hang_up, say

"""reference: python introduction

The Python package `fluorod` sends NumPy arrays to the daemon, receives results and controls the
daemon. It also provides the command [`fluorod-client`](client-command.md). Install it with `pip
install ./clients/python`. It needs Python 3.10 or later, and the classes on this page import only
NumPy and pyzmq.

To clean an array in a script or a notebook, call [`process`](#process), which needs no running
daemon. With a daemon that is running, use a sender and a receiver:

```python
import numpy as np
from fluorod import Control, Receiver, Sender

Control().chain("median size=3")
with Receiver("tcp://127.0.0.1:5556") as receiver, Sender("tcp://127.0.0.1:5555") as sender:
    sender.send(np.ones((480, 640), np.uint16), frame=17)
    result = receiver.receive(timeout=1.0)
    print(result.header["frame"], result.pixels.mean())
```

Write an endpoint exactly as the daemon was given it, and the client picks the matching socket. A
wildcard host is reached on loopback, and `ring://PATH` selects the [shared ring](ring.md). Times
are in seconds, and None means no limit.

A `push` output, the ring and a lossless receiver make the daemon wait until its results are read.
Send a long series from one thread and read it in another, or the two will block each other.
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fluorod-client",
        description="Send image files to fluorod, and save its results. "
        "Endpoints are written as the daemon was given them.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define, summary in (
        ("send", define_send, "send files as one series, or replay recordings"),
        ("receive", define_receive, "save results, up to the end of a series"),
        ("process", define_process, "run files through a daemon of their own"),
        ("load", define_load, "give a daemon a reference from files of any format"),
        ("convert", define_convert, "write files as DICOM, NXtomo, HDF5, TIFF or .npy"),
        ("store", define_store, "send DICOM files to an archive"),
        ("epics", define_epics, "serve results and settings as PVs, and take frames from one"),
        ("measure", define_measure, "measure a detector's MTF, NPS, DQE, response and defects"),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Before Python 3.14, a value such as -0.6,0.6 or -1e-3 is taken for a flag.
        command._negative_number_matcher = re.compile(r"-\.?[0-9]")
        define(command)
    return parser


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    on_hang_up(signal.default_int_handler)  # so that no draft is left
    try:
        return int(options.run(options))
    except UsageError as error:
        say(error)
        return 2
    except ControlError as error:
        say(error)
        return 2 if error.usage else 1
    except (DeliveryError, OSError, ValueError) as error:
        say(error)
    except KeyboardInterrupt:
        say("interrupted")
    return 1

"""The command `fluorod-client`."""

import argparse
import signal

from fluorod import __version__
from fluorod._errors import ControlError, DeliveryError
from fluorod._load_command import define_load
from fluorod._process_command import define_process
from fluorod._receive_command import define_receive
from fluorod._send_command import define_send
from fluorod._terminal import UsageError, say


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
    ):
        define(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def main() -> int:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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

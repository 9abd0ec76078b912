"""The command `fluorod-client load`."""

import argparse
import json
import shutil
import subprocess

from fluorod._control import Control
from fluorod._errors import ControlError
from fluorod._message import Header
from fluorod._reading import list_files, recognise
from fluorod._references import ROLES, load_files
from fluorod._source import naming_in_errors
from fluorod._spec import Spec
from fluorod._terminal import checking_usage, say

"""reference: client-command load

`load` does the same as [`fluorod-ctl load`](commands.md#load), and also takes folders and the
[formats](files.md#formats) that only Python reads. For a list in a text file, a plane and a
JUNGFRAU's files it runs `fluorod-ctl`, which must be on the `PATH`.
"""


_NAMES = (*ROLES, "jungfrau-pedestal", "jungfrau-gain", "plane:NAME")


def _reference(name: str) -> str:
    if name not in _NAMES and not name.startswith("plane:"):
        raise argparse.ArgumentTypeError(f"it is {name!r}, expected one of {', '.join(_NAMES)}")
    return name


def _is_list(spec: Spec) -> bool:
    with naming_in_errors(spec):
        return recognise(spec) is None


def _load_by_ctl(control: Control, reference: str, specs: list[Spec], *flags: str) -> Header:
    """There is one reader of typed lists and of PSI's files, and that is in fluorod-ctl."""
    if not (program := shutil.which("fluorod-ctl")):
        raise OSError(f"{specs[0]}: as the {reference}, it needs fluorod-ctl on the PATH")
    names = [f"{spec.path.absolute()}{spec.suffix}" for spec in specs]
    command = [program, "--control", control.address, "--json", *flags]
    done = subprocess.run(
        [*command, "load", reference, *names], capture_output=True, text=True, check=False
    )
    reply = dict(json.loads(done.stdout or "{}"))
    if done.returncode:
        raise ControlError(reply.get("error") or done.stderr.strip())
    return reply


def _load(options: argparse.Namespace) -> int:
    reference = options.reference
    with checking_usage():
        control = Control(options.control, instance=options.instance, timeout=60)
    control.status()  # to fail before the files are read
    specs = list_files(options.files)
    role = ROLES.get(reference)
    lists = [spec for spec in specs if not role or (role == "map" and _is_list(spec))]
    images = [spec for spec in specs if spec not in lists]

    replies = (
        list(load_files(control, reference, images, options.add, options.force)) if images else []
    )
    if lists:
        flags = ["--add"] * (options.add or bool(images)) + ["--force"] * options.force
        replies.append(_load_by_ctl(control, reference, lists, *flags))
    for warning in dict.fromkeys(each for reply in replies for each in reply.get("warnings", ())):
        say(f"warning: {warning}")
    print(json.dumps(replies[-1]) if options.json else f"loaded the {reference}")
    return 0


def define_load(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_load)
    add = parser.add_argument
    add("reference", metavar="REFERENCE", type=_reference, help=", ".join(_NAMES))
    add("files", metavar="FILE", nargs="+", help="anything that send or fluorod-ctl load takes")
    add("--add", action="store_true", help="add a flat level, or add to the defects or mask")
    add("--force", action="store_true", help="take a dark, flat or gain even if it looks wrong")
    add("--control", metavar="ADDRESS", help="the daemon's control socket, if not the usual")
    add("--instance", metavar="NAME", help="the daemon that has this --instance")
    add("--json", action="store_true", help="print the daemon's reply")

"""The command `fluorod-client epics`."""

import argparse
import contextlib
import ipaddress
import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from fluorod._control import Control
from fluorod._endpoint import parse_endpoints
from fluorod._epics_feed import Feed
from fluorod._message import Frame, Header
from fluorod._receiver import Receiver
from fluorod._source import optional_module
from fluorod._terminal import COUNT, NUMBER, UsageError, checking_usage, say

"""reference: client-command epics

`epics` joins a running daemon to EPICS, over pvAccess. It serves the results, the counters and the
settings as PVs, and with `--from` it feeds the daemon from an areaDetector's NDPluginPva. It runs
until SIGINT or SIGTERM, and needs the package's extra `[epics]`.

```sh
fluorod-client epics --prefix BL1:FL --from BL1:DET:Pva1:Image --search ioc1 --listen 10.0.0.7
```

| After the prefix and `:` | Is |
|---|---|
| `Image` | each result, as an NTNDArray |
| `Received`, `Processed`, `Dropped`, `Rejected`, `Missing`, `InFlight`, `Clipped`, ... | each count under `frames` and `pixels` in [`status`](figures.md#status), read five times a second |
| `LastError`, `Backend`, `Generation` | as in `status` |
| `Chain`, `CalibrationSet` | the chain, and the name of the set in use |
| `STAGE:OPTION`, such as `median:size` | each option of the chain, as a number with its limits or as text. One without a value is NaN or empty. These come and go with their stages, and a stage that occurs twice needs `name=` |
| `Cue` | takes the name of a stage to [cue](commands.md#cue) |
| `Connected` | whether the daemon answers. While it does not, its PVs have the alarm INVALID |
| `Skipped` | results that passed this command by, since it reads a `pub` output as a viewer |
| `From:Connected`, `From:Sent`, `From:Refused`, `From:LastError` | with `--from`: whether that PV is there, how many arrays were sent on or were no frames, and why the last was none |

All PVs are read-only. With `--writable`, **anyone who reaches the server** can put to the chain,
the set, the options and `Cue`. A put returns when the change is in force, or fails with the
daemon's reason.

**The network.** By default, the server listens and sends its beacons on 127.0.0.1, and `--from` is
searched for there, whatever the environment lists. So clients on the same host need
`EPICS_PVA_ADDR_LIST=127.0.0.1`. `--listen` and `--search` name other addresses, and the word
`environment` leaves them to the usual `EPICS_PVA` variables. The ports always follow those. The
library, PVXS, has no setting that keeps its UDP port off other interfaces, but it answers only
searches that are sent to an address that it listens on.

**Results.** `uniqueId` is the low 32 bits of `frame`, or else of `seq`. Both time stamps are
`time_ns`, or else the present time. The attributes are `ColorMode` and the header's numbers and
strings, such as `seq`, `calibrated`, `invalid`, `stats.beam` and `meta.kv`. A slow client holds
nothing up, and sees gaps in `uniqueId`.

**Frames.** `uniqueId` becomes `frame`, so its gaps count as `missing`, and `dataTimeStamp` becomes
`time_ns`. `timeStamp` and the attributes travel in `meta`, and are on the result again. The first
frame is the array that the PV holds when it is found. While the daemon is full, `--queue` arrays
wait, and the server then drops some. areaDetector marks no end of a series: one is sent when the
command stops, and after `--end-after` seconds without an array. A gap across such a pause is
counted when the series after it ends.

| Codec | Is decoded by |
|---|---|
| `bslz4`, `lz4`, `lz4hdf5` | the daemon, on its GPU. For the ring, and for pixels of int8 or 64 bits, the command does it, with the extra `[compression]` or `[codecs]` |
| `zlib`, `blosc`, `jpeg` | the command; the last two with the extra `[codecs]` |

An array that can be no frame, such as one in colour, is counted in `From:Refused`, and makes the
exit status 1. The tests use p4p's client and server, with arrays that are built as areaDetector's
source does. No IOC has been run against this command.
"""  # noqa: E501

_INPUT, _OUTPUT = "tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556"
_LOOPBACK, _ENVIRONMENT = "127.0.0.1", "environment"
_PERIOD_S = 0.2
_ANSWER_S = 30.0  # a large calibration takes seconds to prepare
_PORTS = [f"EPICS_{side}_{use}_PORT" for side in ("PVA", "PVAS") for use in ("SERVER", "BROADCAST")]


def _is_loopback(place: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(place.partition(":")[0]).is_loopback
    return False


def _with_ports(keys: dict[str, str]) -> Header:
    ports = {key: os.environ[key] for key in _PORTS if os.environ.get(key)}
    return {"conf": ports | keys, "useenv": False}


def server_network(listen: Sequence[str]) -> Header:
    if _ENVIRONMENT in listen:
        return {}
    local = [each.partition(":")[0] for each in listen if _is_loopback(each)]
    return _with_ports(
        {
            "EPICS_PVAS_INTF_ADDR_LIST": " ".join(listen),
            "EPICS_PVAS_BEACON_ADDR_LIST": " ".join(local),
            "EPICS_PVAS_AUTO_BEACON_ADDR_LIST": "NO" if len(local) == len(listen) else "YES",
        }
    )


def client_network(search: Sequence[str]) -> Header:
    if _ENVIRONMENT in search:
        return {}
    beacons = {"EPICS_PVA_INTF_ADDR_LIST": _LOOPBACK} if all(map(_is_loopback, search)) else {}
    return _with_ports(
        {"EPICS_PVA_ADDR_LIST": " ".join(search), "EPICS_PVA_AUTO_ADDR_LIST": "NO", **beacons}
    )


def _name(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,200}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name in ASCII without spaces")
    return text


def _interface(text: str) -> str:
    """Checked here, since the library takes a list without a usable address for all interfaces."""
    host, colon, port = text.partition(":")
    with contextlib.suppress(ValueError):
        if text == _ENVIRONMENT or (
            ipaddress.IPv4Address(host) and (not colon or 0 < int(port) < 2**16)
        ):
            return text
    raise argparse.ArgumentTypeError(f"{text!r} is not an IPv4 ADDRESS[:PORT] or '{_ENVIRONMENT}'")


def _show_results(receiver: Receiver, show: Callable[[Frame], None], stop: threading.Event) -> None:
    while not stop.is_set():
        with contextlib.suppress(TimeoutError), receiver.receive(_PERIOD_S) as result:
            show(result)


def _watch(pvs: Any, figures: Callable[[], Header], tasks: list[Future[None]]) -> None:
    """Until a task fails, or a signal comes."""
    trouble = ""
    with contextlib.suppress(KeyboardInterrupt):
        while not wait(tasks, _PERIOD_S, FIRST_COMPLETED).done:
            before, trouble = trouble, pvs.refresh(figures())
            if trouble and not before:
                say(f"warning: the daemon is out of reach: {trouble}")


def _epics(options: argparse.Namespace) -> int:
    prefix = options.prefix.removesuffix(":") + ":"
    if options.source == f"{prefix}Image":
        raise UsageError(f"--from is {options.source}, which would feed the results back in")
    if not options.source and (options.input or options.search or options.end_after):
        raise UsageError("--input, --search and --end-after are for --from")
    with checking_usage():
        (endpoint,) = parse_endpoints(options.input or _INPUT, output=False)
        parse_endpoints(options.output or _OUTPUT, output=True)
        control = Control(options.control, instance=options.instance, timeout=_ANSWER_S)
    server_module = optional_module("p4p.server", "epics")
    from fluorod._epics_pvs import Pvs

    pvs, stop = Pvs(prefix, control, options.writable), threading.Event()
    feed = Feed(options.source, endpoint, options.end_after) if options.source else None
    with contextlib.ExitStack() as stack:
        receiver = stack.enter_context(Receiver(options.output or _OUTPUT))

        def figures() -> Header:
            fed = {f"From:{key}": value for key, value in (feed.figures if feed else {}).items()}
            return {"Skipped": receiver.missed, **fed}

        pvs.refresh(figures())
        listen, search = options.listen or [_LOOPBACK], options.search or [_LOOPBACK]
        try:
            server = server_module.Server([pvs.provider], **server_network(listen))
        except RuntimeError as error:
            raise OSError(f"cannot serve on {' and '.join(listen)}: {error}") from None
        stack.callback(server.stop)
        if feed:
            client_module = optional_module("p4p.client.raw", "epics")
            context = client_module.Context("pva", nt=False, **client_network(search))
            stack.callback(context.close)
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        tasks = [threads.submit(_show_results, receiver, pvs.show, stop)]
        if feed:
            tasks.append(threads.submit(feed.run, context, max(options.queue, 2), stop))

        places = server.conf()["EPICS_PVAS_INTF_ADDR_LIST"]
        fed = f", and searching {' and '.join(search)} for {options.source}" if feed else ""
        print(f"serving {prefix}Image and more on {places}{fed}", flush=True)
        _watch(pvs, figures, tasks)
    for task in tasks:
        task.result()
    if feed and feed.figures["Refused"]:
        say(f"{feed.figures['Refused']} array(s) were refused: {feed.figures['LastError']}")
        return 1
    return 0


def define_epics(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_epics)
    add = parser.add_argument
    add(
        "--prefix", metavar="P", type=_name, required=True, help="the results are served as P:Image"
    )
    add("--from", dest="source", metavar="PV", type=_name, help="an NTNDArray to take frames from")
    add("--writable", action="store_true", help="let every client change the settings")
    where = f"serve on this interface, or by the '{_ENVIRONMENT}'; may be repeated [{_LOOPBACK}]"
    add("--listen", metavar="ADDRESS", type=_interface, action="append", help=where)
    where = f"look for --from there, or by the '{_ENVIRONMENT}'; may be repeated [{_LOOPBACK}]"
    add("--search", metavar="HOST[:PORT]", type=_name, action="append", help=where)
    add("--queue", metavar="N", type=COUNT, default=16, help="arrays that may wait [16]")
    add("--end-after", metavar="SECONDS", type=NUMBER, help="end the series after such a pause")
    add("--input", metavar="ENDPOINT", help=f"the daemon's input [{_INPUT}]")
    add("--output", metavar="ENDPOINT", action="append", help=f"the daemon's output [{_OUTPUT}]")
    add("--control", metavar="ADDRESS", help="the daemon's control socket, if not the usual")
    add("--instance", metavar="NAME", help="the daemon that has this --instance")

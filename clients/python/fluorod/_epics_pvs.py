"""The PVs that show a daemon's results, counters and settings."""

import collections
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from p4p import Value
from p4p.nt import NTNDArray, NTScalar
from p4p.server import StaticProvider
from p4p.server.thread import SharedPV

from fluorod._control import Control
from fluorod._errors import ControlError
from fluorod._message import Frame, Header
from fluorod._ntndarray import to_fields

_INVALID = 3  # the alarm's severity
_CODES = {bool: "?", int: "l", float: "d", str: "s"}
_WORD = re.compile(r"""\||(?:[^\s|"']|"[^"]*"|'[^']*')+""")


@dataclass
class _Scalar:
    """The type of `value` is that of the PV."""

    value: Any
    put: Callable[[Any], object] | None = None
    description: str = ""
    limits: tuple[float, float] = (0, 0)


def _links(chain: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the written options of each stage, in a chain as the daemon gives it."""
    words: list[str] = []
    for word in [*_WORD.findall(chain), "|"]:
        if word != "|":
            words.append(word)
        elif words:
            pairs = (each.partition("=") for each in words[1:])
            yield words[0], {key: value.strip("\"'") for key, _, value in pairs}
            words = []


def _option_value(text: object, is_number: bool) -> float | str:
    if not is_number:
        return "" if text is None else str(text)
    try:
        return float(str(text))
    except ValueError:
        return math.nan


class Pvs:
    """`show` is for one thread, and `refresh` for another. Puts come on those of p4p."""

    def __init__(self, prefix: str, control: Control, writable: bool) -> None:
        self.provider = StaticProvider()
        self._prefix, self._control, self._writable = prefix, control, writable
        self._lock = threading.Lock()
        self._served: dict[str, tuple[Any, _Scalar, Header]] = {}  # with the fields last posted
        self._daemon: dict[str, _Scalar] = {}  # as last seen
        self._own: Header = {}
        self._stages: dict[str, Header] = {}
        self._image_type = NTNDArray.buildType()
        self._image = self._add("Image", Value(self._image_type))

    def show(self, result: Frame) -> None:
        self._image.post(Value(self._image_type, to_fields(result)))

    def _option(self, name: str, text: str | None, option: Header) -> _Scalar:
        def put(value: float | str) -> None:
            is_unset = isinstance(value, float) and math.isnan(value)
            digits = f"{value:.15g}" if isinstance(value, float) else value
            self._control.set({name: None if is_unset else digits})

        is_number = option.get("type", "number") in ("integer", "number")
        value = _option_value(option.get("default") if text is None else text, is_number)
        limits = option.get("min", 0), option.get("max", 0)
        return _Scalar(value, put, option.get("help", ""), limits)

    def _options(self, chain: str) -> Iterator[tuple[str, _Scalar]]:
        links = [(given.pop("name", stage), stage, given) for stage, given in _links(chain)]
        uses = collections.Counter(name for name, _, _ in links)
        if any(stage not in self._stages for _, stage, _ in links):
            self._stages = {each["name"]: each for each in self._control.stages()["stages"]}
        for name, stage, given in links:
            options = {each["name"]: each for each in self._stages[stage]["options"]}
            for key in {**options, **given} if uses[name] == 1 else ():
                scalar = self._option(f"{name}.{key}", given.get(key), options.get(key, {}))
                yield f"{name}:{key}", scalar

    def _read_daemon(self) -> dict[str, _Scalar]:
        control, status = self._control, self._control.status()
        counts = {**status["frames"], **status["pixels"]}
        return {
            **{key.title().replace("_", ""): _Scalar(count) for key, count in counts.items()},
            "LastError": _Scalar(status["last_error"] or ""),
            "Backend": _Scalar(status["backend"]),
            "Generation": _Scalar(status["generation"]),
            "Chain": _Scalar(status["chain"], control.chain),
            "CalibrationSet": _Scalar(status["set"]["name"] or "", control.use_set),
            "Cue": _Scalar("", control.cue),
            **dict(self._options(status["chain"])),
        }

    def _apply(self, name: str, given: Any) -> None:
        put = self._served[name][1].put if name in self._served else None
        if not put or not self._writable:
            advice = "; fluorod-client epics has to be started with --writable" if put else ""
            raise ValueError(f"{self._prefix}{name} is read-only{advice}")
        if not given.changed("value"):
            raise ValueError("the put has no value")
        put(given["value"])
        self.refresh()

    def _add(self, name: str, initial: Any) -> Any:
        def put(_: object, operation: Any) -> None:
            try:
                self._apply(name, operation.value())
            except (ControlError, ValueError) as error:
                operation.done(error=str(error))
            else:
                operation.done()

        pv = SharedPV(initial=initial)
        pv.put(put)
        self.provider.add(self._prefix + name, pv)
        return pv

    def _remove(self, name: str) -> None:
        self.provider.remove(self._prefix + name)
        self._served.pop(name)[0].close()

    def _post(self, name: str, scalar: _Scalar, trouble: str) -> None:
        alarm = {"severity": _INVALID if trouble else 0, "message": trouble}
        fields = {"value": scalar.value, "alarm": alarm}
        if name in self._served and type(self._served[name][1].value) is not type(scalar.value):
            self._remove(name)
        pv, _, posted = self._served.get(name, (None, None, None))
        if repr(posted) == repr(fields):  # also for NaN
            return

        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        kind = NTScalar.buildType(_CODES[type(scalar.value)], display=True)
        stamp = {"secondsPastEpoch": seconds, "nanoseconds": nanoseconds}
        if pv:
            pv.post(Value(pv.current().type(), {**fields, "timeStamp": stamp}))
        else:
            display: Header = {"description": scalar.description}
            if isinstance(scalar.value, float):
                display["limitLow"], display["limitHigh"] = scalar.limits
            pv = self._add(name, Value(kind, {**fields, "timeStamp": stamp, "display": display}))
        self._served[name] = pv, scalar, fields

    def refresh(self, own: Header | None = None) -> str:
        """`own` has the figures that are not the daemon's. Returns why that is out of reach."""
        with self._lock:
            self._own, trouble = own or self._own, ""
            try:
                self._daemon = self._read_daemon()
            except ControlError as error:
                trouble = str(error)
            figures = {**self._own, "Connected": not trouble}
            for name in self._served.keys() - self._daemon.keys() - figures.keys():
                self._remove(name)
            for name, scalar in self._daemon.items():
                self._post(name, scalar, trouble)
            for name, value in figures.items():
                self._post(name, _Scalar(value), "")
            return trouble

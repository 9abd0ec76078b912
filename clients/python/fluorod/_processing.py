"""The images of files through a private daemon, for `fluorod-client process`."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fluorod._message import Frame, Header
from fluorod._private_daemon import PrivateDaemon
from fluorod._source import Image, Settings
from fluorod._spec import Spec

_PASSING_SET = "on-its-way-to-a-mode"
_NOTHING, _SERIES = 0, 2  # in a recording's column `remembered`


def fixed_settings(settings: Settings) -> dict[str, Any]:
    """Those that a running daemon cannot change."""
    described = settings.description | settings.description.get("flags", {})
    return {key: described[key] for key in ("output_type", "saturation", "invalid")}


def each_in_a_mode(images: Iterable[Image], modes: Collection[str]) -> Iterator[Image]:
    """Beside `modes`, frames without one get one of their own. Changes to the settings in force
    would reach the others: a cue goes to all, and the set in use may have a mode's name."""
    spare = "no-mode"
    while spare in modes:
        spare += "_"
    for image in images:
        if modes and image.header is not None:
            image.header.setdefault("mode", spare)
        yield image


def _use_calibration(daemon: PrivateDaemon, settings: Settings, name: str) -> None:
    if settings.calibration:
        daemon.use_set(settings.read_calibration(), name)
    else:
        daemon.control.unload("all")


def _adopt(daemon: PrivateDaemon, mode: str | None, new: Settings, old: Settings | None) -> None:
    """Changes only what was changed, since a stage restarts when its input is made anew."""
    control, chain = daemon.control, new.description["chain"]
    is_recalibrated = not old or new.calibration != old.calibration
    if is_recalibrated and mode:
        # The set is made with its chain, since a stage that is away meanwhile loses its cues.
        control.chain("")
        _use_calibration(daemon, new, _PASSING_SET)
        control.chain(chain)
        control.save_set(mode, force=True, chain=True)
    elif is_recalibrated:
        _use_calibration(daemon, new, new.description["set"]["name"] or "recorded")
    control.chain(chain, mode=mode)
    for stage, cues in new.description["cues"].items():
        if old and cues != old.description["cues"].get(stage, cues):
            control.cue(stage, mode=mode)


def replace_references(daemon: PrivateDaemon, old: Iterable[str], new: dict[str, Spec]) -> None:
    for name in old:
        daemon.control.unload(name)
    for name, spec in new.items():
        daemon.load_files(name, [spec])


class _Memory:
    """A recording lacks what stages remembered when it began, and the images that they were given.
    This finds the first result that may differ for that. Results may come on another thread."""

    def __init__(self) -> None:
        self._known: set[tuple[str | None, str | None]] = set()  # by source and mode
        self._expected: deque[tuple[Header, str]] = deque()
        self._results = 0
        self.warnings: list[str] = []

    def was_forgotten(self, image: Image, header: Header) -> bool:
        """Takes each image that is to be sent. True if a `forget` came before it."""
        whose = header.get("source"), header.get("mode")
        forgets = image.remembered == _NOTHING and whose in self._known
        lack = ""
        if image.remembered == _SERIES and whose not in self._known:
            lack = "the recording began within a series, whose earlier frames stages remembered"
        elif image.settings and (loaded := image.settings.description.get("loaded")):
            lack = f"{loaded[0]} had been given an image by `image load`"
        if forgets:
            self._known.clear()
        self._known.add(whose)
        held = {key: at for key, at in image.stats.items() if key.endswith(("_frames", "held"))}
        self._expected.append((held, lack))
        return forgets

    def check(self, result: Header) -> None:
        expected = [self._expected.popleft() for _ in range(result.get("summed", 1))]
        stats, start = result.get("stats", {}), f"from result {self._results} on, the run"
        found = [
            f"{start} is not as recorded: {key} is {stats[key]}, and was {value}. "
            "A stage held an image that the recording lacks"
            for key, value in expected[-1][0].items()
            if stats.get(key, value) != value
        ]
        found += [f"{start} may not be as recorded: {lack}" for _, lack in expected if lack]
        self.warnings = self.warnings or found[:1]
        self._results += 1


def run_through(
    daemon: PrivateDaemon,
    images: Iterable[Image],
    take: Callable[[Frame], None],
    as_recorded: bool = False,
    own: Collection[str] = (),
) -> list[str]:
    """Hands each result to `take`, and returns warnings. `own` names the references that are each
    scan's to give."""
    adopted: dict[str | None, Settings] = {}
    pedestal = 0
    in_use: dict[str, Spec] = {}
    memory = _Memory()

    def check_and_take(result: Frame) -> None:
        if as_recorded:
            memory.check(result.header)
        take(result)

    with daemon.running(check_and_take) as exchange:
        for image in images:
            if image.after_end:
                exchange.end()
            header = dict(image.header or {})
            if not as_recorded:
                header.pop("mode", None)  # the references that were given are for all frames
            elif (new := image.settings) and new != (old := adopted.get(header.get("mode"))):
                exchange.settle()
                if new.description["pedestal"] != pedestal:
                    daemon.set_pedestal(pedestal := new.description["pedestal"])
                _adopt(daemon, header.get("mode"), new, old)
                adopted[header.get("mode")] = new
            references = {name: spec for name, spec in image.references.items() if name in own}
            if references != in_use:
                exchange.settle()
                replace_references(daemon, in_use, references)
                in_use = references
            if as_recorded and memory.was_forgotten(image, header):
                exchange.settle()
                daemon.control.forget()
            exchange.send(image.pixels, header)
    return memory.warnings

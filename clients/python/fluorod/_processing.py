"""The images of files through a private daemon, for `fluorod-client process`."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import Any

from fluorod._message import Frame, Header
from fluorod._private_daemon import PrivateDaemon
from fluorod._source import Image, Settings
from fluorod._spec import Spec


def fixed_settings(settings: Settings) -> dict[str, Any]:
    """Those that a running daemon cannot change."""
    described = settings.description | settings.description.get("flags", {})
    return {key: described[key] for key in ("output_type", "saturation", "invalid")}


def _adopt(daemon: PrivateDaemon, new: Settings, old: Settings | None) -> None:
    """Changes only what was changed, since a stage restarts when its input is made anew."""
    control, mode = daemon.control, new.description.get("mode")
    if new.calibration != (old.calibration if old else ""):
        if mode:
            control.import_set(mode, new.read_calibration(), force=True)
        elif new.calibration:
            daemon.use_set(new.read_calibration(), new.description["set"]["name"] or "recorded")
        else:
            control.unload("all")
    control.chain(new.description["chain"], mode=mode)
    for stage, cues in new.description["cues"].items():
        if old and cues != old.description["cues"].get(stage, cues):
            control.cue(stage, mode=mode)


def replace_references(daemon: PrivateDaemon, old: Iterable[str], new: dict[str, Spec]) -> None:
    for name in old:
        daemon.control.unload(name)
    for name, spec in new.items():
        daemon.load_files(name, [spec])


class _HeldImages:
    """A recording lacks the images that stages held when it began, or were given meanwhile. That
    shows in the stats that count such an image's frames. Results may come on another thread."""

    def __init__(self) -> None:
        self._recorded: deque[Header] = deque()
        self._results = 0
        self.warnings: list[str] = []

    def expect(self, stats: Header) -> None:
        self._recorded.append({key: stats[key] for key in stats if key.endswith("_frames")})

    def check(self, result: Header) -> None:
        *_, recorded = (self._recorded.popleft() for _ in range(result.get("summed", 1)))
        for key, count in recorded.items():
            if (now := result.get("stats", {}).get(key, count)) != count and not self.warnings:
                self.warnings.append(
                    f"from result {self._results} on, the run is not as recorded: {key} is {now}, "
                    f"and was {count}. A stage held an image that the recording lacks"
                )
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
    held = _HeldImages()

    def check_and_take(result: Frame) -> None:
        held.check(result.header)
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
                _adopt(daemon, new, old)
                adopted[header.get("mode")] = new
            references = {name: spec for name, spec in image.references.items() if name in own}
            if references != in_use:
                exchange.settle()
                replace_references(daemon, in_use, references)
                in_use = references
            held.expect(image.stats if as_recorded else {})
            exchange.send(image.pixels, header)
    return held.warnings

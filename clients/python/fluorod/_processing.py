"""The images of files through a private daemon, for `fluorod-client process`."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from fluorod._message import Frame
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


def run_through(
    daemon: PrivateDaemon,
    images: Iterable[Image],
    take: Callable[[Frame], None],
    as_recorded: bool = False,
    own: Collection[str] = (),
) -> None:
    """Hands each result to `take`. `own` names the references that are each scan's to give."""
    adopted: dict[str | None, Settings] = {}
    pedestal = 0
    in_use: dict[str, Spec] = {}
    with daemon.running(take) as exchange:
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
            exchange.send(image.pixels, header)

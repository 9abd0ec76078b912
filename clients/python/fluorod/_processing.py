"""The images of files through a private daemon, for `fluorod-client process`."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from fluorod._message import Frame
from fluorod._private_daemon import PrivateDaemon
from fluorod._source import Image, Settings
from fluorod._spec import Spec


def fixed_settings(settings: Settings) -> dict[str, Any]:
    """Those that a running daemon cannot change."""
    return {key: settings.description[key] for key in ("output_type", "saturation", "invalid")}


def _adopt(daemon: PrivateDaemon, new: Settings, old: Settings | None) -> None:
    """Changes only what was changed, since a stage restarts when its input is made anew."""
    control = daemon.control
    if (pedestal := new.description["pedestal"]) != (old.description["pedestal"] if old else 0):
        daemon.set_pedestal(pedestal)
    if new.calibration != (old.calibration if old else ""):
        if new.calibration:
            daemon.use_set(new.read_calibration(), new.description["set"]["name"] or "recorded")
        else:
            control.unload("all")
    control.chain(new.description["chain"])
    for stage, cues in new.description["cues"].items():
        if old and cues != old.description["cues"].get(stage, cues):
            control.cue(stage)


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
    settings = None
    in_use: dict[str, Spec] = {}
    with daemon.running(take) as exchange:
        for image in images:
            if image.after_end:
                exchange.end()
            if as_recorded and image.settings and image.settings is not settings:
                exchange.settle()
                _adopt(daemon, image.settings, settings)
                settings = image.settings
            references = {name: spec for name, spec in image.references.items() if name in own}
            if references != in_use:
                exchange.settle()
                replace_references(daemon, in_use, references)
                in_use = references
            exchange.send(image.pixels, image.header or {})

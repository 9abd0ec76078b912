"""Requests to the daemon's control socket."""

import contextlib
import math
import os
import re
import socket
import stat
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fluorod._averaging import Mean
from fluorod._deadline import Deadline
from fluorod._endpoint import parse_control
from fluorod._errors import ControlError
from fluorod._message import Header, Pixels, decode, describe, encode, is_pixel_type, packed
from fluorod._sockets import Requester

_CONNECT_S = 1.5
_HEARTBEAT_S = 1.0


def _runtime_dirs(instance: str | None = None) -> list[str]:
    name = f"fluorod@{instance}" if instance else "fluorod"
    xdg = os.environ.get("XDG_RUNTIME_DIR", "")
    own = [f"{xdg}/{name}"] if xdg.startswith("/") else []
    return [*own, f"/run/{name}", f"/tmp/{name}-{os.geteuid()}"]


def _has_daemon(folder: str) -> bool:
    """Anyone can make a folder under /tmp, so it must be this user's, or made by root."""
    try:
        status = os.lstat(folder)
        above = os.stat(os.path.dirname(folder))
        only_root_makes = above.st_uid == 0 and not above.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        trusted = status.st_uid in (0, os.geteuid()) or only_root_makes
        if not stat.S_ISDIR(status.st_mode) or not trusted or status.st_mode & stat.S_IWOTH:
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(_CONNECT_S)
            probe.connect(f"{folder}/control")
    except OSError:
        return False
    return True


def _find_daemon(instance: str | None) -> str:
    for folder in _runtime_dirs(instance):
        if _has_daemon(folder):
            return f"ipc://{folder}/control"
    raise ControlError(f"no daemon listens in {', '.join(_runtime_dirs(instance))}")


def _check_instance(name: str, address: object) -> None:
    if address:
        raise ValueError("an address and an instance are both given, expected only one")
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name):
        raise ValueError(
            f"the instance is {name!r}, expected up to 40 letters, digits, '_', '.' and '-'"
        )


def _reference_image(reference: str, array: Pixels) -> Pixels:
    if array.dtype.kind not in "buif":
        raise ValueError(f"the dtype is {array.dtype}, expected real numbers")
    if reference in ("defects", "mask"):
        marked = array != 0
        return np.asarray(marked.any(axis=0) if array.ndim == 3 else marked, np.uint8)
    if array.ndim == 3 and (reference.startswith(("gain", "plane:")) or not len(array)):
        raise ValueError(f"a {reference} cannot be made from the shape {array.shape}")
    return array if is_pixel_type(array.dtype) else array.astype(np.float32)


def _option_text(value: ArrayLike | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    array = np.asarray(value)
    if array.dtype.kind == "b" and array.ndim == 0:
        return "on" if array else "off"
    if array.dtype.kind not in "uif" or array.ndim > 2 or not array.size:
        raise ValueError(f"the value is {value!r}, expected text, a switch or numbers")
    # Nine digits tell any two float32 apart.
    return "/".join(",".join(f"{each:.9g}" for each in row) for row in np.atleast_2d(array))


def _given(**members: object) -> Header:
    return {key: value for key, value in members.items() if value is not None}


class Control:
    """Sends commands to a running daemon.

    Without an `address`, it uses FLUOROD_CONTROL, or else finds the daemon as `fluorod-ctl` does.
    `instance` selects the daemon that was started with that `--instance`. If the daemon requires
    keys, add `,key=SECRET_FILE,daemon-key=PUBLIC_FILE` to the address.

    The methods return the daemon's [reply](commands.md) as a dict. They raise ControlError if the
    daemon refuses, is not running, or takes more than `timeout` seconds.
    """

    def __init__(
        self,
        address: str | os.PathLike[str] | None = None,
        *,
        instance: str | None = None,
        timeout: float | None = 10.0,
    ) -> None:
        if instance is not None:
            _check_instance(instance, address)
        text = "" if instance else os.fspath(address or os.environ.get("FLUOROD_CONTROL", ""))
        self._instance = instance
        self._address = parse_control(text).text if text else None
        self._timeout = Deadline(timeout).timeout

    @property
    def address(self) -> str:
        """The address of the control socket, which is looked for if none was given."""
        self._address = self._address or _find_daemon(self._instance)
        return self._address

    def request(self, command: str, *parts: bytes | memoryview, **members: Any) -> Header:
        """Sends any command. Binary parts of the reply come under the key `parts`."""
        text = encode({"command": command, **members})
        own_wait_s = members.get("timeout_ms", 0) / 1000
        return self._ask([text, *parts], Deadline(self._timeout + own_wait_s))

    def _await(self, command: str, timeout: float, **members: Any) -> Header:
        """For a command that waits for frames, and that the daemon gives up by itself."""
        text = encode({"command": command, "timeout_ms": math.ceil(timeout * 1000), **members})
        return self._ask([text], None)

    def _ask(self, parts: Sequence[bytes | memoryview], deadline: Deadline | None) -> Header:
        first, *rest = self._exchange(parts, deadline)
        try:
            reply = decode(first)
        except ValueError as error:
            raise ControlError(f"{self.address} is no control socket: {error}") from None
        if not reply.get("ok"):
            raise ControlError(str(reply.get("error")), bool(reply.get("usage")))
        return {**reply, "parts": rest} if rest else reply

    def _exchange(
        self, parts: Sequence[bytes | memoryview], deadline: Deadline | None
    ) -> list[bytes]:
        """Without a deadline it waits for as long as the daemon answers `status`."""
        connect_s = min(deadline.left, _CONNECT_S) if deadline else _CONNECT_S
        try:
            # Nothing outlives the request, so none can reach a daemon that is started later.
            with contextlib.closing(Requester(parse_control(self.address))) as requester:
                requester.send(parts, Deadline(connect_s))
                while not (reply := requester.receive(deadline or Deadline(_HEARTBEAT_S))):
                    if deadline:
                        raise ControlError(
                            f"{self.address} did not answer in {deadline.timeout:g} s"
                        )
                    self.status()
                return reply
        except OSError as error:
            raise ControlError(str(error)) from None

    def status(self) -> Header:
        """Returns the settings in force and the counts of frames."""
        return self.request("status")

    def timing(self, reset: bool = False, *, passes: bool | None = None) -> Header:
        """Returns the times, the rates and the bottleneck. `reset` then starts them afresh.

        `passes` turns the timing of each kernel launch on or off for the frames to come.
        """
        switch: Header = {} if passes is None else {"passes": passes}
        return self.request("timing", reset=reset, **switch)

    def trace(self, frames: int = 64, *, timed: bool = False) -> Header:
        """Returns when each of the last frames was received, copied, computed and sent.

        With `timed`, it returns only frames that were timed on the device.
        """
        return self.request("trace", frames=frames, timed=timed)

    def chain(self, text: str | None = None, *, mode: str | None = None) -> Header:
        """Shows the chain, or replaces it between two frames. `mode` picks that of a saved set."""
        return self.request("chain", **_given(chain=text, mode=mode))

    def set(self, values: Mapping[str, ArrayLike | None], *, mode: str | None = None) -> Header:
        """Changes options, named as "STAGE.OPTION", between the same two frames.

        A value is text, a number, a switch, a list or a matrix. None restores the default.
        """
        words = [f"{name}={_option_text(value)}" for name, value in values.items()]
        return self.request("set", values=words, **_given(mode=mode))

    def cue(self, stage: str, *, mode: str | None = None) -> Header:
        """Makes a stage start afresh. For example, `subtract` then takes a new mask."""
        return self.request("cue", stage=stage, **_given(mode=mode))

    def image(self, stage: str, *, mode: str | None = None, source: str | None = None) -> Pixels:
        """Returns the [image that a stage holds](commands.md#image), such as a mask."""
        reply = self.request(
            "image", action="save", stage=stage, **_given(mode=mode, source=source)
        )
        return np.frombuffer(reply["parts"][0], reply["dtype"]).reshape(reply["shape"]).copy()

    def load_image(self, stage: str, image: ArrayLike, *, mode: str | None = None) -> Header:
        """Gives a stage such an image, from its next frame on."""
        pixels = np.ascontiguousarray(image, "<f4")
        members = _given(shape=describe(pixels)["shape"], mode=mode)
        return self.request("image", pixels.data, action="load", stage=stage, **members)

    def forget(self) -> Header:
        """Makes all stages forget the frames so far, as if the daemon had just started."""
        return self.request("forget")

    def stages(self) -> Header:
        """Describes all stages and presets."""
        return self.request("stages")

    def drain(self, timeout: float = 10.0) -> Header:
        """Returns when all frames that the daemon has received so far have left."""
        return self.request("drain", timeout_ms=round(timeout * 1000))

    def reload(self) -> Header:
        """Applies what has changed in the daemon's configuration. `changed` names the keys."""
        return self.request("reload")

    def load(
        self,
        reference: str,
        array: ArrayLike,
        *,
        frames: int | None = None,
        highest: ArrayLike | None = None,
        patches: ArrayLike | None = None,
        add: bool = False,
        force: bool = False,
    ) -> Header:
        """Replaces the dark, flat, gain, defects or mask with an image, or a "plane:NAME".

        "jungfrau-pedestal" and "jungfrau-gain" take three images: G0, G1 and G2.

        A stack of darks or flats is [averaged](files.md#averaging), and its noise is measured. For
        an image that you have averaged yourself, `frames` says from how many frames, and
        [`patches`](commands.md#load) may give pieces of them. For such a flat,
        `highest` may give
        each pixel's highest value in those frames, so that clipping in only some of them is found.
        `add` adds a flat as a further level, or adds defects or a mask to those in use. `force`
        accepts an image that would be refused as unlit or saturated.
        """
        array = np.asarray(array)
        image = _reference_image(reference, array)
        if reference.startswith("jungfrau-"):
            if image.shape[:-2] != (3,):
                raise ValueError(f"the shape is {array.shape}, expected images of G0, G1 and G2")
            form = describe(image[0]) | {"force": force}
            return self.request("load", packed(image).data, reference=reference, **form)
        if image.ndim == 3:
            mean = Mean(reference, self.status()["invalid"])
            for each in array:
                mean.add(each)
            if not force:
                mean.check("Give force=True")
            image, highest, patches = mean.image(), mean.highest(), mean.patches()
        members = describe(image)
        if highest is not None:
            image = np.stack([image, np.asarray(highest)]).astype(np.float32)
            members = describe(image[0]) | {"highest": True}
        if frames is not None or array.ndim == 3:
            members["frames"] = len(array) if frames is None else frames
        if add:
            members["add"] = True
        if force:
            members["force"] = True
        part = packed(image).tobytes()
        if patches is not None:
            members["patches"] = len(np.asarray(patches))
            part += np.asarray(patches, "<f4").tobytes()
        return self.request("load", part, reference=reference, **members)

    def load_list(self, reference: str, places: ArrayLike, *, add: bool = False) -> Header:
        """Replaces the defects or the mask with rows of (x, y) or (x, y, width, height).

        With `add`, they are added to those in use.
        """
        rows = np.asarray(places) if np.size(places) else np.empty((0, 4), np.int32)
        if rows.ndim != 2 or rows.shape[1] not in (2, 4) or (rows.astype("<i4") != rows).any():
            raise ValueError("expected rows of whole numbers: (x, y) or (x, y, width, height)")
        rectangles = np.ones((len(rows), 4), "<i4")
        rectangles[:, : rows.shape[1]] = rows
        members = {"add": True} if add else {}
        return self.request("load", rectangles.tobytes(), reference=reference, list=True, **members)

    def unload(self, reference: str) -> Header:
        """Removes a reference, or "all"."""
        return self.request("unload", reference=reference)

    def calibrate(
        self,
        reference: str,
        frames: int | None = None,
        *,
        add: bool = False,
        refresh: bool = False,
        force: bool = False,
        mode: str | None = None,
        timeout: float = 30.0,
    ) -> Header:
        """Takes the "dark", "flat" or "lag" from the next frames, and returns the report.

        `frames` is 64 by default, and for the lag 1000 after the beam has gone off.
        Fails if no frame comes for `timeout` seconds. KeyboardInterrupt cancels it.
        """
        switches = {
            "add": add,
            "refresh": refresh,
            "force": force,
            **_given(mode=mode, frames=frames),
        }
        try:
            return self._await("calibrate", timeout, reference=reference, **switches)
        except KeyboardInterrupt:
            with contextlib.suppress(ControlError):
                self.cancel()
            raise

    def cancel(self) -> bool:
        """Gives up the calibration in progress. Returns whether there was one."""
        return bool(self.request("cancel")["cancelled"])

    def find_defects(
        self,
        *,
        dead: float | None = None,
        under: float | None = None,
        over: float | None = None,
        noisy: float | None = None,
        add: bool = False,
        force: bool = False,
    ) -> Header:
        """Finds the defects in the dark and flat in use. `map` has the class of each pixel."""
        limits = {"dead": dead, "under": under, "over": over, "noisy": noisy}
        reply = self.request(
            "calibrate", reference="defects", map=True, add=add, force=force, **limits
        )
        classes = np.frombuffer(reply.pop("parts")[0], np.uint8)
        return {**reply, "map": classes.reshape(reply["calibration"]["shape"])}

    def snapshot(self, timeout: float = 30.0, *, mode: str | None = None) -> Header:
        """Returns the next frame as it arrived and after every stage.

        Each item of the reply's `stages` has a `name` and `pixels`.
        """
        reply = self._await("snapshot", timeout, **_given(mode=mode))
        for stage, part in zip(reply["stages"], reply.pop("parts"), strict=True):
            stage["pixels"] = np.frombuffer(part, stage["dtype"]).reshape(stage["shape"])
        return reply

    def sets(self) -> list[Header]:
        """Describes the saved calibration sets."""
        return list(self.request("sets", action="list")["sets"])

    def save_set(
        self,
        name: str,
        *,
        force: bool = False,
        chain: bool = False,
        saturation: float | None = None,
        invalid: Sequence[float | Literal["ones"]] = (),
    ) -> Header:
        """Stores the calibration in use, for frames with this name as their `mode`.

        `force` replaces a set of that name. `chain` stores the chain in force with it. `saturation`
        and `invalid` give it other levels than those in force.
        """
        markers = ",".join(map(str, invalid))
        members = _given(chain=chain or None, saturation=saturation, invalid=markers or None)
        return self.request("sets", action="save", name=name, force=force, **members)

    def use_set(self, name: str) -> Header:
        """Switches to a saved calibration set, between two frames."""
        return self.request("sets", action="use", name=name)

    def delete_set(self, name: str) -> Header:
        """Deletes a saved set. The calibration in use stays."""
        return self.request("sets", action="delete", name=name)

    def export_set(self, name: str) -> bytes:
        """Returns the contents of the set's .npz file."""
        return bytes(self.request("sets", action="export", name=name)["parts"][0])

    def import_set(self, name: str, contents: bytes, *, force: bool = False) -> Header:
        """Stores an exported set without using it. `force` replaces one of that name."""
        return self.request("sets", contents, action="import", name=name, force=force)

    def record_start(
        self,
        name: str,
        contents: str = "results",
        *,
        format: str | None = None,
        compression: str = "none",
        frames: int | None = None,
        tap: str | None = None,
        pixel_mm: float | None = None,
    ) -> Header:
        """Starts a recording, which ends by itself after `frames` frames if that is given.

        `contents` is "results", "raw" or "both". The image at `tap` takes the place of the results.
        """
        form = {"contents": contents, "format": format, "compression": compression}
        return self._record("start", name=name, frames=frames, tap=tap, pixel_mm=pixel_mm, **form)

    def record_stop(self, timeout: float = 10.0) -> Header:
        """Returns when the file is whole. Raises ControlError if the recording was cut short.

        Frames that the daemon has received but are held up get `timeout` seconds to join it.
        The reply's `lost` counts those that the file lacks.
        """
        return self._record("stop", timeout_ms=math.ceil(timeout * 1000))

    def record_last(
        self,
        frames: int,
        name: str | None = None,
        contents: str | None = None,
        *,
        format: str | None = None,
        compression: str = "none",
        pixel_mm: float | None = None,
    ) -> Header:
        """Saves the frames that have just passed. The default name is the date and time."""
        form = {"contents": contents, "format": format, "compression": compression}
        return self._record("last", name=name, frames=frames, pixel_mm=pixel_mm, **form)

    def _record(self, action: str, **members: Any) -> Header:
        return self._ask([encode({"command": "record", "action": action, **members})], None)

    def close(self) -> None:
        """Does nothing, because no connection is kept between requests."""

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

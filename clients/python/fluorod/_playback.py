"""Sending the frames of files, for `fluorod-client`."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from fluorod._sender import Sender
from fluorod._source import Image, Source

_MOST_MADE_UP_S = 0.1


def play(sources: Iterable[Source], number: int = 0) -> Iterator[Image]:
    """Gives every image a header. Plain ones are numbered through, and a recording stands apart
    from its neighbours as a series does, so that it gives the same results wherever it stands."""
    after_recording = False
    for source in sources:
        for index, image in enumerate(source.images()):
            is_recorded = image.header is not None
            image.after_end |= index == 0 and (is_recorded or after_recording)
            after_recording = is_recorded
            if not is_recorded:
                image.header, image.references = {"frame": number}, source.references
                if meta := image.meta | ({} if image.key is None else {"image_key": image.key}):
                    image.header["meta"] = meta
                if image.marks_ones:
                    image.header["invalid"] = "ones"
                number += 1
            yield image


def timed(images: Iterable[Image]) -> Iterator[Image]:
    """Of `play`. Those without a sender's time get the one that their file has."""
    for image in images:
        if image.header is not None and image.time_s is not None:
            image.header.setdefault("time_ns", round(image.time_s * 1e9))
        yield image


def paced(images: Iterable[Image], rate: float | None) -> Iterator[Image]:
    """Without a rate, at the pace at which they were taken."""
    due, last = time.monotonic(), None
    for image in images:
        if last and rate:
            due += 1 / rate
        elif last and image.time_s is not None and last.time_s is not None:
            due += max(image.time_s - last.time_s, 0)
        # Oversleeping is made up for, but a stall is not followed by a burst.
        due = max(due, time.monotonic() - _MOST_MADE_UP_S)
        time.sleep(max(due - time.monotonic(), 0))
        yield image
        last = image


def send_image(sender: Sender, image: Image, is_first: bool, **instead: Any) -> None:
    """`instead` has header keys to send in place of the image's own; None takes one out."""
    if image.after_end and not is_first:
        sender.end()
    sender.send(image.pixels, **(image.header or {}) | instead)

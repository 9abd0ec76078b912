"""Usage: codec_corpus.py FOLDER

Writes the real compressed frames of FLUOROD_TEST_DATA there, named as fluorod-check-codec wants.
"""

import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import h5py

BSLZ4 = 1


def real_frames(data: Path) -> Iterator[tuple[str, int, bytes]]:
    """Each with its name and the bytes of an element."""
    for number in (12, 16, 20):
        yield f"eiger4m-{number}", 2, (data / f"eiger4m-stream-v1/streamfile_{number}").read_bytes()

    # In CBOR: the codec's name, the bytes of an element, and a string with a length of four bytes.
    message = (data / "eiger2-16m-stream-v2/image.cbor").read_bytes()
    at = message.index(b"bslz4") + len(b"bslz4")
    element_bytes, _, length = struct.unpack_from(">BBI", message, at)
    yield "eiger16m", element_bytes, message[at + 6 :][:length]

    for path in sorted((data / "bitshuffle-regression").glob("*.h5")):
        with h5py.File(path) as file:
            for name, original in file["original"].items():
                _, chunk = file["compressed"][name].id.read_direct_chunk((0,))
                yield f"{path.stem}-{name}", original.dtype.itemsize, chunk


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, element_bytes, frame in real_frames(Path(os.environ["FLUOROD_TEST_DATA"])):
        plain_bytes = int.from_bytes(frame[:8], "big")
        (folder / f"{name}.{BSLZ4}.{element_bytes}.{plain_bytes}").write_bytes(frame)

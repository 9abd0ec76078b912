"""Messages as acquisition software sends them, each a list of parts. Written from the formats'
descriptions, with NumPy's bit operations and other people's LZ4 and CBOR."""

import json
import struct

import numpy as np
import pytest

TYPED_ARRAYS = {"|u1": 64, "<u2": 69, "<u4": 70, "<i2": 77, "<i4": 78, "<f4": 85, ">u2": 65}


def text(**members):
    return json.dumps(members).encode() + b"\n"


def lz4_bare(data):
    return pytest.importorskip("lz4.block").compress(bytes(data), store_size=False)


def with_length(block):
    return struct.pack(">I", len(block)) + block


def lz4_framed(pixels, block_bytes=5000):
    data = pixels.tobytes()
    blocks = (data[at : at + block_bytes] for at in range(0, len(data), block_bytes))
    shortest = (min(block, lz4_bare(block), key=len) for block in blocks)
    return struct.pack(">QI", len(data), block_bytes) + b"".join(map(with_length, shortest))


def bslz4(pixels, block_bytes=8192):
    elements = np.frombuffer(pixels.tobytes(), np.uint8).reshape(-1, pixels.itemsize)
    shuffled, step = len(elements) // 8 * 8, block_bytes // pixels.itemsize
    packed = [struct.pack(">QI", pixels.nbytes, block_bytes)]
    for at in range(0, shuffled, step):
        bits = np.unpackbits(elements[at : min(at + step, shuffled)], axis=1, bitorder="little")
        packed.append(with_length(lz4_bare(np.packbits(bits.T, bitorder="little"))))
    return b"".join(packed) + elements[shuffled:].tobytes()


def array(pixels, frame=0, data=None, **more):
    header = {"htype": "array-1.0", "type": pixels.dtype.name, "shape": pixels.shape}
    return [text(**{**header, "frame": frame, **more}), pixels.tobytes() if data is None else data]


def adzmq(pixels, frame=0, htype="array-1.0", **more):
    return array(pixels, frame, htype=[htype], shape=pixels.shape[::-1], **more)


def sls(pixels, frame=0, data=None, **more):
    data = pixels.tobytes() if data is None else data
    header = {"jsonversion": 5, "bitmode": 8 * pixels.itemsize, "fileIndex": 2, "fname": "run"}
    header |= {"detshape": [1, 1], "shape": pixels.shape[::-1], "size": len(data), "data": 1}
    header |= {"frameIndex": frame, "frameNumber": 100 + frame, "completeImage": 1, "detType": 3}
    return [text(**{**header, "row": 0, "column": 0, "flipRows": 0, **more}), data]


def sls_end():
    return [text(jsonversion=5, bitmode=0, fileIndex=0, shape=[0, 0], size=0, fname="", data=0)]


def odin(pixels, frame=0, **more):
    header = {"frame_num": frame, "acquisition_id": "", "dsize": pixels.nbytes, "dataset": "data"}
    header |= {"dtype": pixels.dtype.name.replace("float32", "float"), "compression": "none"}
    return [text(**{**header, "shape": list(map(str, pixels.shape)), **more}), pixels.tobytes()]


class V1:
    name = "dectris-v1"

    @staticmethod
    def start(series, images=None, mask=None, highest=None, applied=True, **more):
        settings = {"nimages": images, "ntrigger": 1, "trigger_mode": "ints", **more}
        settings["pixel_mask_applied"] = int(applied)
        parts = [text(**settings, countrate_correction_count_cutoff=highest)]
        if mask is not None:
            shape = mask.shape[::-1]
            parts += [text(htype="dflatfield-1.0", shape=shape), bytes(mask.size * 4)]
            parts += [text(htype="dpixelmask-1.0", shape=shape), mask.astype("<u4").tobytes()]
            parts += [text(htype="dcountrate_table-1.0"), bytes(8), b"an appendix"]
        detail = "basic" if mask is None else "all"
        return [text(header_detail=detail, htype="dheader-1.0", series=series), *parts]

    @staticmethod
    def image(pixels, frame=0, series=1, encoding=None, data=None):
        encoding = encoding or f"bs{8 * pixels.itemsize}-lz4<"
        if data is None:
            pack = bslz4 if "bs" in encoding else lz4_bare if "lz4" in encoding else bytes
            data = pack(pixels)
        form = {"shape": pixels.shape[::-1], "type": pixels.dtype.name, "encoding": encoding}
        return [
            text(frame=frame, hash="", htype="dimage-1.0", series=series),
            text(htype="dimage_d-1.0", size=len(data), **form),
            data,
            text(htype="dconfig-1.0", real_time=99, start_time=3964989369387280 + frame),
        ]

    @staticmethod
    def end(series):
        return [text(htype="dseries_end-1.0", series=series)]


class V2:
    name = "dectris-v2"

    @staticmethod
    def tag(number, content):
        return pytest.importorskip("cbor2").CBORTag(number, content)

    @staticmethod
    def message(**members):
        return [b"\xd9\xd9\xf7" + pytest.importorskip("cbor2").dumps(members)]

    @classmethod
    def array(cls, pixels, compression="bslz4"):
        content = pixels.tobytes()
        if compression == "bslz4":
            content = cls.tag(56500, ["bslz4", pixels.itemsize, bslz4(pixels)])
        elif compression:
            content = cls.tag(56500, [compression, 0, lz4_framed(pixels)])
        return cls.tag(40, [pixels.shape, cls.tag(TYPED_ARRAYS[pixels.dtype.str], content)])

    @classmethod
    def start(cls, series, images=None, mask=None, highest=None, applied=True, **more):
        masks = {} if mask is None else {"pixel_mask": {"t": cls.array(mask.astype("<u4"))}}
        settings = {"number_of_images": images, "saturation_value": highest, "count_time": 0.1}
        settings["pixel_mask_enabled"] = applied
        return cls.message(
            type="start", series_id=series, **{"channels": ["t"], **settings, **masks, **more}
        )

    @classmethod
    def image(cls, pixels, frame=0, series=1, compression="bslz4", **more):
        members = {"image_id": frame, "data": {"t": cls.array(pixels, compression)}, **more}
        return cls.message(type="image", series_id=series, **members)

    @classmethod
    def end(cls, series):
        return cls.message(type="end", series_id=series)

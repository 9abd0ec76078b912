"""Writes the first inputs of each fuzz target into FOLDER/TARGET. Usage: seeds.py FOLDER"""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from e2e.dialects import V1, V2, adzmq, array, bslz4, lz4_bare, lz4_framed, odin, sls, sls_end, text

RAMP = np.arange(24).reshape(2, 3, 4)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def archive(method, arrays):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:
        for name, each in arrays.items():
            # A member made like this has a fixed date, so that runs repeat.
            members.writestr(zipfile.ZipInfo(f"{name}.npy"), npy(each), method)
    return file.getvalue()


def npz(method, names):
    return archive(method, dict.fromkeys(names, RAMP.astype("u2")))


def npz64():
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 1
    try:
        return npz(zipfile.ZIP_STORED, ["a", "dark"])
    finally:
        zipfile.ZIP64_LIMIT = limit


def calibration_set(method):
    taken = {"time": 1, "frames": 2}
    references = {
        "dark": {**taken, "noise": {"level": 1, "variance": 2}},
        "flat": taken,
        "flat_2": taken,
        "defects": taken,
        "mask": {**taken, "rectangles": 1},
    }
    info = {"format": "fluorod calibration set", "version": 2, "name": "a", "shape": [3, 4]}
    info["settings"] = {"saturation": 9, "invalid": ["ones", 1], "chain": "offset"}
    info["settings"]["frames"] = {"dtype": "uint16", "saturated_from": 7}
    arrays = dict.fromkeys(("dark", "dark_variance", "flat", "flat_2"), RAMP[0].astype("f4"))
    arrays["defects"], arrays["mask_list"] = RAMP[0].astype("u1"), np.int32([[1, 1, 0, 2]])
    arrays["info"] = json.dumps({**info, "references": references}).encode()
    return archive(method, arrays)


def his(dtype, number_type):
    header = struct.pack("<3HI7HdH", 0x7000, 68, 100, 0, 32, 1, 1, 4, 3, 2, 0, 0.1, number_type)
    return header.ljust(100, b"\0") + RAMP.astype(dtype).tobytes()


IMAGE = np.arange(45, dtype="u2").reshape(5, 9) // 4
TIMES = {"series_date": V2.tag(0, "2023-10-03T17:47:49.434+02:00"), "start_time": [1, 2]}
MESSAGES = {
    "dectris_v2": [
        *(V2.image(IMAGE, compression=name, **TIMES) for name in ("bslz4", "lz4", None)),
        V2.start(1, 2, IMAGE, 100),
        V2.end(1),
    ],
    "dectris_v1": [
        *(V1.image(IMAGE, encoding=name) for name in ("bs16-lz4<", "lz4<", ">")),
        V1.start(1, 2, IMAGE, 100),
        V1.end(1),
    ],
    "array": [
        array(IMAGE, data=bslz4(IMAGE)[12:], encoding="bslz4", endianness="big", source="a"),
    ],
    "adzmq": [adzmq(IMAGE, timeStamp=1.5, ndattr={"a": "b"})],
    "native": [[text(dtype="uint16", shape=[5, 9], compression="bslz4"), bslz4(IMAGE)]],
    "slsreceiver": [sls(IMAGE, timestamp=1), sls(IMAGE, data=bytes(23), bitmode=4), sls_end()],
    "odin_data": [odin(IMAGE, acquisition_id="a"), odin(IMAGE.astype("float32"))],
    "imagezmq": [[text(msg="a", dtype="uint16", shape=[5, 9, 1]), IMAGE.tobytes()]],
}
DIALECTS = {name: [b"\n--\n".join(parts) for parts in each] for name, each in MESSAGES.items()}


def packed(codec, data):
    return struct.pack(">BBH", codec, IMAGE.itemsize, IMAGE.nbytes - 1) + data


SEEDS = {
    **DIALECTS,
    "dialect": [seed for seeds in DIALECTS.values() for seed in seeds],
    "codec": [
        packed(1, bslz4(IMAGE, 32)),
        packed(2, lz4_framed(IMAGE, 40)),
        packed(3, bslz4(IMAGE)[12:]),
        packed(4, lz4_bare(IMAGE)),
    ],
    "header": [
        '{"dtype":"uint16","shape":[2,3],"frame":17,"time_ns":1,"meta":{"a":[1.5,null]}}',
        '{"dtype": ">f4", "shape": [1, 1], "series": "\\u00e9", "source": "a", "seq": 0}',
        '{"event":"end","frames":3,"results":2}',
        r'{"event":"end","meta":[NaN,-Infinity,1e999,{"\u0000":"\ud83d\ude00\ud83d\q"}]}',
        '{"event":"end","meta":' + '[{"a":' * 52 + "1" + "}]" * 52 + "}",
    ],
    "endpoint": [
        "tcp://a:1,sub,connect,queue=4",
        "ipc://a,push,group=g",
        "ring://a",
        "./a",
        "ipc://a,rep,format=dectris-v2,channel=t,unmasked,threads=2",
        "ipc://a,req,compression=lz4,every=2,rate=0.5",
        "tcp://*:1,allow-keys=k,allow-from=10.1.0.0/16,allow-from=[fd00::]/8,allow-from=::1",
        "./a,key=a.key_secret,daemon-key=~/b.key",
    ],
    "certificate": [
        f'# a\nmetadata\n    name = b\ncurve\n    public-key = "{"a#=" * 13}0"\n',
        f"\ufeffcurve\r\n public-key={'0' * 40} # a\r secret-key\xa0= '{'%nSc0' * 8}'",
    ],
    "spec": [",size=4x3,type=uint16,skip=24,endian=big", "a,invert,force,bits=0xf,base=1,order=yx"],
    "chain": [
        "fluoro\ndenoise.strength=0.5",
        "dsa | tap name=t\nsubtract.dx=1.5",
        "ct | bin size=2 method=sum | flip axis=y | rotate turns=3 | crop roi=1,1,4,3\nbin.size",
        "offset | rownoise | lag | gain scale=1 | defect fill=2 | despeckle | normalize",
        "regulate k=3 roi=0,0,9,9 | recursive weight=0.25 | average frames=3 | peak | hold",
        "median size=5 border=zero | gaussian sigma=1 radius=2 | convolve kernel=1,2,1/2,4,2/0,0,1",
        "bilateral radius=2 | blur sigma=9 | unsharp | multiscale gains=1,2 knee=3 | log | roadmap",
        "shutter circle=9,6,5 | window low_percentile=1 gamma=2 invert=true central=0.5",
        "jungfrau kev=12.4 | formula y='a * x[1, -1] - previous' a=2\nformula.y=where(x > a, x, 0)",
    ],
    "expression": [
        "-(x - dark) * gain / +2.5e-1 + x[-3, 3] - previous",
        "where(min(row, column) <= 3, where(x != 1, exp(x), log(x)), max(abs(x), sqrt(floor(.5))))",
        "(x == 1) ** 2 // 3 % 4 & 5 | 6 ^ 7 >= 8",
    ],
    "npy": [npy(RAMP.astype(dtype)) for dtype in ("?", ">i2", "f2")] + [npy(RAMP.T / 2)],
    "npz": [npz(zipfile.ZIP_STORED, "a"), npz(zipfile.ZIP_DEFLATED, ["a", "dark"]), npz64()],
    "set": [calibration_set(zipfile.ZIP_STORED), calibration_set(zipfile.ZIP_DEFLATED)],
    "his": [his("u2", 4), his("i4", 40), his("f8", 2)],
    "list": [
        "Bad pixels (row, col)\n1 2 # hot\n3-5 *\nrows 3, 7 to 9\ncolumn 4 0..9\nx=1.0 y=2e0\n",
        'note;x;y;width;yEnd\r\n"a;\nb";1,0;2;3;4\r\n;;\r\n#N/A;1;2\r\n',
        "# id y x\n1 2 3\nBad columns:\n7\n",
        "x\ty\r\n1\u20133\t\uff12\r\n".encode("utf-16"),
    ],
    "areadetector": ['{"Bad pixels": [{"Pixel": [1, 2], "Set": 0}, {"Pixel": [3.0, 4]}]}'],
    "bpm": [
        '<BadPixelMap SizeX="9" SizeY="7"><BadPixels><BadPixel X="8" Y="1"/></BadPixels>'
        '<BadRows><int>3</int></BadRows><BadColumns><C X="5"/></BadColumns></BadPixelMap>'
    ],
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)

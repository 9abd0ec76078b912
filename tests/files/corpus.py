"""Files as other programs write them, and what each means: frames, or a cause for refusing it.

A maker gets an empty folder and returns the name to type."""

import functools
import re
import struct
import zlib
from dataclasses import dataclass

import fabio.cbfimage
import fabio.dtrekimage
import fabio.edfimage
import h5py
import hdf5plugin
import mrcfile
import numpy as np
import PIL.Image
import pydicom
import tifffile
from pydicom import uid

# Four darks that differ in every pixel, and a second channel of them.
STACK = np.random.default_rng(14).integers(900, 1100, (4, 6, 8), np.uint16)
OTHER = STACK // 2
BOTH = np.stack([STACK, OTHER], 1)
GREY = {"photometric": "minisblack"}


@dataclass
class Case:
    make: object
    frames: np.ndarray | None = None  # as sent
    cause: str = ""  # a pattern
    only_python: bool = False
    darks: np.ndarray | None = None  # if not all of the frames
    projections: np.ndarray | None = None  # likewise


CASES = {}


def add(name, make, meaning=STACK, **facts):
    assert name not in CASES
    key = "cause" if isinstance(meaning, str) else "frames"
    CASES[name] = Case(make, **{key: meaning}, **facts)


def case(meaning=STACK, **facts):
    return lambda make: add(make.__name__, make, meaning, **facts) or make


def typed(make, suffix):
    return lambda folder: f"{make(folder)}{suffix}"


def cut(make, share=0.9):
    def made(folder):
        path = make(folder)
        whole = path.read_bytes()
        path.write_bytes(whole[: int(share * len(whole)) if share > 0 else share])
        return path

    return made


def saving(name, save):
    def make(folder):
        save(folder / name)
        return folder / name

    return make


def npy(array):
    return saving("a.npy", lambda path: np.save(path, array))


def content(name, data):
    return saving(name, lambda path: path.write_bytes(data))


def tiff(array=STACK, **options):
    return saving("a.tif", lambda path: tifffile.imwrite(path, array, **options))


def pages(*arrays_and_options, **form):
    def save(path):
        with tifffile.TiffWriter(path, **form) as file:
            for array, options in arrays_and_options:
                file.write(array, **{"metadata": None, **options})

    return saving("a.tif", save)


def write(path, datasets, attributes=()):
    with h5py.File(path, "a") as file:
        for name, value in datasets.items():
            file[name] = value
        for name, values in dict(attributes).items():
            file[name].attrs.update(values)
    return path


def hdf5(datasets, attributes=()):
    return lambda folder: write(folder / "a.h5", datasets, attributes)


# Arrays

CHANNELS = r"2 channel\(s\).*FILE,channel=0"
add("npy", npy(STACK))
add("npy_big_endian_floats", npy(STACK.astype(">f8")))
add("npy_fortran", npy(np.asfortranarray(STACK)))
add("npy_raster", npy(STACK.reshape(2, 2, 6, 8)))
add("npy_fortran_raster", npy(np.asfortranarray(STACK.reshape(2, 2, 6, 8))))
add("npy_one_channel", npy(STACK[..., None]))
add("npy_colour", npy(np.stack([STACK[0]] * 3, -1)), r"3 channel\(s\), such as colours")
add("npy_channels_last", npy(np.moveaxis(BOTH, 1, -1)), CHANNELS)
add("npy_channel_chosen", typed(npy(np.moveaxis(BOTH, 1, -1)), ",channel=1"), OTHER)
add("npy_fortran_channel", typed(npy(np.asfortranarray(BOTH)), ",channel=1"), OTHER)
add("npy_no_such_channel", typed(npy(BOTH), ",channel=2"), CHANNELS)
add("npy_frames_last", typed(npy(STACK.transpose(1, 2, 0).copy()), ",axes=yxt"))
add("npy_columns_first", typed(npy(STACK.transpose(2, 0, 1).copy()), ",axes=xty"))
add("npy_too_few_letters", typed(npy(STACK), ",axes=yx"), "has 3 axes")
add("npy_cut", cut(npy(STACK)), "truncated")
add("npy_without_frames", npy(STACK[:0]), "no frame|0 frames")
add("npy_has_no_keys", typed(npy(STACK), ",key=2"), "for HDF5")
add("unknown_option", typed(npy(STACK), ",chanel=1"), "unknown option 'chanel'")
add("npz", saving("a.npz", lambda path: np.savez_compressed(path, STACK)))
two_arrays = saving("a.npz", lambda path: np.savez(path, a=OTHER, b=np.asfortranarray(STACK)))
add("npz_named", typed(two_arrays, ":b"))
add("npz_choice", two_arrays, "FILE:NAME: a, b")
add("npz_cut", cut(two_arrays), "truncated")

_HIS = struct.pack("<3HI7HdH", 0x7000, 68, 100, 484, 32, 1, 1, 8, 6, 4, 0, 0.1, 4).ljust(100, b"\0")
add("his", content("a.his", _HIS + STACK.tobytes()))
add("his_cut", cut(content("a.his", _HIS + STACK.tobytes())), "truncated")
raw = content("a,b.raw", bytes(16) + STACK.astype(">u2").tobytes())
add("raw", typed(raw, ",size=8x6,type=uint16,endian=big,skip=16"))
add("raw_cut", typed(cut(raw), ",size=8x6,type=>u2,skip=16"), "truncated")
add("raw_without_its_form", raw, "size=2048x2048,type=uint16")

# TIFF

add("tiff", tiff(**GREY))
add("tiff_lzw_tiles", tiff(**GREY, compression="lzw", tile=(16, 16), byteorder=">"))
add("tiff_twelve_bits", lambda folder: _twelve_bits(folder / "a.tif"), STACK[:1])
add("tiff_frames_as_colours", tiff(STACK[:3], photometric="rgb", planarconfig=2), STACK[:3])
add("tiff_colour", tiff(STACK[:3], photometric="rgb", planarconfig=2, metadata=None), "colour")
add("tiff_one_directory", tiff(**GREY, truncate=True))
add("tiff_one_directory_cut", cut(tiff(imagej=True, truncate=True)), "truncated")
_THUMBNAIL = STACK[0, :3, :4].astype("u1"), {"subfiletype": 1}
add("tiff_thumbnails", pages(_THUMBNAIL, (STACK[0], {}), _THUMBNAIL, (STACK[1], {})), STACK[:2])
_OLD_THUMBNAIL = _THUMBNAIL[0], {"extratags": [(255, "H", 1, 2, True)]}
add("tiff_old_thumbnail", pages((STACK[0], {}), _OLD_THUMBNAIL), STACK[:1])
add(
    "bigtiff_old_thumbnail",
    pages(_OLD_THUMBNAIL, (STACK[0], {}), bigtiff=True, byteorder=">"),
    STACK[:1],
)
_PARENT = _THUMBNAIL[0], {"subfiletype": 1, "subifds": 1}
add("tiff_after_a_thumbnail", pages(_PARENT, (STACK[0], {})), "in a SubIFD")
add("tiff_pyramid", pages((STACK[0], {"subifds": 1}), _THUMBNAIL), STACK[:1])
add("tiff_volume", tiff(**GREY, volumetric=True, tile=(2, 16, 16)), "volume of 4 planes")
add("tiff_pages_in_turn", pages(*((STACK[n], {"compression": 1 + n % 2 * 7}) for n in range(4))))
for _share in 0.02, 0.3, 0.6, 0.8, -3:
    add(f"tiff_cut_{_share}", cut(pages(*((each, {}) for each in STACK)), _share), "truncated")
add("tiff_directories_cut", cut(tiff(**GREY), 0.7), "truncated")
_ANNOUNCING = {"description": "ImageJ=1.54f\nimages=4\nslices=4\n"}
add("imagej_short", pages((STACK[0], _ANNOUNCING), (STACK[1], {})), "states 4 images")
add(
    "imagej_signed",
    pages((STACK[0] + 31768, {"description": "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\n"})),
    STACK[:1] - 1000.0,
)
add(
    "imagej_calibrated",
    pages((STACK[0], {"description": "ImageJ=1.54f\ncf=0\nc0=3.0\nc1=2.5E-1\n"})),
    STACK[:1] / 4 + 3,
)
for _name, _make in {
    "imagej": tiff(BOTH, imagej=True, metadata={"axes": "TCYX"}),
    "imagej_one_directory": tiff(BOTH, imagej=True, truncate=True, metadata={"axes": "TCYX"}),
    "ome": tiff(BOTH.swapaxes(0, 1), **GREY, ome=True, metadata={"axes": "CTYX"}),
    "tifffile": tiff(BOTH.swapaxes(0, 1), **GREY, metadata={"axes": "CTYX"}),
}.items():
    add(f"{_name}_channels", _make, CHANNELS)
    add(f"{_name}_channel_chosen", typed(_make, ",channel=1"), OTHER)
add("imagej_stack_called_channels", tiff(imagej=True))
add("tiff_plane_chosen", typed(tiff(**GREY), ",channel=2"), STACK[2:3])


def _twelve_bits(path):
    digits = (STACK[0, ..., None] >> np.arange(12)[::-1] & 1).reshape(6, -1).astype("u1")
    pixels = np.packbits(digits, axis=1).tobytes()
    tags = {256: 8, 257: 6, 258: 12, 259: 1, 262: 1, 273: 8, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory)
    return path


def ome_set(folder):
    """Each file's description lists the planes of all."""
    planes = "".join(
        f'<TiffData FirstT="{2 * n}" IFD="0" PlaneCount="2">'
        f'<UUID FileName="s{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(2)
    )
    for n in range(2):
        description = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{n}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            'Type="uint16" SizeX="8" SizeY="6" SizeC="1" SizeZ="1" SizeT="4">'
            f"{planes}</Pixels></Image></OME>"
        )
        half = STACK[2 * n : 2 * n + 2]
        tifffile.imwrite(folder / f"s{n}.ome.tif", half, description=description, metadata=None)
    return folder


add("ome_one_of_a_set", typed(ome_set, "/s1.ome.tif"), STACK[2:])
add("ome_set", ome_set, only_python=True)

# HDF5: where the frames are

DATA = "entry/data/data"
MATRIX = {"entry/sample/ub": np.eye(3)[None], "entry/sample/positions": np.ones((40, 3))}
add("hdf5_beside_matrices", hdf5({"entry/camera/frames": STACK, **MATRIX}))
add("hdf5_only_matrices", hdf5(MATRIX), "no dataset holds images")
add("hdf5_stack_beside_image", hdf5({"a/frames": STACK, "a/preview": STACK[0]}))
add("hdf5_choice", hdf5({"a/one": STACK, "b/two": OTHER}), "FILE:/PATH: /a/one, /b/two")
add("hdf5_group_named", typed(hdf5({"a/one": STACK, "b/two": OTHER}), ":/b"), OTHER)
add("hdf5_no_such_name", typed(hdf5({"a": STACK}), ":/b/c"), "there is no /b/c")
add("hdf5_cut", cut(hdf5({"a": STACK})), "truncated")
add(
    "nexus_default",
    hdf5(
        {"scan/plot/counts": STACK, "scan/plot/data": OTHER},
        {"/": {"default": np.bytes_("scan")}, "scan": {"default": "plot"}}
        | {"scan/plot": {"signal": "counts"}},
    ),
)
_GONE = h5py.ExternalLink("gone.h5", "/data")
add("dead_link", hdf5({"entry1/camera/data": _GONE, **MATRIX}), "links to gone.h5")
add("dead_link_beside_preview", hdf5({"a/frames": _GONE, "a/small": STACK[0]}), "links to gone.h5")
add("dead_link_to_motors", hdf5({"a/frames": STACK, "a/motor": _GONE}))


@case(only_python=True)
def hdf5_zstd(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        large = np.tile(STACK, (50, 1, 1))
        file.create_dataset("a", data=large, chunks=large.shape, **hdf5plugin.Zstd()).resize(4, 0)
    return folder / "a.h5"


# HDF5: axes

add(
    "sinograms",
    hdf5({"exchange/data": STACK.swapaxes(0, 1)}, {"exchange/data": {"axes": "y:theta:x"}}),
)
add(
    "frames_last",
    hdf5({DATA: STACK.transpose(1, 2, 0)}, {"entry/data": {"axes": [".", ".", "rotation_angle"]}}),
)
add("dimension_labels", hdf5({"a": STACK.T}, {"a": {"DIMENSION_LABELS": ["x", "y", "time"]}}))
add(
    "raster_scan",
    hdf5({DATA: STACK.reshape(2, 2, 6, 8)}, {"entry/data": {"axes": ["x", "y", ".", "."]}}),
)
thresholds = hdf5(
    {"entry/camera/a": BOTH, DATA: h5py.SoftLink("/entry/camera/a")}
    | {"entry/data/channel": np.array([b"low", b"high"])},
    {"entry/data": {"axes": ["image_id", "channel", ".", "."]}},
)
add("thresholds", thresholds, r"\(low:high\)")
add("thresholds_by_another_name", typed(thresholds, ":/entry/camera/a"), r"\(low:high\)")
add("threshold_chosen", typed(thresholds, ",channel=high"), OTHER)
add("thresholds_in_a_data_file", hdf5({DATA: BOTH}, {DATA: {"image_nr_low": 1}}), CHANNELS)

# HDF5: image_key

SCAN = np.stack([STACK[0], STACK[1] * 9, STACK[2] * 5, STACK[3] * 30, STACK[3], STACK[0] * 4])
KEYS = [2, 1, 0, 3, 2, 0]
KEYED = {"darks": SCAN[[0, 4]], "projections": SCAN[[2, 5]]}
_CAMERA = "entry/instrument/camera"
_OTHER_CAMERA = {f"{_CAMERA}/data": SCAN, f"{_CAMERA}/image_key": KEYS}
linked = hdf5(
    {f"{_CAMERA}/data": SCAN, f"{_CAMERA}/image_key": KEYS, DATA: h5py.SoftLink(f"/{_CAMERA}/data")}
)
add("key_beside", hdf5({DATA: SCAN, "entry/data/image_key": np.float32(KEYS)}), SCAN, **KEYED)
add("key_beside_a_link", linked, SCAN, **KEYED)
add("key_with_the_dataset_named", typed(linked, f":/{DATA}"), SCAN, **KEYED)
add("key_elsewhere", hdf5({"a/counts": SCAN, "b/c/image_key": KEYS}), SCAN, **KEYED)
add("key_chosen", typed(linked, ",key=3"), SCAN[3:4])
add("key_of_another_entry", hdf5({DATA: STACK, "entry2/image_key": [0, 1, 2, 0]}))
add("key_too_short", hdf5({DATA: SCAN, "entry/data/image_key": KEYS[1:]}), "each of 6 frames")
add("key_elsewhere_too_short", hdf5({DATA: SCAN, f"{_CAMERA}/image_key": KEYS[1:]}), "each of 6")
add("key_of_other_data", typed(hdf5({DATA: STACK, **_OTHER_CAMERA}), f":/{DATA}"))
add("key_behind_a_dead_link", hdf5({DATA: SCAN, "entry/a/image_key": _GONE}), "links to gone.h5")
add(
    "keys_that_differ",
    hdf5({DATA: SCAN, "entry/a/image_key": KEYS, "entry/b/image_key": KEYS[::-1]}),
    "several image_key",
)

# HDF5: what was never written


def partly(path, region, chunks=(1, 6, 8), name="a"):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(name, STACK.shape, "u2", chunks=chunks)
        if region:
            dataset[region] = STACK[region]
    return path


add("frames_unwritten", lambda folder: partly(folder / "a.h5", np.s_[:3]), "never written")
add("nothing_written", lambda folder: partly(folder / "a.h5", None, None), "never written")
add(
    "a_corner_unwritten",
    lambda folder: partly(folder / "a.h5", np.s_[:, :, :4], (2, 3, 4)),
    "never written",
)


def external(second):
    """The stack lies in two raw files, and the last has no stated end."""

    def make(folder):
        (folder / "0.raw").write_bytes(bytes(16) + STACK[:2].tobytes())
        if second is not None:
            second.tofile(folder / "1.raw")
        parts = [
            (folder / "0.raw", 16, STACK[:2].nbytes),
            (folder / "1.raw", 0, h5py.h5f.UNLIMITED),
        ]
        with h5py.File(folder / "a.h5", "w") as file:
            file.create_dataset("a", STACK.shape, "u2", external=parts)
        return folder / "a.h5"

    return make


add("external", external(STACK[2:]))
add("external_short", external(STACK[2:3]), "1.raw, which is truncated: it has 96 of 192")
add("external_missing", external(None), "1.raw, which is missing")


def virtual(*regions, spoil=None, fill=0, source_name="part{}.h5"):
    """Each region of the stack lies in a file of its own. `spoil` is done to the last."""

    def make(folder):
        layout = h5py.VirtualLayout(STACK.shape, "u2")
        for number, region in enumerate(regions):
            last = write(folder / f"part{number}.h5", {"a": STACK[region]})
            shape = STACK[region].shape
            layout[region] = h5py.VirtualSource(source_name.format(number), "a", shape)
        with h5py.File(folder / "a.h5", "w") as file:
            file.create_virtual_dataset(DATA, layout, fill)
        if spoil:
            last.unlink()
            spoil(last)
        return folder / "a.h5"

    return make


HALVES = np.s_[:2], np.s_[2:]
add("virtual", virtual(*HALVES))
add("virtual_moved", virtual(*HALVES, source_name="/no/longer/there/part{}.h5"))
add("virtual_interleaved", virtual(np.s_[::2], np.s_[1::2]))
add("virtual_picked", virtual([0, 1, 3], [2]))
add("virtual_modules", virtual(np.s_[:, :3], np.s_[:, 3:]))
for _name, _spoil, _cause in (
    ("missing", lambda path: None, "part1.h5, which is missing"),
    ("renamed", lambda path: write(path, {"b": STACK[2:]}), "there is no /?a"),
    ("dead_link", lambda path: write(path, {"a": _GONE}), "links to gone.h5"),
    ("short", lambda path: write(path, {"a": STACK[2:3]}), "short: it has 48 of the 96"),
    ("unwritten", lambda path: partly(path, np.s_[:1]), "never written"),
):
    add(f"virtual_source_{_name}", virtual(*HALVES, spoil=_spoil), _cause)
add("virtual_frame_unmapped", virtual(np.s_[:3]), "mapped to no source")
add("virtual_module_lost", virtual(np.s_[:, :3], np.s_[:2, 3:], fill=65535), "mapped to no source")
WITH_GAP = STACK * (np.arange(6) != 2)[:, None]
add("virtual_gap", virtual(np.s_[:, :2], np.s_[:, 3:]), "add ',gaps'")
add("virtual_gap_meant", typed(virtual(np.s_[:, :2], np.s_[:, 3:]), ",gaps"), WITH_GAP)


@case("part1.h5, which is missing")
def virtual_of_a_virtual(folder):
    layout = h5py.VirtualLayout(STACK.shape, "u2")
    layout[:] = h5py.VirtualSource(virtual(*HALVES, spoil=str)(folder), DATA, STACK.shape)
    with h5py.File(folder / "outer.h5", "w") as file:
        file.create_virtual_dataset("a", layout)
    return folder / "outer.h5"


def growing(folder, names, second=STACK[1::2]):
    """Two writers take turns, as in a series whose length is not known at its start."""
    endless, creation = h5py.h5s.UNLIMITED, h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    space = h5py.h5s.create_simple(STACK.shape, (endless, 6, 8))
    source = h5py.h5s.create_simple((2, 6, 8), (endless, 6, 8))
    if len(names) == 1:
        parts = STACK[:2], STACK[2:]
        space.select_hyperslab((0, 0, 0), (endless, 1, 1), (2, 1, 1), (2, 6, 8))
        creation.set_virtual(space, names[0], b"a", h5py.h5s.create_simple((2, 6, 8)))
    else:
        parts = STACK[::2], second
        source.select_hyperslab((0, 0, 0), (endless, 1, 1), (1, 1, 1), (1, 6, 8))
        for number, name in enumerate(names):
            space.select_hyperslab((number, 0, 0), (endless, 1, 1), (2, 1, 1), (1, 6, 8))
            creation.set_virtual(space, name, b"a", source)
    for number, part in enumerate(parts):
        write(folder / f"{number}.h5", {"a": part})
    with h5py.File(folder / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"a", h5py.h5t.NATIVE_UINT16, space, dcpl=creation)
    return folder / "a.h5"


add("virtual_numbered", functools.partial(growing, names=[b"%b.h5"]))
add("virtual_endless", functools.partial(growing, names=[b"0.h5", b"1.h5"]))
add(
    "virtual_endless_short",
    functools.partial(growing, names=[b"0.h5", b"1.h5"], second=STACK[:0]),
    "short",
)


def master(links, files, announced=None):
    def make(folder):
        for number in files:
            with h5py.File(folder / f"data_{number}.h5", "w") as file:
                half = STACK[2 * number - 2 : 2 * number]
                file.create_dataset(DATA, data=half, **hdf5plugin.Bitshuffle())
        settings = "entry/instrument/detector/detectorSpecific"
        datasets = {f"{settings}/{name}": np.ones((6, 8)) for name in ("flatfield", "pixel_mask")}
        if announced:
            datasets |= {f"{settings}/nimages": announced // 2, f"{settings}/ntrigger": 2}
        for number in links:
            datasets[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"data_{number}.h5", DATA)
        return write(folder / "master.h5", datasets)

    return make


add("master", master([1, 2], [1, 2]))
add("master_with_a_spare_link", master([1, 2, 3], [1, 2], announced=4))
add("master_without_its_last_file", master([1, 2], [1]), "links to data_2.h5")
add("master_without_its_first_link", master([2], [2]), "no /entry/data/data_000001")
add("master_short", master([1, 2], [1, 2], announced=6), "announces 6 frames, and has 4")

# What only Python reads

python = functools.partial(add, only_python=True)


def save_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.XRayAngiographicImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.update(tags)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)


def dicom(pixels=STACK, **tags):
    return saving("IM1", lambda path: save_dicom(path, pixels, **tags))


def _rescaling(intercept):
    group, line = pydicom.Dataset(), pydicom.Dataset()
    line.RescaleSlope, line.RescaleIntercept = 1, intercept
    group.PixelValueTransformationSequence = [line]
    return group


python("dicom", dicom(syntax=uid.RLELossless))
python("dicom_rescaled", dicom(RescaleSlope=0.5, RescaleIntercept=-1024), STACK / 2 - 1024)
python("dicom_shared", dicom(SharedFunctionalGroupsSequence=[_rescaling(-7)]), STACK - 7)
python(
    "dicom_per_frame",
    dicom(
        STACK + np.arange(4, dtype="u2")[:, None, None],
        PerFrameFunctionalGroupsSequence=[_rescaling(-n) for n in range(4)],
    ),
)
python("dicom_cut", cut(dicom(), -40), "truncated")
python("dicom_rle_cut", cut(dicom(syntax=uid.RLELossless), -40), "truncated")
python("dicom_short", dicom(NumberOfFrames=5), "truncated")


def _save_edf(path):
    file = fabio.edfimage.EdfImage(STACK[0])
    for frame in STACK[1:]:
        file.append_frame(data=frame)
    file.write(str(path))


_SPE = bytearray(4100)
for _at, _form, _value in (20, "9s", b"01Jan2020"), (172, "6s", b"120000"), (42, "H", 8):
    struct.pack_into(f"<{_form}", _SPE, _at, _value)
for _at, _form, _value in (656, "H", 6), (108, "H", 3), (1446, "i", 4):
    struct.pack_into(f"<{_form}", _SPE, _at, _value)
_MRC = (struct.pack("<4i", 8, 6, 4, 6).ljust(208, b"\0") + b"MAP DD").ljust(1024, b"\0")
_PLAIN = " ".join(map(str, STACK[0].flat)).encode()

for _name, (_make, _frames) in {
    "edf": (saving("a.edf", _save_edf), STACK),
    "cbf": (
        saving("a.cbf", lambda path: fabio.cbfimage.CbfImage(np.int32(STACK[0])).write(str(path))),
        STACK[:1],
    ),
    "smv": (
        saving("a.img", lambda path: fabio.dtrekimage.DtrekImage(STACK[0]).write(str(path))),
        STACK[:1],
    ),
    "mrc": (content("a.mrc", _MRC + STACK.tobytes()), STACK),
    "spe": (content("a.spe", _SPE + STACK.tobytes()), STACK),
    "png": (saving("a.png", lambda path: PIL.Image.fromarray(STACK[0]).save(path)), STACK[:1]),
    "pgm": (
        content("a.pgm", b"P5\n# twelve bits\n8 6\n4095\n" + STACK[0].astype(">u2").tobytes()),
        STACK[:1],
    ),
    "plain_pgm": (content("a.pgm", b"P2 8 6 4095\n" + _PLAIN), STACK[:1]),
}.items():
    python(_name, _make, _frames)
    python(f"{_name}_cut", cut(_make, -60), "truncated")
python("pgm_of_several", content("a.pgm", (b"P5 8 6 255\n" + bytes(48)) * 3), "several images")
python("plain_pgm_of_several", content("a.pgm", (b"P2 8 6 4095\n" + _PLAIN + b"\n") * 2), "several")


def mrc(mode, dtype):
    header = struct.pack(f"{dtype[0]}4i76xi", 8, 6, 4, mode, 128).ljust(1024 + 128, b"\0")
    return content("a.mrc", header + STACK.astype(dtype).tobytes())


python("mrc_big_endian", mrc(6, ">u2"))
python("mrc_float16", mrc(12, "<f2"))
python("mrc_complex", mrc(4, "<c8"), "complex64")
python("mrc_of_mrcfile", saving("a.mrcs", lambda path: mrcfile.write(path, STACK)), STACK)


@case(STACK[:1] % 16, only_python=True)
def png_four_bits(folder):
    pixels = (STACK[0] % 16).astype("u1")
    rows = b"".join(b"\0" + (row[::2] << 4 | row[1::2]).tobytes() for row in pixels)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in b"IHDR" + struct.pack(">IIB4x", 8, 6, 4), b"IDAT" + zlib.compress(rows), b"IEND":
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content("a.png", data)(folder)


python("png_colour", saving("a.png", PIL.Image.new("RGB", (8, 6)).save), "colour")

# Folders


def named(*names):
    def make(folder):
        for name, frame in zip(names, STACK, strict=False):
            tifffile.imwrite(folder / name, frame)
        (folder / "notes.txt").write_text("no image")
        return folder

    return make


for _names in (
    "a9.tif a10.TIF a011.tif a100.tif",
    "img-8.tif img-9.tif img-10.tif img-11.tif",
    "t_-20.tif t_-2.5.tif t_0.tif t_+10.tif",
    "t-20.tif t-10.tif t0.tif t10.tif",
    "-30.tif -20.tif -10.tif -5.tif",
    "s_0,25_9.tif s_0,5_1.tif s_1_1.tif s_1_2.tif",
    "s(a)-1.tif s(a)-2.tif s(a)-3.tif s(a)-10.tif",
    "t_-2.tif t_-1.tif t_0.tif t_1.tif",
    "a_0p25.tif a_0p5.tif a_1.tif a_1p5.tif",
    "s1p2.tif s1p10.tif s2p1.tif s10p1.tif",
    "1.2.9.tif 1.2.10.tif 1.9.1.tif 1.10.1.tif",
):
    python(f"folder_{re.sub('[ ,]', '_', _names)}", named(*_names.split()))
python("folder_with_a_dark", named("dark_0.tif", "p_1.tif", "p_2.tif"), "dark_0.tif; 2 of p_#.tif")
python("folder_with_dashed_counters", named("a__-001.tif", "a__-002.tif"), "order of .* is unclear")
python("folder_with_spaced_dashes", named("a -1.tif", "a -2.tif"), "order of .* is unclear")
python("folder_with_a_tie", named("p1.tif", "p01.tif"), "order of p01.tif and p1.tif")


def slices(**last):
    def make(folder):
        for name, number in zip("DBAC", range(4), strict=True):
            tags = {"InstanceNumber": number, "SeriesNumber": 1, "RescaleIntercept": -number}
            save_dicom(
                folder / name, STACK[number] + number, **tags | (last if number == 3 else {})
            )
        return folder

    return make


python("folder_of_slices", slices())
python("folder_of_two_series", slices(SeriesNumber=2), "3 of DICOM series 1, such as A; C")
python("folder_with_a_preview", lambda folder: named("a.tif")(slices()(folder)), "; a.tif")


@case("p2.tif: No such file", only_python=True)
def folder_with_a_dead_link(folder):
    (folder / "p2.tif").symlink_to("gone.tif")
    return named("p1.tif", "p3.tif")(folder)

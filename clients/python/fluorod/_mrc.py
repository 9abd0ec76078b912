"""MRC stacks, through mrcfile."""

import warnings

from fluorod._arrays import stored_in
from fluorod._layout import make_layout
from fluorod._source import Role, Source, optional_module
from fluorod._spec import Spec

MRC_SUFFIXES = (".mrc", ".mrcs")


def open_mrc(spec: Spec, role: Role) -> Source:
    """mrcfile reads the header. It would load or map all frames at once, so we read those."""
    mrcfile = optional_module("mrcfile", "formats")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # old writers leave out the format's mark and byte order
        with mrcfile.mrcfile.MrcFile(spec.path, header_only=True, permissive=True) as file:
            header = file.header
    layout = make_layout((int(header.nz), int(header.ny), int(header.nx)), spec, "tyx")
    dtype = mrcfile.utils.data_dtype_from_header(header)
    return stored_in(spec, header.nbytes + int(header.nsymbt), dtype, layout).source("frames")

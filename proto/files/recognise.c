#include "proto/files/recognise.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "proto/files/formats.h"

/** reference: files Formats
 *
 * Every program reads the first six formats. Only `fluorod-client` reads the others, so use its
 * `load` or `process` command to make references from them. For some formats the Python package
 * needs an extra, as in `pip install './clients/python[hdf5,formats]'`.
 *
 * | Format | Python extra | What is supported |
 * |---|---|---|
 * | TIFF | `codecs`, for LZW and packed samples | Classic and BigTIFF, both byte orders, strips and tiles, and the usual compressions. Integers of 1 to 32 or 64 bits, packed or not, signed or not, and floats of 16, 32 or 64 bits. Many pages, and ImageJ and OME stacks, even those with a single directory. |
 * | `.npy` | | Versions 1 to 3. Booleans, integers and floats, both byte orders, C and Fortran order. |
 * | `.npz` | | `FILE:NAME` selects an array. Without a name, fluorod takes the array `dark`, `flat` or `gain` when it loads that reference, or else the only array. |
 * | `.his` | | PerkinElmer, Varex and Elekta: 16-bit, 32-bit and double, with any number of frames. |
 * | HDF5 | `hdf5` | See [below](#hdf5). |
 * | raw | | Pixels row after row. What follows `skip` must be a whole number of frames. |
 * | DICOM | `dicom` | One frame or many. JPEG needs one of pydicom's decoders, which the error message names. |
 * | MRC | `formats` | Read through mrcfile: modes 0, 1, 2, 6 and 12, in both byte orders. |
 * | EDF, CBF, SMV, SPE, Fit2D mask | `formats` | Read through fabio, with any number of frames. |
 * | PNG, PGM | `formats` | Grey images of up to 16 bits, one in each file. |
 *
 * The format is recognised from the content. Only MRC, SPE, and DICOM without a preamble need their
 * usual file extension. Colour images are refused, and the thumbnails in a TIFF file are skipped. A
 * TIFF file is refused if its first image is a thumbnail with the real image in a SubIFD, or if a
 * page is a volume (ImageDepth).
 *
 * A scale that the file states is applied. That is DICOM's rescale or modality LUT, which gives
 * float32, and ImageJ's straight-line calibration, which ImageJ also uses to store signed pixels.
 * Settings that only concern display are ignored: orientation, min-is-white, MONOCHROME1, windows,
 * palettes and ImageJ's other curves.
 *
 * When `fluorod-client` sends pixels of a type that the daemon does not take, it converts floats to
 * float32, and integers to int32 or uint32.
 */

enum {
    HAS_NAMES = 1,
    HAS_AXES = 2,
    HAS_KEYS = 4,
};

struct format {
    const char *magic;
    size_t magic_bytes;
    int (*read)(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error);
    unsigned traits;
    uint64_t offset;  /* of the magic */
    const char *name; /* of a format that is recognised only to say so */
};

#define MAGIC(text) text, sizeof(text) - 1
#define BY_CLIENT(format) \
    .name = format ", which the Python client reads: use fluorod-client load, or its process"

static const struct format raw = {.read = fl_raw_read, .traits = HAS_AXES};
static const struct format hdf5 = {MAGIC("\x89HDF\r\n\x1a\n"), fl_hdf5_read,
                                   HAS_NAMES | HAS_AXES | HAS_KEYS};
static const struct format formats[] = {
    {MAGIC("DICM"), .offset = 128, BY_CLIENT("DICOM")}, /* its preamble may be a TIFF header */
    {MAGIC("II*\0"), fl_tiff_read},
    {MAGIC("MM\0*"), fl_tiff_read},
    {MAGIC("II+\0"), fl_tiff_read},
    {MAGIC("MM\0+"), fl_tiff_read},
    {MAGIC("\x93NUMPY"), fl_npy_read, HAS_AXES},
    {MAGIC("PK\3\4"), fl_npz_read, HAS_NAMES | HAS_AXES},
    {MAGIC("PK\5\6"), fl_npz_read, HAS_NAMES | HAS_AXES},
    {MAGIC("\x00\x70\x44\x00"), fl_his_read, HAS_AXES},
    {MAGIC("\x89PNG"), BY_CLIENT("PNG")},
    {MAGIC("###CBF"), BY_CLIENT("CBF")},
    {MAGIC("M\0\0\0A\0\0\0"), BY_CLIENT("a Fit2D mask")},
    {MAGIC("\xff\xd8\xff"), .name = "a JPEG image; save it as TIFF"},
    {MAGIC("\x1f\x8b\x08"), .name = "compressed by gzip; unpack it first"},
    {MAGIC("\xd0\xcf\x11\xe0"), .name = "an Office document; save it as CSV"},
};

/* These have no magic, or one that a list could start with. */
static const struct {
    const char *suffix;
    struct format format;
} suffixes[] = {
    {".dcm", {BY_CLIENT("DICOM")}}, {".edf", {BY_CLIENT("EDF")}}, {".img", {BY_CLIENT("SMV")}},
    {".smv", {BY_CLIENT("SMV")}},   {".mrc", {BY_CLIENT("MRC")}}, {".mrcs", {BY_CLIENT("MRC")}},
    {".spe", {BY_CLIENT("SPE")}},   {".pgm", {BY_CLIENT("PGM")}},
};

static bool has_magic(const struct fl_file *file, uint64_t offset, const struct format *format)
{
    char bytes[8];
    return fl_file_read(file, offset, bytes, format->magic_bytes, NULL) == 0 &&
           memcmp(bytes, format->magic, format->magic_bytes) == 0;
}

/* Returns NULL for anything that is no image. */
static const struct format *recognise(const struct fl_file *file)
{
    if (file->spec.raw)
        return &raw;
    for (size_t i = 0; i < FL_COUNT(formats); i++)
        if (has_magic(file, formats[i].offset, &formats[i]))
            return &formats[i];
    /* HDF5 may start after a user block, as in MATLAB's files. */
    for (uint64_t offset = 0; offset < file->bytes; offset = offset ? 2 * offset : 512)
        if (has_magic(file, offset, &hdf5))
            return &hdf5;

    const char *suffix = strrchr(file->spec.path, '.');
    for (size_t i = 0; suffix && i < FL_COUNT(suffixes); i++)
        if (strcasecmp(suffix, suffixes[i].suffix) == 0)
            return &suffixes[i].format;
    return NULL;
}

/* Refuses options that would be ignored, since the user expects something of them. */
static int check_options(const struct fl_spec *spec, const struct format *format,
                         enum fl_image_role role, struct fl_error *error)
{
    const unsigned traits = format ? format->traits : 0;
    if (spec->dataset[0] && !(traits & HAS_NAMES))
        return fl_fail(error, -EINVAL, "only HDF5 and .npz files hold named arrays");
    if (spec->axes[0] && !(traits & HAS_AXES))
        return fl_fail(error, -EINVAL, "axes is for HDF5, .npy, .npz, .his and raw files");
    if ((spec->has_key || spec->gaps) && !(traits & HAS_KEYS))
        return fl_fail(error, -EINVAL, "key and gaps are for HDF5 files");
    if (role != FL_ROLE_MAP && (spec->invert || spec->bits))
        return fl_fail(error, -EINVAL, "invert and bits are for defects and masks");
    if (!format && (spec->bits || spec->channel[0]))
        return fl_fail(error, -EINVAL, "bits and channel are for images, and this is none");
    return 0;
}

int fl_spec_check_size(const struct fl_spec *spec, struct fl_shape shape, struct fl_error *error)
{
    if (!spec->size.width || fl_shape_equal(shape, spec->size))
        return 0;
    return fl_fail(error, -EINVAL, "the file is " FL_SHAPE_FORMAT ", but size says %d x %d",
                   FL_SHAPE_ARGS(shape), FL_SHAPE_ARGS(spec->size));
}

int fl_stack_read_file(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    const struct fl_spec *spec = &file->spec;
    const struct format *format = recognise(file);
    if (format && !format->read)
        return fl_fail(error, -ENOTSUP, "this is %s", format->name);
    FL_TRY(check_options(spec, format, stack->role, error));
    if (!format)
        return FL_NO_IMAGE;

    stack->invert = spec->invert;
    stack->bits = spec->bits;
    FL_TRY(format->read(stack, file, error));
    if (stack->role == FL_ROLE_MAP && !stack->marks)
        return 0;
    if (spec->has_base || spec->order || spec->encoding[0])
        return fl_fail(error, -EINVAL,
                       "base, order and encoding are for lists, and this is an image");
    /* The size of a raw file is as it lies, whatever its axes mean. */
    return spec->raw ? 0 : fl_spec_check_size(spec, stack->shape, error);
}

void fl_error_name_file(struct fl_error *error, const char *spec, const struct fl_error *cause)
{
    const size_t length = strlen(spec), cut = length - FL_MIN(length, 200);
    fl_error_set(error, "%s%s: %s", cut ? "..." : "", spec + cut, cause->text);
}

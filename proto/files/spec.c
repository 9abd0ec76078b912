#include "proto/files/spec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/common.h"
#include "base/text.h"

/** reference: files introduction
 *
 * This page describes the files that fluorod can read frames and references from. The same rules
 * apply to the daemon's flags `--dark`, `--flat`, `--gain`, `--defects` and `--mask`, to
 * `fluorod-ctl load`, and to `fluorod-client`.
 *
 * ```sh
 * fluorod-ctl load dark dark-1.tif dark-2.tif
 * fluorod-ctl load flat scan.h5:/exchange/data_white
 * fluorod-ctl load dark dark.raw,size=2048x2048,type=uint16,skip=512
 * fluorod-ctl load mask good-pixels.npz,invert
 * fluorod-ctl load defects factory.bpm.xml new-defects.csv
 * fluorod-client send master.h5,channel=threshold_1
 * ```
 *
 * If a file cannot be used, nothing changes, and the error names the file and the cause. fluorod
 * never makes up pixels: it refuses a file that is truncated, or that has fewer frames than it
 * announces.
 */

/** reference: files Naming a file
 *
 * Write a file as `PATH[:DATASET][,OPTION...]`. A file's name may itself contain commas and colons,
 * because the longest beginning of the text that exists on disk is taken as the path.
 *
 * | Option | Applies to | Meaning |
 * |---|---|---|
 * | `size=WIDTHxHEIGHT` | all files | The frame size of a raw file or a list. An image is refused unless it has this size. |
 * | `type=TYPE` | raw files | `uint8` to `uint64`, `int8` to `int64`, `float16` to `float64`, `bool`, or NumPy's code for one of them. With this option, any file is read as raw. |
 * | `endian=little\|big` | raw files | The byte order. The default is `little`. |
 * | `skip=BYTES` | raw files | The length of a header before the first frame. |
 * | `channel=NAME` | images | Selects one [channel](#axes-and-channels), by its name or by its number from 0. |
 * | `axes=LETTERS` | HDF5, NumPy, `.his`, raw | Says what [each axis](#axes-and-channels) is. |
 * | `key=0\|1\|2\|3\|all` | HDF5 | Selects the frames with this [`image_key`](#scans). `all` ignores the keys. |
 * | `gaps` | HDF5 | Accepts a virtual dataset with [gaps between its modules](#missing-data-in-hdf5). |
 * | `force` | references | Accepts [frames that differ](#averaging), an image that looks wrong, a map that marks most pixels, or a table with unknown columns. |
 * | `invert` | defects, mask | Zero marks a bad pixel. A list also needs `size` for this. |
 * | `bits=N` | defects, mask | Only these bits of each pixel count, as in `bits=0x1e`. |
 * | `base=0\|1` | lists | The number of the first row and column. The default is what the file says, or else 0. |
 * | `order=xy\|yx` | lists | Which coordinate comes first if no header says so. The default is `xy`. |
 * | `encoding=NAME` | text | Any encoding that `iconv -l` lists, such as `windows-1252`. |
 */

struct spec_draft {
    struct fl_spec *spec;
    bool big_endian;
};

static bool read_size(struct spec_draft *draft, const char *value)
{
    char *end;
    const long width = strtol(value, &end, 10);
    int64_t height;
    if ((*end != 'x' && *end != 'X') || !fl_parse_integer(end + 1, &height) ||
        FL_MIN(width, height) < 1 || FL_MAX(width, height) > FL_MAX_SIDE)
        return false;
    draft->spec->size = (struct fl_shape){(int32_t)width, (int32_t)height};
    return true;
}

static bool read_type(struct spec_draft *draft, const char *value)
{
    draft->spec->raw = true;
    return fl_sample_type_parse(value, &draft->spec->type);
}

static bool read_endian(struct spec_draft *draft, const char *value)
{
    draft->big_endian = strcmp(value, "big") == 0;
    return draft->big_endian || strcmp(value, "little") == 0;
}

static bool read_skip(struct spec_draft *draft, const char *value)
{
    return fl_parse_bytes(value, &draft->spec->skip_bytes);
}

static bool read_word(char *word, size_t size, const char *value)
{
    snprintf(word, size, "%s", value);
    return *value && strcmp(word, value) == 0;
}

static bool read_axes(struct spec_draft *draft, const char *value)
{
    for (const char *letter = "yxc"; *letter; letter++)
        if (strchr(value, *letter) != strrchr(value, *letter))
            return false;
    return !value[strspn(value, "tcyx")] && strchr(value, 'y') && strchr(value, 'x') &&
           read_word(draft->spec->axes, sizeof draft->spec->axes, value);
}

static bool read_channel(struct spec_draft *draft, const char *value)
{
    return read_word(draft->spec->channel, sizeof draft->spec->channel, value);
}

static bool read_key(struct spec_draft *draft, const char *value)
{
    static const char *const keys[] = {"all", "0", "1", "2", "3", NULL};
    draft->spec->has_key = true;
    draft->spec->key = FL_ALL_KEYS + fl_choice_find(keys, value);
    return draft->spec->key >= FL_ALL_KEYS;
}

static bool read_gaps(struct spec_draft *draft, const char *value)
{
    draft->spec->gaps = true;
    return !*value;
}

static bool read_invert(struct spec_draft *draft, const char *value)
{
    draft->spec->invert = true;
    return !*value;
}

static bool read_force(struct spec_draft *draft, const char *value)
{
    draft->spec->force = true;
    return !*value;
}

static bool read_bits(struct spec_draft *draft, const char *value)
{
    char *end;
    const long long bits = strtoll(value, &end, strpbrk(value, "xX") ? 16 : 10);
    draft->spec->bits = (uint32_t)bits;
    return !*end && bits >= 1 && bits <= UINT32_MAX;
}

static bool read_base(struct spec_draft *draft, const char *value)
{
    draft->spec->has_base = true;
    draft->spec->first_index = strcmp(value, "1") == 0;
    return draft->spec->first_index || strcmp(value, "0") == 0;
}

static bool read_order(struct spec_draft *draft, const char *value)
{
    draft->spec->order = strcmp(value, "yx") == 0 ? FL_ORDER_YX : FL_ORDER_XY;
    return draft->spec->order == FL_ORDER_YX || strcmp(value, "xy") == 0;
}

static bool read_encoding(struct spec_draft *draft, const char *value)
{
    return read_word(draft->spec->encoding, sizeof draft->spec->encoding, value);
}

static const struct {
    const char *name, *expected;
    bool (*read)(struct spec_draft *draft, const char *value);
} options[] = {
    {"size", "WIDTHxHEIGHT, each from 1 to 16384", read_size},
    {"type", "uint8 to uint64, int8 to int64, or float16 to float64", read_type},
    {"endian", "little or big", read_endian},
    {"skip", "a number of bytes", read_skip},
    {"axes", "a letter for each axis: y, x, t for frames, c for channels", read_axes},
    {"channel", "a name or a number", read_channel},
    {"key", "0, 1, 2, 3 or all", read_key},
    {"gaps", "no value", read_gaps},
    {"invert", "no value", read_invert},
    {"force", "no value", read_force},
    {"bits", "a number from 1 to 0xffffffff", read_bits},
    {"base", "0 or 1", read_base},
    {"order", "xy or yx", read_order},
    {"encoding", "a name such as windows-1252", read_encoding},
};

static int read_option(struct spec_draft *draft, char *option, struct fl_error *error)
{
    const char *name = fl_text_trim(strsep(&option, "="));
    const char *value = option ? fl_text_trim(option) : "";
    const char *names[FL_COUNT(options) + 1] = {0};

    for (size_t i = 0; i < FL_COUNT(options); i++) {
        names[i] = options[i].name;
        if (strcmp(name, options[i].name) != 0)
            continue;
        if (options[i].read(draft, value))
            return 0;
        return fl_fail(error, -EINVAL, "%s is '%s', expected %s", name, value, options[i].expected);
    }
    char choices[256];
    struct fl_text text = fl_text_over(choices, sizeof choices);
    fl_text_add_choices(&text, names);
    return fl_fail(error, -EINVAL, "unknown option '%s', expected %s", name, choices);
}

/* Reads what follows the path: nothing, or text that starts with ':' or ','. */
static int read_suffix(struct fl_spec *spec, const char *suffix, struct fl_error *error)
{
    char copy[sizeof spec->dataset], *rest = copy;
    if (snprintf(copy, sizeof copy, "%s", suffix) >= (int)sizeof copy)
        return fl_fail(error, -EINVAL, "dataset and options have over %zu bytes", sizeof copy - 1);
    const char *dataset = strsep(&rest, ",");
    snprintf(spec->dataset, sizeof spec->dataset, "%s", *dataset ? dataset + 1 : "");

    struct spec_draft draft = {spec};
    while (rest) {
        const int rc = read_option(&draft, strsep(&rest, ","), error);
        if (rc < 0)
            return rc;
    }
    spec->type.big_endian |= draft.big_endian;
    if (spec->raw ? !spec->size.width : spec->skip_bytes || draft.big_endian)
        return fl_fail(error, -EINVAL, "a raw file needs both size=WIDTHxHEIGHT and type=TYPE");
    return 0;
}

int fl_spec_parse(struct fl_spec *spec, const char *text, struct fl_error *error)
{
    *spec = (struct fl_spec){0};
    if (snprintf(spec->path, sizeof spec->path, "%s", text) >= (int)sizeof spec->path)
        return fl_fail(error, -ENAMETOOLONG, "%s", strerror(ENAMETOOLONG));

    struct stat status;
    if (stat(text, &status) == 0)
        return 0;
    const int cause = errno;

    for (size_t length = strlen(text); length--;) {
        spec->path[length] = '\0';
        if (strchr(",:", text[length]) && stat(spec->path, &status) == 0)
            return read_suffix(spec, text + length, error);
    }
    return fl_fail(error, -cause, "%s", strerror(cause));
}

#include "daemon/record/naming.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_NAME_BYTES = 200
};

static const struct suffix {
    const char *text;
    enum fl_recording_format format;
} suffixes[] = {
    [FL_RECORDING_HDF5] = {".h5", FL_RECORDING_HDF5},
    [FL_RECORDING_TIFF] = {".tif", FL_RECORDING_TIFF},
    {".hdf5", FL_RECORDING_HDF5},
    {".nxs", FL_RECORDING_HDF5},
    {".tiff", FL_RECORDING_TIFF},
};

/* Whoever gives one of these expects that format, and not a name with two endings. */
static const char *const foreign_suffixes[] = {
    ".dcm", ".dicom", ".nx",   ".hdf", ".npy", ".npz", ".raw",  ".bin", ".his", ".mrc", ".cbf",
    ".edf", ".nii",   ".zarr", ".png", ".pgm", ".jpg", ".jpeg", ".gif", ".avi", ".mp4",
};

static bool is_plain(const char *name)
{
    char printable[MAX_NAME_BYTES + 1];
    fl_text_printable(printable, sizeof printable, name);
    return strcmp(printable, name) == 0 && *name && !strchr(". -", *name) && !strpbrk(name, "/\\");
}

int fl_recording_name(struct fl_recording_order *order, const char *directory, const char *name,
                      int format, struct fl_error *error)
{
    if (!is_plain(name))
        return fl_fail(error, -EINVAL,
                       "the recording's name is '%.80s', expected that of a file in the record "
                       "directory: 1 to %d bytes, without a slash or control character, and not "
                       "starting with '.', '-' or a space",
                       name, MAX_NAME_BYTES);

    const char *dot = strrchr(name, '.');
    const struct suffix *given = NULL;
    for (size_t i = 0; dot && i < FL_COUNT(suffixes); i++)
        if (strcasecmp(dot, suffixes[i].text) == 0)
            given = &suffixes[i];
    for (size_t i = 0; dot && i < FL_COUNT(foreign_suffixes); i++)
        if (strcasecmp(dot, foreign_suffixes[i]) == 0)
            return fl_fail(
                error, -EINVAL,
                "the name ends in %s, expected .h5 or .tif; fluorod-client convert makes "
                ".dcm, .nx and .npy files of a recording",
                dot);
    if (given && format >= 0 && (int)given->format != format)
        return fl_fail(error, -EINVAL, "the name ends in %s, but the format is %s", dot,
                       fl_recording_format_names[format]);

    order->form.format = given ? (int)given->format : FL_MAX(format, 0);
    const char *suffix = given ? dot : suffixes[order->form.format].text;
    const int stem = (int)(given ? (size_t)(dot - name) : strlen(name));
    const bool is_pair =
        order->form.format == FL_RECORDING_TIFF && order->form.tracks == (1U << FL_TRACKS) - 1;

    struct fl_text path = fl_text_over(order->path, sizeof order->path);
    struct fl_text raw_path = fl_text_over(order->raw_path, sizeof order->raw_path);
    fl_text_add(&path, "%s/%.*s%s", directory, stem, name, suffix);
    if (is_pair)
        fl_text_add(&raw_path, "%s/%.*s.raw%s", directory, stem, name, suffix);
    return path.cut || raw_path.cut ? fl_fail(error, -EINVAL, "the recording's path is too long")
                                    : 0;
}

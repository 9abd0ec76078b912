#include "proto/files/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/words.h"

/** reference: files Axes and channels
 *
 * The last two axes of an array are taken as rows and columns, and all axes before them count
 * frames, unless the file or the option `axes` says otherwise. That option has one letter for each
 * axis: `y`, `x`, `t` for frames and `c` for channels. For example, a stack of sinograms is
 * `axes=ytx`.
 *
 * Channels, such as the thresholds of a counting detector, are never mixed. If a file has several,
 * you must select one with `channel`. In a file without channels, that option selects along the
 * last of the frame axes, so in a plain stack it selects one frame.
 *
 * A file can state its axes in these ways:
 *
 * - In HDF5, by the attribute `axes` of the dataset or its NXdata group, or by dimension labels.
 *   Names such as `x`, `y`, `channel`, `threshold`, `theta`, `rotation_angle` and `time` are
 *   understood.
 * - In a DECTRIS file with four axes, the second axis holds the thresholds, and the dataset
 *   `channel` names them.
 * - In TIFF, by the description that ImageJ, OME or tifffile writes. A channel axis counts only if
 *   there is also a frame axis, because these programs often label a plain stack as channels.
 * - A last axis of up to 4 elements that follows two longer axes holds channels.
 */

enum {
    MOST_COLOURS = 4
};

static char letter_of(const char *name, size_t length)
{
    static const char *const lists[] = {
        "x col cols column columns width ",
        "y row rows height ",
        "c channel channels threshold thresholds ",
        ("t time frame frames image_id theta omega angle angles rotation_angle projection "
         "projections "),
    };
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        if (fl_word_is_among(name, length, lists[i]))
            return *lists[i];
    return '.';
}

void fl_axes_name(struct fl_axes *axes, const char *names)
{
    for (int i = 0; i < axes->rank && *names; i++) {
        names += strspn(names, " ");
        axes->letters[i] = letter_of(names, strcspn(names, ":, "));
        names += strcspn(names, ":,");
        names += *names != '\0';
    }
}

int fl_channel_choose(uint64_t count, const char *names, const struct fl_spec *spec,
                      struct fl_error *error)
{
    const char *asked = spec->channel;
    if (!*asked && count <= 1)
        return 0;

    int64_t index = 0;
    for (const char *name = names; *name && (uint64_t)index < count; index++) {
        const size_t length = strcspn(name, ":");
        if (*asked && strncmp(name, asked, length) == 0 && !asked[length])
            return (int)index;
        name += length + (name[length] != '\0');
    }
    if (fl_parse_integer(asked, &index) && index >= 0 && index < INT_MAX && (uint64_t)index < count)
        return (int)index;
    return fl_fail(error, -EINVAL,
                   "it has %" PRIu64 " channel(s), such as colours or thresholds%s%s%s: choose "
                   "one by its name or its number from 0, as in FILE,channel=0",
                   count, *names ? " (" : "", names, *names ? ")" : "");
}

static int find(const char *letters, char letter)
{
    const char *at = strchr(letters, letter);
    return at ? (int)(at - letters) : -1;
}

/* Rows and columns are the last two axes that count neither frames nor channels. Those named y and
 * x come first, unless two more follow them: they are then the steps of a raster scan. */
static bool find_image(struct fl_layout *layout, const char *letters)
{
    int last[2] = {-1, -1};
    for (int i = 0; letters[i]; i++)
        if (letters[i] != 't' && letters[i] != 'c') {
            last[0] = last[1];
            last[1] = i;
        }
    const int y = find(letters, 'y'), x = find(letters, 'x');
    const bool named = y >= 0 && x >= 0 && FL_MAX(y, x) >= last[0];
    layout->y = named ? y : last[0];
    layout->x = named ? x : last[1];
    layout->c = find(letters, 'c');
    return last[0] >= 0;
}

static void find_axes(struct fl_layout *layout, const char *stated)
{
    const int rank = layout->rank;
    const uint64_t *sizes = layout->sizes;
    char letters[FL_MAX_RANK + 1] = "";
    for (int i = 0; i < rank; i++)
        letters[i] = (char)(stated[i] ? stated[i] : '.');

    /* A short last axis behind two long ones holds channels. */
    if (rank >= 3 && letters[rank - 1] == '.' && !strchr(letters, 'c') &&
        sizes[rank - 1] <= MOST_COLOURS && FL_MIN(sizes[rank - 3], sizes[rank - 2]) > MOST_COLOURS)
        letters[rank - 1] = 'c';
    if (!find_image(layout, letters)) {
        memset(letters, '.', (size_t)rank);
        find_image(layout, letters);
    }
}

int fl_layout_make(struct fl_layout *layout, const struct fl_axes *axes, const struct fl_spec *spec,
                   struct fl_error *error)
{
    if (axes->rank < 2)
        return fl_fail(error, -EINVAL, "the array has %s, expected an image or a stack of them",
                       axes->rank ? "one axis" : "no axes");
    if (*spec->axes && (int)strlen(spec->axes) != axes->rank)
        return fl_fail(error, -EINVAL, "the array has %d axes, but axes=%s names %zu", axes->rank,
                       spec->axes, strlen(spec->axes));

    *layout = (struct fl_layout){.rank = axes->rank, .frames = 1};
    memcpy(layout->sizes, axes->sizes, sizeof layout->sizes);
    find_axes(layout, *spec->axes ? spec->axes : axes->letters);

    for (int i = layout->rank; i-- > 0;) {
        if (i == layout->y || i == layout->x)
            continue;
        if (layout->c < 0 && *spec->channel)
            layout->c = i;
        if (i != layout->c &&
            __builtin_mul_overflow(layout->frames, layout->sizes[i], &layout->frames))
            return fl_fail(error, -EFBIG, "the array has too many frames");
    }
    const uint64_t channels = layout->c < 0 ? 1 : layout->sizes[layout->c];
    const int channel = fl_channel_choose(channels, axes->channels, spec, error);
    layout->channel = (uint64_t)FL_MAX(channel, 0);
    layout->frames *= channels > 0;
    return FL_MIN(channel, 0);
}

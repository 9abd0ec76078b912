/* A calibration as a .npz file. Any thread. */
#ifndef FL_DAEMON_CALIBRATION_SET_H
#define FL_DAEMON_CALIBRATION_SET_H

#include <jansson.h>
#include <string.h>

#include "kernels/compiler/recipe.h"
#include "proto/files/file.h"
#include "proto/wire/header.h"

/** reference: formats Calibration sets
 * A set is a NumPy `.npz` file, stored or deflated. This is version 2, which later releases will
 * read. Version 1 is the same with no more than `references`, and opens as it is.
 *
 * ```python
 * saved = numpy.load("full.npz")
 * info, dark = json.loads(saved["info"].item()), saved["dark"]
 * ```
 *
 * | Array | Type | Holds |
 * |---|---|---|
 * | `info` | bytes (`S`) | JSON, see below |
 * | `dark`, `flat`, `gain` | `<f4` | an image in C order. NaN means no data, and infinity saturated in every frame. There is a flat or a gain, not both |
 * | `flat_2` to `flat_8` | `<f4` | further flats, each dimmer than the one before |
 * | `dark_variance`, `flat_variance`, `flat_2_variance`, ... | `<f4` | if the reference has `noise`: each pixel's variance from frame to frame, or NaN without two frames of data |
 * | `defects`, `mask` | `uint8` | an image; a pixel that is not 0 is in the set |
 * | `defects_found` | `uint8` | if the reference has `found`: not 0 where `calibrate defects` found the defect |
 * | `jungfrau-pedestal`, `jungfrau-gain` | `<f4` | the images of G0, G1 and G2, one below the other: `.reshape(3, *info["shape"])` parts them |
 * | `plane:NAME` | `<f4` | an image that a `formula` knows as NAME |
 * | `defects_list`, `mask_list` | `<i4` | in place of the image, if the reference has `rectangles`: rows of x, y, width, height. A width or height of 0 reaches to the edge |
 *
 * | In `info` | Is |
 * |---|---|
 * | `format`, `version` | `"fluorod calibration set"`, 2 |
 * | `name`, `modified` | as in `status`, when it was written |
 * | `time` | of writing, in seconds since 1970 |
 * | `shape` | `[height, width]`, or null if there are only lists |
 * | `references` | an object for each one present, under its name. It has `time` and `frames`, and may have `noise` (the `level` and `variance` of its ordinary pixels), `spectrum` (the same two, and `correlation`: 8 rows of 8 numbers, for pixels that many rows and columns apart), `rectangles` (their number) or `found` (true) |
 * | `lag` | optional: the lists `a` and `b` of the stage `lag` |
 * | `settings` | `saturation` (a number or null), `invalid` (a list of numbers and `"ones"`) and `chain` (text or null). `frames` is null, or has the `dtype`, `ones_are_invalid`, `saturated_from` and optionally `gain_bits` of the frames to prepare for |
 * | `flags` | only in the working copy, and optional: checksums of `--saturation`, `--invalid` and `--chain` as they were when the set was put in use |
 * | `configured` | only in the working copy, and optional: a checksum of the references that were configured |
 */

enum {
    FL_MAX_SET_NAME = 64
};

/* The named set that a calibration came from, and whether it differs from that. */
struct fl_set_label {
    char name[FL_MAX_SET_NAME + 1]; /* empty for none */
    bool modified;
    /* Only in the working copy: the checksum of the references that were configured when it was
     * written, or 0 for none. */
    uint32_t configured;
    struct fl_flag_sums {
        uint32_t saturation, invalid, chain; /* each 0 for none */
    } flags; /* as configured when the set was put in use; likewise only in the working copy */
};

static inline bool fl_set_label_equal(const struct fl_set_label *a, const struct fl_set_label *b)
{
    return a->modified == b->modified && strcmp(a->name, b->name) == 0;
}

static inline bool fl_calibration_is_empty(const struct fl_calibration *calibration)
{
    return fl_calibration_equal(calibration, &(struct fl_calibration){0});
}

/* `a` and `b`, or null without terms. NULL without memory. */
json_t *fl_lag_json(const struct fl_lag *lag);

/* Returns 0, or -EINVAL for a name that is not safe as a file's. */
int fl_set_check_name(const char *name, struct fl_error *error);

/* What a set has beside its references. */
struct fl_set_settings {
    double saturation; /* 0 for none */
    struct fl_markers invalid;
    char *chain; /* from malloc; NULL for none */
    /* Those that came when it was saved, so that a plan can be made for them ahead. */
    struct {
        bool are_known;
        enum fl_dtype dtype;
        struct fl_levels levels;
    } frames;
};

/* As a list of numbers and "ones". */
json_t *fl_markers_json(const struct fl_markers *markers);

/* All that a file holds. One that is only to be written may borrow its members. */
struct fl_set {
    struct fl_calibration calibration;
    struct fl_set_label label;
    struct fl_set_settings settings;
    struct fl_shape shape; /* of one that was read, as its file states it */
};

void fl_set_release(struct fl_set *set);

/* The fl_encoder of a struct fl_set. */
bool fl_set_encode(FILE *stream, const void *set);

/* After a failure there is nothing to release. */
int fl_set_read(struct fl_set *set, const struct fl_file *file, struct fl_error *error);

/* The same for its label and its settings alone, which reads no image. */
int fl_set_peek(struct fl_set *set, const struct fl_file *file, struct fl_error *error);

/* Only the set's description, whose version is checked. */
int fl_set_read_info(json_t **info, const struct fl_file *file, struct fl_error *error);

#endif

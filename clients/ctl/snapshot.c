#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/table.h"
#include "proto/files/write.h"

enum {
    MAX_SAMPLES = 1 << 16
};

/* A reply's part need not be aligned. */
static float pixel_at(const char *pixels, size_t index)
{
    float value;
    memcpy(&value, pixels + index * sizeof value, sizeof value);
    return value;
}

static int compare(const void *a, const void *b)
{
    const float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

/* Black and white are at the 0.5th and 99.5th percentile, so that defects do not set the scale. */
static int write_png(const char *path, struct fl_shape shape, const char *pixels, json_t *stage,
                     struct fl_error *error)
{
    static float samples[MAX_SAMPLES];
    const size_t count = fl_shape_pixels(shape), sampled = FL_MIN(count, MAX_SAMPLES);
    /* A stride that is prime visits every column alike. */
    for (size_t i = 0; i < sampled; i++)
        samples[i] = pixel_at(pixels, i * 1000003 % count);
    qsort(samples, sampled, sizeof *samples, compare);
    const double black = samples[sampled / 200], white = samples[sampled - 1 - sampled / 200];
    json_object_set_new(stage, "window", json_pack("[ff]", black, white));

    uint8_t *greys = malloc(FL_MAX(count, 1));
    if (!greys)
        return fl_fail(error, -1, "no memory for the picture");
    for (size_t i = 0; i < count; i++) {
        const double above = pixel_at(pixels, i) - black;
        const double share = white > black ? above / (white - black) : 0.5 + above;
        greys[i] = (uint8_t)(255 * FL_CLAMP(share, 0, 1) + 0.5);
    }
    const int rc = fl_png_write(path, shape, 1, greys, error);
    free(greys);
    return rc;
}

static enum fl_exit write_stage(struct fl_call *call, int index, json_t *stage, bool as_png)
{
    const struct fl_shape shape = fl_shape_of(json_object_get(stage, "shape"));
    const char *pixels = fl_call_part(call, index, fl_shape_pixels(shape) * sizeof(float));
    if (!pixels)
        return FL_EXIT_FAILURE;

    struct fl_shown name = fl_shown_member(stage, "name");
    for (char *at = name.text; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    char path[PATH_MAX + 100];
    snprintf(path, sizeof path, "%s/%02d-%.64s.%s", call->arguments[0], index, name.text,
             as_png ? "png" : "tif");

    const int rc = as_png ? write_png(path, shape, pixels, stage, &call->error)
                          : fl_tiff_write(path, shape, FL_FLOAT32, pixels, &call->error);
    fl_text_printable(name.text, sizeof name.text, path);
    json_object_set_new(stage, "file", json_string(name.text));
    return rc < 0 ? FL_EXIT_FAILURE : FL_EXIT_SUCCESS;
}

static enum fl_exit run(struct fl_call *call)
{
    const char *format = fl_call_flag(call, "format");
    const bool as_png = format && strcmp(format, "png") == 0;
    if (format && !as_png && strcmp(format, "tiff") != 0)
        return fl_fail(&call->error, FL_EXIT_USAGE, "--format is '%s', expected tiff or png",
                       format);

    enum fl_exit status = fl_call_send(call);
    if (status == FL_EXIT_SUCCESS &&
        fl_make_directories(call->arguments[0], 0777, &call->error) < 0)
        status = FL_EXIT_FAILURE;

    const json_t *stages = json_object_get(call->reply, "stages");
    for (size_t i = 0; status == FL_EXIT_SUCCESS && i < json_array_size(stages); i++)
        status = write_stage(call, (int)i, json_array_get(stages, i), as_png);
    return status;
}

static void print(const json_t *reply)
{
    printf("frame %s, generation %s\n", fl_shown_member(reply, "frame").text,
           fl_shown_member(reply, "generation").text);
    struct fl_text_table table = fl_table_begin("ll");
    size_t i;
    json_t *stage;
    json_array_foreach (json_object_get(reply, "stages"), i, stage) {
        const json_t *window = json_object_get(stage, "window");
        fl_table_add_value(&table, json_object_get(stage, "file"));
        if (window)
            fl_table_add(&table, "black %s, white %s", fl_shown(json_array_get(window, 0)).text,
                         fl_shown(json_array_get(window, 1)).text);
        else
            fl_table_add(&table, "float32");
    }
    fl_table_end(&table);
}

static const struct fl_flag flags[] = {
    {"format", "tiff|png", "exact float32 (the default), or 8 bits to look at"},
    {0},
};

const struct fl_ctl_command fl_ctl_snapshot = {
    .name = "snapshot",
    .arguments = "DIR",
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
    .print = print,
};

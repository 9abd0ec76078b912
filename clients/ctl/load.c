/* load and unload. The files are read here: no command makes the daemon open a path. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/dtype.h"
#include "base/patches.h"
#include "base/text.h"
#include "clients/ctl/calibration.h"
#include "clients/ctl/call.h"
#include "proto/files/reference.h"

_Static_assert(sizeof(struct fl_rect) == 16, "rectangles are sent as they lie in memory");

enum {
    MAX_MARKERS = 64 /* more than a daemon takes */
};

static const struct {
    const char *name;
    enum fl_image_role role;
} loadable[] = {
    {"dark", FL_ROLE_DARK},
    {"flat", FL_ROLE_FLAT},
    {"gain", FL_ROLE_GAIN},
    {"defects", FL_ROLE_MAP},
    {"mask", FL_ROLE_MAP},
    {"jungfrau-pedestal", FL_ROLE_JUNGFRAU},
    {"jungfrau-gain", FL_ROLE_JUNGFRAU},
    {"plane:NAME", FL_ROLE_PLAIN},
};

static json_t *describe(enum fl_dtype dtype, struct fl_shape shape)
{
    return json_pack("{s:s, s:[i,i]}", "dtype", fl_dtype_names[dtype], "shape", shape.height,
                     shape.width);
}

/* The daemon does not know the files, so its refusal gets their names here. */
static enum fl_exit send_reference(struct fl_call *call, json_t *header, const void *part,
                                   size_t bytes)
{
    json_object_update_new(call->request, header);
    const enum fl_exit status = fl_call_send_part(call, part, bytes);
    if (status != FL_EXIT_SUCCESS && call->reply)
        fl_error_set(&call->error, "%.200s%s: %s", call->arguments[1],
                     call->argument_count > 2 ? " and the other files" : "", call->error.text);
    return status;
}

static enum fl_exit send_image(struct fl_call *call, const struct fl_image *image,
                               enum fl_image_role role)
{
    const bool compressed = role == FL_ROLE_GAIN && image->is_uint16;
    const size_t images = role == FL_ROLE_JUNGFRAU ? 3 : image->highest ? 2 : 1;
    const size_t count = fl_shape_pixels(image->shape);
    uint16_t *codes = compressed ? malloc(count * sizeof *codes) : NULL;
    if (compressed && !codes)
        return fl_fail(&call->error, FL_EXIT_FAILURE, "no memory for the gain");
    for (size_t i = 0; compressed && i < count; i++)
        codes[i] = (uint16_t)image->pixels[i];

    const enum fl_dtype dtype = compressed ? FL_UINT16 : FL_FLOAT32;
    json_t *header = describe(dtype, image->shape);
    json_object_set_new(header, "frames", json_integer(image->frames));
    if (image->highest)
        json_object_set_new(header, "highest", json_true());
    if (image->patches)
        json_object_set_new(header, "patches", json_integer(image->patch_frames));
    if (image->forced)
        json_object_set_new(header, "force", json_true());
    const enum fl_exit status =
        send_reference(call, header, compressed ? (void *)codes : image->pixels,
                       (images * count + image->patch_frames * FL_PATCHES_PIXELS(image->shape)) *
                           fl_dtype_size(dtype));
    free(codes);
    return status;
}

/* Asks for the daemon's --invalid. `invalid` then points into `values`. */
static enum fl_exit ask_markers(struct fl_call *call, struct fl_invalid *invalid,
                                double values[MAX_MARKERS])
{
    json_t *header = json_pack("{s:s}", "command", "status");
    const enum fl_exit status =
        fl_call_ask(call, (struct fl_control_request){header, .timeout_ms = FL_QUERY_TIMEOUT_MS});
    const json_t *markers = json_object_get(call->reply, "invalid");
    *invalid = (struct fl_invalid){.values = values};
    for (size_t i = 0; i < FL_MIN(json_array_size(markers), MAX_MARKERS); i++) {
        const json_t *marker = json_array_get(markers, i);
        if (json_is_number(marker))
            values[invalid->count++] = json_number_value(marker);
        else
            invalid->all_ones = true;
    }
    json_decref(call->reply);
    call->reply = NULL;
    return status;
}

static enum fl_exit load_image(struct fl_call *call, enum fl_image_role role)
{
    double values[MAX_MARKERS];
    struct fl_invalid invalid = {0};
    if (fl_role_is_exposure(role) && ask_markers(call, &invalid, values) != FL_EXIT_SUCCESS)
        return FL_EXIT_FAILURE;

    struct fl_image image;
    if (fl_image_read(&image, call->arguments + 1, call->argument_count - 1, role, invalid,
                      fl_call_flag(call, "force"), &call->error) < 0)
        return FL_EXIT_FAILURE;
    const enum fl_exit status = send_image(call, &image, role);
    fl_image_free(&image);
    return status;
}

static enum fl_exit load_pixel_set(struct fl_call *call)
{
    struct fl_pixel_set set;
    if (fl_pixel_set_read(&set, call->arguments + 1, call->argument_count - 1, &call->error) < 0)
        return FL_EXIT_FAILURE;

    enum fl_exit status;
    if (set.image)
        status = send_reference(call, describe(FL_UINT8, set.shape), set.image,
                                fl_shape_pixels(set.shape));
    else
        status =
            send_reference(call, json_pack("{s:b}", "list", true),
                           set.rects ? (void *)set.rects : "", set.rect_count * sizeof *set.rects);
    fl_pixel_set_free(&set);
    return status;
}

static enum fl_exit load(struct fl_call *call)
{
    const char *given = call->arguments[0], *names[FL_COUNT(loadable) + 1] = {0};
    for (size_t i = 0; i < FL_COUNT(loadable); i++) {
        names[i] = loadable[i].name;
        /* With the colon or the end. The daemon checks what follows a colon. */
        if (strncmp(given, names[i], strcspn(names[i], ":") + 1) != 0)
            continue;
        const enum fl_exit status = fl_call_connect(call);
        if (status != FL_EXIT_SUCCESS)
            return status;
        return loadable[i].role == FL_ROLE_MAP ? load_pixel_set(call)
                                               : load_image(call, loadable[i].role);
    }
    char words[200];
    struct fl_text expected = fl_text_over(words, sizeof words);
    fl_text_add_choices(&expected, names);
    return fl_fail(&call->error, FL_EXIT_USAGE, "the reference is '%.40s', expected %s", given,
                   words);
}

const struct fl_ctl_command fl_ctl_load = {
    .name = "load",
    .arguments = "REFERENCE FILE...",
    .details = "\nREFERENCE is dark, flat, gain, defects, mask, jungfrau-pedestal, jungfrau-gain,\n"
               "or plane:NAME for an image that a formula reads.\n"
               "\nImages may be TIFF, .npy, .npz, .his, HDF5 or raw; stacks and several files are\n"
               "averaged. Defects and masks may also be text or CSV lists, areaDetector's JSON or\n"
               ".bpm.xml; several files are united. fluorod-client load reads DICOM, EDF, CBF and\n"
               "more. A dataset and options follow the name:\n\n"
               "  scan.h5:/exchange/data_dark\n"
               "  master.h5,channel=threshold_1\n"
               "  dark.raw,size=2048x2048,type=uint16,skip=512,endian=big\n"
               "  good-pixels.npz,invert\n"
               "  defects.txt,order=yx,base=1\n",
    .min_arguments = 2,
    .max_arguments = INT_MAX,
    .run = load,
    .print = fl_change_print,
};

const struct fl_ctl_command fl_ctl_unload = {
    .name = "unload",
    .print = fl_change_print,
};

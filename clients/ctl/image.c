/* image save and image load. Their files are written and read here. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "clients/ctl/call.h"
#include "clients/ctl/table.h"
#include "proto/files/archive.h"
#include "proto/files/reference.h"
#include "proto/files/write.h"

static bool ends_in(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static enum fl_exit save(struct fl_call *call, const char *path)
{
    const bool is_npy = ends_in(path, ".npy");
    if (!is_npy && !ends_in(path, ".tif") && !ends_in(path, ".tiff"))
        return fl_fail(&call->error, FL_EXIT_USAGE, "%s: expected a name that ends in .tif or .npy",
                       path);
    const enum fl_exit status = fl_call_send(call);
    if (status != FL_EXIT_SUCCESS)
        return status;

    const struct fl_shape shape = fl_shape_of(json_object_get(call->reply, "shape"));
    const size_t bytes = fl_shape_pixels(shape) * sizeof(float);
    const void *pixels = fl_call_part(call, 0, bytes);
    if (!pixels)
        return FL_EXIT_FAILURE;
    const struct fl_array array = {"",   "<f4", 2, {shape.height, shape.width}, (void *)pixels,
                                   bytes};
    const int rc = is_npy ? fl_file_replace(path, fl_npy_encode, &array, &call->error)
                          : fl_tiff_write(path, shape, FL_FLOAT32, pixels, &call->error);
    return rc < 0 ? FL_EXIT_FAILURE : FL_EXIT_SUCCESS;
}

static enum fl_exit send_image(struct fl_call *call, const char *spec, const struct fl_image *image)
{
    if (image->frames != 1)
        return fl_fail(&call->error, FL_EXIT_FAILURE, "%s has %" PRId64 " images, expected one",
                       spec, image->frames);
    json_object_set_new(call->request, "shape",
                        json_pack("[ii]", image->shape.height, image->shape.width));
    const enum fl_exit status =
        fl_call_send_part(call, image->pixels, fl_shape_pixels(image->shape) * sizeof(float));
    return status == FL_EXIT_FAILURE && call->reply ? fl_fail_in(&call->error, status, spec)
                                                    : status;
}

static enum fl_exit load(struct fl_call *call, const char *spec)
{
    struct fl_image image;
    if (fl_image_read(&image, &spec, 1, FL_ROLE_PLAIN, (struct fl_invalid){0}, false,
                      &call->error) < 0)
        return FL_EXIT_FAILURE;
    const enum fl_exit status = send_image(call, spec, &image);
    fl_image_free(&image);
    return status;
}

static enum fl_exit run(struct fl_call *call)
{
    if (strcmp(call->arguments[0], "save") == 0)
        return save(call, call->arguments[2]);
    /* The daemon words the refusal of any other action. */
    return strcmp(call->arguments[0], "load") == 0 ? load(call, call->arguments[2])
                                                   : fl_call_send(call);
}

static void print(const json_t *reply)
{
    const struct fl_shape shape = fl_shape_of(json_object_get(reply, "shape"));
    const bool has_mode = json_is_string(json_object_get(reply, "mode"));
    if (shape.width)
        printf("saved " FL_SHAPE_FORMAT "%s%s\n", FL_SHAPE_ARGS(shape),
               has_mode ? ", of the mode " : "",
               has_mode ? fl_shown_member(reply, "mode").text : "");
    else
        printf("in force from generation %s\n", fl_shown_member(reply, "generation").text);
}

const struct fl_ctl_command fl_ctl_image = {
    .name = "image",
    .arguments = "save|load STAGE FILE",
    .details = "An image is saved as float32, in a .tif or .npy file:\n\n"
               "  fluorod-ctl image save roadmap map.tif\n"
               "  fluorod-ctl image load roadmap map.tif\n",
    .min_arguments = 3,
    .max_arguments = 3,
    .run = run,
    .print = print,
};

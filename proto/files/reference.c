/* Darks, flats and gains: the mean of the frames of some files. */
#include "proto/files/reference.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/patches.h"
#include "proto/files/jungfrau.h"
#include "proto/files/recognise.h"

static int add_image(struct fl_stack *stack, const char *spec, bool *force, struct fl_error *error)
{
    struct fl_file file;
    int rc = fl_file_open(&file, spec, error);
    if (rc == 0)
        rc = fl_stack_read_file(stack, &file, error);
    *force |= file.spec.force;
    fl_file_close(&file);

    if (rc == FL_NO_IMAGE)
        return fl_fail(error, -EINVAL,
                       "this is not TIFF, .npy, .npz, .his or HDF5. If it is raw pixels, add their "
                       "form, as in FILE,size=2048x2048,type=uint16. fluorod-client load reads "
                       "more formats");
    /* A mean would blur the zeros that mark defects. */
    if (rc == 0 && stack->role == FL_ROLE_GAIN && stack->is_uint16 && stack->frames > 1)
        return fl_fail(error, -EINVAL,
                       "a uint16 gain is a compressed one, and has one frame; are these flats?");
    return rc;
}

static int take_mean(struct fl_image *image, const struct fl_stack *stack, struct fl_error *error)
{
    if (!stack->sums)
        return fl_fail(error, -EINVAL, "no image is named");

    const size_t count = fl_shape_pixels(stack->shape);
    const bool with_highest = stack->highest && stack->frames > 1;
    const int patch_frames =
        stack->patches && stack->frames > 1 ? (int)FL_MIN(stack->frames, FL_PATCH_FRAMES) : 0;
    const size_t planes = (1 + with_highest) * count,
                 samples = patch_frames * FL_PATCHES_PIXELS(stack->shape);
    float *pixels = malloc((planes + samples) * sizeof *pixels);
    if (!pixels)
        return fl_fail(error, -ENOMEM, "no memory for the mean image");
    for (size_t i = 0; i < count; i++) {
        const int64_t frames = stack->frames - stack->absences[i];
        pixels[i] = frames ? (float)(stack->sums[i] / (double)frames) : NAN;
    }
    *image = (struct fl_image){stack->shape, pixels, stack->frames, stack->is_uint16};
    if (with_highest)
        image->highest = memcpy(pixels + count, stack->highest, count * sizeof *pixels);
    if (patch_frames)
        image->patches = memcpy(pixels + planes, stack->patches, samples * sizeof *pixels);
    image->patch_frames = patch_frames;
    return 0;
}

int fl_image_read(struct fl_image *image, const char *const *specs, size_t spec_count,
                  enum fl_image_role role, struct fl_invalid invalid, bool force,
                  struct fl_error *error)
{
    *image = (struct fl_image){.forced = force};
    if (role == FL_ROLE_JUNGFRAU)
        return fl_jungfrau_read(image, specs, spec_count, error);

    struct fl_stack stack = {.role = role};
    if (fl_role_is_exposure(role))
        stack.invalid = invalid;

    int rc = 0;
    for (size_t i = 0; rc == 0 && i < spec_count; i++) {
        struct fl_error cause;
        rc = add_image(&stack, specs[i], &force, &cause);
        if (rc == 0 && i + 1 == spec_count && !force)
            rc = fl_stack_check(&stack, &cause);
        if (rc == -EDOM && i > 0)
            fl_error_prefix(&cause, "with the files before it");
        if (rc < 0)
            fl_error_name_file(error, specs[i], &cause);
    }
    if (rc == 0)
        rc = take_mean(image, &stack, error);
    image->forced = force;
    fl_stack_free(&stack);
    return rc;
}

void fl_image_free(struct fl_image *image)
{
    free(image->pixels);
    *image = (struct fl_image){0};
}

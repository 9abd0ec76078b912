#include "clients/sim/saving.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/files/write.h"

/** reference: simulator Files
 *
 * `--write-frames` writes the first two kinds of file, and `--write-references` the others.
 * Existing files of these names are replaced.
 *
 * | File | Contents |
 * |---|---|
 * | `raw_000000.tif`, ... | The frames as they would be sent. |
 * | `truth_000000.tif`, ... | In `float32`, what a perfect panel would show without noise. `offset \| gain \| defect` gives this on average. |
 * | `dark.tif`, `flat.tif` | In `float32`, without noise or lag. The flat is taken at `--dose` without the collimator, and includes the dark. |
 * | `defects.txt` | A line `x y` for each defect. |
 * | `defect-classes.tif` | In `uint8`, 0 for a good pixel and otherwise its [class](#classes-of-defects). |
 */

static int place_in(char path[PATH_MAX], const char *folder, const char *name,
                    struct fl_error *error)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return fl_fail(error, -ENAMETOOLONG, "the folder's name is too long");
    return fl_make_directories(folder, 0777, error);
}

static int save_image(const char *folder, const char *name, struct fl_shape shape,
                      enum fl_dtype dtype, const void *pixels, struct fl_error *error)
{
    char path[PATH_MAX];
    const int rc = place_in(path, folder, name, error);
    return rc < 0 ? rc : fl_tiff_write(path, shape, dtype, pixels, error);
}

static int save_even_light(const struct fl_panel *panel, float dose, const char *folder,
                           const char *name, struct fl_error *error)
{
    float *image = malloc(fl_shape_pixels(panel->shape) * sizeof *image);
    if (!image)
        return fl_fail(error, -ENOMEM, "no memory for %s", name);
    fl_panel_ideal_image(panel, dose, image);
    const int rc = save_image(folder, name, panel->shape, FL_FLOAT32, image, error);
    free(image);
    return rc;
}

static bool encode_defect_list(FILE *stream, const void *context)
{
    const struct fl_panel *panel = context;
    const size_t width = panel->shape.width;
    fputs("# x y\n", stream);
    for (size_t i = 0; i < fl_shape_pixels(panel->shape); i++)
        if (panel->classes[i])
            fprintf(stream, "%zu %zu\n", i % width, i / width);
    return !ferror(stream);
}

static int save_defect_list(const struct fl_panel *panel, const char *folder,
                            struct fl_error *error)
{
    char path[PATH_MAX];
    const int rc = place_in(path, folder, "defects.txt", error);
    return rc < 0 ? rc : fl_file_replace(path, encode_defect_list, panel, error);
}

int fl_save_references(const struct fl_simulator *simulator, const char *folder,
                       struct fl_error *error)
{
    const struct fl_panel *panel = &simulator->panel;
    int rc = save_even_light(panel, 0, folder, "dark.tif", error);
    if (rc == 0)
        rc = save_even_light(panel, (float)simulator->spec.dose, folder, "flat.tif", error);
    if (rc == 0)
        rc = save_defect_list(panel, folder, error);
    if (rc == 0)
        rc =
            save_image(folder, "defect-classes.tif", panel->shape, FL_UINT8, panel->classes, error);
    return rc;
}

int fl_save_next_frame(struct fl_simulator *simulator, const char *folder, struct fl_error *error)
{
    const struct fl_shape shape = simulator->spec.shape;
    char raw_name[40], truth_name[40];
    snprintf(raw_name, sizeof raw_name, "raw_%06" PRId64 ".tif", simulator->frame);
    snprintf(truth_name, sizeof truth_name, "truth_%06" PRId64 ".tif", simulator->frame);

    uint16_t *raw = malloc(fl_shape_pixels(shape) * sizeof *raw);
    float *truth = malloc(fl_shape_pixels(shape) * sizeof *truth);
    int rc = raw && truth ? 0 : fl_fail(error, -ENOMEM, "no memory for a frame");
    if (rc == 0) {
        fl_simulator_render(simulator, raw, truth);
        rc = save_image(folder, raw_name, shape, FL_UINT16, raw, error);
    }
    if (rc == 0)
        rc = save_image(folder, truth_name, shape, FL_FLOAT32, truth, error);
    free(raw);
    free(truth);
    return rc;
}

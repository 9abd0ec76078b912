/* Reads the image that a stage holds, such as a mask, from its memory on the device. */
#ifndef FL_DAEMON_PIPELINE_HELD_IMAGE_H
#define FL_DAEMON_PIPELINE_HELD_IMAGE_H

#include "daemon/pipeline/histories.h"
#include "daemon/pipeline/modes.h"

struct fl_held_image {
    /* Given. Without a mode or a source, the one is taken that had a frame last. */
    const char *stage, *mode, *source;

    struct fl_shape shape;
    float *pixels;  /* from malloc, without padding; NULL if none is held */
    int64_t frames; /* that it was made of; 0 for one that is loaded and has met no frame yet */
    char found_mode[FL_MAX_SET_NAME + 1];
};

/* On the pump thread, while no frame is in flight. Returns 0, -ENOMEM or -EIO. */
int fl_held_image_read(struct fl_held_image *image, const struct fl_histories *histories,
                       const struct fl_modes *modes, const struct fl_pipeline *pipeline,
                       struct fl_memory *memory, struct fl_error *error);

#endif

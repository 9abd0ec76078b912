/* Reads the image that a stage holds, such as a mask, from its memory on the device. */
#ifndef FL_DAEMON_PIPELINE_HELD_IMAGE_H
#define FL_DAEMON_PIPELINE_HELD_IMAGE_H

#include "daemon/pipeline/histories.h"
#include "daemon/pipeline/intake.h"
#include "daemon/pipeline/planner.h"

struct fl_held_image {
    /* Given. Without a mode or a source, the one is taken that had a frame last. */
    const char *stage, *mode, *source;

    struct fl_shape shape;
    float *pixels;  /* from malloc, without padding; NULL if none is held */
    int64_t frames; /* that it was made of; 0 for one that is loaded and has met no frame yet */
    char found_mode[FL_MAX_SET_NAME + 1];
};

/* Where another thread asks the pump for an image, since only that may read the stages' memory. */
struct fl_image_orders {
    struct fl_intake *intake; /* in which the pump waits */
    struct fl_planner *planner;
    struct fl_pipeline *pipeline;
    struct fl_memory *memory;

    struct fl_monitor monitor;
    struct fl_image_order *_Atomic waiting; /* until the pump has taken it */
};

/* Has the image read between two frames, and waits for that. Returns 0, -EBUSY if frames are held
 * up, -ENOMEM or -EIO. One thread at a time, which may block. */
int fl_image_orders_ask(struct fl_image_orders *orders, struct fl_held_image *image,
                        struct fl_error *error);

/* Serves the order that waits, if any. On the pump thread, with no batch open. */
void fl_image_orders_serve(struct fl_image_orders *orders, const struct fl_histories *histories);

#endif

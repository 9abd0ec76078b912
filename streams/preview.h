/* Small copies of one frame and of its result, made on the device by a task that names the preview.
 * They only read, so the plan and its state know nothing of them. */
#ifndef FL_STREAMS_PREVIEW_H
#define FL_STREAMS_PREVIEW_H

#include "streams/buffer.h"
#include "streams/memory.h"

enum {
    FL_PREVIEW_SIDE = 640, /* in samples, at most */
    FL_VIEW_UNITS = 4096,  /* to the width or height of any image */
};

enum fl_preview_image {
    FL_PREVIEW_RAW,
    FL_PREVIEW_RESULT,
    FL_PREVIEW_IMAGES,
};

/* On the device, and again on the host. */
#define FL_PREVIEW_BYTES (sizeof(float) * FL_PREVIEW_IMAGES * FL_PREVIEW_SIDE * FL_PREVIEW_SIDE)

struct fl_view {
    struct fl_rect rect; /* in FL_VIEW_UNITS */
    bool single;         /* a sample is one pixel, with all its noise, and not the mean of four */
};

struct fl_reduction {
    struct fl_shape shape; /* of the whole image */
    enum fl_dtype dtype;
    struct fl_rect rect; /* the pixels in view */
    int step;            /* pixels from one sample to the next */
    struct fl_shape size;
    float white;          /* as in struct fl_picture */
    const float *samples; /* once they are fetched */
};

struct fl_preview {
    struct fl_view view; /* the caller's to set */
    struct fl_reduction images[FL_PREVIEW_IMAGES];

    struct fl_memory *memory;
    float *on_device;
    struct fl_buffer on_host;
};

/* After a failure, too, it is to be destroyed. A zeroed one may be. */
int fl_preview_init(struct fl_preview *preview, struct fl_device *device, struct fl_memory *memory,
                    struct fl_error *error);
void fl_preview_destroy(struct fl_preview *preview);

/* Queues the work on the compute stream, after that which makes the result. */
int fl_preview_launch(struct fl_preview *preview, struct fl_device *device,
                      const struct fl_program *program, const struct fl_frame_io *io,
                      struct fl_error *error);

/* Brings the samples to the host, beside the frames' copies. The task must have finished. */
int fl_preview_fetch(struct fl_preview *preview, struct fl_error *error);

#endif

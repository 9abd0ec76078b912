/* Works out NXmx's `pixel_mask` for the images of an entry: from what the detector announced, what
 * the chain masked, and else from the pixels that the first images have no data for. */
#ifndef FL_PROTO_RECORDING_PIXEL_MASK_H
#define FL_PROTO_RECORDING_PIXEL_MASK_H

#include "proto/recording/writer.h"

/* Starts zeroed. */
struct fl_pixel_mask {
    struct fl_shape shape;
    uint32_t *words;
    int images, whole_images; /* that it has seen */
    bool is_from_images;
    bool is_settled; /* it needs no more of them */
};

/* Takes in the frame's image of that track. Returns false without memory. */
bool fl_pixel_mask_add(struct fl_pixel_mask *mask, const struct fl_recorded_frame *recorded,
                       enum fl_track track);
/* To be called once, before `words` is used. */
void fl_pixel_mask_finish(struct fl_pixel_mask *mask);
void fl_pixel_mask_clear(struct fl_pixel_mask *mask);

#endif

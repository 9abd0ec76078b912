/* The part of a recording's entry that describes the experiment, as NXmx wants it. False means
 * failure. Between fl_hdf5_enter() and fl_hdf5_leave(), unless it says otherwise. */
#ifndef FL_PROTO_RECORDING_NXMX_H
#define FL_PROTO_RECORDING_NXMX_H

#include "proto/recording/chunk.h"
#include "proto/recording/goniometer.h"
#include "proto/recording/pixel_mask.h"

/* Starts zeroed. */
struct fl_nxmx {
    /* Of the entry's first frame. The first is NULL if that had no `detector`. */
    char *detector_text, *series, *source;
    struct fl_affine view;
    bool is_nxmx;

    hid_t detector;
    struct fl_goniometer goniometer;
    struct fl_pixel_mask mask;
    bool has_written_mask;
    bool has_judged_underload;
    bool has_ended; /* its series; the caller sets it */
    int64_t frames; /* in its images */
};

/* In all of these, `track` is that of the images which it describes. */

/* With the entry's first frame. `path` is the entry's. */
bool fl_nxmx_begin(struct fl_nxmx *nxmx, hid_t entry, const char *path,
                   const struct fl_recorded_frame *recorded, enum fl_track track, double pixel_mm);
/* Whether it describes this frame too. */
bool fl_nxmx_fits(const struct fl_nxmx *nxmx, const struct fl_recorded_frame *recorded,
                  enum fl_track track);
/* With each image, the first too. */
bool fl_nxmx_add(struct fl_nxmx *nxmx, const struct fl_recorded_frame *recorded,
                 enum fl_track track);

/* Compresses the mask if it is yet to be written, and is settled or wanted `now`; else leaves
 * `chunk` empty. The caller finds room for it, passes it on, and frees its buffer. */
bool fl_nxmx_pack_mask(struct fl_nxmx *nxmx, bool now, struct fl_chunk *chunk);
bool fl_nxmx_put_mask(struct fl_nxmx *nxmx, const struct fl_chunk *chunk);

bool fl_nxmx_flush(struct fl_nxmx *nxmx);
/* Without flushing it. */
void fl_nxmx_close(struct fl_nxmx *nxmx);

#endif

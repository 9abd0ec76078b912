/* Queueing a small frame by itself takes the host longer than the link takes to carry it. So small
 * frames that have queued up share a slot, and with it their calls, events and wake-ups.
 *
 * Such frames also pass sooner than a thread wakes, so more of them have to be under way. Where a
 * number of buffers is chosen to keep the device busy, it therefore counts batches. */
#ifndef FL_STREAMS_BATCH_H
#define FL_STREAMS_BATCH_H

#include "base/common.h"
#include "streams/device.h"

enum {
    FL_MAX_BATCH = 8,
    FL_BATCH_BYTES = 9 << 20, /* not 8, so that results of a round size fit with their tallies */
};

/* How many frames of this size make a batch. The CPU has no use for one. */
static inline int fl_batch_frames(const struct fl_device *device, size_t bytes)
{
    return device->shares_memory ? 1 : (int)FL_CLAMP(FL_BATCH_BYTES / bytes, 1, FL_MAX_BATCH);
}

/* The most that a batch takes, of frames up to this size. */
static inline size_t fl_batch_bytes(const struct fl_device *device, size_t bytes)
{
    return device->shares_memory ? bytes : FL_CLAMP(FL_BATCH_BYTES, bytes, FL_MAX_BATCH * bytes);
}

#endif

/* Decodes an input's frames on the device, so that only compressed bytes cross the link. That is
 * done before a frame is submitted, and waited for, so a damaged one never reaches a stage. */
#ifndef FL_DAEMON_INPUT_DEVICE_DECODER_H
#define FL_DAEMON_INPUT_DEVICE_DECODER_H

#include "proto/dialects/mask.h"
#include "streams/buffer.h"
#include "streams/memory.h"

/* For one thread. Starts zeroed, but for the first three. */
struct fl_device_decoder {
    struct fl_device *device;
    struct fl_memory *memory;
    int index; /* decoders with different ones work at the same time */

    struct fl_event *done;
    uint8_t *mask, *scratch; /* on the device */
    size_t scratch_bytes;
};

void fl_device_decoder_destroy(struct fl_device_decoder *decoder);
/* The mask is uploaded when it is first used, and has to be the same until this is called. */
void fl_device_decoder_forget_mask(struct fl_device_decoder *decoder);

/* Whether it takes these blocks at all; and whether it would be faster than the host.
 */
bool fl_device_can_decode(const struct fl_blocks *blocks);
bool fl_device_decodes_faster(const struct fl_blocks *blocks);

/* The size of the buffer that it needs. */
size_t fl_device_decoder_room(const struct fl_blocks *blocks);

struct fl_pixel_form {
    size_t bytes; /* 1, 2 or 4 */
    bool swapped;
    const struct fl_mask *mask; /* or NULL */
};

/* Leaves the pixels in the buffer's `block`, as fl_unpack() would in its `data`. Returns 0, an
 * error of the device, or -EINVAL, without words, if a block breaks a rule of LZ4. liblz4 overlooks
 * some of those, so the verdict on such a frame is the host's to give. */
int fl_device_decode(struct fl_device_decoder *decoder, struct fl_buffer *buffer,
                     struct fl_blocks blocks, struct fl_pixel_form form, struct fl_error *error);

#endif

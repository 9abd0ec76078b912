#include "daemon/input/masks.h"

#include <string.h>

static void warn_of_mask(const struct fl_masks *masks, const struct fl_header *header,
                         const char *reason)
{
    fl_ledger_error(masks->ledger, "the pixel mask of series %s on %s is not used: %s",
                    header->series.value, masks->endpoint->address, reason);
}

static void take_mask(struct fl_masks *masks, const struct fl_reading *start,
                      size_t max_frame_bytes)
{
    struct fl_error why;
    if (start->mask_is_unreadable)
        warn_of_mask(masks, &start->header, "it is no image of 32 bits a pixel");
    else if (fl_shape_pixels(start->mask_shape) > max_frame_bytes)
        warn_of_mask(masks, &start->header, "frames of its shape are past --max-frame-bytes");
    else if (start->mask_shape.width &&
             fl_mask_read(&masks->mask, start->mask_shape, start->mask, &why) < 0)
        warn_of_mask(masks, &start->header, why.text);
    masks->mask.enabled = !start->mask_is_off;
    masks->masked = masks->mask.enabled ? (int64_t)masks->mask.count : 0;
}

void fl_masks_begin(struct fl_masks *masks, const struct fl_reading *reading,
                    size_t max_frame_bytes)
{
    const struct fl_header *header = &reading->header;
    masks->detector_length = header->kind == FL_MESSAGE_FRAME ? 0 : header->detector_length;
    masks->announced = header->tracking.announced;
    if (masks->detector_length)
        memcpy(masks->detector, header->detector, masks->detector_length);
    masks->shape_is_checked = false;
    masks->saturated_from = 0;
    fl_mask_clear(&masks->mask);
    masks->masked = 0;

    /* Only one of several daemons gets the start, and all have to give the same results. */
    if (reading->header.kind == FL_MESSAGE_FRAME || masks->endpoint->unmasked ||
        masks->endpoint->share)
        return;
    masks->saturated_from = reading->header.levels.saturated_from;
    take_mask(masks, reading, max_frame_bytes);
}

const struct fl_mask *fl_masks_apply(struct fl_masks *masks, struct fl_header *header,
                                     bool is_of_series)
{
    if (masks->endpoint->unmasked)
        header->levels = (struct fl_levels){0};
    if (!header->tracking.one_at_a_time)
        return NULL;
    /* A straggler gets it too, or the chain would be compiled anew for it. */
    if (masks->saturated_from)
        header->levels.saturated_from = masks->saturated_from;
    /* With a mask, an overflow becomes the count below all ones. An empty one is a placeholder,
     * since it lacks even the gaps. */
    const double overflow = fl_dtype_max(header->dtype) - 1;
    if (masks->mask.count && header->levels.ones_are_invalid &&
        (!masks->saturated_from || masks->saturated_from > overflow))
        header->levels.saturated_from = (uint32_t)overflow;
    if (!is_of_series)
        return NULL;
    if (masks->detector_length) {
        header->tracking.announced = masks->announced;
        header->detector = masks->detector;
        header->detector_length = masks->detector_length;
    }

    const bool is_first = !masks->shape_is_checked;
    masks->shape_is_checked = true;
    if (masks->mask.count == 0 || !header->levels.ones_are_invalid)
        return NULL;
    if (fl_shape_equal(masks->mask.shape, header->shape))
        return &masks->mask;
    if (is_first && header->shape.width)
        warn_of_mask(masks, header, "the frames have another shape");
    return NULL;
}

void fl_masks_destroy(struct fl_masks *masks)
{
    fl_mask_clear(&masks->mask);
}

#include "daemon/input/series.h"

#include <string.h>

static void warn_of_mask(struct fl_series *series, const char *reason)
{
    fl_ledger_error(series->ledger, "the pixel mask of series %s on %s is not used: %s",
                    series->name.value, series->endpoint->address, reason);
}

static void take_mask(struct fl_series *series, const struct fl_reading *start,
                      size_t max_frame_bytes)
{
    struct fl_error why;
    if (start->mask_is_unreadable)
        warn_of_mask(series, "it is no image of 32 bits a pixel");
    else if (fl_shape_pixels(start->mask_shape) > max_frame_bytes)
        warn_of_mask(series, "frames of its shape are past --max-frame-bytes");
    else if (start->mask_shape.width &&
             fl_mask_read(&series->mask, start->mask_shape, start->mask, &why) < 0)
        warn_of_mask(series, why.text);
    series->mask.enabled = !start->mask_is_off;
    series->masked = series->mask.enabled ? (int64_t)series->mask.count : 0;
}

void fl_series_begin(struct fl_series *series, const struct fl_reading *reading,
                     size_t max_frame_bytes)
{
    series->name = reading->header.series;
    series->has_had_frame = false;
    series->saturated_from = 0;
    fl_mask_clear(&series->mask);
    series->masked = 0;

    /* Only one of several daemons gets the start, and all have to give the same results. */
    if (reading->header.kind == FL_MESSAGE_FRAME || series->endpoint->unmasked ||
        series->endpoint->share)
        return;
    series->saturated_from = reading->header.levels.saturated_from;
    take_mask(series, reading, max_frame_bytes);
}

const struct fl_mask *fl_series_apply(struct fl_series *series, struct fl_header *header)
{
    if (series->endpoint->unmasked)
        header->levels = (struct fl_levels){0};
    if (!header->tracking.one_at_a_time)
        return NULL;
    /* A straggler gets it too, or the chain would be compiled anew for it. */
    if (series->saturated_from)
        header->levels.saturated_from = series->saturated_from;
    /* With a mask, an overflow becomes the count below all ones. An empty one is a placeholder,
     * since it lacks even the gaps. */
    const double overflow = fl_dtype_max(header->dtype) - 1;
    if (series->mask.count && header->levels.ones_are_invalid &&
        (!series->saturated_from || series->saturated_from > overflow))
        header->levels.saturated_from = (uint32_t)overflow;
    if (strcmp(header->series.value, series->name.value) != 0)
        return NULL;

    const bool is_first = !series->has_had_frame;
    series->has_had_frame = true;
    if (series->mask.count == 0 || !header->levels.ones_are_invalid)
        return NULL;
    if (fl_shape_equal(series->mask.shape, header->shape))
        return &series->mask;
    if (is_first && header->shape.width)
        warn_of_mask(series, "the frames have another shape");
    return NULL;
}

void fl_series_destroy(struct fl_series *series)
{
    fl_mask_clear(&series->mask);
}

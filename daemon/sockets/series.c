#include "daemon/sockets/series.h"

#include <inttypes.h>
#include <string.h>

#include "base/common.h"

static struct fl_past_series *find_past(struct fl_series *series, struct fl_optional_integer number)
{
    for (int i = 0; number.present && i < FL_REMEMBERED_SERIES; i++)
        if (series->past[i].number.present && series->past[i].number.value == number.value)
            return &series->past[i];
    return NULL;
}

/* A message that does not name its series is of the one that is open. */
static bool is_current(const struct fl_series *series, const struct fl_header *header)
{
    return series->open &&
           (!header->series.present || strcmp(header->series.value, series->name.value) == 0);
}

static bool precedes_current(const struct fl_series *series, struct fl_optional_integer number)
{
    return series->open && number.present && number.value < series->number.value;
}

static void remember(struct fl_series *series, struct fl_optional_integer number)
{
    series->past[series->past_count++ % FL_REMEMBERED_SERIES] = (struct fl_past_series){number};
}

static void close_current(struct fl_series *series)
{
    series->open = false;
    remember(series, series->number);
}

static void abort_current(struct fl_series *series, struct fl_origin origin)
{
    /* Of several daemons, only one gets the end. */
    if (!series->endpoint->share) {
        series->aborted++;
        fl_ledger_error(series->ledger, "series %s on %s had no end before the next began",
                        series->name.value, series->endpoint->address);
    }
    close_current(series);
    fl_intake_end(series->intake, &(struct fl_header){FL_MESSAGE_END, .series = series->name},
                  origin);
}

static void begin(struct fl_series *series, const struct fl_reading *reading,
                  struct fl_origin origin)
{
    if (series->open)
        abort_current(series, origin);
    /* A detector that was restarted uses its numbers again. */
    for (struct fl_past_series *past; (past = find_past(series, reading->series_number));)
        past->number.present = false;

    series->open = true;
    series->start_was_seen = reading->starts_series;
    series->name = reading->header.series;
    series->number = reading->series_number;
    series->announced = reading->announced;
    series->last_frame = -1;
    series->saturated_from = reading->header.levels.saturated_from;
    /* Only one of several daemons gets the start, and all have to give the same results. */
    if (series->endpoint->share) {
        series->announced.present = false;
        series->saturated_from = 0;
    }
    fl_mask_clear(&series->mask);
    series->masked = 0;
    ++*(reading->starts_series ? &series->started : &series->joined);
}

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
    series->masked = (int64_t)series->mask.count;
}

/* Of an end that is not the open series'. Returns whether it is to be passed on. */
static bool note_other_end(struct fl_series *series, struct fl_optional_integer number)
{
    if (!number.present)
        return !series->after_end;
    struct fl_past_series *past = find_past(series, number);
    if (!past) {
        remember(series, number);
        return !precedes_current(series, number);
    }
    const bool resumed = past->resumed;
    past->resumed = false;
    return resumed;
}

static void follow_end(struct fl_series *series, struct fl_reading *reading)
{
    if (!is_current(series, &reading->header)) {
        if (!note_other_end(series, reading->series_number))
            reading->header.kind = FL_MESSAGE_PADDING;
        return;
    }

    reading->header.series = series->name;
    close_current(series);
    /* Nothing tells a series that was stopped from one whose last frames were lost. */
    if (series->announced.present && series->last_frame < series->announced.value - 1) {
        series->aborted++;
        fl_ledger_error(series->ledger,
                        "series %s on %s ended after %" PRId64 " of %" PRId64 " frames",
                        series->name.value, series->endpoint->address, series->last_frame + 1,
                        series->announced.value);
    }
}

static bool note_straggler(struct fl_series *series, const struct fl_reading *reading)
{
    const struct fl_optional_integer number = reading->series_number;
    struct fl_past_series *past = find_past(series, number);
    if (past)
        past->resumed |= !series->open;
    return past || precedes_current(series, number);
}

static const struct fl_mask *follow_frame(struct fl_series *series, struct fl_reading *reading,
                                          struct fl_origin *origin)
{
    struct fl_header *header = &reading->header;
    if (reading->incomplete) {
        series->incomplete++;
        fl_ledger_error(series->ledger,
                        "frame %" PRId64 " on %s lacks packets that its sender lost",
                        header->frame.value, series->endpoint->address);
    }
    if (!is_current(series, header) && note_straggler(series, reading)) {
        series->stragglers++;
        origin->late = true;
    } else if (!is_current(series, header) && header->series.present) {
        begin(series, reading, *origin);
    }
    /* A straggler gets them too, or the chain would be compiled anew for it. */
    header->levels.saturated_from = series->saturated_from;
    if (!is_current(series, header))
        return NULL;

    const bool is_first = series->last_frame < 0;
    header->counts_from_zero = series->start_was_seen;
    if (header->frame.present)
        series->last_frame = FL_MAX(series->last_frame, header->frame.value);
    if (series->mask.count == 0 || !header->levels.ones_are_invalid)
        return NULL;
    if (fl_shape_equal(series->mask.shape, header->shape))
        return &series->mask;
    if (is_first && header->shape.width)
        warn_of_mask(series, "the frames have another shape");
    return NULL;
}

const struct fl_mask *fl_series_follow(struct fl_series *series, struct fl_reading *reading,
                                       struct fl_origin *origin, size_t max_frame_bytes)
{
    const struct fl_mask *mask = NULL;
    const bool has_series = reading->format == FL_FORMAT_DECTRIS_V1 ||
                            reading->format == FL_FORMAT_DECTRIS_V2 ||
                            reading->format == FL_FORMAT_SLS;
    if (reading->starts_series)
        begin(series, reading, *origin);
    if (reading->starts_series && !series->endpoint->unmasked && !series->endpoint->share)
        take_mask(series, reading, max_frame_bytes);

    if (has_series && reading->header.kind == FL_MESSAGE_END)
        follow_end(series, reading);
    else if (has_series && reading->header.kind == FL_MESSAGE_FRAME)
        mask = follow_frame(series, reading, origin);
    if (reading->header.kind != FL_MESSAGE_PADDING)
        series->after_end = reading->header.kind == FL_MESSAGE_END;
    if (series->endpoint->unmasked)
        reading->header.levels = (struct fl_levels){0};
    return mask;
}

void fl_series_destroy(struct fl_series *series)
{
    fl_mask_clear(&series->mask);
}

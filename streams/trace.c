#include "streams/trace.h"

#include "base/common.h"

/* Clocks drift apart by up to 100 parts in a million, which is 10 us in this time. */
#define RUN_NS (100 * FL_NS_PER_MS)
/* More than lies between two pieces of work that were queued behind each other. */
#define PAUSE_NS 20000

/* What may be added to the device's clock to give the host's. */
struct offsets {
    int64_t least, most;
};

struct alignment {
    struct fl_excerpt *excerpt;
    bool synchronous;
    int frame;                         /* the first that has not been moved */
    struct fl_span *span;              /* and its first span */
    int64_t reached_ns[FL_WORK_KINDS]; /* by the spans that have been, on the host's clock */
};

/* No work starts before it is submitted, or ends after it is seen to be done. */
static struct offsets offsets_of(const struct alignment *alignment,
                                 const struct fl_frame_record *record, const struct fl_span *spans)
{
    const struct fl_transit *transit = &record->transit;
    const int64_t done_ns = alignment->synchronous ? transit->launched_ns : transit->finished_ns;
    struct offsets offsets = {INT64_MIN, INT64_MAX};
    for (const struct fl_span *span = spans; span < spans + record->span_count; span++) {
        const int64_t earliest_ns =
            FL_MAX(transit->submitted_ns, alignment->reached_ns[span->work]);
        offsets.least = FL_MAX(offsets.least, earliest_ns - span->start_ns);
        offsets.most = FL_MIN(offsets.most, done_ns - span->end_ns);
    }
    offsets.least = FL_MIN(offsets.least, offsets.most);
    return offsets;
}

/* Moves as many frames as agree on one offset, so that they keep their places among each other.
 * The first must have spans. Returns the leeway that the offset had. */
static int64_t align_run(struct alignment *alignment)
{
    const struct fl_excerpt *excerpt = alignment->excerpt;
    const int64_t began_ns = excerpt->records[alignment->frame].done_ns;
    struct offsets run = {INT64_MIN, INT64_MAX};
    struct fl_span *end = alignment->span;
    int64_t busy_until_ns[FL_WORK_KINDS] = {0};
    bool paused = false;

    for (; alignment->frame < excerpt->count; alignment->frame++) {
        const struct fl_frame_record *record = &excerpt->records[alignment->frame];
        const struct offsets own = offsets_of(alignment, record, end);
        if (record->span_count == 0 || own.least > run.most || own.most < run.least ||
            record->done_ns - began_ns > RUN_NS)
            break;
        run = (struct offsets){FL_MAX(run.least, own.least), FL_MIN(run.most, own.most)};

        if (end > alignment->span)
            paused |= end->start_ns - busy_until_ns[end->work] > PAUSE_NS;
        for (int i = 0; i < record->span_count; i++, end++)
            busy_until_ns[end->work] = end->end_ns;
    }

    /* A frame that found its first stream idle began as soon as it was submitted. If none did, the
     * host was waiting for the device, and saw a frame's end as soon as it came. */
    const bool alone = end - alignment->span == excerpt->records[alignment->frame - 1].span_count;
    const int64_t offset = paused || alone ? run.least : run.most;
    for (struct fl_span *span = alignment->span; span < end; span++) {
        span->start_ns += offset;
        span->end_ns += offset;
        alignment->reached_ns[span->work] = span->end_ns;
    }
    alignment->span = end;
    return run.most - run.least;
}

int64_t fl_trace_align(struct fl_excerpt *excerpt, bool synchronous)
{
    struct alignment alignment = {excerpt, synchronous, .span = excerpt->spans};
    int64_t uncertainty_ns = 0;
    while (alignment.frame < excerpt->count) {
        if (excerpt->records[alignment.frame].span_count == 0) {
            alignment.frame++;
            continue;
        }
        const int64_t leeway_ns = align_run(&alignment);
        uncertainty_ns = FL_MAX(uncertainty_ns, leeway_ns);
    }
    return uncertainty_ns;
}

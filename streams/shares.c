#include "streams/shares.h"

#include <math.h>

#include "base/common.h"

#define RECENT_NS (2 * FL_NS_PER_S)

/* The frames that were done in a stretch of time, which starts when the one before them was. */
struct stretch {
    const struct fl_frame_record *first, *end;
    double ns;
};

static double share(double busy_ns, struct stretch stretch)
{
    return FL_MIN(busy_ns / stretch.ns, 1);
}

/* Those that were not timed are taken to be like the others. */
static double work_share(struct stretch stretch, enum fl_work work)
{
    double busy_ns = 0;
    int timed = 0, had = 0;
    for (const struct fl_frame_record *record = stretch.first; record < stretch.end; record++) {
        timed += record->span_count > 0;
        had += record->time_ns[work] >= 0;
        busy_ns += (double)FL_MAX(record->time_ns[work], 0);
    }
    return had ? share(busy_ns * (double)(stretch.end - stretch.first) / timed, stretch) : NAN;
}

static void measure_inputs(struct fl_shares *shares, struct stretch stretch)
{
    for (int input = 0, last = 0; input <= last; input++) {
        double busy_ns = 0;
        for (const struct fl_frame_record *record = stretch.first; record < stretch.end; record++) {
            last = FL_MAX(last, record->transit.input);
            if (record->transit.input == input)
                busy_ns += (double)(record->transit.ready_ns - record->transit.filling_ns);
        }
        if (share(busy_ns, stretch) > shares->receiving) {
            shares->receiving = share(busy_ns, stretch);
            shares->input = input;
        }
    }
}

bool fl_shares_measure(struct fl_shares *shares, const struct fl_excerpt *excerpt)
{
    if (excerpt->count == 0)
        return false;
    /* An output that takes nothing shows only as a send that does not end. */
    const struct fl_frame_record *newest = &excerpt->records[excerpt->count - 1], *oldest = newest;
    const bool held = !newest->transit.sent_ns;
    const int64_t end_ns = held ? excerpt->now_ns : newest->done_ns;
    while (oldest > excerpt->records &&
           (end_ns - oldest[-1].done_ns <= RECENT_NS || (oldest == newest && !held)))
        oldest--;
    const struct stretch stretch = {oldest + 1, newest + 1, (double)(end_ns - oldest->done_ns)};
    if (stretch.ns <= 0 || (oldest == newest && stretch.ns < RECENT_NS / 2.0))
        return false;

    double sending_ns = (double)(end_ns - newest->done_ns), launching_ns = 0, input_bytes = 0;
    for (const struct fl_frame_record *record = stretch.first; record < stretch.end; record++) {
        const struct fl_transit *transit = &record->transit;
        sending_ns += (double)(record[-1].transit.sent_ns - record[-1].done_ns);
        launching_ns += (double)(transit->launched_ns - transit->submitted_ns);
        input_bytes += (double)record->input_bytes;
    }

    *shares = (struct fl_shares){
        .launching = share(launching_ns, stretch),
        .sending = share(sending_ns, stretch),
        .starved =
            share((double)(newest->transit.starved_ns - oldest->transit.starved_ns), stretch),
        .frames_per_s = (double)(newest - oldest) * FL_NS_PER_S / stretch.ns,
        .input_bytes_per_s = input_bytes * FL_NS_PER_S / stretch.ns,
        .schedule = newest->schedule,
        .stale = excerpt->now_ns - end_ns > FL_MAX(RECENT_NS, (int64_t)stretch.ns),
    };
    for (enum fl_work work = 0; work < FL_WORK_KINDS; work++)
        shares->work[work] = work_share(stretch, work);
    measure_inputs(shares, stretch);
    return true;
}

#include "daemon/accounting/coverage.h"

#include <errno.h>
#include <stdio.h>

#include "base/common.h"

/* Above this share of the frames, what is lacking passes for occasional loss. */
#define ENOUGH 0.9

void fl_coverage_init(struct fl_coverage *coverage)
{
    *coverage = (struct fl_coverage){0};
    fl_monitor_init(&coverage->monitor, false);
}

void fl_coverage_destroy(struct fl_coverage *coverage)
{
    fl_monitor_destroy(&coverage->monitor);
}

/* Of the frames since the oldest gap. The longest gap counts as one frame, or a single outage would
 * outweigh hours without any. */
static double share_seen(const struct fl_coverage *coverage)
{
    if (coverage->gap_count < FL_COVERAGE_GAPS)
        return 1;
    int64_t skipped = 1, longest = 0;
    for (int i = 0; i < FL_COVERAGE_GAPS; i++) {
        skipped += coverage->gaps[i].length;
        longest = FL_MAX(longest, (int64_t)coverage->gaps[i].length);
    }
    const int64_t seen =
        coverage->seen - coverage->gaps[coverage->gap_count % FL_COVERAGE_GAPS].seen_before;
    return (double)seen / (double)(seen + skipped - longest);
}

const char *fl_remembering_stage(const struct fl_program *program)
{
    const struct fl_chain *chain = &program->recipe->chain;
    for (int i = 0; i < chain->count; i++)
        if (program->links[i].state_bytes)
            return chain->links[i].name;
    return "";
}

void fl_coverage_note(struct fl_coverage *coverage, const struct fl_program *program,
                      uint32_t skipped)
{
    if (skipped) {
        const int oldest = (int)(coverage->gap_count++ % FL_COVERAGE_GAPS);
        coverage->gaps[oldest].seen_before = coverage->seen;
        coverage->gaps[oldest].length = skipped;
    }
    coverage->seen++;

    const double share = share_seen(coverage);
    const char *stage = share <= ENOUGH ? fl_remembering_stage(program) : "";
    if (!*stage && !*coverage->stage)
        return;
    fl_monitor_enter(&coverage->monitor);
    snprintf(coverage->stage, sizeof coverage->stage, "%s", stage);
    coverage->share = share;
    fl_monitor_leave(&coverage->monitor);
}

int fl_coverage_check(struct fl_coverage *coverage, struct fl_error *why)
{
    int rc = 0;
    fl_monitor_enter(&coverage->monitor);
    if (*coverage->stage)
        rc = fl_fail(why, -ERANGE,
                     "the stage '%s' carries state from frame to frame, but sees only about "
                     "%.0f %% of the frames, so its results differ from those of the whole stream. "
                     "Send this daemon every frame, or take the stage out",
                     coverage->stage, FL_MAX(100 * coverage->share, 1.0));
    fl_monitor_leave(&coverage->monitor);
    return rc;
}

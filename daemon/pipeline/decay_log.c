#include "daemon/pipeline/decay_log.h"

#include <math.h>

enum {
    LONGEST_PULSE_GAP = 31 /* frames */
};

/* A lit frame stands out from the dark as a flat has to. */
void fl_decay_log_start(struct fl_decay_log *log, const struct fl_reference *dark)
{
    log->has_dark = dark;
    log->least_lit = fmax(dark ? 0.05 * fabs(dark->mean) : 0,
                          fl_reference_has_noise(dark) ? 5 * sqrt(dark->noise.variance) : 0);
}

int fl_decay_log_add(struct fl_decay_log *log, const struct fl_tally *tally,
                     struct fl_optional_flag beam, uint32_t lost, int wanted)
{
    const float level = isfinite(tally->raw_level) ? tally->raw_level : NAN;
    const bool lit = beam.present ? beam.value : level > fmax(log->least_lit, log->highest / 4);
    int count = log->count;
    /* What came first may have been the end of a pulse, or its ghost. The next is then awaited. */
    const bool had_exposure = log->off > FL_FEWEST_STEADY_FRAMES && !(level > 4 * log->highest);
    if (lit && had_exposure && count - log->off > LONGEST_PULSE_GAP)
        return wanted;
    lost = count ? lost : 0;
    if (lost >= (uint32_t)(FL_DECAY_LOG_FRAMES - count))
        return wanted;

    while (lost--)
        log->levels[count++] = NAN;
    log->levels[count++] = level;
    log->highest = fmax(log->highest, level);
    log->saturated = fmax(log->saturated, tally->raw_saturated);
    log->count = count;
    if (lit)
        log->off = count;
    return log->off ? FL_MIN(count - log->off, wanted) : 0;
}

struct fl_decay fl_decay_log_read(const struct fl_decay_log *log)
{
    /* In this order it cannot lie past the count. */
    const int off = log->off;
    return (struct fl_decay){log->levels, log->count, off, log->saturated, log->has_dark};
}

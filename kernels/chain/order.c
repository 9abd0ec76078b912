#include "kernels/chain/order.h"

#include <errno.h>

#include "base/common.h"

static const struct rule {
    unsigned these, not_after;
    const char *reason;
} rules[] = {
    {FL_STAGE_NEEDS_SENSOR, FL_STAGE_MOVES, "it needs the pixels where the sensor has them"},
    {FL_STAGE_NEEDS_SENSOR, FL_STAGE_SUMS, "its references and levels are those of one frame"},
    {FL_STAGE_STEERS, FL_STAGE_DELAYS,
     "with a target it must see each frame alone, or the loop would swing"},
    {FL_STAGE_STEERS, FL_STAGE_NONLINEAR,
     "with a target it needs pixels that are proportional to the dose"},
};

int fl_order_check(const struct fl_chain *chain, struct fl_error *error)
{
    const struct fl_link *last = &chain->links[chain->count - 1];
    for (const struct fl_link *link = chain->links; link < last; link++)
        if (last->flags & FL_STAGE_READS_GAIN_BITS &&
            (link->flags & (FL_STAGE_KEEPS_VALUES | FL_STAGE_MOVES)) != FL_STAGE_KEEPS_VALUES)
            return fl_fail(error, -EINVAL,
                           "it must come before %s: it needs the detector's raw words", link->name);
    for (const struct rule *rule = rules; rule < rules + FL_COUNT(rules); rule++)
        for (const struct fl_link *link = chain->links; link < last; link++)
            if (last->flags & rule->these && link->flags & rule->not_after)
                return fl_fail(error, -EINVAL, "it must come before %s: %s", link->name,
                               rule->reason);
    return 0;
}

/** reference: stages The order of stages
 *
 * A chain has up to 64 stages. All but `regulate`, `normalize` and `sum` may repeat, and `name=`
 * tells two of a kind apart. An order that cannot work is refused with the reason:
 *
 * - References and measuring fields are in the sensor's coordinates. Their stages must come
 *   before `gaps`, `bin`, `crop`, `flip`, `rotate` and `zoom`. Each of those works in the
 *   coordinates that the stage before it left, and pixels without data move along.
 * - `jungfrau` comes first. Only a `tap` or a `regulate` may see the raw words before it.
 * - `regulate` with a `target` must come before temporal filters, whose delay would make the
 *   loop oscillate. It must also come before stages such as `log`, whose pixels are not
 *   proportional to the dose.
 *
 * The cleaning stages work best in this order:
 *
 *     offset | rownoise columns=... | lag | gain | defect | rownoise | despeckle | normalize
 */

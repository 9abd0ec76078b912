#include "kernels/order.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "kernels/regulation.h"

#define STAGES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct rule {
    const char *const *these, *const *not_behind;
    bool only_with_target;
    const char *reason;
} rules[] = {
    {STAGES("offset", "rownoise", "lag", "gain", "defect", "despeckle", "normalize", "regulate"),
     STAGES("bin", "crop", "flip", "rotate"), false,
     "it needs the pixels where the sensor has them"},
    {STAGES("regulate"), STAGES("recursive", "temporal", "average", "peak", "roadmap", "hold"),
     true, "with a target it must see each frame alone, or the loop would swing"},
    {STAGES("regulate"), STAGES("normalize", "log", "subtract", "multiscale", "window"), true,
     "with a target it needs pixels that are proportional to the dose"},
};

int fl_order_check(const struct fl_chain *chain, struct fl_error *error)
{
    const struct fl_link *last = &chain->links[chain->count - 1];
    const struct fl_control_law *law = fl_regulation_law(chain);

    for (const struct rule *rule = rules; rule < rules + FL_COUNT(rules); rule++) {
        if (fl_choice_find(rule->these, last->stage->name) < 0 ||
            (rule->only_with_target && (!law || isnan(law->target))))
            continue;
        for (const struct fl_link *link = chain->links; link < last; link++)
            if (fl_choice_find(rule->not_behind, link->stage->name) >= 0)
                return fl_fail(error, -EINVAL, "it must come before %s: %s", link->name,
                               rule->reason);
    }
    if (strcmp(last->stage->name, "hold") == 0 && (!law || isnan(fl_regulation_beam_min(law))))
        return fl_fail(error, -EINVAL,
                       "to tell when the beam is off, it needs a regulate with beam_min= or "
                       "target= before it");
    return 0;
}

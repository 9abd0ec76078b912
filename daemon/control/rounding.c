#include "daemon/control/rounding.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* Below this scale, rounding leaves a transmission or a logarithm too few levels for a picture. */
#define LEAST_SCALE 16

static bool is(const struct fl_link *link, const char *stage)
{
    return strcmp(link->stage->name, stage) == 0;
}

static bool has_small_scale(const struct fl_link *link)
{
    for (const struct fl_option *option = link->stage->options; option->name; option++)
        if (strcmp(option->name, "scale") == 0)
            return fabs(*(const double *)((const char *)link->params + option->offset)) <
                   LEAST_SCALE;
    return false;
}

/* Returns the link that leaves the image at this tap in small fractions, or NULL. */
static const struct fl_link *find_culprit(const struct fl_recipe *recipe, const char *tap)
{
    /* With a gain map in place of a flat, `scale` is a mere factor on the counts. */
    const bool has_flat = recipe->calibration.references[FL_FLAT];
    const struct fl_link *culprit = NULL;
    for (int i = 0; i < recipe->chain.count; i++) {
        const struct fl_link *link = &recipe->chain.links[i];
        if (is(link, "log") || (is(link, "gain") && has_flat))
            culprit = has_small_scale(link) ? link : NULL;
        else if (is(link, "window"))
            culprit = NULL;
        if (strcmp(link->name, tap) == 0)
            break;
    }
    return culprit;
}

int fl_rounding_check(const struct fl_daemon *daemon, struct fl_error *advice)
{
    const struct fl_recipe *recipe = &daemon->settings->recipe;
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const struct fl_endpoint *output = &daemon->config->outputs.each[i];
        const enum fl_dtype dtype = output->has_dtype ? output->dtype : recipe->output_type;
        const struct fl_link *link = dtype == FL_FLOAT32 ? NULL : find_culprit(recipe, output->tap);
        if (link)
            return fl_fail(advice, -ERANGE,
                           "the stage '%s' gives small fractions, which %s rounds to 0, 1, 2 and "
                           "so on. Use %sfloat32, or a larger scale= such as 10000",
                           link->name, fl_dtype_names[dtype],
                           output->has_dtype ? "dtype=" : "--output-type ");
    }
    return 0;
}

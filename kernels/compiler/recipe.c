#include "kernels/compiler/recipe.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "base/text.h"

const char *const fl_output_type_names[] = {FL_DTYPE_NAMES, "auto", NULL};

int fl_markers_add(struct fl_markers *markers, const char *text, struct fl_error *error)
{
    if (strcmp(text, "ones") == 0)
        markers->all_ones = true;
    else if (markers->count == FL_MAX_MARKERS)
        return fl_fail(error, -EINVAL, "it takes up to %d numbers", FL_MAX_MARKERS);
    else if (!fl_parse_number(text, &markers->values[markers->count++]))
        return fl_flag_refuse(error, text, "a number, or 'ones' for all bits set");
    return 0;
}

bool fl_markers_equal(const struct fl_markers *a, const struct fl_markers *b)
{
    bool same = a->all_ones == b->all_ones && a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->values[i] == b->values[i];
    return same;
}

int fl_recipe_add_outlet(struct fl_recipe *recipe, const char *name, enum fl_dtype dtype,
                         struct fl_error *error)
{
    if (!*name && dtype == recipe->output_type)
        return 0;
    for (int i = 0; i < recipe->outlet_count; i++)
        if (strcmp(recipe->outlets[i].name, name) == 0 && recipe->outlets[i].dtype == dtype)
            return 1 + i;
    if (recipe->outlet_count == FL_MAX_OUTLETS)
        return fl_fail(error, -EINVAL, "the outputs ask for more than %d images beside the result",
                       FL_MAX_OUTLETS);

    struct fl_outlet *outlet = &recipe->outlets[recipe->outlet_count];
    snprintf(outlet->name, sizeof outlet->name, "%s", name);
    outlet->dtype = dtype;
    return ++recipe->outlet_count;
}

void fl_recipe_place_recorded_tap(struct fl_recipe *recipe)
{
    const char *name = recipe->recorded_tap.name;
    const int others = recipe->outlet_count -= recipe->recorded_tap.has_outlet;
    const int picture = *name && fl_chain_find(&recipe->chain, name, NULL) >= 0
                            ? fl_recipe_add_outlet(recipe, name, recipe->output_type, NULL)
                            : 0;
    recipe->recorded_tap.picture = picture < 0 ? 0 : picture;
    recipe->recorded_tap.has_outlet = recipe->outlet_count > others;
}

int fl_recipe_check(const struct fl_recipe *recipe, struct fl_error *error)
{
    for (int i = 0; i < recipe->outlet_count; i++) {
        const char *name = recipe->outlets[i].name;
        struct fl_error why;
        if (*name && fl_chain_find(&recipe->chain, name, &why) < 0)
            return fl_fail(error, -EINVAL, "an output has tap=%s, but %s", name, why.text);
    }
    return 0;
}

int fl_recipe_check_planes(const struct fl_recipe *recipe, struct fl_error *error)
{
    for (int i = 0; i < recipe->chain.count; i++) {
        const struct fl_link *link = &recipe->chain.links[i];
        if (link->stage->check_planes &&
            link->stage->check_planes(link->params, &recipe->calibration, error) < 0)
            return fl_fail_in(error, -EINVAL, link->name);
    }
    return 0;
}

#include "daemon/control/mode_change.h"

#include <errno.h>

static bool is_aimed_at(const struct fl_draft *draft, const struct fl_mode *mode)
{
    return draft->mode && strcmp(draft->mode, mode->label.name) == 0;
}

static int follow(struct fl_mode *mode, const struct fl_recipe *in_force,
                  const struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_recipe *old = &mode->settings->recipe;
    const bool is_aim = is_aimed_at(draft, mode);
    const bool may_be_cued = is_aim || !draft->mode;
    const char *chain = is_aim            ? draft->chain
                        : mode->has_chain ? old->chain.text
                                          : in_force->chain.text;
    const bool is_rewritten = strcmp(chain, old->chain.text) != 0;
    mode->has_chain |= is_aim && !draft->cue;
    if (!is_rewritten && old->pedestal == in_force->pedestal &&
        strcmp(old->recorded_tap.name, in_force->recorded_tap.name) == 0 &&
        !(may_be_cued && fl_draft_cued_link(draft, &old->chain) >= 0))
        return 0;

    struct fl_recipe recipe = *old;
    recipe.pedestal = in_force->pedestal;
    memcpy(recipe.recorded_tap.name, in_force->recorded_tap.name, sizeof recipe.recorded_tap.name);
    struct fl_settings *settings = NULL;
    FL_TRY(fl_settings_create(&settings, &recipe, chain, 0, error));
    if (may_be_cued)
        fl_draft_cue(draft, &settings->recipe.chain);
    fl_mode_replace(mode, settings);
    return 0;
}

int fl_modes_follow(struct fl_modes *modes, const struct fl_draft *draft, struct fl_error *error)
{
    for (struct fl_mode *mode = modes->saved; mode < modes->saved + modes->count; mode++)
        if (mode->settings)
            FL_TRY(follow(mode, &modes->in_force.settings->recipe, draft, error));
    return 0;
}

static int prepare(struct fl_modes *modes, struct fl_mode *mode, struct fl_draft *draft,
                   const struct fl_recent_frames *recent, const struct fl_mode_context *context,
                   struct fl_error *error)
{
    const int rc = fl_mode_prepare(modes, mode, recent->each[0].spec, context);
    if (rc == 0)
        return 0;
    const bool flows = !draft->rescans && strcmp(recent->each[0].mode, mode->label.name) == 0;
    if (rc == -EIO || flows || is_aimed_at(draft, mode))
        return fl_fail(error, rc, "in the mode '%s': %s", mode->label.name, mode->trouble.text);
    fl_draft_warnf(draft, "the mode '%s' is not ready: %s", mode->label.name, mode->trouble.text);
    return 0;
}

/* Of a new chain. A set on the disk is read only if the chain needs planes. */
static int check_planes(const struct fl_mode *mode, const struct fl_draft *draft,
                        const struct fl_store *store, struct fl_error *error)
{
    const struct fl_recipe *recipe = &mode->settings->recipe;
    const struct fl_mode *old = fl_modes_find(draft->old, draft->mode, NULL);
    if (strcmp(recipe->chain.text, old->settings->recipe.chain.text) == 0)
        return 0;
    int rc = fl_recipe_check_planes(recipe, error);
    if (rc == 0 || !mode->on_disk)
        return rc;

    struct fl_settings *loaded = NULL;
    FL_TRY(fl_mode_load(&loaded, mode, store, error));
    rc = fl_recipe_check_planes(&loaded->recipe, error);
    fl_settings_release(loaded);
    return rc;
}

int fl_modes_prepare(struct fl_modes *modes, struct fl_draft *draft,
                     const struct fl_recent_frames *recent, const struct fl_mode_context *context,
                     struct fl_error *error)
{
    struct fl_mode *const end = modes->saved + modes->count;
    /* Those at work get the memory first. */
    for (struct fl_mode *mode = modes->saved; mode < end; mode++) {
        const struct fl_frame_spec *spec = fl_recent_spec(recent, mode->label.name);
        if (spec) {
            mode->spec = *spec;
            mode->knows_frames = true;
        }
        if (is_aimed_at(draft, mode))
            FL_TRY(check_planes(mode, draft, context->store, error));
        if (spec || is_aimed_at(draft, mode))
            FL_TRY(prepare(modes, mode, draft, recent, context, error));
    }
    for (struct fl_mode *mode = modes->saved; (draft->rescans || draft->image) && mode < end;
         mode++)
        FL_TRY(prepare(modes, mode, draft, recent, context, error));
    return 0;
}

int fl_modes_first_due(const struct fl_modes *modes)
{
    for (int i = 0; i < modes->count; i++)
        if (modes->saved[i].is_due)
            return i;
    return -1;
}

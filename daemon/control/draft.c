#include "daemon/control/draft.h"

#include <errno.h>
#include <stdarg.h>

void fl_draft_warn(struct fl_draft *draft, const char *sentence)
{
    if (!json_object_get(draft->reply, "warnings"))
        json_object_set_new(draft->reply, "warnings", json_array());
    json_array_append_new(json_object_get(draft->reply, "warnings"), json_string(sentence));
}

void fl_draft_warnf(struct fl_draft *draft, const char *format, ...)
{
    struct fl_error sentence;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    fl_error_set(&sentence, "%s", sentence.text); /* mends a character that was cut */
    fl_draft_warn(draft, sentence.text);
}

int fl_draft_check(struct fl_draft *draft, int result, bool forced, struct fl_error *error)
{
    if (result != -EDOM)
        return result;
    if (!forced)
        return fl_fail(error, result, "%s. Nothing was changed; --force overrides this",
                       error->text);
    fl_draft_warn(draft, error->text);
    return 0;
}

int fl_draft_take(struct fl_draft *draft, struct fl_reference *reference, bool add,
                  struct fl_error *error)
{
    struct fl_calibration *calibration = &draft->calibration;
    const bool had_levels = fl_calibration_flat_count(calibration) > 1;
    const int rc = (add ? fl_calibration_add : fl_calibration_put)(calibration, reference, error);
    if (had_levels && !add && fl_calibration_flat_count(calibration) <= 1)
        fl_draft_warn(draft, "all earlier flat levels were replaced; a flat with --add keeps them");
    return rc;
}

int fl_draft_aim(struct fl_draft *draft, const char *mode, const struct fl_chain **chain,
                 struct fl_error *error)
{
    const struct fl_mode *found = fl_modes_find(draft->old, mode, error);
    if (!found)
        return -ENOENT;
    *chain = &found->settings->recipe.chain;
    draft->mode = mode;
    draft->chain = (*chain)->text;
    return 0;
}

int fl_draft_find_link(struct fl_draft *draft, const char *mode, const char *name,
                       const struct fl_link **link, struct fl_error *error)
{
    const struct fl_chain *chain;
    FL_TRY(fl_draft_aim(draft, mode, &chain, error));
    int index = fl_chain_find(chain, name, error);
    for (int i = 0; !mode && index < 0 && i < draft->old->count; i++) {
        const struct fl_settings *settings = draft->old->saved[i].settings;
        if (settings) {
            chain = &settings->recipe.chain;
            index = fl_chain_find(chain, name, NULL);
        }
    }
    if (index < 0)
        return index;
    *link = &chain->links[index];
    return 0;
}

int fl_draft_cued_link(const struct fl_draft *draft, const struct fl_chain *chain)
{
    const int index = draft->cue ? fl_chain_find(chain, draft->cue, NULL) : -1;
    if (index < 0)
        return -1;
    const struct fl_stage *stage = chain->links[index].stage;
    return (draft->image ? stage->image : stage->cue) ? index : -1;
}

void fl_draft_cue(const struct fl_draft *draft, struct fl_chain *chain)
{
    const int index = fl_draft_cued_link(draft, chain);
    if (index >= 0)
        fl_link_cue(&chain->links[index], draft->image);
}

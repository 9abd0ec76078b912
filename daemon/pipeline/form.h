/* Plans for the frames that come. A detector's levels add to what the user has said, and change no
 * generation. */
#ifndef FL_DAEMON_PIPELINE_FORM_H
#define FL_DAEMON_PIPELINE_FORM_H

#include "proto/wire/header.h"
#include "streams/plan.h"

/* What a plan is made for before any frame has come. */
#define FL_USUAL_DTYPE FL_UINT16

/* All of a frame's header that a plan depends on. */
struct fl_frame_form {
    struct fl_shape shape;
    enum fl_dtype dtype;
    struct fl_levels levels;
};

/* Like fl_plan_create(). */
int fl_form_plan(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_form form,
                 struct fl_memory *memory, struct fl_error *error);

/* Whether a plan that was made of these settings is for this form. */
bool fl_form_matches(const struct fl_plan *plan, const struct fl_settings *settings,
                     struct fl_frame_form form);

#endif

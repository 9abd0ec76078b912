/* Plans for the frames that come. A detector's levels add to what the user has said, and change no
 * generation. */
#ifndef FL_DAEMON_PIPELINE_SPEC_H
#define FL_DAEMON_PIPELINE_SPEC_H

#include "proto/wire/header.h"
#include "streams/plan.h"

/* All of a frame's header that a plan depends on. */
struct fl_frame_spec {
    struct fl_shape shape;
    enum fl_dtype dtype;
    struct fl_levels levels;
};

/* Like fl_plan_create(). */
int fl_plan_for_spec(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_spec spec,
                     struct fl_memory *memory, struct fl_error *error);

/* Whether a plan that was made of these settings is for this spec. */
bool fl_plan_fits_spec(const struct fl_plan *plan, const struct fl_settings *settings,
                       struct fl_frame_spec spec);

#endif

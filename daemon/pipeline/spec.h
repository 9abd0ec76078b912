/* Plans for the frames that come. A detector's levels and a frame's origin add to what the user has
 * said, and change no generation. */
#ifndef FL_DAEMON_PIPELINE_SPEC_H
#define FL_DAEMON_PIPELINE_SPEC_H

#include "proto/wire/header.h"
#include "streams/plan.h"

/* All of a frame's header that a plan of given settings depends on. */
struct fl_frame_spec {
    struct fl_shape shape;
    enum fl_dtype dtype;
    struct fl_levels levels;
    struct fl_optional_place origin;
};

/* Returns 0 if such frames can be corrected, else -EINVAL. */
int fl_spec_check(const struct fl_calibration *calibration, struct fl_frame_spec spec,
                  struct fl_error *error);

/* The frames to expect: like `last` if they fit, and else of the calibration's shape, which may be
 * 0 x 0. */
struct fl_frame_spec fl_spec_for_calibration(const struct fl_calibration *calibration,
                                             struct fl_frame_spec last);

/* Like fl_plan_create(). */
int fl_plan_for_spec(struct fl_plan **out, struct fl_settings *settings, struct fl_frame_spec spec,
                     struct fl_memory *memory, struct fl_error *error);

bool fl_plan_fits_spec(const struct fl_plan *plan, struct fl_frame_spec spec);

#endif

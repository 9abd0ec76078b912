/* Plans for frames whose detector has told its levels. Those fill in what the user has left open,
 * and change no generation. */
#ifndef FL_DAEMON_FRAMES_LEVELS_H
#define FL_DAEMON_FRAMES_LEVELS_H

#include "proto/wire/header.h"
#include "streams/plan.h"

/* Like fl_plan_create(). */
int fl_levels_plan(struct fl_plan **out, struct fl_settings *settings, struct fl_levels levels,
                   struct fl_shape shape, struct fl_memory *memory, struct fl_error *error);

/* Whether a plan that was made of these settings has these levels. */
bool fl_levels_match(const struct fl_plan *plan, const struct fl_settings *settings,
                     struct fl_levels levels);

#endif

/* What a change does to the modes of the saved sets. On the change's worker thread. */
#ifndef FL_DAEMON_CONTROL_MODE_CHANGE_H
#define FL_DAEMON_CONTROL_MODE_CHANGE_H

#include "daemon/control/draft.h"
#include "daemon/pipeline/planner.h"

/* Gives new settings to each mode that the draft concerns. `modes->in_force` has its own already.
 */
int fl_modes_follow(struct fl_modes *modes, const struct fl_draft *draft, struct fl_error *error);

/* Prepares the modes that are due and have had frames, or all if the draft says so. One that cannot
 * be prepared is a warning, unless the change is meant for it or would stop the frames that flow.
 */
int fl_modes_prepare(struct fl_modes *modes, struct fl_draft *draft,
                     const struct fl_recent_frames *recent, const struct fl_mode_context *context,
                     struct fl_error *error);

/* Returns the index of the first saved set that is due, or -1. */
int fl_modes_first_due(const struct fl_modes *modes);

#endif

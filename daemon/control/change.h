/* Changes of the settings. They take turns: each is prepared in full on a worker thread, from the
 * settings that the one before left, and only then offered to the pump. One that fails changes
 * nothing. The working copy is written after that, also on a worker, and before the answer. Modes
 * that no frame has asked for yet are prepared afterwards, one at a time, while no change waits. */
#ifndef FL_DAEMON_CONTROL_CHANGE_H
#define FL_DAEMON_CONTROL_CHANGE_H

#include <uv.h>

#include "daemon/calibration/current.h"
#include "daemon/control/draft.h"
#include "daemon/control/frame_path.h"

/* On a worker thread, which has the request and the store to itself. It may read what is in force,
 * since only the end of a change replaces that. */
typedef int fl_edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error);

struct fl_changes {
    uv_loop_t *loop;
    const struct fl_frame_path *path;
    struct fl_current *current;
    struct fl_change *first; /* the one being prepared */
    bool is_cancelled;
};

/* Answers the request when it is done, with `generation`, `chain` and `calibration`. */
void fl_changes_queue(struct fl_changes *changes, struct fl_request *request, fl_edit *edit);

/* Refuses those that wait. The one in hand ends when the loop runs. */
void fl_changes_cancel(struct fl_changes *changes);

#endif

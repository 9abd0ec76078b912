/* Changes of the settings. They take turns: each is prepared in full on a worker thread, from the
 * settings that the one before left, and only then offered to the pump. One that fails changes
 * nothing. The working copy is written after that, also on a worker, and before the answer. */
#ifndef FL_DAEMON_CONTROL_CHANGE_H
#define FL_DAEMON_CONTROL_CHANGE_H

#include <uv.h>

#include "daemon/calibration/current.h"
#include "daemon/control/frame_path.h"
#include "daemon/control/request.h"

/* The settings to be, as a change edits them. */
struct fl_draft {
    const char *chain;
    struct fl_calibration calibration;
    json_t *reply; /* for what the edit has to say */
    struct fl_set_label label;
    int pedestal;
    uint64_t cued; /* a bit for each link of the chain that is to act on the next frame */

    bool is_as_saved; /* the calibration is the label's set; any other new one counts as modified */
    bool keeps_settings; /* there is no new generation, and the reply tells of none */
    bool saves;          /* the working copy is written even if there is none yet */

    /* Optional. Called on the control thread once the change is in force, or with why it is not,
     * which it may reword. */
    void (*done)(struct fl_request *request, const struct fl_draft *draft,
                 struct fl_error *failure);
};

/* Adds to the reply's "warnings". */
void fl_draft_warn(struct fl_draft *draft, const char *sentence);

/* Returns the result of a check, but turns -EDOM into a warning if the change is `forced`. */
int fl_draft_check(struct fl_draft *draft, int result, bool forced, struct fl_error *error);

/* fl_calibration_add() or _put(), with a warning if a multi-point gain is lost by it. */
int fl_draft_take(struct fl_draft *draft, struct fl_reference *reference, bool add,
                  struct fl_error *error);

/* On a worker thread, which has the request and the store to itself. It may read what is in force,
 * since only the end of a change replaces that. */
typedef int fl_edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error);

struct fl_changes {
    uv_loop_t *loop;
    const struct fl_frame_path *path;
    struct fl_current *current;
    struct fl_change *first; /* the one being prepared */
};

/* Answers the request when it is done, with `generation`, `chain` and `calibration`. */
void fl_changes_queue(struct fl_changes *changes, struct fl_request *request, fl_edit *edit);

/* Refuses those that wait. The one in hand ends when the loop runs. */
void fl_changes_cancel(struct fl_changes *changes);

#endif

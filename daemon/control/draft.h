/* The settings to be, as a change edits them. On the change's worker thread. */
#ifndef FL_DAEMON_CONTROL_DRAFT_H
#define FL_DAEMON_CONTROL_DRAFT_H

#include "daemon/control/request.h"
#include "daemon/pipeline/modes.h"

struct fl_draft {
    struct fl_modes *old; /* held, and not to be changed */
    const char *chain;
    struct fl_calibration calibration;
    json_t *reply; /* for what the edit has to say */
    struct fl_set_label label;
    int pedestal;
    double saturation;
    struct fl_markers invalid;
    const char *recorded_tap; /* empty for none */

    const char *mode; /* the one that `chain` and `cue` are for, after fl_draft_aim(); or NULL */
    const char *cue;  /* the name of the links that are to act on the next frame; or NULL */
    struct fl_loaded_image *image; /* that those are to hold instead. The draft has a hold on it */

    bool is_as_saved; /* the calibration is the label's set; any other new one counts as modified */
    bool keeps_settings; /* there is no new generation, and the reply tells of none */
    bool saves;          /* the working copy is written even if there is none yet */
    bool rescans;        /* the saved sets may have changed */

    /* Optional. Has the last word on the modes that have been made of the draft. */
    int (*check)(struct fl_draft *draft, const struct fl_modes *modes, struct fl_error *error);

    /* Optional. Called on the control thread once the change is in force, or with why it is not,
     * which it may reword. */
    void (*done)(struct fl_request *request, struct fl_draft *draft, struct fl_error *failure);
};

/* Adds to the reply's "warnings". */
void fl_draft_warn(struct fl_draft *draft, const char *sentence);
void fl_draft_warnf(struct fl_draft *draft, const char *format, ...) FL_PRINTF(2);

/* Returns the result of a check, but turns -EDOM into a warning if the change is `forced`. */
int fl_draft_check(struct fl_draft *draft, int result, bool forced, struct fl_error *error);

/* fl_calibration_add() or _put(), with a warning if a multi-point gain is lost by it. */
int fl_draft_take(struct fl_draft *draft, struct fl_reference *reference, bool add,
                  struct fl_error *error);

/* Turns the draft to a saved set's mode, or for NULL leaves it with the chain in force. Gives the
 * running chain of that, or returns -ENOENT. */
int fl_draft_aim(struct fl_draft *draft, const char *mode, const struct fl_chain **chain,
                 struct fl_error *error);

/* The same, and gives the link of this name. Without a mode, it may be in any chain. */
int fl_draft_find_link(struct fl_draft *draft, const char *mode, const char *name,
                       const struct fl_link **link, struct fl_error *error);

/* Returns the index of the link that takes the draft's cue or image, or -1. */
int fl_draft_cued_link(const struct fl_draft *draft, const struct fl_chain *chain);
void fl_draft_cue(const struct fl_draft *draft, struct fl_chain *chain);

#endif

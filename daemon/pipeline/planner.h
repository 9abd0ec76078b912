/* Gives each frame the plan of its mode, so that settings change only between two frames. Any
 * thread may call it, except where the pump's is named. */
#ifndef FL_DAEMON_PIPELINE_PLANNER_H
#define FL_DAEMON_PIPELINE_PLANNER_H

#include "daemon/pipeline/message.h"
#include "daemon/pipeline/modes.h"

struct fl_planner;

/* `modes` is as for fl_planner_offer(). */
int fl_planner_create(struct fl_planner **out, const struct fl_mode_context *context,
                      struct fl_modes *modes, struct fl_error *error);
void fl_planner_destroy(struct fl_planner *planner);

/* Puts the modes in force for every frame not yet submitted. Takes its own hold. */
void fl_planner_offer(struct fl_planner *planner, struct fl_modes *modes);

/* The pump's. Lends the modes in force until its next call. */
const struct fl_modes *fl_planner_modes(struct fl_planner *planner);

/* The pump's. Gives the frame its plan, its generation and its label. Returns -EINVAL or -EDOM if
 * no set is for it, or an error of fl_plan_create(). If there is no such plan yet, it is made, or
 * without `may_make` the result is -EAGAIN. */
int fl_planner_assign(struct fl_planner *planner, struct fl_message *frame, bool may_make,
                      struct fl_error *error);

/* Whether the frame's set would have to be read from the disk. If so, its source should have that
 * done before the frame goes to the pump, where it would hold up all sources. */
bool fl_planner_lacks_set(struct fl_planner *planner, const struct fl_header *header);
/* Keeps one set until its plan is made. A failure is left for fl_planner_assign() to find. */
void fl_planner_read_set(struct fl_planner *planner, const struct fl_header *header);

/* The newest plan for the last frame's mode, with a hold for the caller; or NULL. */
struct fl_plan *fl_planner_last_plan(struct fl_planner *planner);

/* The last frame that got a plan, of each mode. The newest is first, and is 0 x 0 before any. */
struct fl_recent_frames {
    int count;
    struct fl_recent_frame {
        char mode[FL_MAX_SET_NAME + 1]; /* empty for none */
        struct fl_frame_spec spec;
        bool is_bare;  /* no set was for it, and a calibration took it */
        uint64_t turn; /* higher for a later frame */
    } each[FL_MAX_HISTORIES];
};

struct fl_recent_frames fl_planner_recent(struct fl_planner *planner);
/* Returns NULL if that mode has had no frame. */
const struct fl_frame_spec *fl_recent_spec(const struct fl_recent_frames *recent, const char *mode);

#endif

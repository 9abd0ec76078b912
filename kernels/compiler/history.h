/* What the stages remember of one source's frames. It outlasts programs: a new one takes over each
 * state whose key it shares. All on the pump thread, but for fl_leftovers_give_back(). */
#ifndef FL_KERNELS_COMPILER_HISTORY_H
#define FL_KERNELS_COMPILER_HISTORY_H

#include "kernels/compiler/program.h"

struct fl_link_state {
    uint64_t key, name; /* as in struct fl_link_plan */
    size_t bytes;
    void *memory[2];
    uint64_t age;
    struct fl_state_image image;
    uint32_t cues; /* the link's, when the last frame ran */
    bool has_past;
};

/* Starts zeroed. */
struct fl_history {
    uint64_t program; /* the serial of the one that it fits */
    struct fl_link_state states[FL_PROGRAM_LINKS];
};

/* Device memory that frames in flight may still use. */
struct fl_leftovers {
    int count;
    void *blocks[2 * FL_PROGRAM_LINKS];
};

/* Readies the history for a frame of this program, with `forgets` as if it were new. `leftovers`
 * must be empty. Returns false for want of device memory, and then changes nothing. */
bool fl_history_fit(struct fl_history *history, struct fl_program *program, bool forgets,
                    struct fl_leftovers *leftovers);
void fl_leftovers_give_back(struct fl_leftovers *leftovers, struct fl_memory *memory);

/* The state that it has for this link or a namesake; or NULL. */
const struct fl_link_state *fl_history_find(const struct fl_history *history,
                                            const struct fl_link *link);

/* For the first frame of a series. */
void fl_history_restart(struct fl_history *history);

/* For the first frame of a sum, which may come before the last is whole. */
void fl_history_begin_sum(struct fl_history *history, const struct fl_program *program);

/* To be called once all of a frame's jobs are made. */
void fl_history_advance(struct fl_history *history, const struct fl_program *program);

/* No frame may be in flight. */
void fl_history_destroy(struct fl_history *history, struct fl_memory *memory);

#endif

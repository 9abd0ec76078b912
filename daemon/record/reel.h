/* Shots in order, with the memory that they keep. It starts zeroed, and has no lock of its own. */
#ifndef FL_DAEMON_RECORD_REEL_H
#define FL_DAEMON_RECORD_REEL_H

#include "daemon/record/shot.h"

struct fl_reel_link {
    struct fl_reel_link *next;
    struct fl_shot *shot;
    size_t bytes; /* that go when it goes */
    int64_t added_ns;
};

struct fl_reel {
    struct fl_reel_link *first, *last, *last_frame;
    int64_t frames;
    size_t bytes;
};

/* Takes its own hold. Returns false without memory. */
bool fl_reel_add(struct fl_reel *reel, struct fl_shot *shot);
/* There must be one. */
void fl_reel_drop_first(struct fl_reel *reel);
void fl_reel_clear(struct fl_reel *reel);

#endif

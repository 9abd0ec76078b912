/* A set of connections, each known by its descriptor. */
#ifndef FL_DAEMON_ACCOUNTING_FDS_H
#define FL_DAEMON_ACCOUNTING_FDS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_FD_WORDS = 64 /* descriptors that are 4096 apart pass for one */
};

struct fl_fds {
    uint64_t words[FL_FD_WORDS];
};

static inline void fl_fds_add(struct fl_fds *set, unsigned connection)
{
    set->words[connection / 64 % FL_FD_WORDS] |= UINT64_C(1) << connection % 64;
}

static inline void fl_fds_remove(struct fl_fds *set, unsigned connection)
{
    set->words[connection / 64 % FL_FD_WORDS] &= ~(UINT64_C(1) << connection % 64);
}

static inline bool fl_fds_have(const struct fl_fds *set, unsigned connection)
{
    return set->words[connection / 64 % FL_FD_WORDS] >> connection % 64 & 1;
}

static inline void fl_fds_join(struct fl_fds *set, const struct fl_fds *more)
{
    for (int i = 0; i < FL_FD_WORDS; i++)
        set->words[i] |= more->words[i];
}

static inline bool fl_fds_overlap(const struct fl_fds *a, const struct fl_fds *b)
{
    uint64_t both = 0;
    for (int i = 0; i < FL_FD_WORDS; i++)
        both |= a->words[i] & b->words[i];
    return both;
}

static inline bool fl_fds_within(const struct fl_fds *part, const struct fl_fds *whole)
{
    uint64_t outside = 0;
    for (int i = 0; i < FL_FD_WORDS; i++)
        outside |= part->words[i] & ~whole->words[i];
    return !outside;
}

#endif

/* A set of connections, each known by its descriptor. */
#ifndef FL_DAEMON_FRAMES_CONNECTIONS_H
#define FL_DAEMON_FRAMES_CONNECTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_CONNECTION_WORDS = 64 /* descriptors that are 4096 apart pass for one */
};

struct fl_connections {
    uint64_t words[FL_CONNECTION_WORDS];
};

static inline void fl_connections_add(struct fl_connections *set, unsigned connection)
{
    set->words[connection / 64 % FL_CONNECTION_WORDS] |= UINT64_C(1) << connection % 64;
}

static inline bool fl_connections_have(const struct fl_connections *set, unsigned connection)
{
    return set->words[connection / 64 % FL_CONNECTION_WORDS] >> connection % 64 & 1;
}

static inline void fl_connections_join(struct fl_connections *set,
                                       const struct fl_connections *more)
{
    for (int i = 0; i < FL_CONNECTION_WORDS; i++)
        set->words[i] |= more->words[i];
}

static inline bool fl_connections_overlap(const struct fl_connections *a,
                                          const struct fl_connections *b)
{
    uint64_t both = 0;
    for (int i = 0; i < FL_CONNECTION_WORDS; i++)
        both |= a->words[i] & b->words[i];
    return both;
}

static inline bool fl_connections_within(const struct fl_connections *part,
                                         const struct fl_connections *whole)
{
    uint64_t outside = 0;
    for (int i = 0; i < FL_CONNECTION_WORDS; i++)
        outside |= part->words[i] & ~whole->words[i];
    return !outside;
}

#endif

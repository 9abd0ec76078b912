/* A set of connections, each known by its descriptor. */
#ifndef FL_DAEMON_FRAMES_LINKS_H
#define FL_DAEMON_FRAMES_LINKS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_LINK_WORDS = 64 /* descriptors that are 4096 apart pass for one */
};

struct fl_links {
    uint64_t words[FL_LINK_WORDS];
};

static inline void fl_links_add(struct fl_links *set, unsigned connection)
{
    set->words[connection / 64 % FL_LINK_WORDS] |= UINT64_C(1) << connection % 64;
}

static inline bool fl_links_have(const struct fl_links *set, unsigned connection)
{
    return set->words[connection / 64 % FL_LINK_WORDS] >> connection % 64 & 1;
}

static inline void fl_links_join(struct fl_links *set, const struct fl_links *more)
{
    for (int i = 0; i < FL_LINK_WORDS; i++)
        set->words[i] |= more->words[i];
}

static inline bool fl_links_overlap(const struct fl_links *a, const struct fl_links *b)
{
    uint64_t both = 0;
    for (int i = 0; i < FL_LINK_WORDS; i++)
        both |= a->words[i] & b->words[i];
    return both;
}

static inline bool fl_links_within(const struct fl_links *part, const struct fl_links *whole)
{
    uint64_t outside = 0;
    for (int i = 0; i < FL_LINK_WORDS; i++)
        outside |= part->words[i] & ~whole->words[i];
    return !outside;
}

#endif

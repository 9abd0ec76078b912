/* A queue of entries, with the memory that they keep. It starts zeroed, and has no lock of its own.
 */
#ifndef FL_DAEMON_RECORD_ENTRIES_H
#define FL_DAEMON_RECORD_ENTRIES_H

#include "daemon/record/entry.h"

struct fl_entry_link {
    struct fl_entry_link *next;
    struct fl_entry *entry;
    size_t bytes; /* that go when it goes */
    int64_t added_ns;
};

struct fl_entries {
    struct fl_entry_link *first, *last, *last_frame;
    int64_t frames;
    size_t bytes;
};

/* Takes its own hold. Returns false without memory. */
bool fl_entries_add(struct fl_entries *entries, struct fl_entry *entry);
/* There must be one. */
void fl_entries_drop_first(struct fl_entries *entries);
void fl_entries_clear(struct fl_entries *entries);

#endif

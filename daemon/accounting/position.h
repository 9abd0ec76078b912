/* Where a message came from, and where the tracker has found a frame to stand in its stream. */
#ifndef FL_DAEMON_ACCOUNTING_POSITION_H
#define FL_DAEMON_ACCOUNTING_POSITION_H

#include <stdbool.h>
#include <stdint.h>

struct fl_origin {
    int input;           /* its index; the ring has the one after the last */
    int connection;      /* tells connections apart that are open at the same time */
    bool share;          /* other daemons get the frames between the input's */
    const char *address; /* the input's; NULL for the ring */
};

static inline const char *fl_origin_name(struct fl_origin origin)
{
    return origin.address ? origin.address : "the ring";
}

struct fl_position {
    bool numbered;      /* the header has a number, */
    int64_t number;     /* which is this, as if its counter never wrapped */
    uint64_t numbering; /* differs from that of its source's last frame if the count is a new one */
    bool straggler;     /* of a series that has ended: neither its name nor its number is news */
    uint64_t missed_as; /* of a late frame: the ledger's `losses` once it was counted as missing;
                           else 0 */

    struct fl_series *series;     /* NULL for a straggler */
    uint64_t series_id, count_id; /* as they were then: the table may have reused the entry */
};

#endif

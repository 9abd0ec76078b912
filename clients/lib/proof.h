/* Proof of delivery, from the accounts that the daemons give of a series. */
#ifndef FL_CLIENTS_LIB_PROOF_H
#define FL_CLIENTS_LIB_PROOF_H

#include "clients/lib/transport.h"
#include "proto/wire/header.h"

struct fl_proof {
    int count;     /* 0 if no proof is wanted */
    bool of_share; /* an input says `share`, so its daemon sees neither numbers nor the count */
    struct fl_witness {
        char control[FL_MAX_ENDPOINT_BYTES];
        int64_t ends_before;
        bool is_due; /* to give its account */
    } witnesses[FL_MAX_LANES];
    struct fl_error doubt; /* why one gave none */
};

/* Before the end is sent, to tell its account from that of an earlier, equal series. */
void fl_proof_begin(struct fl_proof *proof, int64_t deadline);

/* Returns 0 if the daemons together took every frame, -EIO if not, -ECOMM if that is unknown, and
 * -EACCES if `writer` was refused. */
int fl_proof_await(struct fl_proof *proof, struct fl_writer *writer, const struct fl_header *end,
                   int64_t deadline);

#endif

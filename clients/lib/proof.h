/* Proof of delivery, from `last_series` in the daemon's status. */
#ifndef FL_CLIENTS_LIB_PROOF_H
#define FL_CLIENTS_LIB_PROOF_H

#include "proto/wire/header.h"

/* Asks how many series the daemon has seen end. Returns 0 or -ECOMM. */
int fl_proof_count_ends(const char *control, int64_t *ends, int64_t deadline);

/* Waits for the account of the series that `end` ended, which is later than `ends_before`.
 * Returns 0, -EIO if frames were lost, or -ECOMM if no account came. */
int fl_proof_await(const char *control, const struct fl_header *end, int64_t ends_before,
                   int64_t deadline);

#endif

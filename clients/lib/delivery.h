/* Confirms that a series was delivered, from what the daemons have counted of it. */
#ifndef FL_CLIENTS_LIB_DELIVERY_H
#define FL_CLIENTS_LIB_DELIVERY_H

#include <jansson.h>

#include "clients/lib/transport.h"
#include "proto/wire/header.h"

struct fl_delivery_check {
    int count;     /* 0 if no confirmation is wanted */
    bool of_share; /* an input says `share`, so its daemon sees neither numbers nor the count */
    struct fl_delivery_daemon {
        char control[FL_MAX_ENDPOINT_BYTES];
        int64_t ends_before;
        bool is_due; /* to give its account */
    } daemons[FL_MAX_LANES];
    struct fl_error failure; /* why one gave none */

    json_t *losses; /* that the daemons have named for the last series; or NULL */
    size_t losses_told;
    struct fluorod_rejection lent;
};

/* Before the end is sent, to tell its account from that of an earlier, equal series. */
void fl_delivery_begin(struct fl_delivery_check *delivery, int64_t deadline);

/* Returns 0 if the daemons together took every frame, -EIO if not, -ECOMM if that is unknown, and
 * -EACCES if `writer` was refused. */
int fl_delivery_await(struct fl_delivery_check *delivery, struct fl_transport_writer *writer,
                      const struct fl_header *end, int64_t deadline);

/* Lends the next frame that the last series has lost, or returns NULL. */
const struct fluorod_rejection *fl_delivery_next_loss(struct fl_delivery_check *delivery);

void fl_delivery_destroy(struct fl_delivery_check *delivery);

#endif

/* A connection to the daemon's control socket. */
#ifndef FL_CLIENTS_CTL_LINK_H
#define FL_CLIENTS_CTL_LINK_H

#include <jansson.h>
#include <zmq.h>

#include "clients/common/admission.h"
#include "proto/wire/address.h"

enum {
    FL_MAX_REPLY_PARTS = 128
};

struct fl_link {
    char address[FL_MAX_ENDPOINT_BYTES]; /* with any options */
    struct fl_endpoint endpoint;
    struct fl_admission admission;
    void *context, *socket, *monitor;
    zmq_msg_t parts[FL_MAX_REPLY_PARTS]; /* the binary ones of the last reply */
    int part_count;
};

struct fl_request {
    json_t *header;
    const void *part; /* NULL for none; not read after fl_link_ask() has returned */
    size_t part_bytes;
    int64_t timeout_ms;
    /* Optional; called ten times a second until the reply comes. */
    void (*meanwhile)(void *context);
    void *context;
};

/* Sets the address to that of the first directory in which a daemon listens, or names them all. */
int fl_link_find(struct fl_link *link, const struct fl_runtime_dir *dirs, int count,
                 struct fl_error *error);

/* Returns once the daemon at the address has greeted us, or fails within two seconds. Call
 * fl_link_close() either way. */
int fl_link_open(struct fl_link *link, struct fl_error *error);
void fl_link_close(struct fl_link *link);

/* Returns 0 and an object with a boolean "ok", which the caller releases, or a negative errno.
 * After a failure the link can only be closed. */
int fl_link_ask(struct fl_link *link, const struct fl_request *request, json_t **reply,
                struct fl_error *error);

#endif

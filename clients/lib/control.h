/* The control client's side for our own code, which has its requests and replies as jansson's
 * values. Open and close with the functions of fluorod.h. Errors go to fl_last_error(). */
#ifndef FL_CLIENTS_LIB_CONTROL_H
#define FL_CLIENTS_LIB_CONTROL_H

#include <jansson.h>

#include "clients/lib/include/fluorod.h"
#include "clients/lib/library.h"
#include "proto/wire/address.h"

struct fl_control_request {
    json_t *header;
    const void *part; /* NULL for none; not read after fl_control_ask() has returned */
    size_t part_bytes;
    int64_t timeout_ms; /* or FLUOROD_FOREVER */
    /* Optional; called ten times a second until the reply comes. */
    void (*meanwhile)(void *context);
    void *context;
};

/* Gives the address of the first directory in which a daemon listens, or names them all. */
int fl_control_find(char address[FL_MAX_ENDPOINT_BYTES], const struct fl_runtime_dir *dirs,
                    int count);

/* Returns what fluorod_control_request() does. Sets `*reply` to an object that the caller releases
 * if the daemon has replied, even with a refusal, and else to NULL. */
int fl_control_ask(struct fluorod_control *control, const struct fl_control_request *request,
                   json_t **reply);

/* A binary part of the last reply, or an empty one if there are not so many. */
struct fluorod_part fl_control_part(const struct fluorod_control *control, size_t index);

#endif

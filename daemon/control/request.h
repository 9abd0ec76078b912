/* A request and its reply, however it came. Control thread, or the worker that has the request. */
#ifndef FL_DAEMON_CONTROL_REQUEST_H
#define FL_DAEMON_CONTROL_REQUEST_H

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "kernels/chain/chain.h"

enum {
    FL_MAX_ATTACHMENTS = 1 + FL_MAX_LINKS /* a snapshot's */
};

#define FL_NO_MEMORY_REPLY "{\"ok\":false,\"error\":\"no memory for the reply\"}"

/* From malloc. Lives until it is answered, which may be long after its command has returned. */
struct fl_request {
    /* From the transport. */
    json_t *json;
    int part_count; /* of binary parts */
    void *part;     /* the first of them, which may be written to */
    size_t part_bytes;
    /* Sends the reply with the attachments, and may take their bytes. */
    void (*deliver)(struct fl_request *request, const char *reply);

    /* From the dispatcher. */
    struct fl_context *context; /* see commands/context.h */
    void *members;              /* the command's struct, with the checked values */
    int *unanswered;            /* a count that this one is in */

    /* From the command. */
    int attachment_count;
    struct fl_reply_part {
        void *bytes;
        size_t count;
    } attachments[FL_MAX_ATTACHMENTS];
    void (*ended)(struct fl_request *request); /* optional; called after the reply has gone */
};

/* Whether the request gives this member. Null counts as absent. */
bool fl_request_has(const struct fl_request *request, const char *member);

/* Adds a binary part to the answer, and takes `bytes`, which are from malloc. */
void fl_request_attach(struct fl_request *request, void *bytes, size_t count);

/* Each of these ends the request, on the control thread. The first takes `reply`, an object, which
 * may be NULL for want of memory. */
void fl_request_answer(struct fl_request *request, json_t *reply);
/* -EINVAL says that the request itself was wrong. */
void fl_request_fail(struct fl_request *request, int code, const char *format, ...) FL_PRINTF(3);

#endif

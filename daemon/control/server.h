/* The control socket: requests in, replies out. Control thread only. */
#ifndef FL_DAEMON_CONTROL_SERVER_H
#define FL_DAEMON_CONTROL_SERVER_H

#include <jansson.h>
#include <uv.h>

#include "daemon/sockets/socket.h"
#include "kernels/chain/chain.h"

enum {
    FL_MAX_ROUTE_PARTS = 4,
    FL_MAX_REPLY_PARTS = 1 + FL_MAX_LINKS, /* a snapshot's */
};

struct fl_control;

struct fl_server {
    struct fl_socket socket;
    uv_poll_t poll;
    uv_prepare_t prepare;
    uv_idle_t idle;
    int unanswered;
};

/* Is given the JSON of a reply. */
typedef void fl_listener(void *context, const char *reply);

/* Lives until it is answered, which may be long after its command has returned. */
struct fl_request {
    struct fl_control *control;
    int route_parts;
    zmq_msg_t route[FL_MAX_ROUTE_PARTS]; /* the way back */
    fl_listener *listener;               /* in place of a route */
    void *listener_context;
    json_t *json;
    int data_parts;
    zmq_msg_t data; /* the first binary part; empty if there is none */

    int attachment_count;
    struct {
        void *bytes;
        size_t count;
    } attachments[FL_MAX_REPLY_PARTS];
    void (*ended)(struct fl_request *request); /* optional; called last of all */
};

int fl_server_open(struct fl_control *control, struct fl_error *error);
/* Its handles must be closed. */
void fl_server_close(struct fl_control *control);

/* Runs a request that did not come over the socket, and takes `json`, which may be NULL for want of
 * memory. The listener is called once, at once or later. */
void fl_server_call(struct fl_control *control, json_t *json, fl_listener *listener, void *context);

/* Adds a binary part to the answer, and takes `bytes`, which are from malloc. For the thread that
 * has the request. */
void fl_request_attach(struct fl_request *request, void *bytes, size_t count);

/* Each of these ends the request. The first takes `reply`, which may be NULL for want of memory. */
void fl_request_answer(struct fl_request *request, json_t *reply);
/* -EINVAL says that the request itself was wrong. */
void fl_request_fail(struct fl_request *request, int code, const char *format, ...) FL_PRINTF(3);

#endif

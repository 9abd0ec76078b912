/* The --regulation endpoint: a small message for every frame, which never waits for a reader.
 *  Any thread may send. */
#ifndef FL_DAEMON_OUTPUT_REGULATION_H
#define FL_DAEMON_OUTPUT_REGULATION_H

#include "base/thread.h"
#include "daemon/pipeline/message.h"
#include "daemon/sockets/socket.h"

struct fl_regulation_figures {
    int64_t messages;
    const char *state; /* of the last one; NULL before the first */
    double request;
};

struct fl_regulation_port {
    struct fl_socket socket;
    struct fl_monitor monitor; /* over the socket and the figures */
    struct fl_regulation_figures figures;
};

/* Takes the I/O thread and the policy from `options`. After a failure, too, the port is to be
 * closed. */
int fl_regulation_open(struct fl_regulation_port **out, void *context,
                       const struct fl_endpoint *endpoint, struct fl_socket_options options,
                       struct fl_error *error);
void fl_regulation_close(struct fl_regulation_port *port);

/* Connects anew if that is due, so that it need not wait for a frame. */
void fl_regulation_reconnect(struct fl_regulation_port *port);

/* For a frame that the device has finished. */
void fl_regulation_send(void *port, const struct fl_message *frame);

/* For one that was dropped or rejected. `header` may be NULL. */
void fl_regulation_send_hold(void *port, const struct fl_header *header);

struct fl_regulation_figures fl_regulation_figures(struct fl_regulation_port *port);

#endif

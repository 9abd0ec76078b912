/* A request and its reply. Control thread only. */
#ifndef FL_DAEMON_HTTP_EXCHANGE_H
#define FL_DAEMON_HTTP_EXCHANGE_H

#include <microhttpd.h>
#include <stdbool.h>

#include "base/common.h"
#include "base/error.h"

#define FL_HTTP_JSON "application/json"
#define FL_HTTP_TEXT "text/plain; charset=utf-8"

/* For a peer to send a whole request, and to take a whole reply. */
#define FL_HTTP_REQUEST_NS (5 * FL_NS_PER_S)
#define FL_HTTP_REPLY_NS (20 * FL_NS_PER_S)

/* Lives until it is answered, which may be long after its route has returned. */
struct fl_exchange {
    struct MHD_Connection *connection;
    void (*wake)(void *server); /* makes the server look at a connection that is resumed */
    void *server;
    const char *path;
    char *body;
    size_t body_length;

    int64_t deadline_ns; /* by which the peer must have done its part */
    bool suspended, answered;
};

/* These return NULL if it has none. */
const char *fl_exchange_header(const struct fl_exchange *exchange, const char *name);
const char *fl_exchange_argument(const struct fl_exchange *exchange, const char *name);

/* A reply that many exchanges can share, until MHD_destroy_response(). NULL without memory. */
struct MHD_Response *fl_response_create(const char *type, const void *bytes, size_t length,
                                        enum MHD_ResponseMemoryMode mode);

/* Each of these answers the exchange. A NULL `response` or `bytes` stands for want of memory. */
void fl_exchange_share(struct fl_exchange *exchange, unsigned status,
                       struct MHD_Response *response);
/* Copies `bytes`. */
void fl_exchange_send(struct fl_exchange *exchange, unsigned status, const char *type,
                      const void *bytes, size_t length);
void fl_exchange_refuse(struct fl_exchange *exchange, unsigned status, const char *format, ...)
    FL_PRINTF(3);

#endif

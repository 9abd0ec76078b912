/* The control commands, as far as the page needs them. Control thread only. */
#ifndef FL_DAEMON_HTTP_API_H
#define FL_DAEMON_HTTP_API_H

#include "daemon/http/exchange.h"

enum {
    FL_API_QUERIES = 4
};

/* The last reply to each query, which all who ask at about the same time share. */
struct fl_api {
    struct fl_api_answer {
        struct MHD_Response *response;
        int64_t made_ns, generation;
    } answers[FL_API_QUERIES];
};

void fl_api_destroy(struct fl_api *api);

/* Routes. */
void fl_api_query(struct fl_exchange *exchange);
void fl_api_command(struct fl_exchange *exchange);
void fl_api_access(struct fl_exchange *exchange);

#endif

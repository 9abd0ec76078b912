/* The commands whose descriptors offer them to the page. Control thread only. */
#ifndef FL_DAEMON_HTTP_API_H
#define FL_DAEMON_HTTP_API_H

#include "daemon/calibration/current.h"
#include "daemon/control/dispatch.h"
#include "daemon/http/exchange.h"

#define FL_API_PREFIX "/api/"

struct fl_api {
    struct fl_dispatcher *dispatcher;
    const struct fl_current *current;
    /* The last reply to each command's GET, which all who ask at about the same time share. */
    struct fl_api_reply {
        struct MHD_Response *response;
        int64_t made_ns, generation;
    } replies[FL_MAX_COMMANDS];
};

void fl_api_destroy(struct fl_api *api);

/* The index of the command that answers a GET of this path, or -1. */
int fl_api_find(const struct fl_api *api, const char *path);

/* These answer the exchange, at once or later. */
void fl_api_get(struct fl_api *api, struct fl_exchange *exchange);
void fl_api_post(struct fl_api *api, struct fl_exchange *exchange);

#endif

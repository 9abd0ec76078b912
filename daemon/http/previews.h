/* Decides when a frame is previewed, and for whom. Requests wait for the next preview of their
 * view. Those with the same view share one, and different views take turns. Control thread only. */
#ifndef FL_DAEMON_HTTP_PREVIEWS_H
#define FL_DAEMON_HTTP_PREVIEWS_H

#include <uv.h>

#include "daemon/control/frame_path.h"
#include "daemon/http/encoder.h"
#include "daemon/http/exchange.h"

struct fl_previews {
    const struct fl_frame_path *path;
    uv_timer_t tick; /* runs only while someone watches */
    struct fl_preview_request *first;
    int64_t asked_ns, armed_ns;

    /* The worker's, while `encoding`. */
    uv_work_t work;
    bool encoding;
    struct fl_preview_encoder encoder;
    struct fl_gzipped encoded;

    /* The last one. */
    struct MHD_Response *response;
    struct fl_view view;
    int64_t number, made_ns;
};

void fl_previews_init(struct fl_previews *previews, uv_loop_t *loop,
                      const struct fl_frame_path *path);
/* Answers those who wait. The loop must have run out. A zeroed one may be destroyed. */
void fl_previews_destroy(struct fl_previews *previews);

/* Answers the exchange, at once or later. */
void fl_previews_serve(struct fl_previews *previews, struct fl_exchange *exchange);

#endif

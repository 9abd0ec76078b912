#include "daemon/http/previews.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/control.h"
#include "daemon/http/http.h"

#define PERIOD_NS (200 * FL_NS_PER_MS)
#define PATIENCE_NS FL_NS_PER_S /* of a request; and for how long a preview counts as new */
#define WATCHED_NS (2 * PATIENCE_NS)
enum {
    TICK_MS = 10
};

struct fl_watcher {
    struct fl_watcher *next;
    struct fl_exchange *exchange;
    struct fl_rect view;
    int64_t after; /* the number of the preview that it has; 0 for none */
    int64_t asked_ns;
};

static bool same_view(struct fl_rect a, struct fl_rect b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static bool has_news_for(const struct fl_previews *previews, const struct fl_watcher *watcher)
{
    return previews->response && previews->number != watcher->after &&
           same_view(previews->view, watcher->view) &&
           previews->made_ns > watcher->asked_ns - PATIENCE_NS;
}

/* To one who has nothing, any picture is better than none. It tells its age. */
static void answer_watchers(struct fl_previews *previews, int64_t now_ns)
{
    for (struct fl_watcher **link = &previews->first; *link;) {
        struct fl_watcher *watcher = *link;
        const bool news = has_news_for(previews, watcher);
        if (!news && now_ns - watcher->asked_ns < PATIENCE_NS) {
            link = &watcher->next;
            continue;
        }
        if (news || (previews->response && !watcher->after))
            fl_exchange_share(watcher->exchange, MHD_HTTP_OK, previews->response);
        else
            fl_exchange_send(watcher->exchange, MHD_HTTP_NO_CONTENT, FL_HTTP_TEXT, "", 0);
        *link = watcher->next;
        free(watcher);
    }
}

static void encode(uv_work_t *work)
{
    struct fl_previews *previews = work->data;
    struct fl_daemon *daemon = previews->control->daemon;
    struct fl_error error;
    const int rc = fl_preview_fetch(&daemon->sampler.preview, &error);
    if (rc == -EIO)
        fl_ledger_abandon(&daemon->ledger, &error);
    const double uptime_s = (double)(daemon->sampler.done_ns - daemon->started_ns) / FL_NS_PER_S;
    previews->encoded = rc < 0 ? (struct fl_encoded){0}
                               : fl_preview_encode(&previews->encoder, &daemon->sampler,
                                                   previews->number + 1, uptime_s);
}

static void publish(uv_work_t *work, int status)
{
    (void)status;
    struct fl_previews *previews = work->data;
    struct fl_sampler *sampler = &previews->control->daemon->sampler;
    const struct fl_encoded encoded = previews->encoded;
    struct MHD_Response *response =
        encoded.gzip ? fl_response_create("application/octet-stream", encoded.gzip, encoded.length,
                                          MHD_RESPMEM_MUST_FREE)
                     : NULL;
    if (response) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
        if (previews->response)
            MHD_destroy_response(previews->response);
        previews->response = response;
        previews->view = sampler->preview.view;
        previews->number++;
        previews->made_ns = fl_now_ns();
    } else {
        free(encoded.gzip);
    }
    fl_sampler_empty(sampler);
    previews->encoding = false;
    answer_watchers(previews, fl_now_ns());
}

/* The sampler is polled, so that the frame path has nobody to wake. */
static void tick(uv_timer_t *timer)
{
    struct fl_previews *previews = timer->data;
    struct fl_sampler *sampler = &previews->control->daemon->sampler;
    const int64_t now_ns = fl_now_ns();
    answer_watchers(previews, now_ns);
    if (previews->encoding)
        return;

    const struct fl_watcher *first = previews->first;
    if (sampler->state == FL_SAMPLER_FILLED) {
        previews->encoding = true;
        uv_queue_work(timer->loop, &previews->work, encode, publish);
    } else if (first && now_ns - previews->armed_ns >= PERIOD_NS && fl_sampler_disarm(sampler)) {
        fl_sampler_arm(sampler, first->view);
        previews->armed_ns = now_ns;
    } else if (now_ns - previews->asked_ns > WATCHED_NS && fl_sampler_disarm(sampler)) {
        uv_timer_stop(timer);
    }
}

static bool read_view(const char *text, struct fl_rect *view)
{
    int32_t numbers[4];
    for (int i = 0; i < 4; i++) {
        char *end;
        const long number = strtol(text, &end, 10);
        if (!isdigit((unsigned char)*text) || number > FL_VIEW_UNITS || *end != (i < 3 ? ',' : 0))
            return false;
        numbers[i] = (int32_t)number;
        text = end + 1;
    }
    *view = (struct fl_rect){numbers[0], numbers[1], numbers[2], numbers[3]};
    return view->width && view->height && view->x + view->width <= FL_VIEW_UNITS &&
           view->y + view->height <= FL_VIEW_UNITS;
}

static void enqueue(struct fl_previews *previews, struct fl_watcher *watcher)
{
    struct fl_watcher **link = &previews->first;
    while (*link)
        link = &(*link)->next;
    *link = watcher;
    previews->asked_ns = watcher->asked_ns;
    if (!uv_is_active((uv_handle_t *)&previews->tick))
        uv_timer_start(&previews->tick, tick, 0, TICK_MS);
}

void fl_previews_serve(struct fl_exchange *exchange)
{
    const char *view = fl_exchange_argument(exchange, "view");
    const char *after = fl_exchange_argument(exchange, "after");
    struct fl_watcher wish = {.exchange = exchange,
                              .view = {0, 0, FL_VIEW_UNITS, FL_VIEW_UNITS},
                              .asked_ns = fl_now_ns()};
    struct fl_watcher *watcher = NULL;

    if (view && !read_view(view, &wish.view))
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
                           "view is '%.60s', expected X,Y,W,H within 0 to %d", view, FL_VIEW_UNITS);
    else if (after && !fl_parse_integer(after, &wish.after))
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
                           "after is '%.60s', expected a preview's number", after);
    else if (!(watcher = malloc(sizeof *watcher)))
        fl_exchange_share(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, NULL);
    if (watcher) {
        *watcher = wish;
        enqueue(&exchange->control->http->previews, watcher);
    }
}

void fl_previews_init(struct fl_previews *previews, struct fl_control *control)
{
    *previews = (struct fl_previews){control};
    uv_timer_init(&control->loop, &previews->tick);
    previews->tick.data = previews->work.data = previews;
}

void fl_previews_destroy(struct fl_previews *previews)
{
    answer_watchers(previews, FL_FOREVER);
    if (previews->response)
        MHD_destroy_response(previews->response);
    fl_preview_encoder_destroy(&previews->encoder);
}

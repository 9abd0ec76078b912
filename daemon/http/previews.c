/** reference: http Previews
 * `GET /api/preview?after=N&view=X,Y,W,H` answers with the next preview whose number is not N, or
 * with 204 after a second. The view is a rectangle in 4096ths of the frame. With `&single=1`,
 * each sample is the first pixel of its block, and not the mean of four.
 *
 * The body is gzipped, and holds in this order: JSON with the result's `header` and the geometry; a
 * zero byte; the raw and then the processed samples as float32, each in four planes from the lowest
 * byte up; and a byte for each raw sample, with 1 for a defect and 2 for the mask.
 *
 * Nothing is previewed unless a tab is visible. Then one frame in every 200 ms has two small
 * launches added to its `compute_us`. They only read, so no result changes. A worker thread fetches
 * and compresses the samples once for all tabs, and tabs that zoom to different places take turns.
 * It takes about an eighth of a core, which the CPU back end misses if it has none to spare.
 */
#include "daemon/http/previews.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/accounting/ledger.h"

#define PERIOD_NS (200 * FL_NS_PER_MS)
#define TIMEOUT_NS FL_NS_PER_S /* of a request; and for how long a preview counts as new */
#define WATCHED_NS (2 * TIMEOUT_NS)
enum {
    TICK_MS = 10
};

struct fl_preview_request {
    struct fl_preview_request *next;
    struct fl_exchange *exchange;
    struct fl_view view;
    int64_t after; /* the number of the preview that it has; 0 for none */
    int64_t asked_ns;
};

static bool same_view(struct fl_view a, struct fl_view b)
{
    return memcmp(&a.rect, &b.rect, sizeof a.rect) == 0 && a.single == b.single;
}

static bool has_news_for(const struct fl_previews *previews,
                         const struct fl_preview_request *request)
{
    return previews->response && previews->number != request->after &&
           same_view(previews->view, request->view) &&
           previews->made_ns > request->asked_ns - TIMEOUT_NS;
}

/* To one who has nothing, any picture is better than none. It tells its age. */
static void answer_requests(struct fl_previews *previews, int64_t now_ns)
{
    for (struct fl_preview_request **link = &previews->first; *link;) {
        struct fl_preview_request *request = *link;
        const bool news = has_news_for(previews, request);
        if (!news && now_ns - request->asked_ns < TIMEOUT_NS) {
            link = &request->next;
            continue;
        }
        if (news || (previews->response && !request->after))
            fl_exchange_share(request->exchange, MHD_HTTP_OK, previews->response);
        else
            fl_exchange_send(request->exchange, MHD_HTTP_NO_CONTENT, FL_HTTP_TEXT, "", 0);
        *link = request->next;
        free(request);
    }
}

static void encode(uv_work_t *work)
{
    struct fl_previews *previews = work->data;
    const struct fl_frame_path *path = previews->path;
    struct fl_error error;
    const int rc = fl_preview_fetch(&path->sampler->preview, &error);
    if (rc == -EIO)
        fl_ledger_abandon(path->ledger, &error);
    const double uptime_s = (double)(path->sampler->done_ns - path->started_ns) / FL_NS_PER_S;
    previews->encoded = rc < 0 ? (struct fl_gzipped){0}
                               : fl_preview_encode(&previews->encoder, path->sampler,
                                                   previews->number + 1, uptime_s);
}

static void publish(uv_work_t *work, int status)
{
    (void)status;
    struct fl_previews *previews = work->data;
    struct fl_sampler *sampler = previews->path->sampler;
    const struct fl_gzipped encoded = previews->encoded;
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
    answer_requests(previews, fl_now_ns());
}

/* The sampler is polled, so that the frame path has nobody to wake. */
static void tick(uv_timer_t *timer)
{
    struct fl_previews *previews = timer->data;
    struct fl_sampler *sampler = previews->path->sampler;
    const int64_t now_ns = fl_now_ns();
    answer_requests(previews, now_ns);
    if (previews->encoding)
        return;

    const struct fl_preview_request *first = previews->first;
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

static void enqueue(struct fl_previews *previews, struct fl_preview_request *request)
{
    struct fl_preview_request **link = &previews->first;
    while (*link)
        link = &(*link)->next;
    *link = request;
    previews->asked_ns = request->asked_ns;
    if (!uv_is_active((uv_handle_t *)&previews->tick))
        uv_timer_start(&previews->tick, tick, 0, TICK_MS);
}

void fl_previews_serve(struct fl_previews *previews, struct fl_exchange *exchange)
{
    const char *view = fl_exchange_argument(exchange, "view");
    const char *after = fl_exchange_argument(exchange, "after");
    const bool single = fl_exchange_argument(exchange, "single") != NULL;
    struct fl_preview_request asked = {.exchange = exchange,
                                       .view = {{0, 0, FL_VIEW_UNITS, FL_VIEW_UNITS}, single},
                                       .asked_ns = fl_now_ns()};
    struct fl_preview_request *request = NULL;

    if (view && !read_view(view, &asked.view.rect))
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
                           "view is '%.60s', expected X,Y,W,H within 0 to %d", view, FL_VIEW_UNITS);
    else if (after && !fl_parse_integer(after, &asked.after))
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST,
                           "after is '%.60s', expected a preview's number", after);
    else if (!(request = malloc(sizeof *request)))
        fl_exchange_share(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, NULL);
    if (request) {
        *request = asked;
        enqueue(previews, request);
    }
}

void fl_previews_init(struct fl_previews *previews, uv_loop_t *loop,
                      const struct fl_frame_path *path)
{
    *previews = (struct fl_previews){path};
    uv_timer_init(loop, &previews->tick);
    previews->tick.data = previews->work.data = previews;
}

void fl_previews_destroy(struct fl_previews *previews)
{
    answer_requests(previews, FL_FOREVER);
    if (previews->response)
        MHD_destroy_response(previews->response);
    fl_preview_encoder_destroy(&previews->encoder);
}

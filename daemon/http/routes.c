/** reference: http introduction
 * With `--http HOST:PORT` the daemon serves a live page, `/metrics` and `/healthz`. `fluorod-ctl
 * page` prints the address. The routes under `/api/` serve the page and may change with it;
 * programs should use the [control socket](commands.md).
 */

/** reference: http The live page
 * The page is built into the daemon, and loads nothing from elsewhere. It needs a browser of 2024
 * or later. It is for watching a detector, not for medical diagnosis. What senders write is only
 * ever shown as text.
 *
 * | The page says | When |
 * |---|---|
 * | Live | frames are coming |
 * | Held | the picture is an earlier one: the chain has held it for half a second, or the series has ended. Gaps between pulses do not count |
 * | Waiting | no frame has been processed yet |
 * | Rejected, Dropped | the last frames that came were rejected or dropped. The banner says why. If others still pass, the page stays live and has that sentence above the picture |
 * | Stalled | none has come for three frame periods, but at least 1.5 s and at most 10 s |
 * | Stuck | frames are in the daemon and do not leave, so that `/healthz` fails too |
 * | No connection | the daemon has not answered for 3 s. The page keeps trying |
 *
 * Unless it is live there is a banner, and the tab's title changes. The picture is dimmed unless it
 * is held, and the rates turn grey. A picture that lags a live stream gets a banner with its age.
 *
 * ### The picture
 *
 * Both sides show the same frame: as it came, and as the chain's result. There are at most five
 * pictures a second, so the last frame of a series need not be among them.
 *
 * A picture has at most 640 samples a side. At `1 : 4` each sample stands for a block of 4 x 4
 * pixels and is the mean of four of them, and the value under the pointer has `≈`. Zooming in
 * fetches only what is in view, down to single pixels, whose values have `=` and are exact. Until
 * that comes, an older whole picture shows dimly around it. Pixels without data are black.
 *
 * Window and level change only your own view. The automatic ones clip 0.5 % at each end, but a
 * result that ends in the tones of `window` is shown as it is, from black to white. The histogram
 * is of what is in view, with square roots for heights.
 *
 * | Overlay | Shows | On |
 * |---|---|---|
 * | Field | the region that `regulate` measures | each side that no stage which moves pixels separates from that stage |
 * | Defects | in red those of the calibration, listed or without response; in blue the mask | the raw side, and the other if no stage moves pixels |
 *
 * | Key or mouse | Does |
 * |---|---|
 * | `+`, `-`, wheel | zooms about the pointer |
 * | `0`, double click | shows the whole frame |
 * | arrows, in the picture | move the pointer, with Shift by one pixel |
 * | drag | moves the picture, or the wipe |
 * | Shift and drag | sets the window (across) and the level (up and down); `A` makes them automatic |
 * | `W`; `[`, `]` | switches to a wipe; moves it |
 * | `F`, `D` | switch the overlays |
 * | `R`, `L` | choose a region or a line, which a drag then draws, or Enter at both its ends |
 * | Escape | removes it |
 * | `H` | holds the timeline |
 * | `?` | lists these. Tab reaches every control |
 *
 * ### Regions and lines
 *
 * A region or a line gets the mean, standard deviation, least and greatest of its pixels with data,
 * and a profile: along the line, or of the means of the region's columns. It is measured in each
 * picture, on both sides unless a stage moves pixels, and only as far as it is in view.
 *
 * While one is drawn, each sample is a single pixel, so that the noise is the frame's own. At `1 :
 * 4` the figures are therefore those of every fourth row and column, and have `≈`. Zoom in to get
 * them from all pixels. A reduced picture from before the drawing gives only the mean.
 *
 * ### The figures
 *
 * The timeline has the [spans](commands.md#trace) of the last frames, each frame in one colour and
 * with the last three digits of its number. It is shaded where a kernel and a copy run at once, and
 * long pauses are cut out. The bottleneck stands below it.
 *
 * The plots cover up to three minutes from when the page was opened. The rate is over the last 2 s,
 * the latency over the [timing window](figures.md#timing), and regulation is that of the previewed
 * frames. "Frames lost" is `dropped` + `rejected` + `missing`.
 *
 * With [control](#access), an option takes effect on Enter or on leaving its field. An empty field
 * means the default. The buttons under *Procedure* take a DSA mask and give the chain's other
 * [cues](commands.md#cue), choose or save a [set](commands.md#sets), and start and stop a
 * [recording](commands.md#record). A recording without a name is called after the time.
 */
#include "daemon/http/routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "daemon/monitor/metrics.h"

static void serve_query(struct fl_http_site *site, struct fl_exchange *exchange)
{
    fl_api_get(&site->api, exchange);
}

static void serve_command(struct fl_http_site *site, struct fl_exchange *exchange)
{
    fl_api_post(&site->api, exchange);
}

/* So that the page can say why its controls are locked, before anyone tries one. */
static void serve_access(struct fl_http_site *site, struct fl_exchange *exchange)
{
    const char *reply = fl_http_access_may_control(&site->access, exchange)
                            ? "{\"access\":\"control\"}"
                        : site->access.config->http_control ? "{\"access\":\"needs_token\"}"
                                                            : "{\"access\":\"read_only\"}";
    fl_exchange_send(exchange, MHD_HTTP_OK, FL_HTTP_JSON, reply, strlen(reply));
}

static void serve_preview(struct fl_http_site *site, struct fl_exchange *exchange)
{
    fl_previews_serve(&site->previews, exchange);
}

static void serve_metrics(struct fl_http_site *site, struct fl_exchange *exchange)
{
    size_t length = 0;
    char *text = fl_metrics_text(site->monitoring, &length);
    fl_exchange_send(exchange, MHD_HTTP_OK, FL_METRICS_TYPE, text, length);
    free(text);
}

static void serve_health(struct fl_http_site *site, struct fl_exchange *exchange)
{
    struct fl_error why;
    if (fl_health_check(&site->monitoring->health, &why) < 0)
        fl_exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
    else
        fl_exchange_send(exchange, MHD_HTTP_OK, FL_HTTP_TEXT, "ok\n", strlen("ok\n"));
}

static const struct fl_embedded_file *file_at(const char *path)
{
    for (const struct fl_embedded_file *file = fl_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

static void serve_file(struct fl_http_site *site, struct fl_exchange *exchange)
{
    (void)site;
    const struct fl_embedded_file *file = file_at(exchange->path);
    fl_exchange_send(exchange, MHD_HTTP_OK, file->type, file->bytes, file->length);
}

static const struct fl_route routes[] = {
    {"GET", "/metrics", FL_HTTP_MONITOR, serve_metrics, "The figures in Prometheus's text format."},
    {"GET", "/healthz", FL_HTTP_MONITOR, serve_health, "200, or 503 while the pipeline is stuck."},
    {"GET", "/api/access", FL_HTTP_LOOK, serve_access,
     "Whether the request's token gives control."},
    {"GET", "/api/preview", FL_HTTP_LOOK, serve_preview, "The next preview of a frame."},
    {"POST", "/api/command", FL_HTTP_CONTROL, serve_command,
     "The reply to the request in the body, if the page may use its command. It needs the header "
     "Authorization: Bearer TOKEN."},
};

/* Each of these has many paths. */
static const struct fl_route query = {"GET", NULL, FL_HTTP_LOOK, serve_query,
                                      "That command's reply, up to 0.4 s old."};
static const struct fl_route page = {"GET", "/", FL_HTTP_LOOK, serve_file, "The live page."};

static const struct fl_route *route_at(const struct fl_http_site *site, const char *path)
{
    for (size_t i = 0; i < FL_COUNT(routes); i++)
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    return fl_api_find(&site->api, path) >= 0 ? &query : file_at(path) ? &page : NULL;
}

const struct fl_route *fl_route_find(const struct fl_http_site *site, struct fl_exchange *exchange,
                                     const char *method)
{
    const struct fl_route *route = route_at(site, exchange->path);
    if (!route)
        fl_exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %.100s",
                           exchange->path);
    else if (strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) != 0)
        fl_exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
                           "the method is %.20s, expected %s", method, route->method);
    return exchange->answered ? NULL : route;
}

static void describe(json_t *list, const struct fl_route *route, json_t *path)
{
    json_array_append_new(
        list, json_pack("{ss so ss}", "method", route->method, "path", path, "help", route->help));
}

json_t *fl_routes_describe(const struct fl_command *const *commands)
{
    json_t *list = json_array();
    describe(list, &page, json_string(page.path));
    for (size_t i = 0; i < FL_COUNT(routes); i++)
        describe(list, &routes[i], json_string(routes[i].path));
    for (; *commands; commands++)
        if ((*commands)->http_get)
            describe(list, &query, json_sprintf(FL_API_PREFIX "%s", (*commands)->name));
    return list;
}

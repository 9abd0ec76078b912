#include "daemon/http/api.h"

#include <errno.h>
#include <string.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/http/http.h"

#define FRESH_NS (400 * FL_NS_PER_MS)

/* Their commands answer at once. */
static const char *const query_paths[FL_API_QUERIES + 1] = {"/api/status", "/api/timing",
                                                            "/api/trace", "/api/stages"};
static const char *const queries[FL_API_QUERIES] = {
    "{\"command\":\"status\"}", "{\"command\":\"timing\"}",
    "{\"command\":\"trace\",\"frames\":32,\"timed\":true}", "{\"command\":\"stages\"}"};

/* Not those that delete sets, or that have binary parts. */
static const char *const offered[] = {"set", "chain", "cue", "calibrate", "cancel", NULL};

static void forget(struct fl_api_answer *answer)
{
    if (answer->response)
        MHD_destroy_response(answer->response);
    answer->response = NULL;
}

void fl_api_destroy(struct fl_api *api)
{
    for (int i = 0; i < FL_API_QUERIES; i++)
        forget(&api->answers[i]);
}

static void keep(void *context, const char *reply)
{
    struct fl_api_answer *answer = context;
    answer->response =
        fl_response_create(FL_HTTP_JSON, reply, strlen(reply), MHD_RESPMEM_MUST_COPY);
}

void fl_api_query(struct fl_exchange *exchange)
{
    struct fl_control *control = exchange->control;
    const int query = fl_choice_find(query_paths, exchange->path);
    struct fl_api_answer *answer = &control->http->api.answers[query];
    const int64_t now_ns = fl_now_ns(), generation = control->daemon->settings->generation;

    if (!answer->response || now_ns - answer->made_ns > FRESH_NS ||
        answer->generation != generation) {
        forget(answer);
        *answer = (struct fl_api_answer){NULL, now_ns, generation};
        fl_server_call(control, json_loads(queries[query], 0, NULL), keep, answer);
    }
    fl_exchange_share(exchange, MHD_HTTP_OK, answer->response);
}

static void pass_on(void *context, const char *reply)
{
    fl_exchange_send(context, MHD_HTTP_OK, FL_HTTP_JSON, reply, strlen(reply));
}

void fl_api_command(struct fl_exchange *exchange)
{
    json_error_t where;
    json_t *json =
        json_loadb(exchange->body ? exchange->body : "", exchange->body_length, 0, &where);
    struct fl_error error;
    if (!json)
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, "the request is not valid JSON: %s",
                           where.text);
    else if (fl_member_choice(&(struct fl_request){.json = json}, "command", offered, &error) < 0)
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, "%s", error.text);
    else
        fl_server_call(exchange->control, json_incref(json), pass_on, exchange);
    json_decref(json);
}

/* So that the page can say why its controls are locked, before anyone tries one. */
void fl_api_access(struct fl_exchange *exchange)
{
    const char *access =
        fl_guard_may_control(&exchange->control->http->guard, exchange) ? "{\"access\":\"control\"}"
        : exchange->control->daemon->config->http_control ? "{\"access\":\"needs_token\"}"
                                                          : "{\"access\":\"read_only\"}";
    pass_on(exchange, access);
}

void fl_command_page(struct fl_request *request)
{
    const struct fl_http *http = request->control->http;
    if (!http) {
        fl_request_fail(request, -ENOENT, "there is no page; start the daemon with --http");
        return;
    }
    const char *token = http->guard.token;
    fl_request_answer(request, json_pack("{ss ss? ss+++}", "address", http->url, "token",
                                         *token ? token : NULL, "url", http->url, "/",
                                         *token ? "#token=" : "", token));
}

#include "daemon/http/api.h"

#include <string.h>

#define FRESH_NS (400 * FL_NS_PER_MS)

static void forget(struct fl_api_reply *reply)
{
    if (reply->response)
        MHD_destroy_response(reply->response);
    reply->response = NULL;
}

void fl_api_destroy(struct fl_api *api)
{
    for (int i = 0; i < FL_MAX_COMMANDS; i++)
        forget(&api->replies[i]);
}

int fl_api_find(const struct fl_api *api, const char *path)
{
    const struct fl_command *const *commands = api->dispatcher->commands;
    if (strncmp(path, FL_API_PREFIX, strlen(FL_API_PREFIX)) != 0)
        return -1;
    for (int i = 0; commands[i]; i++)
        if (commands[i]->http_get && strcmp(commands[i]->name, path + strlen(FL_API_PREFIX)) == 0)
            return i;
    return -1;
}

static void keep(void *context, const char *text)
{
    struct fl_api_reply *reply = context;
    reply->response = fl_response_create(FL_HTTP_JSON, text, strlen(text), MHD_RESPMEM_MUST_COPY);
}

void fl_api_get(struct fl_api *api, struct fl_exchange *exchange)
{
    const int index = fl_api_find(api, exchange->path);
    const struct fl_command *command = api->dispatcher->commands[index];
    struct fl_api_reply *reply = &api->replies[index];
    const int64_t now_ns = fl_now_ns(), generation = api->current->settings->generation;

    if (!reply->response || now_ns - reply->made_ns > FRESH_NS || reply->generation != generation) {
        forget(reply);
        *reply = (struct fl_api_reply){NULL, now_ns, generation};
        json_t *request = json_loads(command->http_get, 0, NULL);
        json_object_set_new(request, "command", json_string(command->name));
        fl_dispatch_call(api->dispatcher, request, keep, reply);
    }
    fl_exchange_share(exchange, MHD_HTTP_OK, reply->response);
}

static void pass_on(void *context, const char *text)
{
    fl_exchange_send(context, MHD_HTTP_OK, FL_HTTP_JSON, text, strlen(text));
}

void fl_api_post(struct fl_api *api, struct fl_exchange *exchange)
{
    json_error_t where;
    json_t *json =
        json_loadb(exchange->body ? exchange->body : "", exchange->body_length, 0, &where);
    struct fl_error error;
    if (!json)
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, "the request is not valid JSON: %s",
                           where.text);
    else if (!fl_command_find(api->dispatcher->commands, json, true, &error))
        fl_exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, "%s", error.text);
    else
        fl_dispatch_call(api->dispatcher, json_incref(json), pass_on, exchange);
    json_decref(json);
}

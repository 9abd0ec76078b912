#include "daemon/control/request.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

bool fl_request_has(const struct fl_request *request, const char *member)
{
    const json_t *value = json_object_get(request->json, member);
    return value && !json_is_null(value);
}

void fl_request_attach(struct fl_request *request, void *bytes, size_t count)
{
    request->attachments[request->attachment_count++] = (struct fl_reply_part){bytes, count};
}

static void drop_attachments(struct fl_request *request)
{
    while (request->attachment_count)
        free(request->attachments[--request->attachment_count].bytes);
}

/* Takes `reply`. */
static void end(struct fl_request *request, json_t *reply)
{
    char *text = reply ? json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    if (!text || !json_is_true(json_object_get(reply, "ok")))
        drop_attachments(request);
    request->deliver(request, text ? text : FL_NO_MEMORY_REPLY);
    free(text);
    json_decref(reply);

    if (request->ended)
        request->ended(request);
    if (request->unanswered)
        --*request->unanswered;
    drop_attachments(request);
    free(request->members);
    json_decref(request->json);
    free(request);
}

void fl_request_answer(struct fl_request *request, json_t *reply)
{
    json_t *whole = json_pack("{sb}", "ok", true);
    if (json_object_update_new(whole, reply) < 0) {
        json_decref(whole);
        whole = NULL;
    }
    end(request, whole);
}

void fl_request_fail(struct fl_request *request, int code, const char *format, ...)
{
    char raw[sizeof(struct fl_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    struct fl_error error;
    fl_error_set(&error, "%s", raw);
    end(request, json_pack("{sb ss so*}", "ok", false, "error", error.text, "usage",
                           code == -EINVAL ? json_true() : NULL));
}

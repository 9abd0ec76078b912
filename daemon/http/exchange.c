#include "daemon/http/exchange.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const char *const common_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
};

const char *fl_exchange_header(const struct fl_exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *fl_exchange_argument(const struct fl_exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct MHD_Response *fl_response_create(const char *type, const void *bytes, size_t length,
                                        enum MHD_ResponseMemoryMode mode)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(length, (void *)bytes, mode);
    if (!response)
        return NULL;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    for (size_t i = 0; i < FL_COUNT(common_headers); i++)
        MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]);
    return response;
}

/* Without a response the connection is closed, when the server next sees the exchange. */
void fl_exchange_share(struct fl_exchange *exchange, unsigned status, struct MHD_Response *response)
{
    exchange->answered = true;
    exchange->deadline_ns = fl_now_ns() + FL_HTTP_REPLY_NS;
    if (response)
        MHD_queue_response(exchange->connection, status, response);
    if (exchange->suspended) {
        exchange->suspended = false;
        MHD_resume_connection(exchange->connection);
        exchange->wake(exchange->server);
    }
}

void fl_exchange_send(struct fl_exchange *exchange, unsigned status, const char *type,
                      const void *bytes, size_t length)
{
    struct MHD_Response *response =
        bytes ? fl_response_create(type, bytes, length, MHD_RESPMEM_MUST_COPY) : NULL;
    fl_exchange_share(exchange, status, response);
    if (response)
        MHD_destroy_response(response);
}

void fl_exchange_refuse(struct fl_exchange *exchange, unsigned status, const char *format, ...)
{
    char raw[sizeof(struct fl_error)], line[sizeof raw + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    fl_text_printable(line, sizeof raw, raw);
    const size_t length = strlen(line);
    line[length] = '\n';
    fl_exchange_send(exchange, status, FL_HTTP_TEXT, line, length + 1);
}

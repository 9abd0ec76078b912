#include "daemon/http/routes.h"

#include <string.h>

#include "base/common.h"
#include "daemon/http/api.h"
#include "daemon/http/files.h"
#include "daemon/http/monitoring.h"
#include "daemon/http/previews.h"

static const struct fl_route routes[] = {
    {"GET", "/api/status", FL_ACCESS_LOOK, fl_api_query},
    {"GET", "/api/timing", FL_ACCESS_LOOK, fl_api_query},
    {"GET", "/api/trace", FL_ACCESS_LOOK, fl_api_query},
    {"GET", "/api/stages", FL_ACCESS_LOOK, fl_api_query},
    {"GET", "/api/access", FL_ACCESS_LOOK, fl_api_access},
    {"GET", "/api/preview", FL_ACCESS_LOOK, fl_previews_serve},
    {"POST", "/api/command", FL_ACCESS_CONTROL, fl_api_command},
    {"GET", "/metrics", FL_ACCESS_MONITOR, fl_monitoring_metrics},
    {"GET", "/healthz", FL_ACCESS_MONITOR, fl_monitoring_health},
};

static const struct fl_page_file *file_at(const char *path)
{
    for (const struct fl_page_file *file = fl_page_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

static void serve_file(struct fl_exchange *exchange)
{
    const struct fl_page_file *file = file_at(exchange->path);
    fl_exchange_send(exchange, MHD_HTTP_OK, file->type, file->bytes, file->length);
}

static const struct fl_route *route_at(const char *path)
{
    for (size_t i = 0; i < FL_COUNT(routes); i++)
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    static const struct fl_route files = {"GET", NULL, FL_ACCESS_LOOK, serve_file};
    return file_at(path) ? &files : NULL;
}

const struct fl_route *fl_route_find(struct fl_exchange *exchange, const char *method)
{
    const struct fl_route *route = route_at(exchange->path);
    if (!route)
        fl_exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %.100s",
                           exchange->path);
    else if (strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) != 0)
        fl_exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
                           "the method is %.20s, expected %s", method, route->method);
    return exchange->answered ? NULL : route;
}

#include "clients/lib/proof.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "clients/lib/connection.h"

enum {
    CONNECT_MS = 1500,
    /* Even the last question before a deadline gets time for its answer. */
    LEAST_ANSWER_MS = 250,
    POLL_MS = 5,
};

static int ask_status(struct fl_connection *connection, json_t **status, int64_t deadline)
{
    static const char request[] = "{\"command\":\"status\"}";
    const int64_t least = fl_deadline_in(LEAST_ANSWER_MS), most = fl_deadline_in(CONNECT_MS);
    const char *address = connection->endpoint->text;

    if (fl_connection_send_copy(connection, request, strlen(request), 0,
                                FL_CLAMP(deadline, least, most)) < 0)
        return fl_report(-ECOMM, "delivery cannot be proven: no daemon listens on %s", address);

    zmq_msg_t reply;
    zmq_msg_init(&reply);
    if (fl_connection_await(connection, FL_MAX(deadline, least)) &&
        fl_connection_receive(connection, &reply) == 0)
        *status = json_loadb(zmq_msg_data(&reply), zmq_msg_size(&reply), 0, NULL);
    zmq_msg_close(&reply);

    if (json_object_get(*status, "last_series"))
        return 0;
    json_decref(*status);
    return fl_report(-ECOMM, "delivery cannot be proven: %s gave no status in time", address);
}

static int get_status(const char *control, json_t **status, int64_t deadline)
{
    struct fl_endpoint endpoint;
    struct fl_connection connection = {0};
    *status = NULL;
    int rc = fl_endpoint_parse(&endpoint, control, FL_INPUT, fl_last_error());
    if (rc == 0)
        rc = fl_connection_open(&connection, &endpoint, ZMQ_REQ, 1, 0);
    if (rc == 0)
        rc = ask_status(&connection, status, deadline);
    fl_connection_close(&connection, 0);
    return rc < 0 ? -ECOMM : 0;
}

static const json_t *of_last_series(const json_t *status, const char *key)
{
    return json_object_get(json_object_get(status, "last_series"), key);
}

static int64_t count_of(const json_t *status, const char *key)
{
    return json_integer_value(of_last_series(status, key));
}

int fl_proof_count_ends(const char *control, int64_t *ends, int64_t deadline)
{
    json_t *status = NULL;
    const int rc = get_status(control, &status, deadline);
    if (rc < 0)
        return rc;
    *ends = count_of(status, "number");
    json_decref(status);
    return 0;
}

static bool accounts_for(const json_t *status, const struct fl_header *end, int64_t ends_before)
{
    const char *series = json_string_value(of_last_series(status, "series"));
    return count_of(status, "number") > ends_before &&
           count_of(status, "frames") == end->frames.value &&
           strcmp(series ? series : "", end->series.value) == 0;
}

static int check_account(const json_t *status, int64_t frames)
{
    const int64_t missing = FL_MAX(frames - count_of(status, "received"), 0);
    const int64_t dropped = count_of(status, "dropped"), rejected = count_of(status, "rejected");
    if (!missing && !dropped && !rejected)
        return 0;

    const char *cause = rejected ? json_string_value(json_object_get(status, "last_error")) : NULL;
    return fl_report(-EIO,
                     "of %" PRId64 " frame(s) sent, the daemon counts %" PRId64 " missing, %" PRId64
                     " dropped and %" PRId64 " rejected%s%s",
                     frames, missing, dropped, rejected, cause ? "; its last error: " : "",
                     cause ? cause : "");
}

int fl_proof_await(const char *control, const struct fl_header *end, int64_t ends_before,
                   int64_t deadline)
{
    for (;;) {
        json_t *status = NULL;
        int rc = get_status(control, &status, deadline);
        if (rc < 0)
            return rc;
        const bool found = accounts_for(status, end, ends_before);
        rc = found ? check_account(status, end->frames.value) : 0;
        json_decref(status);
        if (found)
            return rc;
        if (fl_now_ns() >= deadline)
            return fl_report(-ECOMM, "the daemon at %s did not confirm the series in time",
                             control);
        fl_sleep_ms(POLL_MS);
    }
}

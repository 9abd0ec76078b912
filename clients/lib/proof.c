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
    const char *address = connection->endpoint->address;

    /* A request that was merely queued could reach a daemon that is started later. */
    while (connection->last_event != ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        if (!fl_connection_next_event(connection, FL_CLAMP(deadline, least, most)))
            return fl_connection_explain(connection,
                                         fl_report(-ETIMEDOUT, "no daemon listens on %s", address));
        FL_TRY(fl_connection_check(connection));
    }
    fl_connection_begin_request(connection);
    int rc = fl_connection_send_copy(connection, request, strlen(request), 0, most);
    if (rc == 0)
        rc = fl_connection_await_reply(connection, FL_MAX(deadline, least));
    if (rc == -EACCES)
        return rc;
    if (rc == -EPIPE)
        return fl_report(rc, "the daemon on %s went away without a reply", address);

    zmq_msg_t reply;
    zmq_msg_init(&reply);
    if (rc == 0 && fl_connection_receive(connection, &reply) == 0)
        *status = json_loadb(zmq_msg_data(&reply), zmq_msg_size(&reply), 0, NULL);
    zmq_msg_close(&reply);

    if (json_object_get(*status, "last_series"))
        return 0;
    json_decref(*status);
    return fl_report(-ETIMEDOUT, "%s gave no status in time", address);
}

static int get_status(const char *control, json_t **status, int64_t deadline)
{
    struct fl_endpoint endpoint;
    struct fl_connection connection = {0};
    *status = NULL;
    int rc = fl_endpoint_parse(&endpoint, control, FL_CONTROL, fl_last_error());
    if (rc == 0)
        rc = fl_connection_open(&connection, &endpoint, ZMQ_REQ, 1, ZMQ_EVENT_DISCONNECTED);
    if (rc == 0)
        rc = ask_status(&connection, status, deadline);
    fl_connection_close(&connection, 0);
    return rc < 0 ? fl_fail_in(fl_last_error(), -ECOMM, "delivery cannot be proven") : 0;
}

static const json_t *of_last_series(const json_t *status, const char *key)
{
    return json_object_get(json_object_get(status, "last_series"), key);
}

static int64_t count_of(const json_t *status, const char *key)
{
    return json_integer_value(of_last_series(status, key));
}

void fl_proof_begin(struct fl_proof *proof, int64_t deadline)
{
    proof->doubt = (struct fl_error){""};
    for (struct fl_witness *each = proof->witnesses; each < proof->witnesses + proof->count;
         each++) {
        json_t *status = NULL;
        each->is_due = get_status(each->control, &status, deadline) == 0;
        if (!each->is_due) {
            proof->doubt = *fl_last_error();
            continue;
        }
        each->ends_before = count_of(status, "number");
        json_decref(status);
    }
}

static bool accounts_for(const json_t *status, const struct fl_header *end, int64_t ends_before)
{
    const char *series = json_string_value(of_last_series(status, "series"));
    return count_of(status, "number") > ends_before &&
           count_of(status, "frames") == end->frames.value &&
           strcmp(series ? series : "", end->series.value) == 0;
}

/* The sum of the daemons' accounts of a series. */
struct account {
    int given;
    int64_t received, dropped, rejected;
    struct fl_error cause; /* of a rejection */
};

/* Returns a daemon that has yet to give its account, or NULL. */
static const struct fl_witness *collect(struct fl_proof *proof, const struct fl_header *end,
                                        struct account *sum, int64_t deadline)
{
    const struct fl_witness *due = NULL;
    for (struct fl_witness *each = proof->witnesses; each < proof->witnesses + proof->count;
         each++) {
        json_t *status = NULL;
        if (!each->is_due)
            continue;
        if (get_status(each->control, &status, deadline) < 0) {
            each->is_due = false;
            proof->doubt = *fl_last_error();
            continue;
        }
        each->is_due = !accounts_for(status, end, each->ends_before);
        if (each->is_due) {
            due = each;
        } else {
            const char *cause = json_string_value(json_object_get(status, "last_error"));
            sum->given++;
            sum->received += count_of(status, "received");
            sum->dropped += count_of(status, "dropped");
            sum->rejected += count_of(status, "rejected");
            if (cause && count_of(status, "rejected"))
                fl_error_set(&sum->cause, "; its last error: %s", cause);
        }
        json_decref(status);
    }
    return due;
}

int fl_proof_await(struct fl_proof *proof, struct fl_writer *writer, const struct fl_header *end,
                   int64_t deadline)
{
    const int64_t frames = end->frames.value;
    struct account sum = {0};
    const struct fl_witness *due;
    /* Once the accounts cover the series, a daemon that gives none took nothing of it. */
    while ((due = collect(proof, end, &sum, deadline)) && !(sum.given && sum.received >= frames) &&
           fl_now_ns() < deadline) {
        if (writer->check)
            FL_TRY(writer->check(writer));
        fl_sleep_ms(POLL_MS);
    }
    if (due)
        fl_error_set(&proof->doubt, "the daemon at %s did not confirm the series in time",
                     due->control);

    const int64_t missing = FL_MAX(frames - sum.received, 0);
    if (!sum.given || (missing && sum.given < proof->count))
        return fl_report(-ECOMM, "%s", proof->doubt.text);
    const bool has_losses = missing || sum.dropped || sum.rejected;
    /* Only a daemon that gets the whole stream can tell an earlier series' frames from these. */
    if (!has_losses && sum.received > frames && (proof->of_share || proof->count > 1))
        return fl_report(-ECOMM,
                         "delivery cannot be proven: %" PRId64
                         " frame(s) were taken for the %" PRId64
                         " sent, as after a series without an end",
                         sum.received, frames);
    if (!has_losses)
        return 0;
    return fl_report(-EIO,
                     "of %" PRId64 " frame(s) sent, the %s %" PRId64 " missing, %" PRId64
                     " dropped and %" PRId64 " rejected%s",
                     frames, proof->count > 1 ? "daemons count" : "daemon counts", missing,
                     sum.dropped, sum.rejected, sum.cause.text);
}

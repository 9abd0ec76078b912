#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "clients/lib/connection.h"
#include "clients/lib/include/fluorod.h"

enum {
    QUEUE = 1000,
    HANDSHAKE_MS = 1000,
    SUBSCRIPTION_MS = 50, /* it follows the handshake, and nothing tells when it has arrived */
};

struct fluorod_regulation {
    struct fl_endpoint endpoint;
    struct fl_connection connection;
    struct fluorod_request request;
    json_t *json; /* which the request points into */
};

int fluorod_regulation_open(struct fluorod_regulation **out, const char *endpoint)
{
    *out = NULL;
    struct fluorod_regulation *regulation = calloc(1, sizeof *regulation);
    if (!regulation)
        return fl_report(-ENOMEM, "no memory for a reader of requests");

    struct fl_connection *connection = &regulation->connection;
    int rc = fl_endpoint_parse(&regulation->endpoint, endpoint ? endpoint : "", FL_REGULATION,
                               fl_last_error());
    if (rc == 0)
        rc = fl_connection_open(connection, &regulation->endpoint,
                                regulation->endpoint.lossless ? ZMQ_PULL : ZMQ_SUB, QUEUE,
                                ZMQ_EVENT_CONNECT_RETRIED);
    if (rc == 0)
        rc = fl_connection_await_handshake(connection, fl_deadline_in(HANDSHAKE_MS));
    if (rc < 0) {
        fluorod_regulation_close(regulation);
        return rc;
    }

    if (rc > 0)
        fl_connection_await(connection, fl_deadline_in(SUBSCRIPTION_MS));
    *out = regulation;
    return 0;
}

static double number_of(const json_t *json, const char *key)
{
    const json_t *value = json_object_get(json, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static int read_request(struct fluorod_regulation *regulation, zmq_msg_t *part)
{
    json_decref(regulation->json);
    const json_t *json = regulation->json =
        json_loadb(zmq_msg_data(part), zmq_msg_size(part), 0, NULL);
    const json_t *frame = json_object_get(json, "frame");
    regulation->request = (struct fluorod_request){
        .factor = number_of(json, "request"),
        .state = json_string_value(json_object_get(json, "state")),
        .frame = json_is_integer(frame) ? json_integer_value(frame) : FLUOROD_ABSENT,
        .series = json_string_value(json_object_get(json, "series")),
        .age_us = number_of(json, "age_us"),
        .level = number_of(json, "level"),
    };
    if (regulation->request.state && regulation->request.factor > 0)
        return 0;
    return fl_report(-EBADMSG,
                     "a message from %s is no request: is that the --regulation endpoint?",
                     regulation->endpoint.address);
}

int fluorod_regulation_receive(struct fluorod_regulation *regulation,
                               const struct fluorod_request **request, int timeout_ms)
{
    *request = NULL;
    int rc = fl_connection_await(&regulation->connection, fl_deadline_in(timeout_ms));
    if (rc == -ETIMEDOUT)
        return fl_connection_explain(&regulation->connection,
                                     fl_report(rc, "no request came from %s in %d ms",
                                               regulation->endpoint.address, timeout_ms));
    if (rc < 0)
        return rc;

    zmq_msg_t part;
    zmq_msg_init(&part);
    rc = fl_connection_receive(&regulation->connection, &part);
    rc = rc < 0 ? fl_report(rc, "cannot read a request: %s", zmq_strerror(-rc))
                : read_request(regulation, &part);
    zmq_msg_close(&part);
    if (rc == 0)
        *request = &regulation->request;
    return rc;
}

void fluorod_regulation_close(struct fluorod_regulation *regulation)
{
    if (!regulation)
        return;
    fl_connection_close(&regulation->connection, 0);
    json_decref(regulation->json);
    free(regulation);
}

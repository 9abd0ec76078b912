#include "clients/lib/delivery.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "clients/lib/control.h"

enum {
    CONNECT_MS = 1500,
    /* Even the last question before a deadline gets time for its answer. */
    LEAST_ANSWER_MS = 250,
    POLL_MS = 5,
};

static int get_status(const char *address, json_t **status, int64_t deadline)
{
    const int64_t least = fl_deadline_in(LEAST_ANSWER_MS), most = fl_deadline_in(CONNECT_MS);
    struct fluorod_control *control;
    *status = NULL;
    int rc = fluorod_control_open(&control, address,
                                  fl_deadline_left_ms(FL_CLAMP(deadline, least, most)));
    if (rc == 0) {
        const struct fl_control_request request = {
            json_pack("{ss}", "command", "status"),
            .timeout_ms = fl_deadline_left_ms(FL_MAX(deadline, fl_deadline_in(LEAST_ANSWER_MS))),
        };
        rc = fl_control_ask(control, &request, status);
        json_decref(request.header);
    }
    fluorod_control_close(control);
    if (rc == 0 && json_object_get(*status, "last_series"))
        return 0;
    if (rc == 0)
        fl_error_set(fl_last_error(), "the status from %s tells of no series", address);
    json_decref(*status);
    return fl_fail_in(fl_last_error(), -ECOMM, "delivery cannot be proven");
}

static json_t *of_last_series(const json_t *status, const char *key)
{
    return json_object_get(json_object_get(status, "last_series"), key);
}

static int64_t count_of(const json_t *status, const char *key)
{
    return json_integer_value(of_last_series(status, key));
}

void fl_delivery_begin(struct fl_delivery_check *delivery, int64_t deadline)
{
    delivery->failure = (struct fl_error){""};
    json_decref(delivery->losses);
    delivery->losses = json_array();
    delivery->losses_told = 0;
    for (struct fl_delivery_daemon *each = delivery->daemons;
         each < delivery->daemons + delivery->count; each++) {
        json_t *status = NULL;
        each->is_due = get_status(each->control, &status, deadline) == 0;
        if (!each->is_due) {
            delivery->failure = *fl_last_error();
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
};

/* Returns a daemon that has yet to give its account, or NULL. */
static const struct fl_delivery_daemon *collect(struct fl_delivery_check *delivery,
                                                const struct fl_header *end, struct account *sum,
                                                int64_t deadline)
{
    const struct fl_delivery_daemon *due = NULL;
    for (struct fl_delivery_daemon *each = delivery->daemons;
         each < delivery->daemons + delivery->count; each++) {
        json_t *status = NULL;
        if (!each->is_due)
            continue;
        if (get_status(each->control, &status, deadline) < 0) {
            each->is_due = false;
            delivery->failure = *fl_last_error();
            continue;
        }
        each->is_due = !accounts_for(status, end, each->ends_before);
        if (each->is_due) {
            due = each;
        } else {
            sum->given++;
            sum->received += count_of(status, "received");
            sum->dropped += count_of(status, "dropped");
            sum->rejected += count_of(status, "rejected");
            json_array_extend(delivery->losses, of_last_series(status, "losses"));
        }
        json_decref(status);
    }
    return due;
}

static struct fluorod_rejection loss_at(const struct fl_delivery_check *delivery, size_t index)
{
    const json_t *loss = json_array_get(delivery->losses, index);
    const json_t *frame = json_object_get(loss, "frame");
    const char *reason = json_string_value(json_object_get(loss, "reason"));
    return (struct fluorod_rejection){
        FLUOROD_ABSENT, json_is_integer(frame) ? json_integer_value(frame) : FLUOROD_ABSENT,
        json_is_true(json_object_get(loss, "dropped")), reason ? reason : ""};
}

const struct fluorod_rejection *fl_delivery_next_loss(struct fl_delivery_check *delivery)
{
    if (delivery->losses_told == json_array_size(delivery->losses))
        return NULL;
    delivery->lent = loss_at(delivery, delivery->losses_told++);
    return &delivery->lent;
}

void fl_delivery_destroy(struct fl_delivery_check *delivery)
{
    json_decref(delivery->losses);
}

/* To be added to a sentence. Empty if no loss is named. */
static struct fl_error last_loss(const struct fl_delivery_check *delivery)
{
    struct fl_error words = {""};
    const size_t count = json_array_size(delivery->losses);
    if (!count)
        return words;
    const struct fluorod_rejection loss = loss_at(delivery, count - 1);
    const char *fate = loss.dropped ? "dropped" : "rejected";
    if (loss.frame == FLUOROD_ABSENT)
        fl_error_set(&words, "; a frame was %s: %s", fate, loss.reason);
    else
        fl_error_set(&words, "; frame %" PRId64 " was %s: %s", loss.frame, fate, loss.reason);
    return words;
}

int fl_delivery_await(struct fl_delivery_check *delivery, struct fl_transport_writer *writer,
                      const struct fl_header *end, int64_t deadline)
{
    const int64_t frames = end->frames.value;
    struct account sum = {0};
    const struct fl_delivery_daemon *due;
    /* Once the accounts cover the series, a daemon that gives none took nothing of it. */
    while ((due = collect(delivery, end, &sum, deadline)) &&
           !(sum.given && sum.received >= frames) && fl_now_ns() < deadline) {
        if (writer->check)
            FL_TRY(writer->check(writer));
        fl_sleep_ms(POLL_MS);
    }
    if (due)
        fl_error_set(&delivery->failure, "the daemon at %s did not confirm the series in time",
                     due->control);

    const int64_t missing = FL_MAX(frames - sum.received, 0);
    if (!sum.given || (missing && sum.given < delivery->count))
        return fl_report(-ECOMM, "%s", delivery->failure.text);
    const bool has_losses = missing || sum.dropped || sum.rejected;
    /* Only a daemon that gets the whole stream can tell an earlier series' frames from these. */
    if (!has_losses && sum.received > frames && (delivery->of_share || delivery->count > 1))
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
                     frames, delivery->count > 1 ? "daemons count" : "daemon counts", missing,
                     sum.dropped, sum.rejected, last_loss(delivery).text);
}

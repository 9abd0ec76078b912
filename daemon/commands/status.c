#include "daemon/calibration/report.h"
#include "daemon/control/commands.h"
#include "daemon/control/control.h"

static json_t *frames_json(const struct fl_accounts *accounts)
{
    return json_pack("{sI sI sI sI sI sI sI sI sI sI}", "received", accounts->received, "processed",
                     accounts->processed, "dropped", fl_accounts_dropped(accounts), "rejected",
                     fl_accounts_rejected(accounts), "in_flight", accounts->in_flight, "missing",
                     accounts->order.missing, "late", accounts->order.late, "repeated",
                     accounts->order.repeated, "deadline_missed", accounts->deadline_missed,
                     "uncalibrated", accounts->uncalibrated);
}

static json_t *losses_json(const struct fl_accounts *accounts, int first, int last)
{
    json_t *losses = json_object();
    for (int loss = first; loss < last; loss++)
        json_object_set_new(losses, fl_loss_names[loss], json_integer(accounts->lost[loss]));
    return losses;
}

static json_t *series_json(const struct fl_accounts *accounts)
{
    if (accounts->series_count == 0)
        return json_null();
    const struct fl_series_tally *tally = &accounts->last_series;
    const struct fl_optional_integer frames = accounts->last_series_frames;
    return json_pack("{sI ss? so sI sI sI sI}", "number", accounts->series_count, "series",
                     accounts->last_series_name.present ? accounts->last_series_name.value : NULL,
                     "frames", frames.present ? json_integer(frames.value) : json_null(),
                     "received", tally->received, "dropped", tally->dropped, "rejected",
                     tally->rejected, "missing", tally->missing);
}

static json_t *input_json(const struct fl_input *input, const struct fl_accounts *accounts)
{
    const int64_t *counts = accounts->of_input[input->index];
    const enum fl_format format = input->format;
    const struct fl_json_member members[] = {
        {"endpoint", json_string(input->socket.endpoint->text)},
        {"peers", json_integer(input->socket.peers)},
        {"received", json_integer(input->received)},
        {"disconnects", json_integer(input->socket.disconnects)},
        {"cut_off", json_integer(input->cut_off)},
        {"format", format ? json_string(fl_format_names[format]) : json_null()},
        {"series_started", json_integer(counts[FL_SERIES_STARTED])},
        {"series_joined", json_integer(counts[FL_SERIES_JOINED])},
        {"series_aborted", json_integer(counts[FL_SERIES_ABORTED])},
        {"stragglers", json_integer(counts[FL_STRAGGLERS])},
        {"incomplete", json_integer(counts[FL_INCOMPLETE])},
        {"masked", json_integer(input->masks.masked)},
    };
    return fl_json_object(members, FL_COUNT(members));
}

static json_t *inputs_json(const struct fl_daemon *daemon, const struct fl_accounts *accounts)
{
    json_t *inputs = json_array();
    for (int i = 0; i < daemon->config->inputs.count; i++)
        json_array_append_new(inputs, input_json(&daemon->inputs[i], accounts));
    return inputs;
}

static json_t *output_json(json_t *endpoint, bool lossless, int readers, int64_t sent,
                           int64_t skipped, int64_t disconnects)
{
    return json_pack("{so sb si sI sI sI}", "endpoint", endpoint, "lossless", lossless, "readers",
                     readers, "sent", sent, "skipped", skipped, "disconnects", disconnects);
}

static json_t *outputs_json(const struct fl_daemon *daemon)
{
    json_t *outputs = json_array();
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const struct fl_port *port = &daemon->ports[i];
        const struct fl_endpoint *endpoint = port->socket.endpoint;
        const int subscriptions = port->subscriptions;
        const int readers =
            endpoint->lossless ? port->socket.peers : FL_MIN(port->socket.peers, subscriptions);
        json_array_append_new(outputs,
                              output_json(json_string(endpoint->text),
                                          endpoint->lossless || port->lossless_readers, readers,
                                          port->sent, port->skipped, port->socket.disconnects));
    }
    return outputs;
}

/* Also adds the ring to the outputs. */
static json_t *ring_json(const struct fl_daemon *daemon, json_t *outputs)
{
    if (!daemon->ring)
        return json_null();
    char path[FL_MAX_ENDPOINT_BYTES];
    fl_text_printable(path, sizeof path, daemon->config->ring);
    const struct fl_ring_figures ring = fl_ring_figures(daemon->ring);
    json_array_append_new(outputs,
                          output_json(json_sprintf("ring://%s", path), ring.is_held, ring.readers,
                                      ring.sent, ring.skipped, ring.disconnects));
    return json_pack("{ss si si si}", "path", path, "producers", ring.producers, "readers",
                     ring.readers, "cells_held", ring.cells_held);
}

static json_t *regulation_json(struct fl_regulation_port *port)
{
    if (!port)
        return json_null();
    const struct fl_regulation_figures figures = fl_regulation_figures(port);
    return json_pack("{ss si sI ss? so}", "endpoint", port->socket.endpoint->text, "readers",
                     port->socket.peers, "messages", figures.messages, "state", figures.state,
                     "request", figures.state ? json_real(figures.request) : json_null());
}

static json_t *access_json(struct fl_auth *auth)
{
    json_t *policies = json_array();
    fl_auth_list(auth);
    for (int i = 0; i < auth->listed_count; i++) {
        struct fl_policy *policy = auth->listed[i];
        const struct fl_policy_figures figures = fl_policy_figures(policy);
        json_array_append_new(policies,
                              json_pack("{ss sI si sI}", "endpoint", policy->endpoint->text, "keys",
                                        figures.keys, "networks", policy->endpoint->network_count,
                                        "refused", figures.refused));
    }
    return policies;
}

static json_t *memory_json(struct fl_daemon *daemon)
{
    return json_pack("{sI sI sI sI}", "host_bytes", (json_int_t)daemon->device->pinned_bytes,
                     "device_bytes", (json_int_t)daemon->device->device_bytes, "resident_bytes",
                     (json_int_t)fl_resident_bytes(), "budget_bytes",
                     (json_int_t)fl_budget_bytes(&daemon->budget));
}

static json_t *stuck_json(struct fl_control *control)
{
    struct fl_error why;
    return fl_health_check(control, &why) < 0 ? json_string(why.text) : json_null();
}

/* A picture that is held only from one pulse to the next is live. */
static json_t *held_json(const struct fl_accounts *accounts)
{
    if (accounts->has_ended && accounts->processed)
        return json_string("the series has ended");
    const bool is_held = accounts->is_held && fl_now_ns() - accounts->live_ns > FL_NS_PER_S / 2;
    return is_held ? json_string("the beam is off") : json_null();
}

static json_t *undersampled_json(struct fl_daemon *daemon)
{
    struct fl_error why;
    return fl_coverage_check(&daemon->coverage, &why) < 0 ? json_string(why.text) : json_null();
}

json_t *fl_status_json(struct fl_control *control)
{
    struct fl_daemon *daemon = control->daemon;
    const struct fl_config *config = daemon->config;
    const struct fl_recipe *recipe = &daemon->settings->recipe;
    fl_watch_sockets(control);
    const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);
    const int64_t uptime_ms = (fl_now_ns() - daemon->started_ns) / FL_NS_PER_MS;
    json_t *outputs = outputs_json(daemon);
    json_t *ring = ring_json(daemon, outputs);

    const struct fl_json_member members[] = {
        {"version", json_string(FL_VERSION)},
        {"uptime_s", json_real((double)uptime_ms / 1e3)},
        {"backend", json_string(daemon->device->backend)},
        {"device", json_string(daemon->device->description)},
        {"mode", json_string(fl_mode_names[config->mode])},
        {"slots", json_integer(config->slots)},
        {"overload", json_string(fl_overload_names[config->overload])},
        {"invalid", fl_markers_json(&config->invalid)},
        {"chain", json_string(recipe->chain.text)},
        {"generation", json_integer(daemon->settings->generation)},
        {"frames", frames_json(&accounts)},
        {"dropped_by", losses_json(&accounts, 0, FL_FIRST_REJECTION)},
        {"rejected_by", losses_json(&accounts, FL_FIRST_REJECTION, FL_LOSS_KINDS)},
        {"pixels",
         json_pack("{sI sI}", "clipped", accounts.clipped, "non_finite", accounts.non_finite)},
        {"last_error", accounts.error_count ? json_string(accounts.last_error.text) : json_null()},
        {"stuck", stuck_json(control)},
        {"held", held_json(&accounts)},
        {"undersampled", undersampled_json(daemon)},
        {"last_series", series_json(&accounts)},
        {"calibration", fl_calibration_json(&recipe->calibration)},
        {"calibrating", fl_calibrating_json(control)},
        {"set", fl_set_json(daemon)},
        {"inputs", inputs_json(daemon, &accounts)},
        {"outputs", outputs},
        {"ring", ring},
        {"regulation", regulation_json(daemon->regulation)},
        {"access", access_json(&daemon->auth)},
        {"recorder", fl_recorder_json(control)},
        {"recording", fl_recording_json(control)},
        {"last_recording", fl_last_recording_json(control)},
        {"memory", memory_json(daemon)},
    };
    return fl_json_object(members, FL_COUNT(members));
}

void fl_command_status(struct fl_request *request)
{
    fl_request_answer(request, fl_status_json(request->control));
}

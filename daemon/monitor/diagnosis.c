#include "daemon/monitor/diagnosis.h"

#include <stdlib.h>

#include "daemon/control/control.h"

#define FRESH_NS (500 * FL_NS_PER_MS)

static void find_busiest_input(struct fl_evidence *evidence, const struct fl_control *control)
{
    const struct fl_endpoints *inputs = &control->daemon->config->inputs;
    const struct fl_shares *shares = &evidence->shares;
    int busiest = shares->input;
    for (int i = 0; i < inputs->count; i++) {
        const double ns = fl_effort_reading_ns(&control->watch.effort, i);
        const double reading = FL_MIN(ns * shares->frames_per_s / FL_NS_PER_S, 1);
        if (reading > FL_MAX(evidence->reading, shares->receiving))
            busiest = i;
        evidence->reading = FL_MAX(evidence->reading, reading);
    }
    evidence->input = busiest < inputs->count ? inputs->each[busiest].text : "the ring";
}

static void find_slowest_output(struct fl_evidence *evidence, const struct fl_control *control)
{
    const struct fl_daemon *daemon = control->daemon;
    /* Less than this does not explain the time spent sending, even among several that take turns.
     */
    double most = evidence->shares.sending / (4 * FL_MAX(daemon->config->outputs.count, 1));
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const double waiting = fl_effort_waiting(&control->watch.effort, i);
        if (waiting > most) {
            most = waiting;
            evidence->output = daemon->ports[i].socket.endpoint->text;
            evidence->deserted = daemon->ports[i].socket.peers == 0;
        }
    }
}

struct fl_bottleneck fl_diagnose(struct fl_control *control, const struct fl_shares *shares)
{
    struct fl_daemon *daemon = control->daemon;
    struct fl_evidence evidence = {*shares, !daemon->device->shares_memory, daemon->config->slots};
    fl_effort_sample(&control->watch.effort, daemon);
    find_busiest_input(&evidence, control);
    find_slowest_output(&evidence, control);
    return fl_bottleneck_judge(&evidence);
}

const struct fl_bottleneck *fl_diagnose_lately(struct fl_control *control)
{
    struct fl_diagnosis *last = &control->watch.diagnosis;
    struct fl_excerpt *excerpt;
    if (fl_now_ns() - last->made_ns > FRESH_NS &&
        fl_timeline_read(control->daemon->timeline, FL_TIMELINE_FRAMES, false, &excerpt, NULL) ==
            0) {
        struct fl_shares shares;
        last->made_ns = excerpt->now_ns;
        last->live = fl_shares_measure(&shares, excerpt) && !shares.stale;
        if (last->live)
            last->verdict = fl_diagnose(control, &shares);
        free(excerpt);
    }
    return last->live ? &last->verdict : NULL;
}

/** reference: figures introduction
 * `fluorod-ctl --json status` gives the members below. With `--http`, `/metrics` gives most of them
 * in Prometheus's text format, where names start with `fluorod_`. A figure that is null has no
 * sample there. A member that is said to be *set* is a sentence or null in the status, and 1 or 0
 * as a metric.
 */
#include "daemon/monitor/figures.h"

#include <math.h>

#include "daemon/access/auth.h"
#include "daemon/accounting/coverage.h"
#include "daemon/budget.h"
#include "daemon/calibration/report.h"
#include "daemon/input/input.h"
#include "daemon/json.h"
#include "daemon/output/port.h"
#include "daemon/output/regulation.h"
#include "daemon/pipeline/planner.h"
#include "daemon/record/recorder.h"
#include "daemon/ring/ring.h"

/* What several figures share is read once, so that they agree. */
struct fl_status_reading {
    struct fl_monitoring *monitoring;
    const struct fl_frame_path *path;
    const struct fl_settings *settings;
    const struct fl_capture_request *calibrating;
    struct fl_accounts accounts;
    struct fl_lost_frames lost;
    struct fl_regulation_figures regulation;
    struct fl_download_counts downloads;
    struct fl_ring_figures ring;
    struct fl_plan *plan; /* held, or NULL */
    char ring_path[FL_MAX_ENDPOINT_BYTES], ring_endpoint[FL_MAX_ENDPOINT_BYTES + 8];

    int output_count;
    struct output {
        const char *endpoint;
        bool lossless;
        int readers;
        int64_t sent, skipped, disconnects;
    } outputs[FL_MAX_ENDPOINTS + 1];
};

static struct output read_port(const struct fl_port *port)
{
    const struct fl_endpoint *endpoint = port->socket.endpoint;
    const int peers = port->socket.peers, subscriptions = port->subscriptions;
    return (struct output){endpoint->text,
                           endpoint->lossless || port->lossless_readers,
                           endpoint->lossless ? peers : FL_MIN(peers, subscriptions),
                           port->sent,
                           port->skipped,
                           port->socket.disconnects};
}

static void read_ring(struct fl_status_reading *r)
{
    const struct fl_ring_figures ring = r->ring = fl_ring_figures(r->path->ring);
    fl_text_printable(r->ring_path, sizeof r->ring_path, r->path->config->ring);
    snprintf(r->ring_endpoint, sizeof r->ring_endpoint, "ring://%s", r->ring_path);
    r->outputs[r->output_count++] = (struct output){
        r->ring_endpoint, ring.is_held, ring.readers, ring.sent, ring.skipped, ring.disconnects};
}

static void take_reading(struct fl_status_reading *r, struct fl_monitoring *monitoring)
{
    const struct fl_frame_path *path = monitoring->path;
    fl_socket_events_read(monitoring->events);
    fl_auth_list(path->auth);
    *r = (struct fl_status_reading){monitoring, path, monitoring->current->settings,
                                    &monitoring->captures->each[FL_CAPTURE_SUMS],
                                    .downloads = fl_downloader_counts(path->downloader)};
    r->accounts = fl_ledger_read_with_losses(path->ledger, &r->lost);
    r->plan = fl_planner_last_plan(path->planner);
    for (int i = 0; i < path->config->outputs.count; i++)
        r->outputs[r->output_count++] = read_port(&path->ports[i]);
    if (path->ring)
        read_ring(r);
    if (path->regulation)
        r->regulation = fl_regulation_figures(path->regulation);
}

/* The values that take more than an expression. */

static json_t *object_if(bool present)
{
    return present ? json_object() : json_null();
}

static json_t *optional_integer(struct fl_optional_integer integer)
{
    return integer.present ? json_integer(integer.value) : json_null();
}

static json_t *lost_frames(const struct fl_lost_frames *lost)
{
    json_t *list = json_array();
    for (const struct fl_lost_frame *each = lost->each; each < lost->each + lost->count; each++)
        json_array_append_new(list,
                              json_pack("{so sb ss}", "frame", optional_integer(each->frame),
                                        "dropped", each->is_dropped, "reason", each->reason.text));
    return list;
}

static json_t *mode_chains(const struct fl_modes *modes)
{
    json_t *chains = json_object();
    for (const struct fl_mode *mode = modes->saved; mode < modes->saved + modes->count; mode++)
        if (mode->has_chain && mode->settings)
            json_object_set_new(chains, mode->label.name,
                                json_string(mode->settings->recipe.chain.text));
    return chains;
}

static json_t *last_mode(const struct fl_frame_path *path)
{
    const struct fl_recent_frames recent = fl_planner_recent(path->planner);
    return fl_json_path(recent.each[0].mode);
}

static json_t *objects(int count)
{
    json_t *list = json_array();
    while (count--)
        json_array_append_new(list, json_object());
    return list;
}

static double uptime_s(const struct fl_frame_path *path)
{
    const int64_t uptime_ms = (fl_now_ns() - path->started_ns) / FL_NS_PER_MS;
    return (double)uptime_ms / 1e3;
}

static json_t *losses(const struct fl_accounts *accounts, int first, int last)
{
    json_t *causes = json_object();
    for (int loss = first; loss < last; loss++)
        json_object_set_new(causes, fl_loss_names[loss], json_integer(accounts->lost[loss]));
    return causes;
}

static const char *format_name(const struct fl_input *input)
{
    const struct fl_dialect *dialect = input->dialect;
    return dialect ? dialect->name : NULL;
}

static json_t *why_stuck(struct fl_monitoring *monitoring)
{
    struct fl_error why;
    return fl_health_check(&monitoring->health, &why) < 0 ? json_string(why.text) : json_null();
}

/* A picture that is held only from one pulse to the next is live. */
static const char *why_held(const struct fl_accounts *accounts)
{
    if (accounts->has_ended && accounts->processed)
        return "the series has ended";
    const bool is_held = accounts->is_held && fl_now_ns() - accounts->live_ns > FL_NS_PER_S / 2;
    return is_held ? "the beam is off" : NULL;
}

static int count_kernels(const struct fl_plan *plan, enum fl_plan_kernel kernel)
{
    return plan ? fl_plan_count_kernels(plan, kernel) : 0;
}

static json_t *passes_json(const struct fl_plan *plan)
{
    static const char *const names[] = {[FL_PLAN_GENERAL] = "general",
                                        [FL_PLAN_COMPILING] = "compiling",
                                        [FL_PLAN_SPECIALIZED] = "specialized"};
    json_t *passes = json_array();
    for (int i = 0; plan && i < plan->program->step_count; i++) {
        const struct fl_chain *chain = &plan->settings->recipe.chain;
        const enum fl_plan_kernel kernel = fl_plan_kernel(plan, i);
        if (kernel == FL_PLAN_NO_PASS)
            continue;
        json_t *stages = json_array();
        for (int link = 0; link < chain->count; link++)
            if (plan->program->steps[i].links >> link & 1)
                json_array_append_new(stages, json_string(chain->links[link].name));
        json_array_append_new(passes,
                              json_pack("{so ss}", "stages", stages, "kernel", names[kernel]));
    }
    return passes;
}

static json_t *remembering_json(const struct fl_plan *plan)
{
    if (!plan)
        return json_null();
    const struct fl_chain *chain = &plan->settings->recipe.chain;
    json_t *names = json_array();
    for (int link = 0; link < chain->count; link++)
        if (fl_program_remembers(plan->program, link))
            json_array_append_new(names, json_string(chain->links[link].name));
    return names;
}

static json_t *frames_per_sum_json(const struct fl_plan *plan)
{
    return plan && plan->program->sum.frames ? json_integer(plan->program->sum.frames)
                                             : json_null();
}

static json_t *why_undersampled(const struct fl_frame_path *path)
{
    struct fl_error why;
    return fl_coverage_check(path->coverage, &why) < 0 ? json_string(why.text) : json_null();
}

/* The rows are expanded three times: to an index, a function, and the entry. */

static json_t *from_bool(bool value)
{
    return json_boolean(value);
}

static json_t *from_text(const char *value)
{
    return value ? json_string(value) : json_null();
}

static json_t *from_json(json_t *value)
{
    return value ? value : json_null();
}

/* clang-format off */
#define TO_JSON(value)                                                                        \
    _Generic((value), bool: from_bool, float: fl_json_number, double: fl_json_number,         \
             char *: from_text, const char *: from_text, json_t *: from_json,                 \
             default: json_integer)(value)

enum {
    status_status = -1,
#define FIGURE(group, key, ...) group##_##key,
#define MEMBER FIGURE
#include "daemon/monitor/figures.def"
#undef FIGURE
#undef MEMBER
};

#define FIGURE(group, key, value, ...)                               \
    static json_t *read_##group##_##key(struct fl_status_reading *r, int i) \
    {                                                                \
        (void)r, (void)i;                                            \
        return TO_JSON(value);                                       \
    }
#define MEMBER(...)
#include "daemon/monitor/figures.def" // NOLINT(readability-duplicate-include)
#undef FIGURE
#undef MEMBER

#define GROUP(group) (status_##group < 0 ? NULL : &fl_figures[FL_MAX(status_##group, 0)])
#define FIGURE(group, key, value, ...) {GROUP(group), #key, read_##group##_##key, __VA_ARGS__},
#define MEMBER(group, key, ...) {GROUP(group), #key, NULL, __VA_ARGS__},
const struct fl_status_figure fl_figures[] = {
#include "daemon/monitor/figures.def" // NOLINT(readability-duplicate-include)
    {0},
};
/* clang-format on */

/* Returns false without memory. */
static bool put(json_t *status, const struct fl_status_figure *figure,
                struct fl_status_reading *reading)
{
    json_t *group = figure->group ? json_object_get(status, figure->group->key) : status;
    if (json_is_object(group))
        return json_object_set_new(group, figure->key, figure->read(reading, 0)) == 0;
    for (size_t i = 0; i < json_array_size(group); i++)
        if (json_object_set_new(json_array_get(group, i), figure->key,
                                figure->read(reading, (int)i)) < 0)
            return false;
    return true;
}

json_t *fl_status_json(struct fl_monitoring *monitoring)
{
    struct fl_status_reading reading;
    take_reading(&reading, monitoring);
    json_t *status = json_object();
    bool whole = true;
    for (const struct fl_status_figure *figure = fl_figures; whole && figure->key; figure++)
        whole = !figure->read || put(status, figure, &reading);
    fl_plan_release(reading.plan);
    if (!whole) {
        json_decref(status);
        return NULL;
    }
    return status;
}

json_t *fl_figures_describe(void)
{
    static const char *const kinds[] = {"plain", "list", "causes", "condition"};
    json_t *figures = json_array();
    for (const struct fl_status_figure *figure = fl_figures; figure->key; figure++)
        json_array_append_new(
            figures,
            json_pack("{ss? ss ss ss so ss?}", "group", figure->group ? figure->group->key : NULL,
                      "key", figure->key, "kind", kinds[figure->kind], "help", figure->help,
                      "metric",
                      figure->metric ? json_sprintf("fluorod_%s", figure->metric) : json_null(),
                      "label", figure->label));
    return figures;
}

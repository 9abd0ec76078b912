#include "daemon/pipeline/planner.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "daemon/pipeline/plan_cache.h"

struct fl_planner {
    struct fl_mode_context context;

    /* The pump's. */
    struct fl_modes *modes;
    uint64_t turn;                      /* of the last frame */
    uint64_t serials[FL_MAX_HISTORIES]; /* of the programs that the recent frames got */

    /* So that modes in turn take no lock. */
    _Atomic bool has_offer;
    _Atomic uint64_t turns[FL_MAX_HISTORIES]; /* of the recent frames */

    struct fl_monitor monitor;
    struct fl_modes *newest;
    bool is_reading;
    struct read_set {
        struct fl_settings *key;      /* a mode's, whose references are on the disk */
        struct fl_settings *settings; /* with those */
    } read;
    /* Only the pump changes these, so it reads them from outside. */
    struct fl_plan_cache cache;
    struct fl_recent_frames recent; /* in no order */
};

int fl_planner_create(struct fl_planner **out, const struct fl_mode_context *context,
                      struct fl_modes *modes, struct fl_error *error)
{
    struct fl_planner *planner = *out = calloc(1, sizeof *planner);
    if (!planner)
        return fl_fail(error, -ENOMEM, "no memory for the planner");
    planner->context = *context;
    planner->modes = fl_modes_hold(modes);
    planner->newest = fl_modes_hold(modes);
    planner->recent.each[0].spec.dtype = FL_USUAL_DTYPE;
    fl_monitor_init(&planner->monitor, false);
    return 0;
}

/* Inside the monitor. Takes over both holds. */
static void keep_read_set(struct fl_planner *planner, struct read_set set)
{
    fl_settings_release(planner->read.key);
    fl_settings_release(planner->read.settings);
    planner->read = set;
}

void fl_planner_destroy(struct fl_planner *planner)
{
    if (!planner)
        return;
    keep_read_set(planner, (struct read_set){0});
    fl_plan_cache_prune(&planner->cache, NULL);
    fl_modes_release(planner->modes);
    fl_modes_release(planner->newest);
    fl_monitor_destroy(&planner->monitor);
    free(planner);
}

void fl_planner_offer(struct fl_planner *planner, struct fl_modes *modes)
{
    fl_monitor_enter(&planner->monitor);
    struct fl_modes *older = planner->newest;
    planner->newest = fl_modes_hold(modes);
    planner->has_offer = true;
    fl_monitor_leave(&planner->monitor);
    fl_modes_release(older);
}

const struct fl_modes *fl_planner_modes(struct fl_planner *planner)
{
    if (!planner->has_offer)
        return planner->modes;
    struct fl_modes *older = planner->modes;
    fl_monitor_enter(&planner->monitor);
    planner->has_offer = false;
    planner->modes = fl_modes_hold(planner->newest);
    fl_plan_cache_prune(&planner->cache, planner->modes);
    fl_monitor_leave(&planner->monitor);
    fl_modes_release(older);
    return planner->modes;
}

static int recent_index(const struct fl_recent_frames *recent, const char *mode)
{
    int index = 0;
    while (index < recent->count && strcmp(recent->each[index].mode, mode) != 0)
        index++;
    return index;
}

const struct fl_frame_spec *fl_recent_spec(const struct fl_recent_frames *recent, const char *mode)
{
    const int index = recent_index(recent, mode);
    return index < recent->count ? &recent->each[index].spec : NULL;
}

static int newest_first(const void *a, const void *b)
{
    const uint64_t x = ((const struct fl_recent_frame *)a)->turn;
    const uint64_t y = ((const struct fl_recent_frame *)b)->turn;
    return (x < y) - (x > y);
}

struct fl_recent_frames fl_planner_recent(struct fl_planner *planner)
{
    fl_monitor_enter(&planner->monitor);
    struct fl_recent_frames recent = planner->recent;
    for (int i = 0; i < recent.count; i++)
        recent.each[i].turn = planner->turns[i];
    fl_monitor_leave(&planner->monitor);
    qsort(recent.each, recent.count, sizeof *recent.each, newest_first);
    return recent;
}

/* The mode's own place; or else a free one, or the oldest. */
static int recent_place(const struct fl_planner *planner, const char *mode)
{
    const int index = recent_index(&planner->recent, mode);
    if (index < FL_MAX_HISTORIES)
        return index;
    int oldest = 0;
    for (int i = 1; i < FL_MAX_HISTORIES; i++)
        if (planner->turns[i] < planner->turns[oldest])
            oldest = i;
    return oldest;
}

static void note_recent(struct fl_planner *planner, const struct fl_plan *plan, const char *mode,
                        struct fl_frame_spec spec, bool is_bare)
{
    const int place = recent_place(planner, mode);
    struct fl_recent_frame *frame = &planner->recent.each[place];
    /* All modes without a set share a plan. */
    if (planner->serials[place] == plan->program->serial && strcmp(frame->mode, mode) == 0) {
        atomic_store_explicit(&planner->turns[place], planner->turn, memory_order_relaxed);
        return;
    }
    planner->serials[place] = plan->program->serial;
    fl_monitor_enter(&planner->monitor);
    *frame = (struct fl_recent_frame){.spec = spec, .is_bare = is_bare};
    snprintf(frame->mode, sizeof frame->mode, "%.*s", FL_MAX_SET_NAME, mode);
    planner->turns[place] = planner->turn;
    planner->recent.count = FL_MAX(planner->recent.count, place + 1);
    fl_monitor_leave(&planner->monitor);
}

static bool is_made_ahead(const struct fl_mode *mode, bool is_bare, struct fl_frame_spec spec)
{
    return !is_bare && mode->plan && fl_plan_fits_spec(mode->plan, spec);
}

struct fl_plan *fl_planner_last_plan(struct fl_planner *planner)
{
    const struct fl_recent_frame last = fl_planner_recent(planner).each[0];
    fl_monitor_enter(&planner->monitor);
    const struct fl_mode *mode =
        fl_modes_find(planner->newest, *last.mode ? last.mode : NULL, NULL);
    mode = mode ? mode : &planner->newest->in_force;
    const struct fl_cached_plan *cached =
        is_made_ahead(mode, last.is_bare, last.spec)
            ? NULL
            : fl_plan_cache_find(&planner->cache, mode->settings, last.is_bare, last.spec);
    struct fl_plan *plan = cached ? cached->plan : mode->plan;
    if (plan)
        fl_plan_hold(plan);
    fl_monitor_leave(&planner->monitor);
    return plan;
}

static struct fl_frame_spec spec_of(const struct fl_header *header)
{
    return (struct fl_frame_spec){header->shape, header->dtype, header->levels, header->origin};
}

/* Inside the monitor. Lends the mode's settings with their references; or NULL. */
static struct fl_settings *in_memory(const struct fl_planner *planner, const struct fl_mode *mode)
{
    if (!mode->on_disk)
        return mode->settings;
    return planner->read.key == mode->settings
               ? planner->read.settings
               : fl_plan_cache_settings(&planner->cache, mode->settings);
}

/* Inside the monitor. The frame's mode, if it has to be read; else NULL. */
static const struct fl_mode *mode_to_read(const struct fl_planner *planner,
                                          const struct fl_header *header)
{
    struct fl_error misfit;
    const struct fl_mode *mode = fl_modes_find(planner->newest, header->mode.value, NULL);
    return mode && !in_memory(planner, mode) && fl_mode_check(mode, spec_of(header), &misfit) == 0
               ? mode
               : NULL;
}

bool fl_planner_lacks_set(struct fl_planner *planner, const struct fl_header *header)
{
    if (!header->mode.present)
        return false;
    fl_monitor_enter(&planner->monitor);
    const bool lacks = mode_to_read(planner, header);
    fl_monitor_leave(&planner->monitor);
    return lacks;
}

/* One at a time, which bounds the memory, and has inputs that share a mode read it once. */
void fl_planner_read_set(struct fl_planner *planner, const struct fl_header *header)
{
    fl_monitor_enter(&planner->monitor);
    while (planner->is_reading)
        fl_monitor_wait(&planner->monitor, FL_FOREVER);
    const struct fl_mode *mode = mode_to_read(planner, header);
    struct fl_modes *modes = fl_modes_hold(planner->newest);
    planner->is_reading = true;
    fl_monitor_leave(&planner->monitor);

    struct fl_settings *settings = NULL;
    struct fl_error error;
    const bool is_read = mode && fl_mode_load(&settings, mode, planner->context.store, &error) == 0;

    fl_monitor_enter(&planner->monitor);
    if (is_read)
        keep_read_set(planner, (struct read_set){fl_settings_hold(mode->settings), settings});
    planner->is_reading = false;
    fl_monitor_leave_changed(&planner->monitor);
    fl_modes_release(modes);
}

/* The set may have been replaced, or pushed out by another, since the frame's source read it. */
static int full_settings(struct fl_settings **out, struct fl_planner *planner,
                         const struct fl_mode *mode, struct fl_error *error)
{
    fl_monitor_enter(&planner->monitor);
    if ((*out = in_memory(planner, mode)))
        fl_settings_hold(*out);
    fl_monitor_leave(&planner->monitor);
    return *out ? 0 : fl_mode_load(out, mode, planner->context.store, error);
}

static int make_plan(struct fl_plan **out, struct fl_planner *planner, const struct fl_mode *mode,
                     bool is_bare, struct fl_frame_spec spec, struct fl_error *error)
{
    const struct fl_mode_context *context = &planner->context;
    struct fl_settings *settings = NULL;
    FL_TRY(is_bare ? fl_mode_strip(&settings, mode, error)
                   : full_settings(&settings, planner, mode, error));
    const int rc = fl_plan_for_spec(out, settings, spec, context->memory, error);
    fl_settings_release(settings);
    if (rc < 0)
        return rc;

    const size_t limit = context->config->set_memory;
    const size_t room = limit - FL_MIN(fl_modes_bytes(planner->modes), limit);
    fl_monitor_enter(&planner->monitor);
    fl_plan_cache_add(&planner->cache,
                      (struct fl_cached_plan){mode->settings, is_bare, *out, planner->turn}, room);
    if (!is_bare && planner->read.key == mode->settings)
        keep_read_set(planner, (struct read_set){0});
    fl_monitor_leave(&planner->monitor);
    return 0;
}

int fl_planner_assign(struct fl_planner *planner, struct fl_message *frame, bool may_make,
                      struct fl_error *error)
{
    const struct fl_header *header = &frame->header;
    const struct fl_frame_spec spec = spec_of(header);
    const struct fl_modes *modes = fl_planner_modes(planner);
    const struct fl_mode *mode =
        fl_modes_find(modes, header->mode.present ? header->mode.value : NULL, error);
    const bool is_bare = !mode || fl_mode_check(mode, spec, error) < 0;
    /* A mode's set is made from its frames, so a calibration takes those that have none yet. */
    if (is_bare && !(header->mode.present && frame->captures[FL_CAPTURE_SUMS]))
        return -EINVAL;
    if (!mode && fl_set_check_name(header->mode.value, error) < 0)
        return fl_fail_in(error, -EDOM, "the mode can have no set");
    mode = mode ? mode : &modes->in_force;

    planner->turn++;
    struct fl_plan *plan = mode->plan;
    if (!is_made_ahead(mode, is_bare, spec)) {
        struct fl_cached_plan *cached =
            fl_plan_cache_find(&planner->cache, mode->settings, is_bare, spec);
        if (cached) {
            cached->turn = planner->turn;
            plan = cached->plan;
        } else {
            FL_TRY(may_make ? make_plan(&plan, planner, mode, is_bare, spec, error) : -EAGAIN);
        }
    }
    note_recent(planner, plan, header->mode.value, spec, is_bare);

    frame->task.plan = fl_plan_hold(plan);
    frame->generation = modes->generation;
    if (!is_bare)
        frame->label = mode->label;
    return 0;
}

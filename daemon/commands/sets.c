/** reference: commands sets
 * A calibration set is a calibration saved under a name, such as one for each mode of the detector.
 * A frame whose [`mode`](calibration.md#modes) is that name is corrected with it.
 * A name has up to 64 letters, digits, `.`, `_` and `-`, and starts with a letter or digit. Each
 * set is a [`.npz` file](formats.md) in the `sets` folder of `--state-dir`.
 *
 * | Action | Does |
 * |---|---|
 * | `list` | replies with `sets`, each with `name`, `shape`, `time`, `references`, `settings`, `ready` and `error` |
 * | `save` | stores the calibration in use, with the saturation level and the markers. With `chain`, it also stores the chain in force, and then needs no reference. `saturation` and `invalid` put other levels in force first |
 * | `use` | switches to a set between two frames, also to another shape, and to its levels and chain if it has them. Unsaved changes to the set in use are dropped, but a calibration that was in no set is kept as the set `unused-N` |
 * | `delete` | removes a set; the calibration in use stays |
 * | `export` | replies with the set's file as a binary part |
 * | `import` | stores the file in the request's binary part, of up to 1 GiB, without using it |
 *
 * The last three reply with the set's name as `deleted`, `exported` or `imported`. A reply's `set`
 * is always the one in use.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/calibration/restore.h"
#include "daemon/commands/context.h"
#include "daemon/pipeline/planner.h"

struct members {
    int action;
    const char *name;
    bool force, chain;
    double saturation;
    const char *invalid;

    struct fl_set used; /* whose chain the draft borrows */
};

struct set_action {
    struct fl_request *request;
    struct fl_draft *draft;
    struct fl_store *store;
    struct fl_set_label label; /* of the set named */
    struct fl_error *error;
};

static bool is_in_use(const struct set_action *task)
{
    return strcmp(task->draft->label.name, task->label.name) == 0;
}

static int check_name_is_free(const struct set_action *task)
{
    const struct members *members = task->request->members;
    FL_TRY(fl_store_claim(task->store, task->error));
    if (members->force || !fl_store_has(task->store, task->label.name))
        return 0;
    return fl_fail(task->error, -EEXIST, "the set '%s' exists; --force replaces it",
                   task->label.name);
}

/* Only the modes that come of this change know which sets are ready. */
static int mark_ready(struct fl_draft *draft, const struct fl_modes *modes, struct fl_error *error)
{
    (void)error;
    size_t i;
    json_t *set;
    json_array_foreach (json_object_get(draft->reply, "sets"), i, set) {
        struct fl_error why;
        const struct fl_mode *mode =
            fl_modes_find(modes, json_string_value(json_object_get(set, "name")), &why);
        const char *trouble = mode ? mode->trouble.text : why.text;
        json_object_set_new(set, "ready", json_boolean(mode && !mode->on_disk && !*trouble));
        if (*trouble && json_is_null(json_object_get(set, "error")))
            json_object_set_new(set, "error", json_string(trouble));
    }
    return 0;
}

static int list(struct set_action *task)
{
    json_t *sets = json_array();
    const int rc = fl_store_list(task->store, sets, task->error);
    json_object_set_new(task->draft->reply, "sets", sets);
    task->draft->check = mark_ready;
    return rc;
}

static void warn_unless_ready(struct fl_request *request, struct fl_draft *draft,
                              struct fl_error *failure)
{
    const struct members *members = request->members;
    const struct fl_mode *mode =
        fl_modes_find(request->context->current->modes, members->name, NULL);
    if (!failure && mode && mode->on_disk && !*mode->trouble.text &&
        !fl_set_was_put_aside(members->name))
        fl_draft_warn(
            draft,
            "the set does not fit --set-memory, so the first frame of its mode will wait for it");
}

static void put_in_use(struct set_action *task)
{
    const struct fl_config *config = task->request->context->path->config;
    const char *reloaded = task->request->context->current->reloaded_chain;
    task->draft->label = task->label;
    task->draft->label.flags = fl_flag_sums_of(config, reloaded ? reloaded : config->chain);
    task->draft->saves = true;
}

static int read_markers(struct fl_markers *markers, const char *list, struct fl_error *error)
{
    char words[200];
    if (snprintf(words, sizeof words, "%s", list) >= (int)sizeof words)
        return fl_fail(error, -EINVAL, "it takes up to %d numbers", FL_MAX_MARKERS);
    *markers = (struct fl_markers){0};
    for (char *rest = words; rest;)
        FL_TRY(fl_markers_add(markers, fl_text_trim(strsep(&rest, ",")), error));
    return 0;
}

static int take_levels(const struct members *members, struct fl_draft *draft,
                       struct fl_error *error)
{
    if (members->saturation > 0)
        draft->saturation = members->saturation;
    if (members->invalid && read_markers(&draft->invalid, members->invalid, error) < 0)
        return fl_fail_in(error, -EINVAL, "invalid");
    draft->keeps_settings = !(members->saturation > 0) && !members->invalid;
    return 0;
}

static bool has_all_of(const struct fl_set_settings *next, const struct fl_set_settings *old)
{
    return (!old->chain || (next->chain && strcmp(old->chain, next->chain) == 0)) &&
           (old->saturation == 0 || old->saturation == next->saturation) &&
           (fl_markers_are_none(&old->invalid) || fl_markers_equal(&old->invalid, &next->invalid));
}

/* Writing a set again as it is loses nothing. */
static int check_replacing(struct set_action *task, const struct fl_set_settings *next)
{
    struct fl_set old;
    struct fl_error unused;
    if (fl_store_peek(task->store, task->label.name, &old, &unused) < 0)
        return is_in_use(task) && !task->draft->label.modified ? 0 : check_name_is_free(task);
    const bool is_same =
        is_in_use(task) && !task->draft->label.modified && has_all_of(next, &old.settings);
    if (old.settings.chain && !next->chain)
        fl_draft_warn(task->draft,
                      "the set has lost its chain; --chain saves the one in force with it");
    fl_set_release(&old);
    return is_same ? 0 : check_name_is_free(task);
}

static int save(struct set_action *task)
{
    struct fl_draft *draft = task->draft;
    const struct members *members = task->request->members;
    if (fl_calibration_is_empty(&draft->calibration) && !members->chain && draft->keeps_settings)
        return fl_fail(task->error, -ENOENT, "there is no calibration to save");

    const struct fl_recent_frames recent = fl_planner_recent(task->request->context->path->planner);
    const struct fl_frame_spec *own = fl_recent_spec(&recent, task->label.name);
    const struct fl_frame_spec last = own ? *own : recent.each[0].spec;
    const struct fl_set set = {
        draft->calibration,
        task->label,
        {draft->saturation,
         draft->invalid,
         members->chain ? (char *)draft->chain : NULL,
         {last.shape.width && fl_spec_check(&draft->calibration, last, NULL) == 0, last.dtype,
          last.levels}},
    };
    FL_TRY(check_replacing(task, &set.settings));
    put_in_use(task);
    draft->done = warn_unless_ready;
    return fl_store_write(task->store, task->label.name, &set, task->error);
}

static void spare_working_copy(struct fl_request *request, struct fl_draft *draft,
                               struct fl_error *failure)
{
    (void)draft;
    if (!failure)
        request->context->current->store.copy = FL_COPY_UNUSED;
}

static int use(struct set_action *task)
{
    struct fl_draft *draft = task->draft;
    struct fl_set *stored = &((struct members *)task->request->members)->used;
    FL_TRY(fl_store_read(task->store, task->label.name, stored, task->error));
    const bool is_in_no_set = !*draft->label.name && draft->label.modified &&
                              !fl_calibration_is_empty(&draft->calibration);
    if (is_in_no_set && task->store->copy == FL_COPY_IN_USE)
        draft->done = spare_working_copy;
    fl_calibration_release(&draft->calibration);
    draft->calibration = fl_calibration_share(&stored->calibration);
    draft->chain = stored->settings.chain ? stored->settings.chain : draft->chain;
    fl_set_levels(&stored->settings, task->request->context->path->config, &draft->saturation,
                  &draft->invalid);
    put_in_use(task);
    draft->keeps_settings = false;
    draft->is_as_saved = true;
    return 0;
}

/* The rest of the reply is about the set in use. */
static void name_in_reply(struct set_action *task, const char *key)
{
    json_object_set_new(task->draft->reply, key, json_string(task->label.name));
}

static int erase(struct set_action *task)
{
    name_in_reply(task, "deleted");
    if (is_in_use(task))
        task->draft->label = (struct fl_set_label){.modified = true};
    return fl_store_delete(task->store, task->label.name, task->error);
}

static int export_set(struct set_action *task)
{
    void *bytes = NULL;
    size_t count = 0;
    name_in_reply(task, "exported");
    const int rc = fl_store_read_bytes(task->store, task->label.name, &bytes, &count, task->error);
    if (rc == 0)
        fl_request_attach(task->request, bytes, count);
    return rc;
}

static int check_chain(const struct fl_set *set, const struct fl_draft *draft,
                       struct fl_error *error)
{
    struct fl_settings *trial = NULL;
    if (set->settings.chain && fl_settings_create(&trial, &draft->old->in_force.settings->recipe,
                                                  set->settings.chain, 0, error) < 0)
        return fl_fail_in(error, -EINVAL, "the set's chain");
    fl_settings_release(trial);
    return 0;
}

static int import_set(struct set_action *task)
{
    struct fl_request *request = task->request;
    const struct fl_file file = {.fd = -1, .bytes = request->part_bytes, .memory = request->part};
    FL_TRY(check_name_is_free(task));
    task->draft->label.modified |= is_in_use(task);
    name_in_reply(task, "imported");

    struct fl_set set;
    FL_TRY(fl_set_read(&set, &file, task->error));
    set.label = task->label;
    task->draft->done = warn_unless_ready;
    int rc = check_chain(&set, task->draft, task->error);
    if (rc == 0)
        rc = fl_store_write(task->store, task->label.name, &set, task->error);
    fl_set_release(&set);
    return rc;
}

static const char *const names[] = {"list", "save", "use", "delete", "export", "import", NULL};
static int (*const actions[])(struct set_action *) = {list,  save,       use,
                                                      erase, export_set, import_set};

/* Even an action that only reads is a change, which keeps the store to one worker at a time. */
static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const char *name = members->name ? members->name : "";
    if (actions[members->action] != list)
        FL_TRY(fl_set_check_name(name, error));

    struct set_action task = {request, draft, &request->context->current->store, .error = error};
    snprintf(task.label.name, sizeof task.label.name, "%s", name);
    draft->keeps_settings = draft->rescans = true;
    if (actions[members->action] == save)
        FL_TRY(take_levels(members, draft, error));
    /* Whatever a file or the disk answers, it is no fault of the request or of the device. */
    return actions[members->action](&task) < 0 ? -ECANCELED : 0;
}

static void ended(struct fl_request *request)
{
    fl_set_release(&((struct members *)request->members)->used);
}

static void run(struct fl_request *request)
{
    request->ended = ended;
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, action), "what to do", .required = true, .choices = names,
     .usage = "ACTION"},
    {FL_MEMBER(struct members, name), "of the set, for every action but list", .usage = "NAME"},
    {FL_MEMBER(struct members, force), "save, import: replace a set of that name"},
    {FL_MEMBER(struct members, chain), "keep the chain in force with the set", .only = "save"},
    {FL_MEMBER(struct members, saturation), "the set's own level, as for --saturation", .max = 1e15,
     .usage = "--saturation N", .only = "save"},
    {FL_MEMBER(struct members, invalid), "its own markers, as for --invalid, with commas between",
     .usage = "--invalid LIST", .only = "save"},
    {0},
};

const struct fl_command fl_command_sets = {
    .name = "sets",
    .summary = "List, save, use, delete, export and import calibration sets",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .http_post = true,
    .http_actions = (const char *const[]){"list", "save", "use", NULL},
    .run = run,
};

/** reference: commands sets
 * A calibration set is a calibration saved under a name, such as one for each mode of the detector.
 * A name has up to 64 letters, digits, `.`, `_` and `-`, and starts with a letter or digit. Each
 * set is a [`.npz` file](formats.md) in the `sets` folder of `--state-dir`.
 *
 * | Action | Does |
 * |---|---|
 * | `list` | replies with `sets`, each with `name`, `shape`, `time`, `references` and `error` |
 * | `save` | stores the calibration in use |
 * | `use` | switches to a set between two frames, also to another shape. Unsaved changes to the set in use are dropped, but a calibration that was in no set is kept as the set `unused-N` |
 * | `delete` | removes a set; the calibration in use stays |
 * | `export` | replies with the set's file as a binary part |
 * | `import` | stores the file in the request's binary part, of up to 1 GiB, without using it |
 */
#include <errno.h>
#include <string.h>

#include "daemon/commands/context.h"

struct members {
    int action;
    const char *name;
    bool force;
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

static int list(struct set_action *task)
{
    json_t *sets = json_array();
    const int rc = fl_store_list(task->store, sets, task->error);
    json_object_set_new(task->draft->reply, "sets", sets);
    return rc;
}

static int save(struct set_action *task)
{
    struct fl_draft *draft = task->draft;
    if (fl_calibration_is_empty(&draft->calibration))
        return fl_fail(task->error, -ENOENT, "there is no calibration to save");
    /* Writing a set again as it is loses nothing. */
    if (!is_in_use(task) || draft->label.modified)
        FL_TRY(check_name_is_free(task));
    draft->label = task->label;
    draft->saves = true;
    return fl_store_write(task->store, task->label.name,
                          &(struct fl_set){draft->calibration, task->label}, task->error);
}

static void spare_working_copy(struct fl_request *request, const struct fl_draft *draft,
                               struct fl_error *failure)
{
    (void)draft;
    if (!failure)
        request->context->current->store.copy = FL_COPY_UNUSED;
}

static int use(struct set_action *task)
{
    struct fl_draft *draft = task->draft;
    struct fl_set stored;
    FL_TRY(fl_store_read(task->store, task->label.name, &stored, task->error));
    const bool is_in_no_set = !*draft->label.name && draft->label.modified &&
                              !fl_calibration_is_empty(&draft->calibration);
    if (is_in_no_set && task->store->copy == FL_COPY_IN_USE)
        draft->done = spare_working_copy;
    fl_calibration_release(&draft->calibration);
    draft->calibration = stored.calibration;
    draft->label = task->label;
    draft->keeps_settings = false;
    draft->saves = draft->is_as_saved = true;
    return 0;
}

static int erase(struct set_action *task)
{
    if (is_in_use(task))
        task->draft->label = (struct fl_set_label){.modified = true};
    return fl_store_delete(task->store, task->label.name, task->error);
}

static int export_set(struct set_action *task)
{
    void *bytes = NULL;
    size_t count = 0;
    const int rc = fl_store_read_bytes(task->store, task->label.name, &bytes, &count, task->error);
    if (rc == 0)
        fl_request_attach(task->request, bytes, count);
    return rc;
}

static int import_set(struct set_action *task)
{
    struct fl_request *request = task->request;
    const struct fl_file file = {.fd = -1, .bytes = request->part_bytes, .memory = request->part};
    FL_TRY(check_name_is_free(task));
    task->draft->label.modified |= is_in_use(task);

    struct fl_set set;
    FL_TRY(fl_set_read(&set, &file, task->error));
    set.label = task->label;
    const int rc = fl_store_write(task->store, task->label.name, &set, task->error);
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
    draft->keeps_settings = true;
    /* Whatever a file or the disk answers, it is no fault of the request or of the device. */
    return actions[members->action](&task) < 0 ? -ECANCELED : 0;
}

static void run(struct fl_request *request)
{
    fl_changes_queue(request->context->changes, request, edit);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, action), "what to do", .required = true, .choices = names,
     .usage = "ACTION"},
    {FL_MEMBER(struct members, name), "of the set, for every action but list", .usage = "NAME"},
    {FL_MEMBER(struct members, force), "save, import: replace a set of that name"},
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

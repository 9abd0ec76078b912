/* Named calibration sets. Even what only looks at them takes its turn among the changes, which
 * keeps the state directory to one worker at a time. */
#include <errno.h>
#include <string.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

struct errand {
    struct fl_request *request;
    struct fl_draft *draft;
    struct fl_store *store;
    struct fl_set_label label; /* of the set named */
    struct fl_error *error;
};

static bool is_in_use(const struct errand *errand)
{
    return strcmp(errand->draft->label.name, errand->label.name) == 0;
}

static int check_name_is_free(const struct errand *errand)
{
    bool force = false;
    FL_TRY(fl_member_flag(errand->request, "force", &force, errand->error));
    FL_TRY(fl_store_claim(errand->store, errand->error));
    if (force || !fl_store_has(errand->store, errand->label.name))
        return 0;
    return fl_fail(errand->error, -EEXIST, "the set '%s' exists; --force replaces it",
                   errand->label.name);
}

static int list(struct errand *errand)
{
    json_t *sets = json_array();
    const int rc = fl_store_list(errand->store, sets, errand->error);
    json_object_set_new(errand->draft->reply, "sets", sets);
    return rc;
}

static int save(struct errand *errand)
{
    struct fl_draft *draft = errand->draft;
    if (fl_calibration_is_empty(&draft->calibration))
        return fl_fail(errand->error, -ENOENT, "there is no calibration to save");
    /* Writing a set again as it is loses nothing. */
    if (!is_in_use(errand) || draft->label.modified)
        FL_TRY(check_name_is_free(errand));
    draft->label = errand->label;
    draft->keeps = true;
    return fl_store_write(errand->store, errand->label.name, &draft->calibration, &errand->label,
                          errand->error);
}

static void spare_working_copy(struct fl_control *control, const struct fl_draft *draft,
                               struct fl_error *failure)
{
    (void)draft;
    if (!failure)
        control->daemon->store.copy = FL_COPY_UNUSED;
}

static int use(struct errand *errand)
{
    struct fl_draft *draft = errand->draft;
    struct fl_set_label stored;
    const bool is_in_no_set = !*draft->label.name && draft->label.modified &&
                              !fl_calibration_is_empty(&draft->calibration);
    if (is_in_no_set && errand->store->copy == FL_COPY_IN_USE)
        draft->settle = spare_working_copy;
    fl_calibration_release(&draft->calibration);
    draft->label = errand->label;
    draft->only_looks = false;
    draft->keeps = draft->is_as_saved = true;
    return fl_store_read(errand->store, errand->label.name, &draft->calibration, &stored,
                         errand->error);
}

static int erase(struct errand *errand)
{
    if (is_in_use(errand))
        errand->draft->label = (struct fl_set_label){.modified = true};
    return fl_store_delete(errand->store, errand->label.name, errand->error);
}

static int export_set(struct errand *errand)
{
    void *bytes = NULL;
    size_t count = 0;
    const int rc =
        fl_store_read_bytes(errand->store, errand->label.name, &bytes, &count, errand->error);
    if (rc == 0)
        fl_request_attach(errand->request, bytes, count);
    return rc;
}

static int import_set(struct errand *errand)
{
    struct fl_request *request = errand->request;
    const struct fl_file file = {
        .fd = -1, .bytes = zmq_msg_size(&request->data), .memory = zmq_msg_data(&request->data)};
    FL_TRY(check_name_is_free(errand));
    errand->draft->label.modified |= is_in_use(errand);

    struct fl_calibration calibration = {0};
    struct fl_set_label stored;
    int rc = fl_set_read(&calibration, &stored, &file, errand->error);
    if (rc == 0)
        rc = fl_store_write(errand->store, errand->label.name, &calibration, &errand->label,
                            errand->error);
    fl_calibration_release(&calibration);
    return rc;
}

static const char *const names[] = {"list", "save", "use", "delete", "export", "import", NULL};
static int (*const actions[])(struct errand *) = {list, save, use, erase, export_set, import_set};

static int edit_sets(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const char *name = "";
    const int action = fl_member_choice(request, "action", names, error);
    int rc = action < 0 ? action : fl_member_text(request, "name", &name, error);
    if (rc == 0 && actions[action] != list)
        rc = fl_set_check_name(name, error);
    if (rc < 0)
        return rc;

    struct errand errand = {request, draft, &request->control->daemon->store, .error = error};
    snprintf(errand.label.name, sizeof errand.label.name, "%s", name);
    draft->only_looks = true;
    /* Whatever a file or the disk answers, it is no fault of the request or of the device. */
    return actions[action](&errand) < 0 ? -ECANCELED : 0;
}

void fl_command_sets(struct fl_request *request)
{
    fl_change_queue(request, edit_sets);
}

static json_t *age_json(int64_t time_s)
{
    return time_s == INT64_MAX ? json_null() : json_integer(FL_MAX(time(NULL) - time_s, 0));
}

json_t *fl_set_json(const struct fl_daemon *daemon)
{
    const struct fl_calibration *calibration = &daemon->settings->recipe.calibration;
    json_t *ages = json_object();
    int64_t oldest_s = INT64_MAX;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = calibration->references[slot];
        if (reference && slot < FL_REFERENCE_KINDS)
            json_object_set_new(ages, fl_reference_names[slot], age_json(reference->time_s));
        if (reference && reference->values)
            oldest_s = FL_MIN(oldest_s, reference->time_s);
    }
    return json_pack("{ss? sb so so}", "name", *daemon->label.name ? daemon->label.name : NULL,
                     "modified", daemon->label.modified, "age_s", age_json(oldest_s), "ages_s",
                     ages);
}

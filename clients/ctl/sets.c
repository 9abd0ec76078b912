/* Named calibration sets. Their files are read and written here, and travel as bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/calibration.h"
#include "proto/files/file.h"
#include "proto/files/write.h"

enum action {
    LIST,
    SAVE,
    USE,
    DELETE,
    EXPORT,
    IMPORT
};

enum {
    /* The daemon hangs up on a larger part. */
    MAX_IMPORT_BYTES = FL_MAX_SIDE * FL_MAX_SIDE * 4
};

static const char *const actions[] = {"list", "save", "use", "delete", "export", "import", NULL};

static enum fl_exit export_set(struct fl_call *call)
{
    const enum fl_exit status = fl_call_send(call);
    if (status != FL_EXIT_SUCCESS)
        return status;
    const size_t count = fl_control_part(call->control, 0).bytes;
    const void *bytes = fl_call_part(call, 0, count);
    return bytes && fl_bytes_write(call->arguments[2], bytes, count, &call->error) == 0
               ? FL_EXIT_SUCCESS
               : FL_EXIT_FAILURE;
}

static enum fl_exit import_set(struct fl_call *call)
{
    struct fl_file file;
    void *bytes = NULL;
    int rc = fl_file_open_path(&file, call->arguments[2], &call->error);
    if (rc == 0 && file.bytes > MAX_IMPORT_BYTES)
        rc = fl_fail(&call->error, -1,
                     "a set above 1 GiB cannot be sent; copy it into sets/ of the state directory");
    if (rc == 0)
        rc = fl_file_read_all(&file, &bytes, &call->error);
    fl_file_close(&file);

    const enum fl_exit status =
        rc < 0 ? FL_EXIT_FAILURE : fl_call_send_part(call, bytes, file.bytes);
    free(bytes);
    return status == FL_EXIT_FAILURE && (rc < 0 || call->reply)
               ? fl_fail_in(&call->error, status, call->arguments[2])
               : status;
}

static enum fl_exit run(struct fl_call *call)
{
    static const char *const needs[] = {"", " NAME", " NAME FILE"};
    if (call->argument_count == 0) {
        json_object_set_new(call->request, "action", json_string(actions[LIST]));
        return fl_call_send(call);
    }
    const int action = fl_choice_find(actions, call->arguments[0]);
    if (action < 0) /* one that needs nothing here */
        return fl_call_send(call);
    const int needed = (action != LIST) + (action >= EXPORT);
    if (call->argument_count != 1 + needed)
        return fl_fail(&call->error, FL_EXIT_USAGE, "expected sets %s%s", actions[action],
                       needs[needed]);
    return action == EXPORT   ? export_set(call)
           : action == IMPORT ? import_set(call)
                              : fl_call_send(call);
}

static void add_set(struct fl_text_table *table, const json_t *set, const json_t *in_use)
{
    const json_t *name = json_object_get(set, "name");
    fl_table_add(table, "%s", json_equal(name, in_use) ? "*" : "");
    fl_table_add_value(table, name);
    if (json_is_string(json_object_get(set, "error"))) {
        fl_table_add_words(table,
                           (const char *[]){"-", "-", fl_shown_member(set, "error").text, NULL});
        return;
    }

    const struct fl_shape shape = fl_shape_of(json_object_get(set, "shape"));
    if (shape.width)
        fl_table_add(table, "%d x %d", FL_SHAPE_ARGS(shape));
    else
        fl_table_add(table, "any");

    char words[200] = "-";
    const time_t saved = json_integer_value(json_object_get(set, "time"));
    struct tm local;
    if (localtime_r(&saved, &local))
        strftime(words, sizeof words, "%F %R", &local);
    fl_table_add(table, "%s", words);

    struct fl_text text = fl_text_over(words, sizeof words);
    const char *key;
    json_t *entry;
    json_object_foreach (json_object_get(set, "references"), key, entry)
        fl_text_add(&text, "%s%s", text.length ? ", " : "", key);
    const json_t *settings = json_object_get(set, "settings");
    const char *const others[] = {"saturation", "invalid", "chain"};
    for (size_t i = 0; i < FL_COUNT(others); i++) {
        const json_t *value = json_object_get(settings, others[i]);
        if (json_is_number(value) || json_is_string(value) || json_array_size(value))
            fl_text_add(&text, "%s%s", text.length ? ", " : "", others[i]);
    }
    if (json_is_false(json_object_get(set, "ready")))
        fl_text_add(&text, " (not ready)");
    fl_table_add(table, "%s", words);
}

static void print(const json_t *reply)
{
    static const char *const deeds[] = {"deleted", "exported", "imported"};
    for (size_t i = 0; i < FL_COUNT(deeds); i++) {
        if (json_object_get(reply, deeds[i])) {
            printf("%s the set %s\n", deeds[i], fl_shown_member(reply, deeds[i]).text);
            return;
        }
    }
    const json_t *sets = json_object_get(reply, "sets");
    if (!sets) {
        fl_change_print(reply);
        return;
    }
    if (json_array_size(sets) == 0) {
        puts("no set has been saved");
        return;
    }
    struct fl_text_table table = fl_table_begin("lllll");
    fl_table_add_words(&table,
                       (const char *[]){"", "set", "width x height", "saved", "holds", NULL});
    for (size_t i = 0; i < json_array_size(sets); i++)
        add_set(&table, json_array_get(sets, i),
                json_object_get(json_object_get(reply, "set"), "name"));
    fl_table_end(&table);
}

const struct fl_ctl_command fl_ctl_sets = {
    .name = "sets",
    .arguments = "[ACTION [NAME [FILE]]]",
    .details = "\n  sets list              shows them; * marks the one in use\n"
               "  sets save NAME         stores the calibration in use; --chain adds the chain\n"
               "  sets use NAME          switches to a set, between two frames\n"
               "  sets delete NAME       removes one; the calibration in use stays\n"
               "  sets export NAME FILE  writes one as a .npz file\n"
               "  sets import NAME FILE  stores such a file, without using it\n",
    .max_arguments = 3,
    .run = run,
    .print = print,
};

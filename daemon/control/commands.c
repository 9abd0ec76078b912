#include "daemon/control/commands.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "base/common.h"
#include "base/text.h"

static const struct {
    const char *name;
    void (*run)(struct fl_request *request);
    bool waits;
} commands[] = {
    {"status", fl_command_status},           {"timing", fl_command_timing},
    {"stages", fl_command_stages},           {"chain", fl_command_chain, true},
    {"load", fl_command_load, true},         {"unload", fl_command_unload, true},
    {"drain", fl_command_drain, true},       {"calibrate", fl_command_calibrate, true},
    {"cancel", fl_command_cancel},           {"sets", fl_command_sets, true},
    {"snapshot", fl_command_snapshot, true}, {"set", fl_command_set, true},
    {"cue", fl_command_cue, true},           {"page", fl_command_page},
    {"record", fl_command_record, true},     {"trace", fl_command_trace},
    {"reload", fl_command_reload, true},
};

void fl_command_run(struct fl_request *request, bool may_wait)
{
    const char *names[FL_COUNT(commands) + 1] = {0};
    for (size_t i = 0; i < FL_COUNT(commands); i++)
        names[i] = commands[i].name;

    struct fl_error error;
    const int index = fl_member_choice(request, "command", names, &error);
    if (index < 0)
        fl_request_fail(request, index, "%s", error.text);
    else if (commands[index].waits && !may_wait)
        fl_request_fail(request, -EBUSY, "too many requests are waiting; try again");
    else
        commands[index].run(request);
}

json_t *fl_json_object(const struct fl_json_member *members, size_t count)
{
    json_t *object = json_object();
    bool whole = true;
    for (size_t i = 0; i < count; i++)
        whole &= json_object_set_new(object, members[i].key, members[i].value) == 0;
    if (whole)
        return object;
    json_decref(object);
    return NULL;
}

json_t *fl_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static const json_t *member(const struct fl_request *request, const char *key)
{
    const json_t *value = json_object_get(request->json, key);
    return json_is_null(value) ? NULL : value;
}

static int unexpected(const char *key, const json_t *value, const char *expected,
                      struct fl_error *error)
{
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : NULL;
    fl_error_set(error, "\"%s\" is %.60s, expected %s", key, text ? text : "missing", expected);
    free(text);
    return -EINVAL;
}

int fl_member_flag(const struct fl_request *request, const char *key, bool *value,
                   struct fl_error *error)
{
    const json_t *json = member(request, key);
    if (json && !json_is_boolean(json))
        return unexpected(key, json, "true or false", error);
    if (json)
        *value = json_is_true(json);
    return 0;
}

int fl_member_number(const struct fl_request *request, const char *key, double min, double max,
                     double *value, struct fl_error *error)
{
    const json_t *json = member(request, key);
    if (!json)
        return 0;
    *value = json_number_value(json);
    if (json_is_number(json) && *value >= min && *value <= max)
        return 0;
    char expected[80];
    snprintf(expected, sizeof expected, "a number from %.15g to %.15g", min, max);
    return unexpected(key, json, expected, error);
}

int fl_member_text(const struct fl_request *request, const char *key, const char **value,
                   struct fl_error *error)
{
    const json_t *json = member(request, key);
    if (json && !json_is_string(json))
        return unexpected(key, json, "a string", error);
    if (json)
        *value = json_string_value(json);
    return 0;
}

int fl_member_choice(const struct fl_request *request, const char *key, const char *const *choices,
                     struct fl_error *error)
{
    const json_t *json = member(request, key);
    const int index = json_is_string(json) ? fl_choice_find(choices, json_string_value(json)) : -1;
    if (index >= 0)
        return index;
    char words[300];
    struct fl_text expected = fl_text_over(words, sizeof words);
    fl_text_add_choices(&expected, choices);
    return unexpected(key, json, words, error);
}

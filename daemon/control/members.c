#include "daemon/control/members.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"

#define LONGEST_TIMEOUT_MS 86400000

static const json_t *member(const struct fl_request *request, const char *key)
{
    const json_t *value = json_object_get(request->json, key);
    return json_is_null(value) ? NULL : value;
}

bool fl_member_is_given(const struct fl_request *request, const char *key)
{
    return member(request, key) != NULL;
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

int fl_member_count(const struct fl_request *request, const char *key, int64_t max, int64_t *value,
                    struct fl_error *error)
{
    double number = (double)*value;
    FL_TRY(fl_member_number(request, key, 1, (double)max, &number, error));
    if (number != floor(number))
        return fl_fail(error, -EINVAL, "\"%s\" is %g, expected a whole number", key, number);
    *value = (int64_t)number;
    return 0;
}

int fl_member_timeout(const struct fl_request *request, double min_ms, int64_t *timeout_ns,
                      struct fl_error *error)
{
    double ms = (double)*timeout_ns / FL_NS_PER_MS;
    FL_TRY(fl_member_number(request, "timeout_ms", min_ms, LONGEST_TIMEOUT_MS, &ms, error));
    *timeout_ns = (int64_t)(ms * FL_NS_PER_MS);
    return 0;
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

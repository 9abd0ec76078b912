#include "daemon/control/command.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/json.h"

static const struct {
    const char *name, *expected, *placeholder;
} types[] = {
    [FL_MEMBER_BOOLEAN] = {"boolean", "true or false", ""},
    [FL_MEMBER_INTEGER] = {"integer", "a number", " N"},
    [FL_MEMBER_NUMBER] = {"number", "a number", " NUMBER"},
    [FL_MEMBER_TEXT] = {"text", "a string", " TEXT"},
    [FL_MEMBER_CHOICE] = {"choice", "", ""},
    [FL_MEMBER_LIST] = {"list", "a list of ", " WORD"},
};

static bool has_range(const struct fl_member *member)
{
    return member->min < member->max;
}

static int refuse(const struct fl_member *member, const json_t *value, struct fl_error *error)
{
    char words[400];
    struct fl_text expected = fl_text_over(words, sizeof words);
    const bool has_fraction =
        member->type == FL_MEMBER_INTEGER && fmod(json_number_value(value), 1) != 0;
    fl_text_add(&expected, "%s", has_fraction ? "a whole number" : types[member->type].expected);
    if (member->type == FL_MEMBER_LIST)
        fl_text_add(&expected, "%s", member->help);
    if (member->choices)
        fl_text_add_choices(&expected, member->choices);
    if (has_range(member))
        fl_text_add(&expected, " from %.15g to %.15g", member->min, member->max);

    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : NULL;
    fl_error_set(error, "\"%s\" is %.60s, expected %s", member->name, text ? text : "missing",
                 words);
    free(text);
    return -EINVAL;
}

/* `value` may be NULL. Returns whether it is what the member takes. */
static bool store(const struct fl_member *member, const json_t *value, void *field)
{
    const double number = value ? json_number_value(value) : member->initial;
    const bool fits = json_is_number(value) &&
                      (!has_range(member) || (number >= member->min && number <= member->max));
    const char *text = json_string_value(value);

    switch (member->type) {
    case FL_MEMBER_BOOLEAN:
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value);
    case FL_MEMBER_INTEGER:
        if (number != floor(number) || fabs(number) > 0x1p53)
            return false;
        *(int64_t *)field = (int64_t)number;
        return fits;
    case FL_MEMBER_NUMBER:
        *(double *)field = number;
        return fits;
    case FL_MEMBER_TEXT:
        *(const char **)field = text;
        return text != NULL;
    case FL_MEMBER_CHOICE:
        *(int *)field = text ? fl_choice_find(member->choices, text) : -1;
        return *(int *)field >= 0;
    case FL_MEMBER_LIST:
        *(const json_t **)field = value;
        return json_is_array(value);
    }
    return false;
}

static int parse(const struct fl_member *member, const json_t *request, void *members,
                 struct fl_error *error)
{
    const json_t *given = json_object_get(request, member->name);
    const json_t *value = json_is_null(given) ? NULL : given;
    const bool valid = store(member, value, (char *)members + member->offset);
    return valid || (!value && !member->required) ? 0 : refuse(member, value, error);
}

int fl_command_parse(const struct fl_command *command, const json_t *request, void *members,
                     struct fl_error *error)
{
    for (const struct fl_member *member = command->members; member && member->name; member++)
        FL_TRY(parse(member, request, members, error));
    return 0;
}

const struct fl_command *fl_command_find(const struct fl_command *const *commands,
                                         const json_t *request, bool by_http_post,
                                         struct fl_error *error)
{
    const struct fl_command *offered[FL_MAX_COMMANDS] = {0};
    const char *names[FL_MAX_COMMANDS + 1] = {0};
    for (int count = 0; *commands; commands++) {
        if (!by_http_post || (*commands)->http_post) {
            offered[count] = *commands;
            names[count++] = (*commands)->name;
        }
    }
    const struct fl_member name = {"command", FL_MEMBER_CHOICE, .required = true, .choices = names};
    int index;
    const struct fl_command *command =
        parse(&name, request, &index, error) == 0 ? offered[index] : NULL;
    if (!command || !by_http_post || !command->http_actions)
        return command;

    const struct fl_member action = {"action", FL_MEMBER_CHOICE, .required = true,
                                     .choices = command->http_actions};
    return parse(&action, request, &index, error) == 0 ? command : NULL;
}

static json_t *usage_json(const struct fl_member *member)
{
    if (member->usage)
        return json_string(member->usage);
    char words[200];
    struct fl_text usage = fl_text_over(words, sizeof words);
    fl_text_add(&usage, "--%s%s", member->name, types[member->type].placeholder);
    for (char *at = words; (at = strchr(at, '_'));)
        *at = '-';
    for (int i = 0; member->choices && member->choices[i]; i++)
        fl_text_add(&usage, "%s%s", i ? "|" : " ", member->choices[i]);
    return json_string(words);
}

static json_t *number_json(double value)
{
    return value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *member_json(const struct fl_member *member)
{
    assert(member->help && (member->type == FL_MEMBER_CHOICE) == (member->choices != NULL));
    return json_pack("{ss ss ss sb so* so* so* so* so ss*}", "name", member->name, "type",
                     types[member->type].name, "help", member->help, "required", member->required,
                     "default", member->initial ? number_json(member->initial) : NULL, "min",
                     has_range(member) ? number_json(member->min) : NULL, "max",
                     has_range(member) ? number_json(member->max) : NULL, "choices",
                     member->choices ? fl_json_words(member->choices) : NULL, "usage",
                     usage_json(member), "only", member->only);
}

/* The build runs this, so a mistake in a descriptor stops it. */
json_t *fl_command_describe(const struct fl_command *command)
{
    assert(command->summary && command->run);
    assert(!command->members || command->members_size);
    assert(!command->http_get || !command->waits);
    json_t *members = json_array();
    for (const struct fl_member *member = command->members; member && member->name; member++)
        json_array_append_new(members, member_json(member));
    return json_pack("{ss ss sb sb sb so}", "name", command->name, "summary", command->summary,
                     "waits", command->waits, "http_get", command->http_get != NULL, "http_post",
                     command->http_post, "members", members);
}

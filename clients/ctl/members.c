#include "clients/ctl/members.h"

#include <math.h>
#include <string.h>

#include "clients/ctl/description.h"

enum {
    MAX_CHOICES = 32
};

static bool has_type(const json_t *member, const char *type)
{
    return strcmp(fl_described(member, "type"), type) == 0;
}

/* People give times in seconds. */
static double scale_of(const json_t *member)
{
    const char *unit = strrchr(fl_described(member, "name"), '_');
    return unit && strcmp(unit, "_ms") == 0 ? 1000 : 1;
}

const json_t *fl_members_find(const json_t *members, const char *name)
{
    for (size_t i = 0; i < json_array_size(members); i++)
        if (strcmp(fl_described(json_array_get(members, i), "name"), name) == 0)
            return json_array_get(members, i);
    return NULL;
}

bool fl_member_is_flag(const json_t *member)
{
    return *fl_described(member, "usage") == '-';
}

bool fl_member_is_argument(const json_t *member)
{
    return *fl_described(member, "usage") && !fl_member_is_flag(member);
}

bool fl_member_is_list(const json_t *member)
{
    return has_type(member, "list");
}

void fl_member_show_argument(const json_t *member, struct fl_text *text)
{
    const json_t *choices = json_object_get(member, "choices");
    if (!choices)
        fl_text_add(text, "%s", fl_described(member, "usage"));
    for (size_t i = 0; i < json_array_size(choices); i++)
        fl_text_add(text, "%s%s", i ? "|" : "", json_string_value(json_array_get(choices, i)));
}

struct fl_flag fl_member_as_flag(const json_t *member, struct fl_member_flag *texts)
{
    snprintf(texts->name, sizeof texts->name, "%s", fl_described(member, "usage") + strlen("--"));
    char *value = strchr(texts->name, ' ');
    if (value)
        *value++ = '\0';

    struct fl_text help = fl_text_over(texts->help, sizeof texts->help);
    for (const char *only = fl_described(member, "only"); only && *only; only++)
        fl_text_add(&help, "%s%c%s", *only == ' ' ? "," : "", *only, only[1] ? "" : ": ");
    fl_text_add(&help, "%s", fl_described(member, "help"));

    const json_t *initial = json_object_get(member, "default");
    snprintf(texts->initial, sizeof texts->initial, "%.15g",
             json_number_value(initial) / scale_of(member));
    return (struct fl_flag){texts->name, value, texts->help,
                            .initial = initial ? texts->initial : NULL};
}

/* Each of these returns the value that `text` spells, or NULL and what was expected. */

static json_t *read_number(const json_t *member, const char *text, struct fl_text *expected)
{
    const json_t *min = json_object_get(member, "min"), *max = json_object_get(member, "max");
    const double scale = scale_of(member);
    const bool whole = has_type(member, "integer");
    fl_text_add(expected, "%s", scale > 1 ? "seconds" : whole ? "a whole number" : "a number");
    if (min)
        fl_text_add(expected, " from %.15g to %.15g", json_number_value(min) / scale,
                    json_number_value(max) / scale);

    double value;
    if (!fl_parse_number(text, &value))
        return NULL;
    value = scale > 1 ? round(value * scale) : value;
    const bool is_integer = value == floor(value) && fabs(value) <= 0x1p53;
    if ((whole && !is_integer) ||
        (min && (value < json_number_value(min) || value > json_number_value(max))))
        return NULL;
    return is_integer ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *read_choice(const json_t *member, const char *text, struct fl_text *expected)
{
    const char *choices[MAX_CHOICES + 1] = {0};
    for (size_t i = 0; i < MAX_CHOICES; i++)
        choices[i] = json_string_value(json_array_get(json_object_get(member, "choices"), i));
    fl_text_add_choices(expected, choices);
    return fl_choice_find(choices, text) < 0 ? NULL : json_string(text);
}

static json_t *read_value(const json_t *member, const char *text, struct fl_text *expected)
{
    if (has_type(member, "integer") || has_type(member, "number"))
        return read_number(member, text, expected);
    if (has_type(member, "choice"))
        return read_choice(member, text, expected);
    if (has_type(member, "boolean")) {
        fl_text_add(expected, "on or off");
        const int index = fl_choice_find((const char *[]){"off", "on", "true", NULL}, text);
        return index < 0 ? NULL : json_boolean(index);
    }
    fl_text_add(expected, "UTF-8");
    return json_string(text);
}

/* `flag` is NULL for an argument. */
static enum fl_exit put(struct fl_call *call, const json_t *member, const char *flag,
                        const char *text)
{
    const char *name = fl_described(member, "name");
    char words[300];
    struct fl_text expected = fl_text_over(words, sizeof words);
    json_t *value = read_value(member, text, &expected);
    if (!value)
        return fl_fail(&call->error, FL_EXIT_USAGE, "%s%s is '%.200s', expected %s",
                       flag ? "--" : "the ", flag ? flag : name, text, words);

    if (!fl_member_is_list(member))
        json_object_set_new(call->request, name, value);
    else if (!json_object_get(call->request, name))
        json_object_set_new(call->request, name, json_pack("[o]", value));
    else
        json_array_append_new(json_object_get(call->request, name), value);
    return FL_EXIT_SUCCESS;
}

static bool has_word(const char *words, const char *word)
{
    const size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static enum fl_exit read_flag(struct fl_call *call, const json_t *member)
{
    struct fl_member_flag texts;
    const char *name = fl_member_as_flag(member, &texts).name, *only = fl_described(member, "only");
    for (int i = 0; i < call->flag_count; i++) {
        if (strcmp(call->flags[i].name, name) != 0)
            continue;
        if (only && call->argument_count && !has_word(only, call->arguments[0]))
            return fl_call_refuse_flag(call, name);
        if (put(call, member, name, call->flags[i].value))
            return FL_EXIT_USAGE;
    }
    return FL_EXIT_SUCCESS;
}

enum fl_exit fl_members_read(struct fl_call *call)
{
    const json_t *members = call->command->members, *member;
    call->request = json_object();
    size_t i;
    int next = 0;
    json_array_foreach (members, i, member) {
        const int end = fl_member_is_list(member) ? call->argument_count : next + 1;
        while (fl_member_is_argument(member) && next < end && next < call->argument_count)
            if (put(call, member, NULL, call->arguments[next++]))
                return FL_EXIT_USAGE;
    }
    json_array_foreach (members, i, member)
        if (fl_member_is_flag(member) && read_flag(call, member))
            return FL_EXIT_USAGE;
    return FL_EXIT_SUCCESS;
}

#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "clients/ctl/calibration.h"
#include "clients/ctl/call.h"
#include "clients/ctl/description.h"
#include "clients/ctl/record.h"

#define SHOWN(object, key) (fl_shown_member(object, key).text)

static void add_member(struct fl_text_table *table, const char *label, const json_t *object,
                       const char *key)
{
    fl_table_add(table, "%s", label);
    fl_table_add_value(table, json_object_get(object, key));
}

static double mebibytes(const json_t *memory, const char *key)
{
    return json_number_value(json_object_get(memory, key)) / (1 << 20);
}

static void print_settings(const json_t *reply)
{
    const double uptime_s = json_number_value(json_object_get(reply, "uptime_s"));
    struct fl_text_table table = fl_table_begin("ll");

    fl_table_add(&table, "fluorod");
    fl_table_add(&table, "%s, up %s", SHOWN(reply, "version"), fl_shown_duration(uptime_s).text);
    fl_table_add(&table, "backend");
    fl_table_add(&table, "%s (%s)", SHOWN(reply, "backend"), SHOWN(reply, "device"));
    fl_table_add(&table, "schedule");
    fl_table_add(&table, "%s, %s slots, %s on overload", SHOWN(reply, "mode"),
                 SHOWN(reply, "slots"), SHOWN(reply, "overload"));
    add_member(&table, "chain", reply, "chain");
    add_member(&table, "generation", reply, "generation");
    if (json_is_string(json_object_get(reply, "last_mode")))
        add_member(&table, "last mode", reply, "last_mode");
    fl_calibration_show(&table, reply);
    fl_table_end(&table);
}

static bool is(const json_t *figure, const char *key, const char *value)
{
    const char *text = fl_described(figure, key);
    return text && strcmp(text, value) == 0;
}

/* Every figure that has a label, and is in no list. KEY_by has the causes of a count. */
static void print_counts(const json_t *reply)
{
    putchar('\n');
    struct fl_text_table table = fl_table_begin("lrl");
    size_t i;
    json_t *figure;
    json_array_foreach (fl_description("figures"), i, figure) {
        const char *group = fl_described(figure, "group"), *key = fl_described(figure, "key");
        const char *label = fl_described(figure, "label");
        if (!label || !is(figure, "kind", "plain") || is(figure, "label", "column") ||
            is(figure, "label", "rare column"))
            continue;
        const json_t *object = group ? json_object_get(reply, group) : reply;
        if (!json_is_object(object))
            continue; /* a part that this daemon lacks */
        char causes[100];
        snprintf(causes, sizeof causes, "%s_by", key);
        add_member(&table, label, object, key);
        fl_table_add(&table, "%s", fl_shown_counts(json_object_get(reply, causes)).text);
    }
    fl_table_end(&table);
}

static bool has_only_zeros(const json_t *endpoint, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_number_value(json_object_get(endpoint, *keys)) != 0)
            return false;
    return true;
}

/* A row for each endpoint of the list, and a column for each of its figures that has this label. */
static void print_endpoints(const json_t *reply, const json_t *list, bool rare)
{
    const char *group = fl_described(list, "key");
    const json_t *endpoints = json_object_get(reply, group);
    const char *headings[FL_MAX_COLUMNS + 1] = {fl_described(list, "label")};
    char align[FL_MAX_COLUMNS + 1] = "l";
    int columns = 1;
    size_t i;
    json_t *figure, *endpoint;
    json_array_foreach (fl_description("figures"), i, figure) {
        if (!is(figure, "group", group) || !is(figure, "label", rare ? "rare column" : "column") ||
            columns == FL_MAX_COLUMNS)
            continue;
        const char *key = headings[columns] = fl_described(figure, "key");
        align[columns++] =
            json_is_number(json_object_get(json_array_get(endpoints, 0), key)) ? 'r' : 'l';
    }

    struct fl_text_table table = fl_table_begin(align);
    json_array_foreach (endpoints, i, endpoint) {
        if (rare && has_only_zeros(endpoint, headings + 1))
            continue;
        if (json_array_size(table.cells) == 0) {
            putchar('\n');
            fl_table_add_words(&table, headings);
        }
        fl_table_add_value(&table, json_object_get(endpoint, "endpoint"));
        for (const char *const *key = headings + 1; *key; key++)
            fl_table_add_value(&table, json_object_get(endpoint, *key));
    }
    fl_table_end(&table);
}

static void add_conditions(struct fl_text_table *table, const json_t *reply)
{
    size_t i;
    json_t *figure;
    json_array_foreach (fl_description("figures"), i, figure) {
        const char *key = fl_described(figure, "key"), *label = fl_described(figure, "label");
        if (is(figure, "kind", "condition") && json_is_string(json_object_get(reply, key)))
            add_member(table, label ? label : key, reply, key);
    }
}

static void print_rest(const json_t *reply)
{
    const json_t *ring = json_object_get(reply, "ring"), *memory = json_object_get(reply, "memory");
    const json_t *series = json_object_get(reply, "last_series");

    putchar('\n');
    struct fl_text_table table = fl_table_begin("ll");
    if (json_is_object(ring)) {
        fl_table_add(&table, "ring");
        fl_table_add(&table, "%s: %s producers, %s readers, %s cells held", SHOWN(ring, "path"),
                     SHOWN(ring, "producers"), SHOWN(ring, "readers"), SHOWN(ring, "cells_held"));
    }
    const json_t *regulation = json_object_get(reply, "regulation");
    if (json_is_object(regulation)) {
        fl_table_add(&table, "regulation");
        fl_table_add(&table, "%s: %s readers, %s messages, the last %s with request %s",
                     SHOWN(regulation, "endpoint"), SHOWN(regulation, "readers"),
                     SHOWN(regulation, "messages"), SHOWN(regulation, "state"),
                     SHOWN(regulation, "request"));
    }
    fl_recordings_show(&table, reply);
    fl_table_add(&table, "memory");
    fl_table_add(&table, "%.1f MiB host (budget %.1f), %.1f MiB device, %.1f MiB resident",
                 mebibytes(memory, "host_bytes"), mebibytes(memory, "budget_bytes"),
                 mebibytes(memory, "device_bytes"), mebibytes(memory, "resident_bytes"));
    if (json_is_object(series)) {
        fl_table_add(&table, "last series");
        fl_table_add(&table,
                     "%s (number %s): %s sent, %s received, %s dropped, %s rejected, %s missing",
                     SHOWN(series, "series"), SHOWN(series, "number"), SHOWN(series, "frames"),
                     SHOWN(series, "received"), SHOWN(series, "dropped"), SHOWN(series, "rejected"),
                     SHOWN(series, "missing"));
    }
    add_member(&table, "last error", reply, "last_error");
    add_conditions(&table, reply);
    fl_table_end(&table);
}

static void print(const json_t *reply)
{
    print_settings(reply);
    print_counts(reply);
    size_t i;
    json_t *figure;
    json_array_foreach (fl_description("figures"), i, figure) {
        if (is(figure, "kind", "list") && fl_described(figure, "label")) {
            print_endpoints(reply, figure, false);
            print_endpoints(reply, figure, true);
        }
    }
    print_rest(reply);
}

const struct fl_ctl_command fl_ctl_status = {
    .name = "status",
    .print = print,
};

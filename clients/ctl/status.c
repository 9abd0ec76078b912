#include <stdio.h>

#include "base/common.h"
#include "clients/ctl/calibration.h"
#include "clients/ctl/command.h"
#include "clients/ctl/record.h"

#define SHOWN(object, key) (fl_shown_member(object, key).text)

static void add_member(struct fl_table *table, const char *label, const json_t *object,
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
    struct fl_table table = fl_table_begin("ll");

    fl_table_add(&table, "fluorod");
    fl_table_add(&table, "%s, up %s", SHOWN(reply, "version"), fl_shown_duration(uptime_s).text);
    fl_table_add(&table, "backend");
    fl_table_add(&table, "%s (%s)", SHOWN(reply, "backend"), SHOWN(reply, "device"));
    fl_table_add(&table, "mode");
    fl_table_add(&table, "%s, %s slots, %s on overload", SHOWN(reply, "mode"),
                 SHOWN(reply, "slots"), SHOWN(reply, "overload"));
    add_member(&table, "chain", reply, "chain");
    add_member(&table, "generation", reply, "generation");
    fl_calibration_show(&table, reply);
    fl_table_end(&table);
}

static void print_counts(const json_t *reply)
{
    static const struct {
        const char *label, *group, *key, *causes;
    } rows[] = {
        {"frames received", "frames", "received"},
        {"  processed", "frames", "processed"},
        {"    uncalibrated", "frames", "uncalibrated"},
        {"  dropped", "frames", "dropped", "dropped_by"},
        {"  rejected", "frames", "rejected", "rejected_by"},
        {"  in flight", "frames", "in_flight"},
        {"frames missing", "frames", "missing"},
        {"frames late", "frames", "late"},
        {"frames repeated", "frames", "repeated"},
        {"deadlines missed", "frames", "deadline_missed"},
        {"pixels clipped", "pixels", "clipped"},
        {"pixels not finite", "pixels", "non_finite"},
    };

    putchar('\n');
    struct fl_table table = fl_table_begin("lrl");
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        add_member(&table, rows[i].label, json_object_get(reply, rows[i].group), rows[i].key);
        json_t *causes = rows[i].causes ? json_object_get(reply, rows[i].causes) : NULL;
        fl_table_add(&table, "%s", fl_shown_counts(causes).text);
    }
    fl_table_end(&table);
}

/* The first heading stands over the endpoints, and the others are keys as well. */
static void print_endpoints(const json_t *endpoints, const char *align, const char *const *headings)
{
    if (json_array_size(endpoints) == 0)
        return;

    putchar('\n');
    struct fl_table table = fl_table_begin(align);
    fl_table_add_words(&table, headings);
    size_t i;
    json_t *endpoint;
    json_array_foreach (endpoints, i, endpoint) {
        fl_table_add_value(&table, json_object_get(endpoint, "endpoint"));
        for (const char *const *key = headings + 1; *key; key++)
            fl_table_add_value(&table, json_object_get(endpoint, *key));
    }
    fl_table_end(&table);
}

/* Of the inputs whose senders have any. */
static void print_series(const json_t *inputs)
{
    json_t *shown = json_array(), *input;
    size_t i;
    json_array_foreach (inputs, i, input)
        if (json_integer_value(json_object_get(input, "series_started")) ||
            json_integer_value(json_object_get(input, "series_joined")))
            json_array_append(shown, input);
    print_endpoints(shown, "lrrrrrr",
                    (const char *[]){"input", "series_started", "series_joined", "series_aborted",
                                     "stragglers", "incomplete", "masked", NULL});
    json_decref(shown);
}

static void print_rest(const json_t *reply)
{
    const json_t *ring = json_object_get(reply, "ring"), *memory = json_object_get(reply, "memory");
    const json_t *series = json_object_get(reply, "last_series");

    putchar('\n');
    struct fl_table table = fl_table_begin("ll");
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
    if (json_is_string(json_object_get(reply, "stuck")))
        add_member(&table, "STUCK", reply, "stuck");
    if (json_is_string(json_object_get(reply, "held")))
        add_member(&table, "picture held", reply, "held");
    if (json_is_string(json_object_get(reply, "undersampled")))
        add_member(&table, "WARNING", reply, "undersampled");
    fl_table_end(&table);
}

static void print(const json_t *reply)
{
    print_settings(reply);
    print_counts(reply);
    print_endpoints(json_object_get(reply, "inputs"), "lrrrl",
                    (const char *[]){"input", "peers", "received", "disconnects", "format", NULL});
    print_series(json_object_get(reply, "inputs"));
    print_endpoints(json_object_get(reply, "outputs"), "llrrr",
                    (const char *[]){"output", "lossless", "readers", "sent", "skipped", NULL});
    print_endpoints(json_object_get(reply, "access"), "lrrr",
                    (const char *[]){"guarded", "keys", "networks", "refused", NULL});
    print_rest(reply);
}

const struct fl_command fl_command_status = {
    .name = "status",
    .arguments = "",
    .summary = "Show the settings, and account for every frame",
    .run = fl_call_query,
    .print = print,
};

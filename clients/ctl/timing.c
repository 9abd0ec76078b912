#include "clients/ctl/timing.h"

#include <stdio.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/call.h"

const char *const fl_timing_parts[] = {"upload", "compute", "download", "waiting", "latency"};

bool fl_timing_is_stalled(const json_t *timing)
{
    const double rate = json_number_value(json_object_get(timing, "frames_per_s"));
    return json_number_value(json_object_get(timing, "age_s")) > FL_MAX(1, rate > 0 ? 3 / rate : 0);
}

const json_t *fl_timing_part(const json_t *timing, int part)
{
    char key[32];
    snprintf(key, sizeof key, "%s_us", fl_timing_parts[part]);
    return json_object_get(timing, key);
}

struct fl_shown fl_shown_busy(const json_t *bottleneck)
{
    static const char *const parts[] = {"socket", "link", "kernels", "output"};
    struct fl_shown shown;
    struct fl_text text = fl_text_over(shown.text, sizeof shown.text);
    for (size_t i = 0; i < FL_COUNT(parts); i++) {
        const json_t *share = json_object_get(json_object_get(bottleneck, "busy"), parts[i]);
        if (json_is_number(share))
            fl_text_add(&text, "%s%s %.0f %%", text.length ? ", " : "", parts[i],
                        100 * json_number_value(share));
    }
    return shown;
}

static void add_figure(struct fl_text_table *table, const json_t *value, int decimals,
                       const char *unit)
{
    if (json_is_number(value))
        fl_table_add(table, "%.*f%s", decimals, json_number_value(value), unit);
    else
        fl_table_add(table, "-");
}

static void print_times(const json_t *reply)
{
    static const char *const headings[] = {"microseconds", "p50", "p99", "max", NULL};

    struct fl_text_table table = fl_table_begin("lrrr");
    fl_table_add_words(&table, headings);
    for (int part = 0; part < FL_TIMING_PARTS; part++) {
        fl_table_add(&table, "%s", fl_timing_parts[part]);
        for (const char *const *figure = headings + 1; *figure; figure++)
            add_figure(&table, json_object_get(fl_timing_part(reply, part), *figure), 1, "");
    }
    fl_table_end(&table);
}

static void print_passes(const json_t *passes)
{
    static const char *const figures[] = {"p50", "p99", "max", NULL};
    if (json_array_size(passes) == 0) {
        puts("\nPasses are timed from the next frame on.");
        return;
    }

    putchar('\n');
    struct fl_text_table table = fl_table_begin("lrrrl");
    fl_table_add(&table, "by pass");
    fl_table_add_words(&table, figures);
    fl_table_add(&table, "stages");
    size_t i;
    json_t *pass;
    json_array_foreach (passes, i, pass) {
        fl_table_add_value(&table, json_object_get(pass, "kernel"));
        for (const char *const *figure = figures; *figure; figure++)
            add_figure(&table, json_object_get(json_object_get(pass, "compute_us"), *figure), 1,
                       "");

        const json_t *stages = json_object_get(pass, "stages");
        char names[500];
        struct fl_text text = fl_text_over(names, sizeof names);
        for (size_t j = 0; j < json_array_size(stages); j++)
            fl_text_add(&text, "%s%s", j ? " | " : "", fl_shown(json_array_get(stages, j)).text);
        fl_table_add(&table, "%s", text.length ? names : "(conversion)");
    }
    fl_table_end(&table);
}

static void add_age(struct fl_text_table *table, const json_t *reply)
{
    const json_t *age = json_object_get(reply, "age_s");
    if (!json_is_number(age))
        return;
    const bool stalled = fl_timing_is_stalled(reply);
    fl_table_add(table, "last frame");
    add_figure(table, age, 2, stalled ? " s ago: STALLED, these figures are not live" : " s ago");
}

static void print(const json_t *reply)
{
    static const struct {
        const char *label, *key;
        int decimals;
        const char *unit;
    } rows[] = {
        {"frames", "frames", 0, ""},
        {"window", "window_s", 2, " s"},
        {"rate", "frames_per_s", 1, " frames/s"},
        {"upload", "upload_gb_per_s", 3, " GB/s"},
        {"download", "download_gb_per_s", 3, " GB/s"},
        {"overlap", "overlap", 2, ""},
    };

    print_times(reply);
    if (json_is_array(json_object_get(reply, "passes")))
        print_passes(json_object_get(reply, "passes"));
    putchar('\n');
    struct fl_text_table table = fl_table_begin("ll");
    add_age(&table, reply);
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        fl_table_add(&table, "%s", rows[i].label);
        add_figure(&table, json_object_get(reply, rows[i].key), rows[i].decimals, rows[i].unit);
    }
    fl_table_add(&table, "schedule");
    fl_table_add(&table, "%s", fl_shown_counts(json_object_get(reply, "modes")).text);
    if (json_is_string(json_object_get(reply, "note"))) {
        fl_table_add(&table, "note");
        fl_table_add_value(&table, json_object_get(reply, "note"));
    }
    const json_t *bottleneck = json_object_get(reply, "bottleneck");
    if (json_is_object(bottleneck))
        fl_table_add_words(&table, (const char *[]){"busy", fl_shown_busy(bottleneck).text, NULL});
    fl_table_end(&table);
    if (json_is_object(bottleneck))
        printf("\n%s\n%s\n", fl_shown_member(bottleneck, "sentence").text,
               fl_shown_member(bottleneck, "advice").text);
}

const struct fl_ctl_command fl_ctl_timing = {
    .name = "timing",
    .print = print,
};

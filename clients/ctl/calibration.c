#include "clients/ctl/calibration.h"

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/call.h"

static void show_count(struct fl_text *text, const json_t *count, const char *noun)
{
    fl_text_add(text, "%s %s%s", fl_shown(count).text, noun,
                json_number_value(count) == 1 ? "" : "s");
}

static void add_age(struct fl_text *text, const json_t *age)
{
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{86400, "days"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    const double seconds = json_number_value(age);
    size_t i = 0;
    while (i + 1 < FL_COUNT(units) && seconds < 2 * units[i].seconds)
        i++;
    if (json_is_number(age))
        fl_text_add(text, ", %.0f %s old", seconds / units[i].seconds, units[i].name);
}

static void show_reference(struct fl_text_table *table, const char *name, const json_t *reference,
                           const json_t *age)
{
    const json_t *frames = json_object_get(reference, "frames");
    const json_t *pixels = json_object_get(reference, "pixels");
    const json_t *rectangles = json_object_get(reference, "rectangles");
    char words[200];
    struct fl_text text = fl_text_over(words, sizeof words);

    if (!json_is_object(reference)) {
        fl_text_add(&text, "none");
    } else if (json_is_number(pixels)) {
        show_count(&text, pixels, "pixel");
    } else if (json_is_number(rectangles)) {
        fl_text_add(&text, "a list of ");
        show_count(&text, rectangles, "rectangle");
    } else {
        fl_text_add(&text, "mean %s, from ", fl_shown_member(reference, "mean").text);
        show_count(&text, frames, "frame");
        add_age(&text, age);
    }
    fl_table_add_words(table, (const char *[]){name, words, NULL});
}

static void show_levels(struct fl_text_table *table, const json_t *flats)
{
    char words[200];
    struct fl_text text = fl_text_over(words, sizeof words);
    for (size_t i = 0; i < json_array_size(flats); i++)
        fl_text_add(&text, "%s%s", i ? ", " : "",
                    fl_shown_member(json_array_get(flats, i), "mean").text);
    if (json_array_size(flats) > 1)
        fl_table_add_words(table, (const char *[]){"flat levels", words, NULL});
}

/* As the options of the stage. */
static void show_lag(struct fl_text_table *table, const json_t *lag)
{
    char words[200];
    struct fl_text text = fl_text_over(words, sizeof words);
    for (const char *const *key = (const char *const[]){"a", "b", NULL}; *key; key++) {
        const json_t *values = json_object_get(lag, *key);
        for (size_t i = 0; i < json_array_size(values); i++) {
            if (i == 0)
                fl_text_add(&text, "%s%s=", text.length ? " " : "", *key);
            fl_text_add(&text, "%s%.4g", i ? "," : "",
                        json_number_value(json_array_get(values, i)));
        }
    }
    if (text.length) {
        fl_table_add(table, "lag");
        fl_table_add(table, "%s", words);
    }
}

static void show_references(struct fl_text_table *table, const json_t *calibration,
                            const json_t *ages)
{
    const struct fl_shape shape = fl_shape_of(json_object_get(calibration, "shape"));
    if (shape.width) {
        fl_table_add(table, "calibration");
        fl_table_add(table, FL_SHAPE_FORMAT, FL_SHAPE_ARGS(shape));
    }
    static const char *const usual[] = {"dark", "flat", "gain", "defects", "mask", NULL};
    for (const char *const *name = usual; *name; name++)
        show_reference(table, *name, json_object_get(calibration, *name),
                       json_object_get(ages, *name));
    const char *other;
    json_t *age;
    json_object_foreach ((json_t *)ages, other, age)
        if (fl_choice_find(usual, other) < 0)
            show_reference(table, other, json_object_get(calibration, other), age);
    show_levels(table, json_object_get(calibration, "flats"));
    show_lag(table, json_object_get(calibration, "lag"));

    double gain, read_noise;
    if (json_unpack(json_object_get(calibration, "noise_model"), "{sF sF}", "gain", &gain,
                    "read_noise", &read_noise) == 0) {
        char shared[40] = "";
        double own, across, down;
        if (json_unpack(json_object_get(calibration, "noise_spectrum"), "{s{s[FF] s[FF]}}",
                        "quantum", "across", &own, &across, "down", &own, &down) == 0)
            snprintf(shared, sizeof shared, "; neighbours share %.1f %%",
                     FL_MAX(50 * (across + down), 0));
        fl_table_add(table, "noise model");
        fl_table_add(table, "gain %.4g, read noise %.3g counts%s", gain, read_noise, shared);
    }
}

static void show_set(struct fl_text_table *table, const json_t *set)
{
    const json_t *name = json_object_get(set, "name");
    const bool modified = json_is_true(json_object_get(set, "modified"));
    char words[200];
    struct fl_text text = fl_text_over(words, sizeof words);
    if (json_is_string(name))
        fl_text_add(&text, "%s%s", fl_shown(name).text, modified ? " (modified)" : "");
    else
        fl_text_add(&text, "%s", modified ? "unnamed" : "none");
    add_age(&text, json_object_get(set, "age_s"));
    fl_table_add_words(table, (const char *[]){"set", words, NULL});
}

void fl_calibration_show(struct fl_text_table *table, const json_t *reply)
{
    const json_t *calibration = json_object_get(reply, "calibration");
    const json_t *set = json_object_get(reply, "set");
    if (json_is_object(calibration))
        show_references(table, calibration, json_object_get(set, "ages_s"));
    if (json_is_object(set))
        show_set(table, set);

    const json_t *progress = json_object_get(reply, "calibrating");
    if (json_is_object(progress)) {
        fl_table_add(table, "calibrating");
        fl_table_add(table, "%s: %s of %s frames", fl_shown_member(progress, "reference").text,
                     fl_shown_member(progress, "taken").text,
                     fl_shown_member(progress, "frames").text);
    }
}

void fl_change_print(const json_t *reply)
{
    struct fl_text_table table = fl_table_begin("ll");
    if (json_object_get(reply, "generation")) {
        fl_table_add(&table, "generation");
        fl_table_add_value(&table, json_object_get(reply, "generation"));
    }
    fl_calibration_show(&table, reply);
    fl_table_end(&table);
}

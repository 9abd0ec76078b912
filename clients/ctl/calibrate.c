/* calibrate and cancel. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/calibration.h"
#include "proto/files/write.h"

enum {
    BAR_WIDTH = 40
};

static const char *const references[] = {"dark", "flat", "defects", NULL};

/* In the order of the class map's numbers. */
static const struct {
    const char *key, *label;
    uint8_t colour[3];
} classes[] = {
    {NULL, NULL, {0, 0, 0}},
    {"dead", "dead", {255, 255, 255}},
    {"over", "over-responding", {255, 64, 64}},
    {"under", "under-responding", {64, 160, 255}},
    {"noisy", "noisy", {255, 224, 0}},
    {"listed", "listed before", {0, 200, 100}},
    {"masked", NULL, {80, 80, 80}},
};

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

/* The first connection waits for the calibration, so progress and cancelling take a second one. */
struct sideline {
    const char *address;
    struct fluorod_control *control;
    bool shows_bar, has_drawn, has_cancelled;
};

static json_t *ask_aside(struct sideline *side, const char *command)
{
    const struct fl_control_request request = {json_pack("{ss}", "command", command),
                                               .timeout_ms = FL_QUERY_TIMEOUT_MS};
    json_t *reply = NULL;
    if (side->control ||
        fluorod_control_open(&side->control, side->address, FL_CONNECT_TIMEOUT_MS) == 0)
        fl_control_ask(side->control, &request, &reply);
    json_decref(request.header);
    return reply;
}

static void draw_bar(struct sideline *side, json_t *progress)
{
    json_int_t taken, frames;
    if (json_unpack(progress, "{sI sI}", "taken", &taken, "frames", &frames) < 0 || frames < 1)
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(BAR_WIDTH * FL_CLAMP((double)taken / (double)frames, 0, 1)));
    fprintf(stderr, "\r[%-*s] %lld of %lld frames", BAR_WIDTH, bar, taken, frames);
    side->has_drawn = true;
}

static void meanwhile(void *context)
{
    struct sideline *side = context;
    if (interrupted && !side->has_cancelled) {
        side->has_cancelled = true;
        json_decref(ask_aside(side, "cancel"));
    } else if (side->shows_bar) {
        json_t *status = ask_aside(side, "status");
        draw_bar(side, json_object_get(status, "calibrating"));
        json_decref(status);
    }
}

/* The daemon gives up when frames stop coming, so there is no limit here. */
static enum fl_exit await_frames(struct fl_call *call, json_t *header)
{
    struct sideline side = {call->address, .shows_bar = isatty(STDERR_FILENO)};
    /* A second signal ends the program. */
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    const enum fl_exit status =
        fl_call_ask(call, (struct fl_control_request){header, .timeout_ms = FL_NO_TIMEOUT_MS,
                                                      meanwhile, &side});
    if (side.has_drawn)
        fputs("\r\033[K", stderr);
    fluorod_control_close(side.control);
    return status;
}

static int write_colours(const char *path, struct fl_shape shape, const uint8_t *map,
                         struct fl_error *error)
{
    uint8_t *picture = malloc(3 * fl_shape_pixels(shape));
    if (!picture)
        return fl_fail(error, -1, "there is no memory for the picture");

    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        memcpy(picture + 3 * i, classes[map[i] < FL_COUNT(classes) ? map[i] : 1].colour, 3);
    const int rc = fl_png_write(path, shape, 3, picture, error);
    free(picture);
    return rc;
}

static enum fl_exit write_picture(struct fl_call *call, const char *path)
{
    const struct fl_shape shape =
        fl_shape_of(json_object_get(json_object_get(call->reply, "calibration"), "shape"));
    const uint8_t *map = fl_call_part(call, 0, fl_shape_pixels(shape));
    if (!map)
        return FL_EXIT_FAILURE;

    const char *dot = strrchr(path, '.');
    const int rc = dot && strncasecmp(dot, ".tif", 4) == 0
                       ? fl_tiff_write(path, shape, FL_UINT8, map, &call->error)
                       : write_colours(path, shape, map, &call->error);
    return rc < 0 ? fl_fail_in(&call->error, FL_EXIT_FAILURE, "the defects are in force, but")
                  : FL_EXIT_SUCCESS;
}

static enum fl_exit make_header(struct fl_call *call, bool for_defects, json_t *header)
{
    static const struct {
        const char *name;
        bool for_defects;
        double scale; /* 0 if it is no number */
        const char *key;
    } options[] = {
        {"frames", false, 1, "frames"},
        {"timeout", false, 1000, "timeout_ms"},
        {"refresh", false},
        {"dead", true, 1, "dead"},
        {"under", true, 1, "under"},
        {"over", true, 1, "over"},
        {"noisy", true, 1, "noisy"},
        {"picture", true},
    };
    for (size_t i = 0; i < FL_COUNT(options); i++) {
        if (fl_call_flag(call, options[i].name) && options[i].for_defects != for_defects)
            return fl_fail(&call->error, FL_EXIT_USAGE, "calibrate %s has no option --%s",
                           call->arguments[0], options[i].name);
        if (options[i].key &&
            fl_call_pass_number(call, options[i].name, header, options[i].key, options[i].scale))
            return FL_EXIT_USAGE;
    }
    fl_call_pass_switch(call, "force", header, "force");
    fl_call_pass_switch(call, "add", header, "add");
    fl_call_pass_switch(call, "refresh", header, "refresh");
    fl_call_pass_switch(call, "picture", header, "map");
    json_object_set_new(header, "reference", json_string(call->arguments[0]));
    return FL_EXIT_SUCCESS;
}

static enum fl_exit run(struct fl_call *call)
{
    if (fl_call_choice(call, "reference", references) < 0)
        return FL_EXIT_USAGE;
    const bool for_defects = strcmp(call->arguments[0], "defects") == 0;
    json_t *header = json_object();
    enum fl_exit status = make_header(call, for_defects, header);
    if (status == FL_EXIT_SUCCESS)
        status = fl_call_connect(call);
    if (status != FL_EXIT_SUCCESS) {
        json_decref(header);
        return status;
    }
    if (!for_defects)
        return await_frames(call, header);

    const char *picture = fl_call_flag(call, "picture");
    status =
        fl_call_ask(call, (struct fl_control_request){header, .timeout_ms = FL_CHANGE_TIMEOUT_MS});
    return status == FL_EXIT_SUCCESS && picture ? write_picture(call, picture) : status;
}

static void print_survey(const json_t *reply)
{
    static const struct {
        const char *key, *unit;
        double scale;
        int digits;
    } rows[] = {
        {"frames", "", 1, 7},
        {"level", " counts", 1, 6},
        {"signal", " counts above the dark", 1, 6},
        {"noise", " counts from frame to frame", 1, 5},
        {"flicker", " counts, of all pixels together", 1, 5},
        {"pattern", " counts from pixel to pixel", 1, 5},
        {"uniformity", " %", 100, 3},
        {"saturated", " % of the pixels", 100, 2},
        {"no_data", " % of the pixels", 100, 2},
    };
    struct fl_table table = fl_table_begin("ll");
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        const json_t *value = json_object_get(reply, rows[i].key);
        if (!json_is_number(value))
            continue;
        fl_table_add(&table, "%s", rows[i].key);
        fl_table_add(&table, "%.*g%s", rows[i].digits, json_number_value(value) * rows[i].scale,
                     rows[i].unit);
    }
    fl_table_end(&table);
}

static void add_count(struct fl_table *table, const char *indent, const char *label,
                      const json_t *count)
{
    fl_table_add(table, "%s%s", indent, label);
    fl_table_add_value(table, count);
}

static void print_defects(const json_t *reply)
{
    const json_t *counts = json_object_get(reply, "classes");
    struct fl_table table = fl_table_begin("lr");
    add_count(&table, "", "defects", json_object_get(reply, "defects"));
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (classes[i].label)
            add_count(&table, "  ", classes[i].label, json_object_get(counts, classes[i].key));
    add_count(&table, "", "columns", json_object_get(reply, "columns"));
    add_count(&table, "", "rows", json_object_get(reply, "rows"));
    add_count(&table, "", "clusters", json_object_get(reply, "clusters"));
    add_count(&table, "  ", "pixels in the largest", json_object_get(reply, "largest_cluster"));
    add_count(&table, "", "isolated pixels", json_object_get(reply, "isolated"));
    add_count(&table, "", "masked pixels", json_object_get(counts, "masked"));
    fl_table_end(&table);
}

static void print(const json_t *reply)
{
    (json_object_get(reply, "classes") ? print_defects : print_survey)(reply);
    putchar('\n');
    fl_change_print(reply);
}

static const struct fl_flag flags[] = {
    {"frames", "N", "how many frames to average (default 64)"},
    {"timeout", "SECONDS", "give up when no frame comes for this long (default 30)"},
    {"force", NULL, "take the result even if it looks wrong; defects: also drop loaded ones"},
    {"refresh", NULL, "dark: blend each frame into the dark in use, with a weight of 1/32"},
    {"add", NULL, "flat: add a level for the multi-point gain; defects: keep all in use"},
    {"dead", "RATIO", "defects: at most this times the surrounding response (default 0.1)"},
    {"under", "RATIO", "defects: less than this times it (default 0.6)"},
    {"over", "RATIO", "defects: more than this times it (default 1.3)"},
    {"noisy", "RATIO", "defects: more than this times the median dark noise (default 6)"},
    {"picture", "FILE", "defects: map their classes, in colours as PNG or in numbers as .tif"},
    {0},
};

const struct fl_command fl_command_calibrate = {
    .name = "calibrate",
    .arguments = "dark|flat|defects",
    .summary = "Take a dark or a flat from the next frames, or find the defects in them",
    .details = "\nThe beam must be off for a dark, and on with nothing in it for a flat. Ctrl-C\n"
               "cancels, and leaves the calibration as it was.\n",
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
    .print = print,
};

static void print_cancelled(const json_t *reply)
{
    puts(json_is_true(json_object_get(reply, "cancelled"))
             ? "cancelled"
             : "no calibration was waiting for frames");
}

const struct fl_command fl_command_cancel = {
    .name = "cancel",
    .arguments = "",
    .summary = "Give up the calibration in progress",
    .run = fl_call_query,
    .print = print_cancelled,
};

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
struct second_client {
    const char *address;
    struct fluorod_control *control;
    bool shows_bar, has_drawn, has_cancelled;
};

static json_t *ask_second(struct second_client *second, const char *command)
{
    const struct fl_control_request request = {json_pack("{ss}", "command", command),
                                               .timeout_ms = FL_QUERY_TIMEOUT_MS};
    json_t *reply = NULL;
    if (second->control ||
        fluorod_control_open(&second->control, second->address, FL_CONNECT_TIMEOUT_MS) == 0)
        fl_control_ask(second->control, &request, &reply);
    json_decref(request.header);
    return reply;
}

static void draw_bar(struct second_client *second, json_t *progress)
{
    json_int_t taken, frames;
    if (json_unpack(progress, "{sI sI}", "taken", &taken, "frames", &frames) < 0 || frames < 1)
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(BAR_WIDTH * FL_CLAMP((double)taken / (double)frames, 0, 1)));
    fprintf(stderr, "\r[%-*s] %lld of %lld frames", BAR_WIDTH, bar, taken, frames);
    second->has_drawn = true;
}

static void meanwhile(void *context)
{
    struct second_client *second = context;
    if (interrupted && !second->has_cancelled) {
        second->has_cancelled = true;
        json_decref(ask_second(second, "cancel"));
    } else if (second->shows_bar) {
        json_t *status = ask_second(second, "status");
        draw_bar(second, json_object_get(status, "calibrating"));
        json_decref(status);
    }
}

/* The daemon gives up when frames stop coming, so there is no limit here. */
static enum fl_exit await_frames(struct fl_call *call)
{
    struct second_client second = {call->address, .shows_bar = isatty(STDERR_FILENO)};
    /* A second signal ends the program. */
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    const enum fl_exit status = fl_call_ask(
        call, (struct fl_control_request){json_incref(call->request),
                                          .timeout_ms = FL_NO_TIMEOUT_MS, meanwhile, &second});
    if (second.has_drawn)
        fputs("\r\033[K", stderr);
    fluorod_control_close(second.control);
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

static enum fl_exit run(struct fl_call *call)
{
    const bool for_defects = strcmp(call->arguments[0], "defects") == 0;
    const char *picture = fl_call_flag(call, "picture");
    if (picture && !for_defects)
        return fl_call_refuse_flag(call, "picture");
    enum fl_exit status = fl_call_connect(call);
    if (status != FL_EXIT_SUCCESS)
        return status;
    if (!for_defects)
        return await_frames(call);

    if (picture)
        json_object_set_new(call->request, "map", json_true());
    status = fl_call_ask(call, (struct fl_control_request){json_incref(call->request),
                                                           .timeout_ms = FL_CHANGE_TIMEOUT_MS});
    return status == FL_EXIT_SUCCESS && picture ? write_picture(call, picture) : status;
}

static void print_burst(const json_t *reply)
{
    static const struct {
        const char *key, *unit;
        double scale;
        int digits;
    } rows[] = {
        {"frames", "", 1, 7},
        {"level", " counts", 1, 6},
        {"signal", " counts above the dark", 1, 6},
        {"ghost", " counts in the first unlit frame", 1, 5},
        {"residual", " counts that the terms leave", 1, 2},
        {"noise", " counts from frame to frame", 1, 5},
        {"flicker", " counts, of all pixels together", 1, 5},
        {"pattern", " counts from pixel to pixel", 1, 5},
        {"uniformity", " %", 100, 3},
        {"saturated", " % of the pixels", 100, 2},
        {"no_data", " % of the pixels", 100, 2},
    };
    struct fl_text_table table = fl_table_begin("ll");
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        const json_t *value = json_object_get(reply, rows[i].key);
        if (!json_is_number(value))
            continue;
        fl_table_add(&table, "%s", rows[i].key);
        fl_table_add(&table, "%.*g%s", rows[i].digits, json_number_value(value) * rows[i].scale,
                     rows[i].unit);
    }
    const json_t *gains = json_object_get(reply, "gains");
    for (size_t i = 0; i < json_array_size(gains); i++) {
        const json_t *gain = json_array_get(gains, i);
        if (!json_is_number(json_object_get(gain, "level")))
            continue;
        fl_table_add(&table, "G%zu", i);
        fl_table_add(&table, "%s counts, from %s frames; %s pixels had none",
                     fl_shown_member(gain, "level").text, fl_shown_member(gain, "frames").text,
                     fl_shown_member(gain, "lacking").text);
    }
    fl_table_end(&table);
}

static void add_count(struct fl_text_table *table, const char *indent, const char *label,
                      const json_t *count)
{
    fl_table_add(table, "%s%s", indent, label);
    fl_table_add_value(table, count);
}

static void print_defects(const json_t *reply)
{
    const json_t *counts = json_object_get(reply, "classes");
    struct fl_text_table table = fl_table_begin("lr");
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
    (json_object_get(reply, "classes") ? print_defects : print_burst)(reply);
    putchar('\n');
    fl_change_print(reply);
}

static const struct fl_flag flags[] = {
    {"picture", "FILE", "defects: map their classes, in colours as PNG or in numbers as .tif"},
    {0},
};

const struct fl_ctl_command fl_ctl_calibrate = {
    .name = "calibrate",
    .details = "\nThe beam must be off for a dark, and on with nothing in it for a flat. For the\n"
               "lag, start with it off, expose for some seconds, and switch it off again. Ctrl-C\n"
               "cancels, and leaves the calibration as it was.\n",
    .flags = flags,
    .run = run,
    .print = print,
};

static void print_cancelled(const json_t *reply)
{
    puts(json_is_true(json_object_get(reply, "cancelled"))
             ? "cancelled"
             : "no calibration was waiting for frames");
}

const struct fl_ctl_command fl_ctl_cancel = {
    .name = "cancel",
    .print = print_cancelled,
};

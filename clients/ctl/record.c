#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "clients/ctl/command.h"
#include "clients/ctl/record.h"

enum action {
    START,
    STOP,
    LAST
};

static const char *const actions[] = {"start", "stop", "last", NULL};

static enum fl_exit pass_text(struct fl_call *call, json_t *header, const char *key,
                              const char *text)
{
    if (text && json_object_set_new(header, key, json_string(text)) < 0)
        return fl_fail(&call->error, FL_EXIT_USAGE, "the %s '%s' is not UTF-8", key, text);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit check_usage(struct fl_call *call, enum action action)
{
    static const struct {
        int least, most;
        const char *usage, *flags;
    } forms[] = {
        [START] = {2, 2, "start NAME", "raw both format compress frames"},
        [STOP] = {1, 1, "stop", "timeout"},
        [LAST] = {2, 3, "last N [NAME]", "raw both format compress"},
    };
    if (call->argument_count < forms[action].least || call->argument_count > forms[action].most)
        return fl_fail(&call->error, FL_EXIT_USAGE, "expected record %s", forms[action].usage);
    for (const struct fl_flag *flag = call->command->flags; flag->name; flag++)
        if (fl_call_flag(call, flag->name) && !strstr(forms[action].flags, flag->name))
            return fl_fail(&call->error, FL_EXIT_USAGE, "record %s has no option --%s",
                           actions[action], flag->name);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit fill(struct fl_call *call, enum action action, json_t *header)
{
    int64_t frames;
    if (action == LAST && (!fl_parse_integer(call->arguments[1], &frames) || frames < 1))
        return fl_fail(&call->error, FL_EXIT_USAGE, "N is '%s', expected a number of frames",
                       call->arguments[1]);
    if (action == LAST)
        json_object_set_new(header, "frames", json_integer(frames));

    const int name_at = action == LAST ? 2 : 1;
    const char *contents = fl_call_flag(call, "raw") ? "raw" : NULL;
    const bool wrong =
        pass_text(call, header, "name",
                  name_at < call->argument_count ? call->arguments[name_at] : NULL) ||
        pass_text(call, header, "contents", fl_call_flag(call, "both") ? "both" : contents) ||
        pass_text(call, header, "format", fl_call_flag(call, "format")) ||
        pass_text(call, header, "compression", fl_call_flag(call, "compress")) ||
        fl_call_pass_number(call, "frames", header, "frames", 1) ||
        fl_call_pass_number(call, "timeout", header, "timeout_ms", 1000);
    return wrong ? FL_EXIT_USAGE : FL_EXIT_SUCCESS;
}

static enum fl_exit run(struct fl_call *call)
{
    const int action = fl_call_choice(call, "action", actions);
    if (action < 0 || check_usage(call, action))
        return FL_EXIT_USAGE;
    json_t *header = json_pack("{ss}", "action", actions[action]);
    if (fill(call, action, header)) {
        json_decref(header);
        return FL_EXIT_USAGE;
    }
    /* A backlog takes as long as the disk does. */
    const enum fl_exit status =
        fl_call_ask(call, (struct fl_control_request){header, .timeout_ms = FL_NO_TIMEOUT_MS});
    if (status != FL_EXIT_SUCCESS || !json_integer_value(json_object_get(call->reply, "lost")))
        return status;
    return fl_fail(&call->error, FL_EXIT_FAILURE, "%s has %s frame(s), and lacks %s",
                   fl_shown_member(call->reply, "path").text,
                   fl_shown_member(call->reply, "frames").text,
                   fl_shown_member(call->reply, "lost").text);
}

static void print(const json_t *reply)
{
    const json_t *raw_path = json_object_get(reply, "raw_path");
    if (json_object_get(reply, "frames"))
        printf("recorded %s frame(s) in ", fl_shown_member(reply, "frames").text);
    else
        printf("recording to ");
    printf("%s%s%s\n", fl_shown_member(reply, "path").text, json_is_string(raw_path) ? " and " : "",
           json_is_string(raw_path) ? fl_shown(raw_path).text : "");
}

static struct fl_error losses_of(const json_t *recording)
{
    struct fl_error words = {""};
    if (json_integer_value(json_object_get(recording, "lost")))
        fl_error_set(&words, ", %s lost", fl_shown_member(recording, "lost").text);
    return words;
}

void fl_recordings_show(struct fl_table *table, const json_t *status)
{
    const json_t *live = json_object_get(status, "recording");
    const json_t *last = json_object_get(status, "last_recording");
    const json_t *recorder = json_object_get(status, "recorder");
    if (json_is_object(live)) {
        fl_table_add(table, "recording");
        fl_table_add(table, "%s (%s): %s frames, %s safe, %s in the backlog%s",
                     fl_shown_member(live, "name").text, fl_shown_member(live, "contents").text,
                     fl_shown_member(live, "frames").text,
                     fl_shown_member(live, "safe_frames").text,
                     fl_shown_member(live, "backlog_frames").text, losses_of(live).text);
    }
    if (json_is_object(last)) {
        fl_table_add(table, "last recording");
        fl_table_add(table, "%s: %s frames%s%s", fl_shown_member(last, "name").text,
                     fl_shown_member(last, "frames").text, losses_of(last).text,
                     json_is_string(json_object_get(last, "error")) ? ", cut short by an error"
                                                                    : "");
    }
    if (json_integer_value(json_object_get(recorder, "last_limit_bytes"))) {
        fl_table_add(table, "in memory");
        fl_table_add(table, "the last %s frames", fl_shown_member(recorder, "last_frames").text);
    }
}

static const struct fl_flag flags[] = {
    {"raw", NULL, "record the frames as they came, in place of the results"},
    {"both", NULL, "record both"},
    {"format", "FORMAT", "hdf5 (default) or tiff; a NAME that ends in .tif says so too"},
    {"compress", "HOW", "none (default), bslz4 (fast; HDF5 only) or deflate"},
    {"frames", "N", "start: end by itself after N frames"},
    {"timeout", "SECONDS", "stop: how long to wait for frames that are held up (default 10)"},
    {0},
};

const struct fl_command fl_command_record = {
    .name = "record",
    .arguments = "ACTION [N] [NAME]",
    .summary = "Record frames in the daemon's record directory",
    .details = "\n"
               "  start NAME     records every frame from now on in NAME.h5\n"
               "  stop           returns when the file is whole, and fails if frames were lost\n"
               "  last N [NAME]  saves the N frames that have just passed\n",
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 3,
    .run = run,
    .print = print,
};

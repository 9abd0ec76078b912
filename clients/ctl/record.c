#include <stdio.h>

#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/record.h"

enum action {
    START,
    STOP,
    LAST
};

static const char *const actions[] = {"start", "stop", "last", NULL};

static enum fl_exit read_arguments(struct fl_call *call, enum action action)
{
    static const struct {
        int least, most;
        const char *usage;
    } forms[] = {
        [START] = {2, 2, "start NAME"}, [STOP] = {1, 1, "stop"}, [LAST] = {2, 3, "last N [NAME]"}};
    if (call->argument_count < forms[action].least || call->argument_count > forms[action].most)
        return fl_fail(&call->error, FL_EXIT_USAGE, "expected record %s", forms[action].usage);

    int64_t frames;
    if (action == LAST && (!fl_parse_integer(call->arguments[1], &frames) || frames < 1))
        return fl_fail(&call->error, FL_EXIT_USAGE, "N is '%s', expected a number of frames",
                       call->arguments[1]);
    if (action == LAST)
        json_object_set_new(call->request, "frames", json_integer(frames));

    const int name_at = action == LAST ? 2 : 1;
    const char *name = name_at < call->argument_count ? call->arguments[name_at] : NULL;
    if (name && json_object_set_new(call->request, "name", json_string(name)) < 0)
        return fl_fail(&call->error, FL_EXIT_USAGE, "the name '%s' is not UTF-8", name);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit run(struct fl_call *call)
{
    const int action = fl_choice_find(actions, call->arguments[0]);
    if (action >= 0 && read_arguments(call, action))
        return FL_EXIT_USAGE;
    const char *contents = fl_call_flag(call, "both")  ? "both"
                           : fl_call_flag(call, "raw") ? "raw"
                                                       : NULL;
    if (contents && action == STOP)
        return fl_call_refuse_flag(call, contents);
    if (contents)
        json_object_set_new(call->request, "contents", json_string(contents));

    const enum fl_exit status = fl_call_send(call);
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

void fl_recordings_show(struct fl_text_table *table, const json_t *status)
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
    {"raw", NULL, "start, last: record the frames as they came, in place of the results"},
    {"both", NULL, "start, last: record both"},
    {0},
};

const struct fl_ctl_command fl_ctl_record = {
    .name = "record",
    .arguments = "ACTION [N] [NAME]",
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

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "clients/ctl/command.h"
#include "clients/ctl/table.h"

enum {
    DEFAULT_TIMEOUT_S = 10,
    MAX_TIMEOUT_S = 86400,
};

static enum fl_exit run(struct fl_call *call)
{
    const char *text = fl_call_flag(call, "timeout");
    double seconds = DEFAULT_TIMEOUT_S;
    if (text && (!fl_parse_number(text, &seconds) || seconds < 0 || seconds > MAX_TIMEOUT_S))
        return fl_fail(&call->error, FL_EXIT_USAGE, "--timeout is '%s', expected 0 to %d seconds",
                       text, MAX_TIMEOUT_S);

    /* The daemon's own timeout must come first: its reply names what holds the frames. */
    const json_int_t timeout_ms = llround(seconds * 1000);
    return fl_call_ask(call,
                       (struct fl_control_request){json_pack("{s:I}", "timeout_ms", timeout_ms),
                                                   .timeout_ms = timeout_ms + FL_QUERY_TIMEOUT_MS});
}

static void print(const json_t *reply)
{
    printf("drained: %s processed\n", fl_shown_member(reply, "processed").text);
}

static const struct fl_flag flags[] = {
    {"timeout", "SECONDS", "how long to wait before naming what holds the frames (default 10)"},
    {0},
};

const struct fl_command fl_command_drain = {
    .name = "drain",
    .arguments = "",
    .summary = "Wait until all frames received so far have left",
    .flags = flags,
    .run = run,
    .print = print,
};

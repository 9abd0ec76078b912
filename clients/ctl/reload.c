#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/table.h"
#include "proto/wire/hangup.h"

static enum fl_exit send_sighup(struct fl_call *call, pid_t daemon)
{
    sigset_t answers;
    sigemptyset(&answers);
    sigaddset(&answers, FL_HANGUP_ANSWER);
    sigprocmask(SIG_BLOCK, &answers, NULL);
    if (sigqueue(daemon, SIGHUP, (union sigval){0}) < 0)
        return fl_fail(&call->error, FL_EXIT_FAILURE, "cannot signal process %d: %s", daemon,
                       strerror(errno));

    siginfo_t answer;
    const int64_t deadline_ns = fl_now_ns() + FL_CHANGE_TIMEOUT_MS * FL_NS_PER_MS;
    while (sigtimedwait(&answers, &answer, &(struct timespec){.tv_sec = 1}) < 0 ||
           answer.si_pid != daemon)
        if (fl_now_ns() > deadline_ns || kill(daemon, 0) < 0)
            return fl_fail(&call->error, FL_EXIT_FAILURE, "process %d has not answered", daemon);
    if (!answer.si_value.sival_int)
        return fl_fail(&call->error, FL_EXIT_FAILURE, "not reloaded; the daemon's log says why");
    call->reply = json_pack("{sb}", "ok", true);
    return FL_EXIT_SUCCESS;
}

static enum fl_exit run(struct fl_call *call)
{
    const char *text = fl_call_flag(call, "pid");
    if (!text)
        return fl_call_send(call);
    int64_t pid;
    if (!fl_parse_integer(text, &pid) || pid < 1 || pid > INT_MAX)
        return fl_fail(&call->error, FL_EXIT_USAGE, "--pid is '%s', expected a process's id", text);
    return send_sighup(call, (pid_t)pid);
}

static void print(const json_t *reply)
{
    const json_t *changed = json_object_get(reply, "changed");
    printf("reloaded%s", !changed ? "" : json_array_size(changed) ? "; changed:" : "; no change");
    for (size_t i = 0; i < json_array_size(changed); i++)
        printf("%s %s", i ? "," : "", fl_shown(json_array_get(changed, i)).text);
    putchar('\n');
}

static const struct fl_flag flags[] = {
    {"pid", "PID", "use no socket, but send SIGHUP to this daemon, which must be this user's"},
    {0},
};

const struct fl_ctl_command fl_ctl_reload = {
    .name = "reload",
    .flags = flags,
    .run = run,
    .print = print,
};

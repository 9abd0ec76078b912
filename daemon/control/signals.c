#include "daemon/control/signals.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/log.h"
#include "proto/wire/hangup.h"

/* The context is the id of the process that waits for the outcome, or 0. */
static void answer_hangup(void *context, const char *reply)
{
    json_t *json = json_loads(reply, 0, NULL);
    const bool succeeded = json_is_true(json_object_get(json, "ok"));
    const char *failure = json_string_value(json_object_get(json, "error"));
    if (failure)
        fl_log(FL_LOG_ERROR, "%s", failure);
    json_decref(json);
    if (context)
        sigqueue((pid_t)(intptr_t)context, FL_HANGUP_ANSWER,
                 (union sigval){.sival_int = succeeded});
}

static void on_signal(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    struct fl_signals *signals = handle->data;
    struct signalfd_siginfo caught;
    if (read(signals->fd, &caught, sizeof caught) != sizeof caught)
        return;
    if (caught.ssi_signo != SIGHUP) {
        signals->stop(signals->context, (int)caught.ssi_signo);
        return;
    }
    const intptr_t waiting = caught.ssi_code == SI_QUEUE ? caught.ssi_pid : 0;
    fl_dispatch_call(signals->dispatcher, json_pack("{ss}", "command", "reload"), answer_hangup,
                     (void *)waiting); // NOLINT(performance-no-int-to-ptr)
}

/* The list ends with 0. */
static sigset_t set_of(const int *numbers)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    return set;
}

static void block(const int *numbers)
{
    const sigset_t set = set_of(numbers);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

void fl_signals_init(void)
{
    block((const int[]){SIGHUP, SIGPIPE, SIGXFSZ, 0});
}

void fl_signals_defer_stop(void)
{
    block((const int[]){SIGTERM, SIGINT, 0});
}

int fl_signals_open(struct fl_signals *signals, uv_loop_t *loop, struct fl_error *error)
{
    const sigset_t set = set_of((const int[]){SIGHUP, SIGTERM, SIGINT, 0});
    signals->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    signals->poll.data = signals;
    int rc = signals->fd < 0 ? -errno : uv_poll_init(loop, &signals->poll, signals->fd);
    if (rc == 0)
        rc = uv_poll_start(&signals->poll, UV_READABLE, on_signal);
    return rc < 0 ? fl_fail(error, rc, "cannot catch signals: %s", uv_strerror(rc)) : 0;
}

void fl_signals_close(struct fl_signals *signals)
{
    if (signals->fd >= 0)
        close(signals->fd);
}

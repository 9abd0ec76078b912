#include "daemon/control/sighup.h"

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

static void on_hangup(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    struct fl_sighup *sighup = handle->data;
    struct signalfd_siginfo hangup;
    if (read(sighup->fd, &hangup, sizeof hangup) != sizeof hangup)
        return;
    const intptr_t waiting = hangup.ssi_code == SI_QUEUE ? hangup.ssi_pid : 0;
    fl_dispatch_call(sighup->dispatcher, json_pack("{ss}", "command", "reload"), answer_hangup,
                     (void *)waiting); // NOLINT(performance-no-int-to-ptr)
}

static sigset_t only_hangup(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    return set;
}

void fl_sighup_block(void)
{
    const sigset_t set = only_hangup();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

int fl_sighup_open(struct fl_sighup *sighup, uv_loop_t *loop, struct fl_dispatcher *dispatcher,
                   struct fl_error *error)
{
    /* libuv's signals do not tell who sent them. */
    const sigset_t set = only_hangup();
    *sighup = (struct fl_sighup){dispatcher, signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)};
    sighup->poll.data = sighup;
    int rc = sighup->fd < 0 ? -errno : uv_poll_init(loop, &sighup->poll, sighup->fd);
    if (rc == 0)
        rc = uv_poll_start(&sighup->poll, UV_READABLE, on_hangup);
    return rc < 0 ? fl_fail(error, rc, "cannot catch SIGHUP: %s", uv_strerror(rc)) : 0;
}

void fl_sighup_close(struct fl_sighup *sighup)
{
    if (sighup->fd >= 0)
        close(sighup->fd);
}

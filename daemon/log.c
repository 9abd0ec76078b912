#include "daemon/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/text.h"
#include "base/thread.h"

#define TIMEOUT_NS (200 * FL_NS_PER_MS)
#define FLUSH_NS FL_NS_PER_S

enum {
    MAX_TEXT_BYTES = 2048,
    QUEUED_LINES = 128,
};

/* Less than PIPE_BUF, so that it is not mixed with another program's line. */
struct line {
    char text[MAX_TEXT_BYTES + 32];
};

static struct {
    struct fl_thread thread;
    struct fl_monitor monitor;
    int64_t queued, written; /* in all */
    bool late;               /* until the queue is empty again */
    int64_t dropped;         /* since the queue was last full */
    struct line lines[QUEUED_LINES];
} queue;

/* systemd names the stream that it has connected to the journal, and reads a "<N>" from it. */
static bool goes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat own;
    if (!stream || fstat(fileno(stderr), &own) < 0)
        return false;
    char *end;
    return strtoull(stream, &end, 10) == own.st_dev && *end == ':' &&
           strtoull(end + 1, NULL, 10) == own.st_ino;
}

static void format_line(struct line *line, enum fl_log_level level, const char *text)
{
    const char *label = level == FL_LOG_ERROR     ? "error: "
                        : level == FL_LOG_WARNING ? "warning: "
                                                  : "";
    if (goes_to_journal())
        snprintf(line->text, sizeof line->text, "<%d>%s\n", level, text);
    else
        snprintf(line->text, sizeof line->text, "fluorod: %s%s\n", label, text);
}

/* Not through stdio, whose lock exit() would wait for. The stream may be shared with a program
 * that has made it non-blocking. */
static void write_line(const struct line *line)
{
    for (const char *rest = line->text; *rest;) {
        const ssize_t count = write(STDERR_FILENO, rest, strlen(rest));
        if (count >= 0)
            rest += count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static void queue_count_of_dropped(void)
{
    char text[100];
    snprintf(text, sizeof text, "%" PRId64 " lines are missing here: the log's reader had stalled",
             queue.dropped);
    format_line(&queue.lines[queue.queued++ % QUEUED_LINES], FL_LOG_WARNING, text);
    queue.dropped = 0;
}

static void *run(void *context)
{
    (void)context;
    for (;;) {
        fl_monitor_enter(&queue.monitor);
        while (queue.written == queue.queued)
            fl_monitor_wait(&queue.monitor, FL_FOREVER);
        const struct line *line = &queue.lines[queue.written % QUEUED_LINES];
        fl_monitor_leave(&queue.monitor);

        write_line(line);

        fl_monitor_enter(&queue.monitor);
        queue.written++;
        if (queue.dropped)
            queue_count_of_dropped();
        queue.late &= queue.written < queue.queued;
        fl_monitor_leave_changed(&queue.monitor);
    }
    return NULL;
}

int fl_log_start(struct fl_error *error)
{
    fl_monitor_init(&queue.monitor, false);
    return fl_thread_start(&queue.thread, "fl-log", run, NULL, error);
}

static void await_writer(int64_t timeout_ns)
{
    const int64_t deadline_ns = fl_now_ns() + timeout_ns;
    fl_monitor_enter(&queue.monitor);
    while (queue.written < queue.queued && fl_monitor_wait(&queue.monitor, deadline_ns))
        continue;
    queue.late = queue.written < queue.queued;
    fl_monitor_leave(&queue.monitor);
}

void fl_log(enum fl_log_level level, const char *format, ...)
{
    char raw[MAX_TEXT_BYTES], text[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fl_text_printable(text, sizeof text, raw);
    struct line line;
    format_line(&line, level, text);
    if (!queue.thread.started) {
        write_line(&line);
        return;
    }

    fl_monitor_enter(&queue.monitor);
    const bool waits = !queue.late;
    if (queue.queued - queue.written < QUEUED_LINES)
        queue.lines[queue.queued++ % QUEUED_LINES] = line;
    else
        queue.dropped++;
    fl_monitor_leave_changed(&queue.monitor);
    if (waits)
        await_writer(TIMEOUT_NS);
}

void fl_log_flush(void)
{
    if (queue.thread.started)
        await_writer(FLUSH_NS);
}

/** reference: commands top
 * `top` refreshes until `q` or Ctrl-C, and leaves its last picture on the screen. With `--json` it
 * prints the replies to `status`, `timing` and `trace` in one object.
 *
 * | Line | Shows |
 * |---|---|
 * | `rate` | frames and pixels since the last reading, or over the [timing window](figures.md#timing) if few came |
 * | `slots` | a `#` for each frame in flight, up to the number of slots. More wait in buffers |
 * | `lost` | totals by cause. It reads `LOSING` if they grew since the last reading |
 * | `busy`, `limit` | the [bottleneck](figures.md#the-bottleneck) |
 * | `p50`, `p99`, `max` | the [times](figures.md#times) |
 * | `timeline` | up to eight of the last timed frames, with time running to the right |
 * | `STALLED`, `STUCK` | frames have stopped coming, or have stopped [leaving](figures.md#health) |
 * | `GONE` | the daemon does not answer. On a terminal `top` tries again; elsewhere it fails |
 *
 * In the timeline each frame is a digit. Here frame 3 goes up while 2 is computed and 1 comes down:
 *
 * ```text
 * receive   ......33333.......44444.............................
 * upload    222222222222333333333333444444444444................
 * compute   1111........2222........3333........4444............
 * download  ....111111111111222222222222333333333333444444444444
 * send      ................1...........2...........3..........4
 * ```
 */
#include <stdio.h>

#include "base/clock.h"
#include "clients/ctl/call.h"
#include "clients/ctl/overview.h"
#include "clients/ctl/terminal.h"

/* Keys and signals wait for a reply, so a daemon that hangs is given up soon. */
#define REPLY_TIMEOUT_MS 2000
#define MIN_INTERVAL_S 0.1
#define MAX_INTERVAL_S 3600.0

struct top {
    struct fl_call *call;
    int64_t interval_ns;
    int64_t count;   /* of readings; 0 for the default */
    json_t *reading; /* the last; NULL while the daemon is gone */
};

static enum fl_exit read_flags(struct top *top)
{
    struct fl_call *call = top->call;
    const char *interval = fl_call_flag(call, "interval"), *count = fl_call_flag(call, "count");
    double seconds = 1;
    if (interval && (!fl_parse_number(interval, &seconds) || seconds < MIN_INTERVAL_S ||
                     seconds > MAX_INTERVAL_S))
        return fl_fail(&call->error, FL_EXIT_USAGE,
                       "--interval is '%.200s', expected %g to %g seconds", interval,
                       MIN_INTERVAL_S, MAX_INTERVAL_S);
    top->interval_ns = (int64_t)(seconds * FL_NS_PER_S);
    if (count && (!fl_parse_integer(count, &top->count) || top->count < 1))
        return fl_fail(&call->error, FL_EXIT_USAGE, "--count is '%.200s', expected 1 or more",
                       count);
    if (top->count > 1 && fl_call_flag(call, "json"))
        return fl_fail(&call->error, FL_EXIT_USAGE,
                       "--json prints one reading, so --count must be 1");
    return FL_EXIT_SUCCESS;
}

static enum fl_exit take_reading(struct top *top)
{
    static const char *const commands[] = {"status", "timing", "trace"};
    struct fl_call *call = top->call;
    json_t *reading =
        json_pack("{sb sO*}", "ok", true, "earlier", json_object_get(top->reading, "status"));
    json_decref(top->reading);
    top->reading = NULL;

    for (size_t i = 0; i < FL_COUNT(commands); i++) {
        json_t *header = i < FL_COUNT(commands) - 1
                             ? json_object()
                             : json_pack("{si sb}", "frames", FL_OVERVIEW_FRAMES, "timed", true);
        json_object_set_new(header, "command", json_string(commands[i]));
        const enum fl_exit status =
            fl_call_ask(call, (struct fl_control_request){header, .timeout_ms = REPLY_TIMEOUT_MS});
        if (status != FL_EXIT_SUCCESS) {
            fluorod_control_close(call->control);
            call->control = NULL;
            json_decref(reading);
            return status;
        }
        json_object_set(reading, commands[i], call->reply);
    }
    top->reading = reading;
    return FL_EXIT_SUCCESS;
}

static void print(const json_t *reading)
{
    char lines[FL_OVERVIEW_BYTES];
    struct fl_text text = fl_text_over(lines, sizeof lines);
    fl_overview_draw(&text, reading, fl_terminal_extent().columns);
    fputs(lines, stdout);
}

static void show(const struct top *top)
{
    char lines[FL_OVERVIEW_BYTES];
    struct fl_text text = fl_text_over(lines, sizeof lines);
    if (top->reading)
        fl_overview_draw(&text, top->reading, fl_terminal_extent().columns);
    else
        fl_overview_draw_absence(&text, top->call->error.text, fl_terminal_extent().columns);
    fl_terminal_show(lines);
}

static void refresh(struct top *top, struct fl_terminal *terminal)
{
    for (int64_t taken = 1; taken != top->count; taken++) {
        const int64_t due_ns = fl_now_ns() + top->interval_ns;
        enum fl_terminal_event event;
        do {
            show(top);
            event = fl_terminal_wait(terminal, due_ns);
        } while (event == FL_TERMINAL_REDRAW && fl_now_ns() < due_ns);
        if (event == FL_TERMINAL_QUIT)
            return;
        take_reading(top);
    }
}

/* All but the last reading, which is printed as any command's reply is. */
static void print_readings(struct top *top)
{
    const struct timespec interval = fl_timespec_of(top->interval_ns);
    for (int64_t taken = 1; taken < top->count && top->reading; taken++) {
        print(top->reading);
        if (putchar('\n') == EOF || fflush(stdout) != 0)
            return;
        nanosleep(&interval, NULL);
        take_reading(top);
    }
}

static enum fl_exit run(struct fl_call *call)
{
    struct top top = {call};
    enum fl_exit status = read_flags(&top);
    if (status == FL_EXIT_SUCCESS)
        status = take_reading(&top);
    if (status != FL_EXIT_SUCCESS)
        return status;

    struct fl_terminal terminal;
    if (top.count != 1 && !fl_call_flag(call, "json") && fl_terminal_open(&terminal)) {
        refresh(&top, &terminal);
        fl_terminal_close(&terminal);
    } else {
        print_readings(&top);
    }
    json_decref(call->reply);
    call->reply = top.reading;
    return top.reading ? FL_EXIT_SUCCESS : FL_EXIT_FAILURE;
}

static const struct fl_flag flags[] = {
    {"interval", "SECONDS", "between two readings (default 1)"},
    {"count", "N", "end after so many readings"},
    {0},
};

const struct fl_ctl_command fl_ctl_top = {
    .name = "top",
    .arguments = "",
    .summary = "Watch rates, latency, slots, losses, the bottleneck and the timeline",
    .details = "\nIt ends on q or Ctrl-C. Where the output is no terminal, it prints one reading,\n"
               "or --count of them, as plain text.\n",
    .flags = flags,
    .run = run,
    .print = print,
};

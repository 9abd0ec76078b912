#include "clients/ctl/overview.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "clients/ctl/timing.h"

#define SHOWN(object, key) (fl_shown_member(object, key).text)

enum {
    LABEL_COLUMNS = 10,
    MOST_COLUMNS = 250,
};

struct screen {
    struct fl_text *out;
    int columns;
    const json_t *status, *earlier, *timing, *trace;
};

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* The bytes of at most so many characters. */
static int fitting(const char *text, int characters)
{
    int length = 0;
    while (text[length] && ((text[length] & 0xc0) == 0x80 || characters-- > 0))
        length++;
    return length;
}

static FL_PRINTF(3) void add_line(const struct screen *page, const char *label, const char *format,
                                  ...)
{
    char rest[2048], line[sizeof rest + LABEL_COLUMNS];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "%-*s%s", LABEL_COLUMNS, label, rest);

    int length = fitting(line, page->columns);
    while (length && line[length - 1] == ' ')
        length--;
    fl_text_add(page->out, "%.*s\n", length, line);
}

/* On as many lines as it takes. */
static void add_sentence(const struct screen *page, const char *label, const char *text)
{
    for (; *text; label = "") {
        int length = fitting(text, FL_MAX(page->columns - LABEL_COLUMNS, 20));
        const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
        if (space && space > text)
            length = (int)(space - text);
        add_line(page, label, "%.*s", length, text);
        text += length + (text[length] == ' ');
    }
}

static void add_heading(const struct screen *page)
{
    const json_t *status = page->status, *stuck = json_object_get(status, "stuck");
    add_line(page, "fluorod", "%s, up %s, on %s (%s)", SHOWN(status, "version"),
             fl_shown_duration(number(status, "uptime_s")).text, SHOWN(status, "backend"),
             SHOWN(status, "device"));
    add_line(page, "chain", "%s", SHOWN(status, "chain"));
    if (json_is_string(stuck))
        add_sentence(page, "STUCK", fl_shown(stuck).text);
    else if (number(page->timing, "frames") == 0)
        add_line(page, "IDLE", "no frame has been timed yet");
    else if (fl_timing_is_stalled(page->timing))
        add_line(page, "STALLED", "no frame for %.0f s: the times below are not live",
                 number(page->timing, "age_s"));
    else if (json_is_string(json_object_get(status, "held")))
        add_line(page, "HELD", "%s", SHOWN(status, "held"));
}

static double growth(const struct screen *page, const char *count)
{
    return number(json_object_get(page->status, "frames"), count) -
           number(json_object_get(page->earlier, "frames"), count);
}

static void add_rates(const struct screen *page)
{
    const json_t *timing = page->timing, *overlap = json_object_get(timing, "overlap");
    const double window_rate = number(timing, "frames_per_s");
    const double seconds = number(page->status, "uptime_s") - number(page->earlier, "uptime_s");
    /* The window is slow to show a change, but a few frames between two readings show no rate. */
    double rate = fl_timing_is_stalled(timing) ? 0 : window_rate;
    if (page->earlier && seconds > 0 && fmax(growth(page, "processed"), rate * seconds) >= 20)
        rate = growth(page, "processed") / seconds;
    const double scale = window_rate > 0 ? rate / window_rate : 0;

    char overlap_words[32] = "";
    if (json_is_number(overlap))
        snprintf(overlap_words, sizeof overlap_words, ", overlap %.2f", json_number_value(overlap));
    add_line(page, "rate", "%.1f frames/s, %.3f GB/s in, %.3f GB/s out%s", rate,
             scale * number(timing, "upload_gb_per_s"), scale * number(timing, "download_gb_per_s"),
             overlap_words);
}

static void add_slots(const struct screen *page)
{
    const json_t *frames = json_object_get(page->status, "frames");
    char bar[65] = "";
    const int slots = (int)FL_CLAMP(number(page->status, "slots"), 0, sizeof bar - 1.0);
    for (int slot = 0; slot < slots; slot++)
        bar[slot] = slot < number(frames, "in_flight") ? '#' : '.';
    add_line(page, "slots", "[%s] %s in flight, %s processed of %s received", bar,
             SHOWN(frames, "in_flight"), SHOWN(frames, "processed"), SHOWN(frames, "received"));
}

static void add_losses(const struct screen *page)
{
    static const char *const kinds[][2] = {
        {"dropped", "dropped_by"}, {"rejected", "rejected_by"}, {"missing", ""}};
    char words[2048];
    struct fl_text text = fl_text_over(words, sizeof words);
    bool losing = false;
    for (size_t i = 0; i < FL_COUNT(kinds); i++) {
        const struct fl_shown causes = fl_shown_counts(json_object_get(page->status, kinds[i][1]));
        fl_text_add(&text, "%s%s %s", i ? ", " : "",
                    SHOWN(json_object_get(page->status, "frames"), kinds[i][0]), kinds[i][0]);
        if (*causes.text)
            fl_text_add(&text, " (%s)", causes.text);
        losing |= page->earlier && growth(page, kinds[i][0]) > 0;
    }
    add_sentence(page, losing ? "LOSING" : "lost", words);
}

static void add_bottleneck(const struct screen *page)
{
    const json_t *bottleneck = json_object_get(page->timing, "bottleneck");
    if (!json_is_object(bottleneck))
        return;
    char words[2 * sizeof(struct fl_shown)];
    snprintf(words, sizeof words, "%s %s", SHOWN(bottleneck, "sentence"),
             SHOWN(bottleneck, "advice"));
    add_line(page, "busy", "%s", fl_shown_busy(bottleneck).text);
    add_sentence(page, "limit", words);
}

static void add_times(const struct screen *page)
{
    static const char *const rows[] = {"us", "p50", "p99", "max"};
    add_line(page, "", " ");
    for (size_t row = 0; row < FL_COUNT(rows); row++) {
        char cells[512];
        struct fl_text text = fl_text_over(cells, sizeof cells);
        for (int part = 0; part < FL_TIMING_PARTS; part++) {
            const json_t *time = json_object_get(fl_timing_part(page->timing, part), rows[row]);
            if (json_is_number(time))
                fl_text_add(&text, " %10.1f", json_number_value(time));
            else
                fl_text_add(&text, " %10s", row ? "-" : fl_timing_parts[part]);
        }
        add_line(page, rows[row], "%s", cells);
    }
}

struct interval {
    double start, end;
};

static struct interval interval_of(const json_t *span)
{
    return (struct interval){json_number_value(json_array_get(span, 0)),
                             json_number_value(json_array_get(span, 1))};
}

/* From the first span of that row, or of the next that has one, to the end of the last row. */
static struct interval reach_of(const json_t *frame, int row)
{
    while (row < FL_TRACE_ROWS - 1 && !json_array_size(json_object_get(frame, fl_trace_rows[row])))
        row++;
    const json_t *first = json_object_get(frame, fl_trace_rows[row]);
    const json_t *last = json_object_get(frame, fl_trace_rows[FL_TRACE_ROWS - 1]);
    return (struct interval){interval_of(json_array_get(first, 0)).start,
                             interval_of(json_array_get(last, 0)).end};
}

/* The newest frame, and those before it for as long as no pause is longer than a frame takes. */
static struct interval choose_view(const json_t *frames)
{
    size_t index = json_array_size(frames) - 1;
    struct interval view = reach_of(json_array_get(frames, index), 0);
    while (index--) {
        const struct interval reach = reach_of(json_array_get(frames, index), 1);
        if (view.start - reach.end > reach.end - reach.start)
            break;
        view.start = fmin(view.start, reach.start);
    }
    return view;
}

/* However short a span is, it gets a cell. */
static void paint(char *cells, int count, struct interval view, struct interval span, char mark)
{
    if (span.end < view.start)
        return;
    const double per_us = count / (view.end - view.start);
    const int first = (int)fmin(fmax(round((span.start - view.start) * per_us), 0), count - 1);
    const int end = (int)fmin(fmax(round((span.end - view.start) * per_us), first + 1), count);
    memset(cells + first, mark, end - first);
}

static void add_timeline(const struct screen *page)
{
    const json_t *frames = json_object_get(page->trace, "frames");
    const int count = page->columns - LABEL_COLUMNS;
    if (json_array_size(frames) == 0 || count < 1)
        return;

    const struct interval view = choose_view(frames);
    add_line(page, "", " ");
    add_line(page, "timeline", "%.1f us across; a digit is the last of a result's seq",
             view.end - view.start);
    for (int row = 0; row < FL_TRACE_ROWS; row++) {
        char cells[MOST_COLUMNS];
        memset(cells, '.', count);
        size_t i, band;
        json_t *frame, *span;
        json_array_foreach (frames, i, frame) {
            const uint64_t seq = json_integer_value(json_object_get(frame, "seq"));
            json_array_foreach (json_object_get(frame, fl_trace_rows[row]), band, span)
                paint(cells, count, view, interval_of(span), (char)('0' + seq % 10));
        }
        add_line(page, fl_trace_rows[row], "%.*s", count, cells);
    }
}

void fl_overview_draw(struct fl_text *out, const json_t *reading, int columns)
{
    const struct screen page = {
        out,
        FL_MIN(columns, MOST_COLUMNS),
        json_object_get(reading, "status"),
        json_object_get(reading, "earlier"),
        json_object_get(reading, "timing"),
        json_object_get(reading, "trace"),
    };
    add_heading(&page);
    add_rates(&page);
    add_slots(&page);
    add_losses(&page);
    add_bottleneck(&page);
    add_times(&page);
    add_timeline(&page);
}

void fl_overview_draw_absence(struct fl_text *out, const char *why, int columns)
{
    const struct screen page = {out, FL_MIN(columns, MOST_COLUMNS)};
    add_sentence(&page, "GONE", why);
    add_line(&page, "", "Trying again; q quits.");
}

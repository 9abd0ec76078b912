#include "daemon/monitor/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

/* A figure of the status. A name that ends in _total is a counter's. */
struct figure {
    const char *name, *group, *key, *help;
};

/* Without a key, each member of the group is a cause. A group that is a list has endpoints. */
static const struct figure figures[] = {
    {"uptime_seconds", NULL, "uptime_s", "Time since the start."},
    {"generation", NULL, "generation", "Number of the settings in force."},
    {"slots", NULL, "slots", "Frames that can be on the device at once."},
    {"frames_received_total", "frames", "received", "Frames that reached the daemon."},
    {"frames_processed_total", "frames", "processed", "Frames whose result was handed out."},
    {"frames_dropped_total", "dropped_by", NULL, "Frames lost for want of room."},
    {"frames_rejected_total", "rejected_by", NULL, "Frames lost for what they were."},
    {"frames_in_flight", "frames", "in_flight", "Frames in the daemon."},
    {"frames_missing", "frames", "missing", "Numbers that were skipped, less those come late."},
    {"frames_late_total", "frames", "late", "Frames that left out of order."},
    {"frames_repeated_total", "frames", "repeated", "Frames whose number had come before."},
    {"frames_uncalibrated_total", "frames", "uncalibrated", "Results that lacked a dark or flat."},
    {"deadlines_missed_total", "frames", "deadline_missed", "Frames slower than --deadline-ms."},
    {"pixels_clipped_total", "pixels", "clipped", "Pixels clipped to their output's type."},
    {"pixels_non_finite_total", "pixels", "non_finite", "Input pixels that were NaN or infinite."},
    {"input_peers", "inputs", "peers", "Senders that are connected."},
    {"input_frames_total", "inputs", "received", "Frames that came by the input."},
    {"input_disconnects_total", "inputs", "disconnects", "Senders that left."},
    {"input_cut_off_total", "inputs", "cut_off", "Connections that ended with messages unread."},
    {"input_series_aborted_total", "inputs", "series_aborted", "Series that were cut short."},
    {"input_incomplete_total", "inputs", "incomplete", "Frames of which the sender lost a part."},
    {"output_readers", "outputs", "readers", "Readers that are connected."},
    {"output_lossless", "outputs", "lossless", "1 if the output holds the pipeline back."},
    {"output_sent_total", "outputs", "sent", "Results that the output took."},
    {"output_skipped_total", "outputs", "skipped", "Results that its readers had no room for."},
    {"output_disconnects_total", "outputs", "disconnects", "Readers that left."},
    {"regulation_readers", "regulation", "readers", "Generators that are connected."},
    {"regulation_messages_total", "regulation", "messages", "Messages to the generator."},
    {"regulation_request_ratio", "regulation", "request", "The last request to the generator."},
    {"access_refused_total", "access", "refused", "Connections that the endpoint refused."},
    {"calibration_age_seconds", "set", "age_s", "Age of the calibration in use."},
    {"recording_backlog_bytes", "recording", "backlog_bytes", "What waits for the disk."},
    {"recordings_failed_total", "recorder", "failed", "Recordings that an error has ended."},
    {"memory_pinned_bytes", "memory", "host_bytes", "Pinned host memory."},
    {"memory_device_bytes", "memory", "device_bytes", "Device memory."},
    {"memory_resident_bytes", "memory", "resident_bytes", "Resident memory of the process."},
    {"memory_budget_bytes", "memory", "budget_bytes", "The most host memory that frames can take."},
};

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP fluorod_%s %s\n# TYPE fluorod_%s %s\n", name, help, name, type);
}

static void write_label(FILE *out, const char *before, const char *name, const json_t *value)
{
    fprintf(out, "%s%s=\"", before, name);
    for (const char *c = json_string_value(value); c && *c; c++) {
        if (strchr("\\\"\n", *c))
            fputc('\\', out);
        fputc(*c == '\n' ? 'n' : *c, out);
    }
    fputc('"', out);
}

static void write_value(FILE *out, const json_t *value)
{
    if (json_is_real(value))
        fprintf(out, " %.15g\n", json_real_value(value));
    else
        fprintf(out, " %" JSON_INTEGER_FORMAT "\n",
                json_is_true(value) ? 1 : json_integer_value(value));
}

static void write_figure(FILE *out, const struct figure *figure, json_t *status)
{
    json_t *group = figure->group ? json_object_get(status, figure->group) : status, *member;
    declare(out, figure->name, strstr(figure->name, "_total") ? "counter" : "gauge", figure->help);

    if (json_is_array(group)) {
        size_t index;
        /* Two endpoints may read the same, and their series must not. */
        json_array_foreach (group, index, member) {
            fprintf(out, "fluorod_%s{index=\"%zu\"", figure->name, index);
            write_label(out, ",", "endpoint", json_object_get(member, "endpoint"));
            fputc('}', out);
            write_value(out, json_object_get(member, figure->key));
        }
    } else if (!figure->key) {
        const char *cause;
        json_object_foreach (group, cause, member) {
            fprintf(out, "fluorod_%s{cause=\"%s\"}", figure->name, cause);
            write_value(out, member);
        }
    } else if (json_is_number(member = json_object_get(group, figure->key))) {
        fprintf(out, "fluorod_%s", figure->name);
        write_value(out, member);
    }
}

static void write_state(FILE *out, const json_t *status)
{
    static const char *const labels[] = {"version", "backend",  "device",
                                         "mode",    "overload", "chain"};
    declare(out, "info", "gauge", "The build and the settings, as labels.");
    for (size_t i = 0; i < FL_COUNT(labels); i++)
        write_label(out, i ? "," : "fluorod_info{", labels[i], json_object_get(status, labels[i]));
    fputs("} 1\n", out);

    declare(out, "stuck", "gauge", "1 while frames are in flight and none leaves.");
    fprintf(out, "fluorod_stuck %d\n", json_is_string(json_object_get(status, "stuck")));
    declare(out, "undersampled", "gauge", "1 while a temporal stage sees only some of the frames.");
    fprintf(out, "fluorod_undersampled %d\n",
            json_is_string(json_object_get(status, "undersampled")));
}

static void write_histogram(FILE *out, const char *name, const char *help,
                            const struct fl_histogram *histogram)
{
    declare(out, name, "histogram", help);
    int64_t count = 0;
    for (int bucket = 0; bucket < FL_BUCKETS - 1; bucket++) {
        count += histogram->counts[bucket];
        fprintf(out, "fluorod_%s_bucket{le=\"%g\"} %" PRId64 "\n", name,
                (double)fl_bucket_bounds_ns[bucket] / FL_NS_PER_S, count);
    }
    count += histogram->counts[FL_BUCKETS - 1];
    fprintf(out, "fluorod_%s_bucket{le=\"+Inf\"} %" PRId64 "\n", name, count);
    fprintf(out, "fluorod_%s_sum %.9f\n", name, (double)histogram->sum_ns / FL_NS_PER_S);
    fprintf(out, "fluorod_%s_count %" PRId64 "\n", name, count);
}

static void write_totals(FILE *out, const struct fl_totals *totals)
{
    static const char *const times[FL_TIME_KINDS][2] = {
        {"upload_seconds", "A timed frame's copy to the device."},
        {"compute_seconds", "A timed frame's kernels."},
        {"download_seconds", "A timed frame's copy from the device."},
        {"waiting_seconds", "The part of a timed frame's latency in which nothing ran for it."},
        {"latency_seconds", "From the receipt of a frame until its result is ready."},
    };
    for (int kind = 0; kind < FL_TIME_KINDS; kind++)
        write_histogram(out, times[kind][0], times[kind][1], &totals->times[kind]);

    declare(out, "results_total", "counter", "Results, by the mode that they were made in.");
    for (int mode = FL_MODE_AUTO + 1; mode < FL_MODE_COUNT; mode++)
        fprintf(out, "fluorod_results_total{mode=\"%s\"} %" PRId64 "\n", fl_mode_names[mode],
                totals->modes[mode]);
    declare(out, "pixel_bytes_total", "counter", "Pixels of those frames, and of their results.");
    fprintf(out, "fluorod_pixel_bytes_total{direction=\"in\"} %" PRId64 "\n", totals->input_bytes);
    fprintf(out, "fluorod_pixel_bytes_total{direction=\"out\"} %" PRId64 "\n",
            totals->output_bytes);
}

static void write_shares(FILE *out, const struct fl_bottleneck *verdict)
{
    declare(out, "busy_ratio", "gauge", "Share of the last seconds that the part was busy.");
    for (int kind = 0; verdict && kind < FL_BOTTLENECK_KINDS; kind++)
        if (!isnan(verdict->busy[kind]))
            fprintf(out, "fluorod_busy_ratio{part=\"%s\"} %.3f\n", fl_bottleneck_names[kind],
                    verdict->busy[kind]);
}

char *fl_metrics_text(struct fl_control *control, size_t *length)
{
    char *text = NULL;
    json_t *status = fl_status_json(control);
    FILE *out = status ? open_memstream(&text, length) : NULL;
    if (!out) {
        json_decref(status);
        return NULL;
    }

    write_state(out, status);
    for (size_t i = 0; i < FL_COUNT(figures); i++)
        write_figure(out, &figures[i], status);
    json_decref(status);

    const struct fl_totals totals = fl_timeline_totals(control->daemon->timeline);
    write_totals(out, &totals);
    write_shares(out, fl_diagnose_lately(control));

    const bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

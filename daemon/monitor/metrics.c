/** reference: figures Metrics
 * `/metrics` needs no token, and answers any user under any host name. It shows the chain and the
 * endpoints, and nothing that a sender wrote.
 *
 * ```yaml
 * scrape_configs:
 *   - job_name: fluorod
 *     static_configs: [{targets: ["127.0.0.1:8080"]}]
 * ```
 *
 * Every cause of loss has a sample from the start. The histograms reach from 10 µs to 10 s. That of
 * the latency has every frame, and the others have the frames that were [timed](#timing).
 */
#include "daemon/monitor/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/json.h"
#include "daemon/monitor/figures.h"

/* What a scrape reads. */
struct scrape {
    json_t *status;
    struct fl_totals totals;
    const struct fl_bottleneck *bottleneck; /* NULL unless frames are flowing */
};

struct metric {
    const char *name, *type, *help;
    const char *labels[7];
    void (*write)(FILE *out, const struct metric *metric, const struct scrape *scrape);
    const struct fl_status_figure *figure; /* of write_figure() */
    int time;                              /* of write_histogram() */
};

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

static void write_figure(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    const struct fl_status_figure *figure = metric->figure;
    json_t *group =
        figure->group ? json_object_get(scrape->status, figure->group->key) : scrape->status;
    json_t *value = json_object_get(group, figure->key), *member;

    if (json_is_array(group)) {
        size_t index;
        /* Two endpoints may read the same, and their series must not. */
        json_array_foreach (group, index, member) {
            fprintf(out, "fluorod_%s{index=\"%zu\"", metric->name, index);
            write_label(out, ",", "endpoint", json_object_get(member, "endpoint"));
            fputc('}', out);
            write_value(out, json_object_get(member, figure->key));
        }
    } else if (figure->kind == FL_FIGURE_CAUSES) {
        const char *cause;
        json_object_foreach (value, cause, member) {
            fprintf(out, "fluorod_%s{cause=\"%s\"}", metric->name, cause);
            write_value(out, member);
        }
    } else if (figure->kind == FL_FIGURE_CONDITION) {
        fprintf(out, "fluorod_%s %d\n", metric->name, json_is_string(value));
    } else if (json_is_number(value) || json_is_boolean(value)) {
        fprintf(out, "fluorod_%s", metric->name);
        write_value(out, value);
    }
}

static void write_info(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    fprintf(out, "fluorod_%s", metric->name);
    for (int i = 0; metric->labels[i]; i++)
        write_label(out, i ? "," : "{", metric->labels[i],
                    json_object_get(scrape->status, metric->labels[i]));
    fputs("} 1\n", out);
}

static void write_histogram(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    const struct fl_histogram *histogram = &scrape->totals.times[metric->time];
    const char *name = metric->name;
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

/* For a metric with one label. */
static void write_sample(FILE *out, const struct metric *metric, const char *label, double value)
{
    fprintf(out, "fluorod_%s{%s=\"%s\"} %.15g\n", metric->name, metric->labels[0], label, value);
}

static void write_results(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    for (int schedule = FL_SCHEDULE_AUTO + 1; schedule < FL_SCHEDULE_COUNT; schedule++)
        write_sample(out, metric, fl_schedule_names[schedule],
                     (double)scrape->totals.schedules[schedule]);
}

static void write_bytes(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    write_sample(out, metric, "in", (double)scrape->totals.input_bytes);
    write_sample(out, metric, "out", (double)scrape->totals.output_bytes);
}

static void write_shares(FILE *out, const struct metric *metric, const struct scrape *scrape)
{
    const struct fl_bottleneck *bottleneck = scrape->bottleneck;
    for (int kind = 0; bottleneck && kind < FL_BOTTLENECK_KINDS; kind++)
        if (!isnan(bottleneck->busy[kind]))
            write_sample(out, metric, fl_bottleneck_names[kind],
                         round(bottleneck->busy[kind] * 1e3) / 1e3);
}

/* Those that are no figure of the status. */
static const struct metric others[] = {
    {"info",
     "gauge",
     "Always 1. The build and the settings are its labels.",
     {"version", "backend", "device", "mode", "overload", "chain"},
     write_info},
    {"upload_seconds", "histogram", "A timed frame's copy to the device.", .write = write_histogram,
     .time = FL_WORK_UPLOAD},
    {"compute_seconds", "histogram", "A timed frame's kernels.", .write = write_histogram,
     .time = FL_WORK_COMPUTE},
    {"download_seconds", "histogram", "A timed frame's copy from the device.",
     .write = write_histogram, .time = FL_WORK_DOWNLOAD},
    {"waiting_seconds", "histogram",
     "The part of a timed frame's latency in which nothing ran for it.", .write = write_histogram,
     .time = FL_TIME_WAITING},
    {"latency_seconds", "histogram", "From the receipt of a frame until its result is ready.",
     .write = write_histogram, .time = FL_TIME_LATENCY},
    {"results_total",
     "counter",
     "Results, by the schedule that they were made in.",
     {"mode"},
     write_results},
    {"pixel_bytes_total",
     "counter",
     "Bytes of pixels in those results' frames (in), and in the results (out).",
     {"direction"},
     write_bytes},
    {"busy_ratio",
     "gauge",
     "Share of the last seconds that the part was busy, while frames flow.",
     {"part"},
     write_shares},
};

static struct metric metric_of(const struct fl_status_figure *figure)
{
    struct metric metric = {figure->metric, strstr(figure->metric, "_total") ? "counter" : "gauge",
                            figure->help, .write = write_figure, .figure = figure};
    if (figure->group && figure->group->kind == FL_FIGURE_LIST) {
        metric.labels[0] = "index";
        metric.labels[1] = "endpoint";
    } else if (figure->kind == FL_FIGURE_CAUSES) {
        metric.labels[0] = "cause";
    }
    return metric;
}

static void write_metric(FILE *out, struct metric metric, const struct scrape *scrape)
{
    fprintf(out, "# HELP fluorod_%s %s\n# TYPE fluorod_%s %s\n", metric.name, metric.help,
            metric.name, metric.type);
    metric.write(out, &metric, scrape);
}

char *fl_metrics_text(struct fl_monitoring *monitoring, size_t *length)
{
    const struct scrape scrape = {fl_status_json(monitoring),
                                  fl_timeline_totals(monitoring->path->timeline),
                                  fl_timing_bottleneck(&monitoring->timing)};
    char *text = NULL;
    FILE *out = scrape.status ? open_memstream(&text, length) : NULL;
    if (!out) {
        json_decref(scrape.status);
        return NULL;
    }

    for (const struct fl_status_figure *figure = fl_figures; figure->key; figure++)
        if (figure->metric)
            write_metric(out, metric_of(figure), &scrape);
    for (size_t i = 0; i < FL_COUNT(others); i++)
        write_metric(out, others[i], &scrape);
    json_decref(scrape.status);

    const bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

static json_t *describe(struct metric metric)
{
    return json_pack("{ss+ ss so ss}", "name", "fluorod_", metric.name, "type", metric.type,
                     "labels", fl_json_words(metric.labels), "help", metric.help);
}

json_t *fl_metrics_describe(void)
{
    json_t *metrics = json_array();
    for (const struct fl_status_figure *figure = fl_figures; figure->key; figure++)
        if (figure->metric)
            json_array_append_new(metrics, describe(metric_of(figure)));
    for (size_t i = 0; i < FL_COUNT(others); i++)
        json_array_append_new(metrics, describe(others[i]));
    return metrics;
}

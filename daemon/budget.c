#include "daemon/budget.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/accounting/tracker.h"
#include "daemon/daemon.h"
#include "daemon/log.h"

#define MIB ((size_t)1 << 20)

enum {
    /* Host bytes a pixel while settings change: the old and new references, a message, and the
     * builder's tables. */
    CHANGE_BYTES_PER_PIXEL = 32,
    /* What a ring's producer and reader take by default, before they have come. */
    USUAL_READER_CELLS = 4,
    /* While a preview is encoded: its planes, their gzip, and the last reply. */
    PREVIEW_COPIES = 3,
};

static struct fl_shape expected_shape(const struct fl_daemon *daemon)
{
    const struct fl_shape shape = fl_calibration_shape(&daemon->settings->recipe.calibration);
    return shape.width ? shape : (struct fl_shape){2048, 2048};
}

size_t fl_budget_expected_bytes(const struct fl_daemon *daemon)
{
    return FL_MIN(fl_shape_pixels(expected_shape(daemon)) * sizeof(uint16_t),
                  (size_t)daemon->config->max_frame_bytes);
}

int fl_budget_queue(const struct fl_daemon *daemon, const struct fl_endpoint *endpoint)
{
    const size_t frames = (size_t)daemon->config->queue_bytes / fl_budget_expected_bytes(daemon);
    return endpoint->queue ? endpoint->queue : (int)FL_CLAMP(frames, 2, 1000);
}

size_t fl_resident_bytes(void)
{
    char line[128] = "";
    FILE *statm = fopen("/proc/self/statm", "re");
    const bool read = statm && fgets(line, sizeof line, statm);
    if (statm)
        fclose(statm);
    const char *second = read ? strchr(line, ' ') : NULL;
    return second ? strtoull(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

struct budget {
    size_t frame, result;
    size_t pinned, queues, recording, other;
};

/* Beside its queue, each connection has a message that is being read or written. */
static size_t queued(const struct fl_socket *socket, size_t bytes)
{
    return (size_t)(socket->queue + 2) * FL_MAX(socket->peers, 1) * (bytes + 1024);
}

/* The last message that is taken may be larger than those before. */
static size_t read_ahead(const struct fl_backlog *backlog, size_t bytes)
{
    return FL_MIN((size_t)backlog->most_ahead * (bytes + 1024), backlog->most_bytes + bytes);
}

size_t fl_budget_frame_bytes(struct fl_daemon *daemon)
{
    const size_t offered = fl_ledger_read(&daemon->ledger).offered_bytes;
    return offered ? offered : fl_budget_expected_bytes(daemon);
}

static struct budget reckon(struct fl_daemon *daemon)
{
    const struct fl_config *config = daemon->config;
    const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);
    const size_t result_size =
        fl_dtype_size(config->output_type == FL_DTYPE_AUTO ? FL_FLOAT32 : config->output_type);
    /* Frames fill the queues before the first of them has a result. */
    const bool has_result =
        accounts.offered_bytes && accounts.input_bytes >= accounts.offered_bytes;
    const size_t pixels =
        accounts.offered_bytes ? accounts.offered_pixels : fl_budget_expected_bytes(daemon) / 2;
    struct budget budget = {
        .frame = fl_budget_frame_bytes(daemon),
        .result = FL_MAX(accounts.result_bytes, has_result ? 0 : pixels * result_size),
    };

    size_t frames = 0;
    size_t results = config->slots + 1 + FL_VIEWER_LOANS;
    for (int i = 0; i < config->inputs.count; i++) {
        frames += (size_t)daemon->inputs[i].buffers;
        budget.queues += queued(&daemon->inputs[i].socket, budget.frame) +
                         read_ahead(&daemon->inputs[i].backlog, budget.frame);
    }
    for (int i = 0; i < config->outputs.count; i++) {
        if (config->outputs.each[i].lossless)
            results += fl_output_loans(&config->outputs.each[i]);
        else
            budget.queues += queued(&daemon->ports[i].socket, budget.result);
    }
    if (daemon->ring) {
        const struct fl_ring_figures ring = fl_ring_figures(daemon->ring);
        budget.pinned = FL_MAX(ring.producer_bytes, (fl_input_buffers(daemon) + 1) * budget.frame);
        results += FL_MAX(ring.reader_cells, USUAL_READER_CELLS);
    }
    budget.pinned += frames * budget.frame + results * (budget.result + 4096);

    budget.recording = fl_recorder_budget(daemon->recorder, budget.frame + budget.result);

    /* A new plan is built while the old one runs, and the spare blocks of one more are kept. */
    const size_t planes = daemon->device->shares_memory ? 3 * daemon->device->device_bytes : 0;
    budget.other = daemon->resident_at_start + sizeof(struct fl_tracker) + FL_VIEWER_BACKLOG_BYTES +
                   planes + budget.result / result_size * CHANGE_BYTES_PER_PIXEL;

    if (config->http.host[0]) {
        budget.pinned += FL_PREVIEW_BYTES;
        budget.other += PREVIEW_COPIES * FL_PREVIEW_BYTES;
    }
    return budget;
}

size_t fl_budget_bytes(struct fl_daemon *daemon)
{
    const struct budget budget = reckon(daemon);
    return budget.pinned + budget.queues + budget.recording + budget.other;
}

void fl_budget_log(struct fl_daemon *daemon)
{
    const struct budget budget = reckon(daemon);
    fl_log(
        FL_LOG_INFO,
        "memory budget: %zu MiB for frames of %zu bytes and one peer a socket (%zu pinned, %zu in "
        "socket queues, %zu for recording, %zu other); %zu MiB on the device for references and "
        "state, and %zu for "
        "slots",
        FL_DIVIDE_UP(budget.pinned + budget.queues + budget.recording + budget.other, MIB),
        budget.frame, budget.pinned / MIB, budget.queues / MIB, budget.recording / MIB,
        budget.other / MIB, daemon->device->device_bytes / MIB,
        daemon->config->slots * (budget.frame + budget.result) / MIB);
}

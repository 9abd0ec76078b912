#include "daemon/budget.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/accounting/tracker.h"

#include "daemon/log.h"
#include "streams/batch.h"
#include "streams/jit/specializer.h"

#define MIB ((size_t)1 << 20)

enum {
    /* Host bytes a pixel while settings change: the old and new references, a message, and the
     * builder's tables. */
    CHANGE_BYTES_PER_PIXEL = 32,
    /* And to pack a dark and a gain: both as they are, and as they become. */
    PACKING_BYTES_PER_PIXEL = 14,
    /* While a preview is encoded: its planes, their gzip, and the last reply. */
    PREVIEW_COPIES = 3,
};

static struct fl_shape expected_shape(const struct fl_budget *budget)
{
    const struct fl_modes *modes = *budget->modes;
    struct fl_shape shape = fl_calibration_shape(&modes->in_force.settings->recipe.calibration);
    for (int i = 0; i < modes->count; i++)
        if (!modes->saved[i].on_disk &&
            fl_shape_pixels(modes->saved[i].shape) > fl_shape_pixels(shape))
            shape = modes->saved[i].shape;
    return shape.width ? shape : (struct fl_shape){2048, 2048};
}

size_t fl_budget_expected_bytes(const struct fl_budget *budget)
{
    return FL_MIN(fl_shape_pixels(expected_shape(budget)) * sizeof(uint16_t),
                  (size_t)budget->config->max_frame_bytes);
}

int fl_budget_queue(const struct fl_budget *budget, const struct fl_endpoint *endpoint)
{
    const size_t frames = (size_t)budget->config->queue_bytes / fl_budget_expected_bytes(budget);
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

size_t fl_budget_frame_bytes(const struct fl_budget *budget)
{
    const size_t offered = fl_ledger_read(budget->ledger).offered_bytes;
    return offered ? offered : fl_budget_expected_bytes(budget);
}

/* With the result buffers among the pinned bytes. */
static struct fl_footprint footprint_of(const struct fl_budget *budget)
{
    const struct fl_config *config = budget->config;
    const struct fl_accounts accounts = fl_ledger_read(budget->ledger);
    const size_t result_size =
        fl_dtype_size(config->output_type == FL_DTYPE_AUTO ? FL_FLOAT32 : config->output_type);
    /* Frames fill the queues before the first of them has a result. */
    const bool has_result =
        accounts.offered_bytes && accounts.input_bytes >= accounts.offered_bytes;
    const size_t pixels =
        accounts.offered_bytes ? accounts.offered_pixels : fl_budget_expected_bytes(budget) / 2;
    struct fl_footprint sum = {
        .frame_bytes = fl_budget_frame_bytes(budget),
        .result_bytes = FL_MAX(accounts.result_bytes, has_result ? 0 : pixels * result_size),
        .result_buffers = (size_t)config->slots + 1,
    };
    fl_sources_add_footprint(budget->sources, &sum);
    fl_sinks_add_footprint(budget->sinks, &sum);
    /* Each of those buffers stands for a batch of smaller ones, which stay when a mode is left. */
    if ((*budget->modes)->count && !budget->device->shares_memory)
        sum.pinned += sum.result_buffers * FL_BATCH_BYTES;
    sum.result_buffers =
        FL_DIVIDE_UP(sum.result_buffers * fl_batch_bytes(budget->device, sum.result_bytes),
                     FL_MAX(sum.result_bytes, 1));
    fl_downloader_add_footprint(budget->downloader, &sum);
    sum.pinned += sum.result_buffers * (sum.result_bytes + 4096);

    /* A new plan is built while the old one runs, and the spare blocks of one more are kept. */
    const size_t planes = budget->device->shares_memory ? 3 * budget->device->device_bytes : 0;
    sum.other += budget->resident_at_start + sizeof(struct fl_tracker) + planes +
                 sum.result_bytes / result_size * CHANGE_BYTES_PER_PIXEL;
    sum.other += fl_modes_host_budget(*budget->modes, config);

    if (budget->device->specializer)
        sum.other += FL_SPECIALIZER_BYTES + pixels * PACKING_BYTES_PER_PIXEL;

    if (config->http.host[0]) {
        sum.pinned += FL_PREVIEW_BYTES;
        sum.other += PREVIEW_COPIES * FL_PREVIEW_BYTES;
    }
    return sum;
}

size_t fl_budget_bytes(const struct fl_budget *budget)
{
    const struct fl_footprint sum = footprint_of(budget);
    return sum.pinned + sum.queues + sum.recording + sum.other;
}

void fl_budget_log(const struct fl_budget *budget)
{
    const struct fl_footprint sum = footprint_of(budget);
    fl_log(
        FL_LOG_INFO,
        "memory budget: %zu MiB for frames of %zu bytes and one peer a socket (%zu pinned, %zu in "
        "socket queues, %zu for recording, %zu other); %zu MiB on the device for references and "
        "state, %zu for slots, and up to %zu for frames and results that stay there",
        FL_DIVIDE_UP(sum.pinned + sum.queues + sum.recording + sum.other, MIB), sum.frame_bytes,
        sum.pinned / MIB, sum.queues / MIB, sum.recording / MIB, sum.other / MIB,
        budget->device->device_bytes / MIB,
        budget->config->slots *
            (fl_batch_bytes(budget->device, sum.frame_bytes) +
             fl_batch_bytes(budget->device, sum.result_bytes)) /
            MIB,
        sum.device / MIB);
}

/** reference: flags Memory
 *
 * At start, the daemon logs its memory budget: the most host memory that it expects to take. It
 * assumes uint16 frames of the largest calibration that is in use or ready (or else 2048 x 2048),
 * and one peer on each socket. `budget_bytes` in `status` follows the largest frame that has come
 * and the peers that are connected. The budget is logged again when a larger frame comes.
 *
 * | Part | Holds |
 * |---|---|
 * | pinned | `--slots` + 1 + `--reorder` frames for each input; once tiles come, as many again and `--queue-bytes`; `--slots` + 1 results, and those that outputs are sending, on a GPU each with room for its compressed forms; the ring's cells; with `--http`, a preview. On a GPU, each result and cell counts as a batch of up to 9 MiB, and with saved sets each result as one more |
 * | socket queues | for each peer of an input or of a `pub` output, its queue and two more messages; the backlog of a TCP input |
 * | recording | with `--record-dir`: `--record-backlog`, twice `--record-last`, and for each file three frames and libhdf5's caches |
 * | other | the program, the compiler of GPU kernels unless `--interpret`, results that wait for viewers, previews being encoded, the [saved sets](calibration.md#modes) up to `--set-memory`, and room for a change of settings |
 *
 * A queue holds `--queue-bytes` divided by the expected frame size, from 2 to 1000 messages. ZeroMQ
 * counts only messages, and its queue's length is fixed at start. So a TCP input leaves it two
 * messages for each peer, and keeps the rest in a backlog of its own, which also stops at
 * `--queue-bytes`. Frames that are much larger than expected also get fewer of an input's buffers,
 * down to two, unless `--overload` is `drop`.
 *
 * `queue=N` on an endpoint gives ZeroMQ a queue of that length instead. A longer queue is faster
 * for frames of a few kilobytes over TCP. A shorter one saves memory with very large frames on an
 * `ipc://` input, or on a `pub` output with several subscribers, whose queues count only messages.
 *
 * On a GPU, each pinned frame or result may have a twin of the same size in device memory, which
 * holds a frame that the GPU has decoded, or a result that may not have to be downloaded.
 *
 * Freed memory is kept for the next frame, so the resident size stays at its peak.
 */

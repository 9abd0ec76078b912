/* What producers and readers on the GPU have in common: cells in device memory that are theirs
 * alone, and a fence for each. */
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/ring/peer.h"

#define LEAST_SLEEP_NS 10000

int fl_device_cells_open(struct fl_peer *peer, struct fl_error *error)
{
    struct fl_device_cells *cells = &peer->device_cells;
    struct fl_shared_block fences;
    FL_TRY(fl_shared_map(&fences, FL_RING_FENCE_BYTES, &cells->fences_fd, error));
    cells->fences = (_Atomic uint64_t *)fences.address;
    return 0;
}

void fl_device_cells_close(struct fl_peer *peer)
{
    struct fl_device_cells *cells = &peer->device_cells;
    if (!cells->fences)
        return;
    for (int i = 0; i < FL_RING_MAX_CELLS; i++)
        fl_device_cell_free(peer, i);
    munmap((void *)cells->fences, FL_RING_FENCE_BYTES);
    close(cells->fences_fd);
}

int fl_device_cell_allocate(struct fl_peer *peer, int cell, size_t bytes, int *fd,
                            struct fl_error *error)
{
    struct fl_device *device = peer->ring->context.device;
    struct fl_shared_block block;
    fl_device_cell_free(peer, cell);
    const int rc = device->share(device, &block, bytes, fd, error);
    if (rc == -EIO)
        fl_ledger_abandon(peer->ring->context.ledger, error);
    if (rc < 0)
        return fl_fail(error, -ENOMEM,
                       "cell %d of %zu bytes cannot be had, and queue=N asks for "
                       "fewer: %s",
                       cell, bytes, error->text);
    peer->device_cells.blocks[cell] = block;
    peer->ring->device_bytes += block.size;
    device->device_bytes += block.size;
    return 0;
}

void fl_device_cell_free(struct fl_peer *peer, int cell)
{
    struct fl_device *device = peer->ring->context.device;
    struct fl_shared_block *block = &peer->device_cells.blocks[cell];
    if (block->address)
        device->unshare(device, *block);
    peer->ring->device_bytes -= block->size;
    device->device_bytes -= block->size;
    *block = (struct fl_shared_block){0};
}

/* No stream of the daemon's waits for a peer, which could then hang it by dying. Nor is a fence one
 * of CUDA's interprocess events: those are files in /dev/shm that only one user can open, and that
 * a killed process leaves behind. The longer the wait has been, the longer this sleeps. */
bool fl_device_cell_await(const struct fl_peer *peer, struct fl_ring_descriptor descriptor)
{
    const struct fl_source_context *context = &peer->ring->context;
    const _Atomic uint64_t *fence = &peer->device_cells.fences[descriptor.cell];
    const int64_t start_ns = fl_now_ns();
    bool is_over = false;
    while (*fence != descriptor.ticket) {
        if (is_over)
            return false;
        const int64_t sleep_ns =
            FL_CLAMP((fl_now_ns() - start_ns) / 64, LEAST_SLEEP_NS, FL_NS_PER_MS);
        const struct timespec pause = fl_timespec_of(context->config->spin ? 0 : sleep_ns);
        is_over = ppoll(&(struct pollfd){peer->socket}, 1, &pause, NULL) > 0 || *context->stopping;
    }
    return true;
}

/** reference: ring Device memory
 *
 * With `ring://PATH,gpu`, a program's cells lie in the memory of the daemon's GPU. A reader gets
 * its results there, and a producer puts its frames there, so no pixel crosses the PCIe link. Each
 * side chooses for itself, and any other input or output works beside them. Pixels come down only
 * for those that need them on the host, such as a recording. So does every
 * [tile](protocol.md#tiles), since frames are put together there. On the CPU back end the same
 * program works, and its cells are host memory. See the calls in [C](clients.md#device-memory) and
 * in [Python](python.md#device-memory).
 *
 * - **A cell is one program's own.** The daemon copies each result into a cell of each such reader,
 *   on the GPU. A reader may therefore change the pixels in place.
 * - **A result is complete when it arrives**, and any stream may read it at once.
 * - **Nobody has to synchronize.** A cell that is sent or released reaches the daemon only when all
 *   work is done that the program had queued on that GPU until then, on whichever stream. The call
 *   does not wait for that. Work in a CUDA context other than the primary one, or by another
 *   device, has to be finished before the call. The call must not fall into the capture of a CUDA
 *   graph.
 * - **Either side may die.** The memory lasts as long as one of them maps it. A frame whose
 *   producer dies before its GPU has filled the cell is rejected.
 *
 * The program needs NVIDIA's driver 555 or later, which the clients load only when the daemon
 * offers device memory. It must be able to see the daemon's GPU, under any number, and may run as
 * another user.
 *
 * Processes take turns on a GPU, and a change of turns takes as long as several frames. So that one
 * turn serves many, a producer gets by default as many cells as fill 256 MiB, from its usual number
 * up to 32. So does a reader that the daemon waits for, though its `WELCOME` says 4. A cell takes
 * the size of its largest frame, rounded up to 2 MiB, and counts in `device_bytes` of `status`. If
 * the GPU has no room for a cell, the daemon disconnects the program and tells it why.
 */

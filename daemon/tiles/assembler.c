#include "daemon/tiles/assembler.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/shutdown.h"
#include "daemon/tiles/matcher.h"
#include "daemon/tiles/whole.h"
#include "streams/pool.h"

enum {
    LEAST_OPEN_FRAMES = 2
};
#define STEP_NS (5 * FL_NS_PER_MS)
/* The most that one step adds to the clock, so that a host which stalls loses no tiles. */
#define LONGEST_STEP_NS (50 * FL_NS_PER_MS)
/* Of a daemon that is stopping, whatever --tile-ms is. */
#define LAST_WAIT_NS (200 * FL_NS_PER_MS)

struct fl_assembler {
    struct fl_source source;
    struct fl_source_context context;
    struct fl_thread thread;
    struct fl_pool *pool;

    _Atomic int64_t waiting_since_ns, refused_ns;
    _Atomic size_t pinned_bytes; /* at most */

    struct fl_monitor monitor;
    struct fl_matcher matcher;
    int most_open; /* frames */
    struct frame_size {
        size_t bytes, pinned; /* of one, and of all that there may be */
    } largest;
    bool is_taking;          /* a source is outside the monitor for a buffer, which becomes */
    struct fl_buffer *spare; /* this */
    int blocked;             /* sources that wait for an open frame to leave */
    bool is_ticking, is_closed;
};

/* Inside the monitor, which it leaves. */
static void release_and_leave(struct fl_assembler *assembler, bool all)
{
    bool has_released = false;
    for (struct fl_release release; fl_matcher_release(&assembler->matcher, all, &release);) {
        fl_release_pass_on(&release, &assembler->context);
        assembler->matcher.is_full = false;
        has_released = true;
    }
    assembler->waiting_since_ns = fl_matcher_waiting_since(&assembler->matcher);
    const bool wakes_clock = !assembler->is_ticking && assembler->waiting_since_ns != FL_FOREVER;
    if (wakes_clock || (has_released && assembler->blocked))
        fl_monitor_leave_changed(&assembler->monitor);
    else
        fl_monitor_leave(&assembler->monitor);
}

/* The clock stands while a source waits for the pipeline: an awaited tile may be stuck behind. */
static void *keep_time(void *self)
{
    struct fl_assembler *assembler = self;
    fl_monitor_enter(&assembler->monitor);
    while (!assembler->is_closed) {
        assembler->is_ticking = assembler->waiting_since_ns != FL_FOREVER;
        if (!assembler->is_ticking) {
            fl_monitor_wait(&assembler->monitor, FL_FOREVER);
            continue;
        }
        const int64_t from_ns = fl_now_ns();
        fl_monitor_leave(&assembler->monitor);
        nanosleep(&(struct timespec){.tv_nsec = STEP_NS}, NULL);
        fl_monitor_enter(&assembler->monitor);

        const int64_t now_ns = fl_now_ns(), refused_ns = assembler->refused_ns;
        if (!assembler->is_taking)
            assembler->matcher.clock_ns += FL_MIN(now_ns - from_ns, LONGEST_STEP_NS);
        release_and_leave(assembler, refused_ns && now_ns - refused_ns > LAST_WAIT_NS);
        fl_monitor_enter(&assembler->monitor);
    }
    release_and_leave(assembler, true);
    return NULL;
}

/* --queue-bytes of frames may be open, beside those that keep the pipeline busy. */
static void fit_window(struct fl_assembler *assembler, size_t bytes)
{
    const struct fl_config *config = assembler->context.config;
    const int most_open =
        (int)FL_CLAMP((size_t)config->queue_bytes / bytes, LEAST_OPEN_FRAMES, FL_MAX_OPEN_FRAMES);
    /* Buffers keep their size, so those of the largest frames come on top of smaller ones. */
    const size_t pinned = bytes * (size_t)(most_open + fl_source_buffers(config));
    if (bytes >= assembler->largest.bytes)
        assembler->largest = (struct frame_size){bytes, pinned};
    const size_t all = pinned + (bytes < assembler->largest.bytes ? assembler->largest.pinned : 0);
    if (all > assembler->pinned_bytes)
        assembler->pinned_bytes = all;

    /* While frames of several sizes are open, the largest sets the window. */
    if (most_open < assembler->most_open ||
        (most_open > assembler->most_open && !assembler->matcher.open)) {
        fl_pool_extend(assembler->pool, most_open - assembler->most_open);
        assembler->most_open = most_open;
    }
}

/* Inside the monitor, as are the next three. Returns -EAGAIN, since all may have changed. */
static int await_change(struct fl_assembler *assembler, int64_t deadline_ns)
{
    assembler->blocked++;
    fl_monitor_wait(&assembler->monitor, deadline_ns);
    assembler->blocked--;
    return -EAGAIN;
}

/* Returns 0 if the spare buffer has that size, -EAGAIN to look again, or an error of the device. */
static int have_spare(struct fl_assembler *assembler, size_t bytes, int64_t deadline_ns,
                      struct fl_error *why)
{
    if (assembler->spare && assembler->spare->size >= bytes)
        return 0;
    if (assembler->is_taking)
        return await_change(assembler, deadline_ns);
    fl_buffer_release(assembler->spare);
    assembler->spare = NULL;

    struct fl_buffer *buffer = NULL;
    assembler->is_taking = true;
    fl_monitor_leave(&assembler->monitor);
    const int rc = fl_pool_take(assembler->pool, bytes, deadline_ns, &buffer, why);
    fl_monitor_enter(&assembler->monitor);
    assembler->is_taking = false;
    assembler->spare = buffer;
    if (assembler->blocked) {
        fl_monitor_leave_changed(&assembler->monitor);
        fl_monitor_enter(&assembler->monitor);
    }
    return rc < 0 ? rc : -EAGAIN;
}

/* Decides whether a new frame gets a buffer. Returns 0 with the loss if not, or -EAGAIN. */
static int find_room(struct fl_assembler *assembler, const struct fl_tiled_series *series,
                     const struct fl_header *header, int64_t deadline_ns, enum fl_loss *loss,
                     struct fl_error *why)
{
    const struct fl_source_context *context = &assembler->context;
    size_t bytes = 0;
    *loss = FL_LOSS_KINDS;
    if (fl_whole_bytes(header, context->config, &bytes, why) < 0)
        *loss = FL_REJECTED_SIZE;
    else if (*context->stopping)
        *loss = fl_fail(why, FL_DROPPED_SHUTDOWN, FL_STOPPING);
    else
        fit_window(assembler, bytes);

    /* A module that runs ahead must not lock the others out of a frame that it has skipped. */
    const int reserve = fl_tiled_series_is_next(series, fl_tiled_series_number(series, header))
                            ? fl_source_buffers(context->config)
                            : 0;
    const int most_open = assembler->most_open + reserve;
    if (assembler->matcher.open >= most_open && !*context->stopping) {
        assembler->matcher.is_full = true;
        release_and_leave(assembler, false);
        fl_monitor_enter(&assembler->monitor);
        return assembler->matcher.open < most_open ? -EAGAIN : await_change(assembler, deadline_ns);
    }
    if (*loss == FL_LOSS_KINDS && fl_intake_would_drop(context->intake, why))
        *loss = FL_DROPPED_OVERLOAD;
    if (*loss != FL_LOSS_KINDS)
        return 0;

    const int rc = have_spare(assembler, bytes, deadline_ns, why);
    if (rc == -EIO)
        fl_ledger_abandon(context->ledger, why);
    return rc == 0 || rc == -EAGAIN ? rc : -ENOMEM;
}

static int find_frame(struct fl_assembler *assembler, const struct fl_header *header,
                      struct fl_origin origin, int64_t deadline_ns, struct fl_assembly **out,
                      struct fl_error *why)
{
    struct fl_tiled_series *series;
    enum fl_loss loss;
    assembler->matcher.now_ns = fl_now_ns();
    const int rc = fl_matcher_find(&assembler->matcher, header, origin, &series, out, why);
    if (rc == -EAGAIN)
        return *assembler->context.stopping ? fl_fail(why, -ECANCELED, FL_STOPPING)
                                            : await_change(assembler, deadline_ns);
    if (rc < 0 || *out)
        return rc;
    FL_TRY(find_room(assembler, series, header, deadline_ns, &loss, why));

    struct fl_assembly *assembly = *out = fl_assembly_create(header, origin);
    if (!assembly)
        return fl_fail(why, -ENOMEM, "there is no memory");
    assembly->loss = loss;
    if (loss == FL_LOSS_KINDS) {
        assembly->buffer = assembler->spare;
        assembler->spare = NULL;
    } else {
        assembly->why = *why;
    }
    fl_matcher_open(&assembler->matcher, series, assembly, header);
    return 0;
}

int fl_assembler_claim(struct fl_assembler *assembler, const struct fl_header *header,
                       struct fl_origin origin, int64_t deadline_ns, struct fl_claim *claim,
                       struct fl_error *why)
{
    struct fl_assembly *assembly = NULL;
    int rc;
    fl_monitor_enter(&assembler->monitor);
    do
        rc = find_frame(assembler, header, origin, deadline_ns, &assembly, why);
    while (rc == -EAGAIN && fl_now_ns() < deadline_ns);
    if (rc == 0) {
        fl_matcher_add(&assembler->matcher, assembly, header, origin);
        fl_assembly_add_header(assembly, header, origin);
        assembly->writers++;
        const int tile = fl_tiling_index(header->tiling);
        *claim = (struct fl_claim){assembly, tile, fl_assembly_area(assembly, tile)};
    }
    fl_monitor_leave(&assembler->monitor);

    if (rc < 0 && rc != -EAGAIN && rc != -EALREADY) {
        fl_ledger_count(assembler->context.ledger, FL_TILES_DISCARDED, 1);
        fl_ledger_error(assembler->context.ledger, "a tile on %s was discarded: %s",
                        fl_origin_name(origin), why->text);
    }
    return rc;
}

void fl_assembler_finish(struct fl_assembler *assembler, const struct fl_claim *claim,
                         enum fl_loss loss, const char *reason)
{
    struct fl_assembly *assembly = claim->assembly;
    fl_monitor_enter(&assembler->monitor);
    assembly->writers--;
    if (loss == FL_LOSS_KINDS) {
        fl_tile_set_add(&assembly->filled, claim->tile);
    } else if (assembly->buffer) {
        assembly->loss = loss;
        fl_error_set(&assembly->why, "%s", reason);
    }
    release_and_leave(assembler, false);
}

void fl_assembler_end(struct fl_assembler *assembler, const struct fl_header *header,
                      struct fl_origin origin)
{
    fl_monitor_enter(&assembler->monitor);
    assembler->matcher.now_ns = fl_now_ns();
    const bool is_of_tiles = fl_matcher_end(&assembler->matcher, header, origin);
    release_and_leave(assembler, false);
    if (!is_of_tiles)
        fl_intake_end(assembler->context.intake, header, origin);
}

bool fl_assembler_has_passed(const struct fl_assembler *assembler, int64_t time_ns)
{
    return assembler->waiting_since_ns > time_ns;
}

static void refuse(struct fl_source *source)
{
    ((struct fl_assembler *)source)->refused_ns = fl_now_ns();
}

static bool has_stopped(struct fl_source *source)
{
    return ((struct fl_assembler *)source)->waiting_since_ns == FL_FOREVER;
}

static void stop(struct fl_source *source)
{
    struct fl_assembler *assembler = (struct fl_assembler *)source;
    fl_monitor_enter(&assembler->monitor);
    assembler->is_closed = true;
    fl_monitor_leave_changed(&assembler->monitor);
    fl_thread_join(&assembler->thread);
}

static void add_footprint(struct fl_source *source, struct fl_footprint *footprint)
{
    const size_t pinned = ((struct fl_assembler *)source)->pinned_bytes;
    footprint->pinned += pinned;
    footprint->other += pinned ? FL_MAX_TILED_SERIES * sizeof(struct fl_tiled_series) : 0;
}

struct fl_source *fl_assembler_source(struct fl_assembler *assembler)
{
    return &assembler->source;
}

int fl_assembler_start(struct fl_assembler **out, const struct fl_source_context *context,
                       struct fl_error *error)
{
    const struct fl_config *config = context->config;
    struct fl_assembler *assembler = *out = calloc(1, sizeof *assembler);
    if (!assembler)
        return fl_fail(error, -ENOMEM, "no memory for the assembler");
    assembler->source = (struct fl_source){refuse, has_stopped, stop, add_footprint};
    assembler->context = *context;
    assembler->waiting_since_ns = FL_FOREVER;
    assembler->matcher = (struct fl_matcher){context->ledger, config->tile_ms * FL_NS_PER_MS,
                                             config->inputs.count == 1};
    assembler->most_open = FL_MAX_OPEN_FRAMES;
    fl_monitor_init(&assembler->monitor, false);
    FL_TRY(fl_pool_create(&assembler->pool, context->device, config->slots + 1 + LEAST_OPEN_FRAMES,
                          fl_source_buffers(config) + FL_MAX_OPEN_FRAMES, FL_PRIVATE, error));
    return fl_thread_start(&assembler->thread, "fl-tiles", keep_time, assembler, error);
}

void fl_assembler_destroy(struct fl_assembler *assembler)
{
    if (!assembler)
        return;
    stop(&assembler->source);
    fl_matcher_destroy(&assembler->matcher);
    fl_buffer_release(assembler->spare);
    fl_pool_destroy(assembler->pool);
    fl_monitor_destroy(&assembler->monitor);
    free(assembler);
}

/** reference: protocol Tiles
 *
 * A detector of several modules may send each frame in tiles of equal shape and type, on any of the
 * inputs and on the ring. A tile's header has `tile`, `tiles` and `frame`;
 * [slsReceiver](dialects.md#slsreceiver) says the same in its own keys. The daemon puts the tiles
 * of one `source`, `series` and `frame` together: tile [r, c] of h x w pixels starts at row r h and
 * column c w. Each input copies its tiles straight into the frame's pinned buffer.
 *
 * The whole frame is what the counts, the chain, the references and `--max-frame-bytes` see. It has
 * the header of its first tile in reading order. An end's `frames` counts whole frames, and an end
 * that each module sends is passed on once, after the last frame. The input option `untiled` turns
 * all this off, as does a [single port of slsReceiver](dialects.md#slsreceiver).
 *
 * A frame waits for its tiles for `--tile-ms`, not counting time in which the daemon holds its
 * inputs back. `--queue-bytes` of frames can wait at once, from 2 to 256, and then a module that
 * runs ahead is held back. Frames leave in the order of their numbers.
 *
 * | What happens | What the daemon does |
 * |---|---|
 * | A tile does not come in time | Processes the frame with that tile as pixels without data, and counts it as `incomplete`. The result has `absent_tiles`, and `last_error` and the log name the tile and its input. |
 * | A module dies | Waits for it once. The later frames of the series do not wait. |
 * | It comes back, or catches up | Waits for it again, once a tile of it is less than half of `--tile-ms` behind the others, and at the start of each series. |
 * | A module misses a whole series, or is a series behind | Goes by the series' names, or by slsReceiver's `frameNumber`. If those are the same each time, it goes by their order, which can be wrong until the next pause. That shows when the module has a series too few or too many. Its tiles since then count as `doubtful` in `tiles`, and `last_error` names it. So give each series its own name. |
 * | A tile comes after its frame has left, or twice | Discards it, and counts that in `tiles`. |
 * | A tile is damaged, or differs from most others in shape, type or `tiles` | The same, and the frame is `incomplete`. If no tile is usable, the frame is `rejected`. |
 * | A tile's header is unusable, or has no `frame` | Rejects the message. |
 * | No tile of a frame comes | Counts the frame as `missing`. |
 *
 * An absent tile has all bits set, or -1 in `float32`. From a series' first such frame on, that
 * value means [no data](#header-keys) in every tile, as it always does for slsReceiver.
 */

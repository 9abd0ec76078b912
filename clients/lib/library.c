#include "clients/lib/library.h"

#include <errno.h>

#include "clients/lib/include/fluorod.h"

/** reference: clients introduction
 *
 * `libfluorod` lets software in C or C++ send frames, receive results, read the requests to the
 * generator, and control the daemon. [`fluorod.h`](../../clients/lib/include/fluorod.h) documents
 * each call. [`example.c`](../../clients/lib/example.c) sends a frame and shows its result:
 *
 * ```sh
 * cc clients/lib/example.c $(pkg-config --cflags --libs fluorod) -o example
 * ./example tcp://127.0.0.1:5555 tcp://127.0.0.1:5556
 * ```
 *
 * Give the library an [endpoint](protocol.md#endpoints) just as the daemon was given it, and it
 * makes the matching socket. A wildcard host is reached on loopback. `ring://PATH` selects the
 * [shared ring](ring.md) through the same calls. If the daemon requires [keys](access.md), add
 * `,key=SECRET_FILE,daemon-key=PUBLIC_FILE`.
 *
 * A call returns 0 or a negative errno, which `fluorod_last_error()` explains. Timeouts are in
 * milliseconds. A handle is for one thread at a time. With the flag `FLUOROD_SPIN`, waits on the
 * ring spin instead of sleeping. [Delivery](python.md#delivery) and the [use of several
 * connections](python.md#several-connections) work as in Python.
 *
 * The soname is `libfluorod.so.0`. Structs grow only at their end, and a header carries its own
 * size.
 */

/** reference: clients Sending
 *
 * | Call | Purpose |
 * |---|---|
 * | `fluorod_sender_open`, `_close` | Connect to one or more inputs. Closing waits for the queued frames. |
 * | `fluorod_sender_send` | Send a frame, which copies its pixels once. |
 * | `fluorod_sender_acquire`, `_commit`, `_cancel` | Borrow a buffer, fill it, and send it without a copy. On the ring, the buffer is the daemon's own memory. |
 * | `fluorod_sender_set_beam` | Give the following frames the header key `beam`: 1 or 0, or -1 for none. |
 * | `fluorod_sender_rejection` | On the ring, learn which frames were rejected or dropped, and why. With a timeout of 0 it only looks. |
 * | `fluorod_sender_set_tile` | Give the following images the header keys `tile` and `tiles`. |
 * | `fluorod_sender_end` | End the series. |
 * | `fluorod_sender_set_control`, `_add_control` | Make ending and closing confirm delivery, by asking the daemons at these addresses. |
 */

/** reference: clients Receiving
 *
 * | Call | Purpose |
 * |---|---|
 * | `fluorod_receiver_open`, `_close` | Connect to one or more outputs. `FLUOROD_LOSSLESS` makes the daemon wait for this receiver. `FLUOROD_BY_SEQ` or `FLUOROD_BY_FRAME` sets the order of a merge. |
 * | `fluorod_receiver_receive`, `_release` | Borrow a result, and give it back. The end of a series has no `pixels`. Several results may be held, and any thread may release them. |
 * | `fluorod_receiver_set_gap_timeout` | Set how long a merge waits for a result that is due. |
 * | `fluorod_receiver_missed`, `_late`, `_lost`, `_restarts`, `_disconnects` | Tell what has gone wrong so far. |
 * | `fluorod_regulation_open`, `_receive`, `_close` | Read the [requests to the generator](protocol.md#requests-to-the-generator). Read them without pause, because `age_us` leaves out the time that a request waits for its reader. |
 *
 * Unlike the Python package, the library never copies a result of the ring. A reader that holds all
 * its cells therefore gets no more results, and holds the pipeline back.
 */

struct fl_error *fl_last_error(void)
{
    static _Thread_local struct fl_error error;
    return &error;
}

const char *fluorod_last_error(void)
{
    return fl_last_error()->text;
}

const char *fluorod_version(void)
{
    return FL_VERSION;
}

int fl_lanes_parse(struct fl_lanes *lanes, const char *const *texts, size_t count, unsigned flags,
                   enum fl_direction direction)
{
    if (flags & ~(unsigned)(FLUOROD_SPIN | (direction == FL_OUTPUT ? FLUOROD_LOSSLESS : 0)))
        return fl_report(-EINVAL, "libfluorod " FL_VERSION " does not know the flags %#x", flags);
    if (count < 1 || count > FL_MAX_LANES)
        return fl_report(-EINVAL, "there are %zu endpoints, expected 1 to %d", count, FL_MAX_LANES);
    lanes->count = (int)count;
    lanes->spin = flags & FLUOROD_SPIN;
    lanes->lossless = flags & FLUOROD_LOSSLESS;

    for (size_t i = 0; i < count; i++) {
        struct fl_endpoint *endpoint = &lanes->endpoints[i];
        const int rc = fl_endpoint_parse(endpoint, texts[i], direction, fl_last_error());
        if (rc < 0)
            return rc;
        if (count > 1 && endpoint->ring)
            return fl_report(-EINVAL, "endpoint '%s': a ring cannot be one of several", texts[i]);
        if (count > 1 && direction == FL_OUTPUT && !endpoint->lossless && !lanes->lossless)
            return fl_report(
                -EINVAL,
                "endpoint '%s': only push outputs can be merged, unless the receiver is lossless",
                texts[i]);
    }
    return 0;
}

void fl_sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * FL_NS_PER_MS};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

/* libfluorod: sends frames to the fluorod daemon and receives its results, over ZeroMQ or the
 * shared ring, and controls the daemon. Build with `pkg-config --cflags --libs fluorod`.
 *
 * A function that can fail returns 0 or a negative errno, and leaves a sentence for
 * fluorod_last_error(). Timeouts are in milliseconds; when one runs out the result is -ETIMEDOUT,
 * and the call may be repeated. Signals interrupt nothing. A handle is for one thread at a time.
 *
 * For a daemon that wants keys, add ",key=SECRET_FILE,daemon-key=PUBLIC_FILE" to the endpoint or
 * the control address. -EACCES means that the daemon has refused the connection: what was sent on
 * it is lost, and the handle has to be opened again. */
#ifndef FLUOROD_H
#define FLUOROD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLUOROD_API __attribute__((visibility("default")))

#define FLUOROD_FOREVER (-1)     /* as a timeout */
#define FLUOROD_ABSENT INT64_MIN /* as an integer of a header */

/* Flags for opening a sender or a receiver. */
enum {
    FLUOROD_SPIN = 1, /* on the ring, wait by spinning: wakes sooner, and takes a whole core */
    /* A receiver's order, whatever its endpoints suggest. */
    FLUOROD_BY_SEQ = 2,
    FLUOROD_BY_FRAME = 4,
    /* The daemon waits for this receiver on any output, as long as it is connected. */
    FLUOROD_LOSSLESS = 8
};

enum fluorod_dtype {
    FLUOROD_UINT8 = 0,
    FLUOROD_UINT16 = 1,
    FLUOROD_UINT32 = 2,
    FLUOROD_INT16 = 3,
    FLUOROD_INT32 = 4,
    FLUOROD_FLOAT32 = 5
};

/* Describes pixels that lie row after row, without gaps. Make one with fluorod_header_of(). */
struct fluorod_header {
    uint32_t size; /* of this struct as the caller knows it, so that members can be added */
    int32_t dtype; /* an enum fluorod_dtype */
    int32_t width, height;

    /* These come out unchanged. Each may be FLUOROD_ABSENT or NULL. */
    int64_t frame, time_ns;
    const char *series, *source; /* UTF-8, up to 255 bytes */
    const char *meta;            /* any JSON value */
};

static inline struct fluorod_header fluorod_header_of(enum fluorod_dtype dtype, int32_t width,
                                                      int32_t height)
{
    const struct fluorod_header header = {
        sizeof header, dtype, width, height, FLUOROD_ABSENT, FLUOROD_ABSENT, NULL, NULL, NULL,
    };
    return header;
}

/* The library's version, such as "0.1.0". */
FLUOROD_API const char *fluorod_version(void);

/* Explains this thread's latest failure. The text lasts until its next one. */
FLUOROD_API const char *fluorod_last_error(void);

/* Sending */

struct fluorod_sender;

/* Each endpoint is written as the daemon's --input, or as ring://PATH. Several inputs are used in
 * turn, and frames without a number are then given one. If all say `share`, one that is full or
 * away is passed over. The daemon need not be there yet. */
FLUOROD_API int fluorod_sender_open(struct fluorod_sender **out, const char *const *endpoints,
                                    size_t count, unsigned flags);

/* Makes fluorod_sender_end() and fluorod_sender_close() prove delivery, by asking the daemon at
 * this control address. */
FLUOROD_API int fluorod_sender_set_control(struct fluorod_sender *sender, const char *address);

/* Like that, but keeps the addresses that were given before: one for each of several daemons. */
FLUOROD_API int fluorod_sender_add_control(struct fluorod_sender *sender, const char *address);

/* Makes the following frames say that the beam was on (1) or off (0), or not say (-1, as at first).
 */
FLUOROD_API void fluorod_sender_set_beam(struct fluorod_sender *sender, int beam);

/* Makes the following frames name this mode: the saved set that is to correct them. NULL is for
 * none, as at first. The name is copied. */
FLUOROD_API int fluorod_sender_set_mode(struct fluorod_sender *sender, const char *mode);

/* Makes the following frames say that they are the part of the calibrated area from this column and
 * row on; or with -1 for both that they are all of it, as at first. */
FLUOROD_API int fluorod_sender_set_origin(struct fluorod_sender *sender, int32_t x, int32_t y);

/* Makes the following images say that they are this tile, from 0, of a frame of rows x columns, up
 * to 256 in all; or with 0 rows that they are whole, as at first. Tiles need a frame number. */
FLUOROD_API int fluorod_sender_set_tile(struct fluorod_sender *sender, int32_t row, int32_t column,
                                        int32_t rows, int32_t columns);

/* Sends a copy of the pixels. From 1 MiB on, up to seven threads of the sender's help to copy. They
 * take no signals, and end with fluorod_sender_close(). */
FLUOROD_API int fluorod_sender_send(struct fluorod_sender *sender,
                                    const struct fluorod_header *header, const void *pixels,
                                    int timeout_ms);

/* Lends a page-aligned buffer of at least `bytes`, to be filled and committed without a copy.
 * Buffers are reused, and not cleared. Several may be held: on the ring, -EBUSY means that the
 * caller holds all there are, or holds one while asking for a larger size than before. */
FLUOROD_API int fluorod_sender_acquire(struct fluorod_sender *sender, size_t bytes, void **pixels,
                                       int timeout_ms);

/* With ring://PATH,gpu, the CUDA device that has the acquired buffers; -1 if they are host memory,
 * and before the first. The daemon reads a committed one only after all work that the program has
 * queued on that device. */
FLUOROD_API int fluorod_sender_gpu(const struct fluorod_sender *sender);

/* Sends an acquired buffer. After a failure it is still the caller's. */
FLUOROD_API int fluorod_sender_commit(struct fluorod_sender *sender,
                                      const struct fluorod_header *header, void *pixels,
                                      int timeout_ms);

/* Gives an acquired buffer back unsent. */
FLUOROD_API int fluorod_sender_cancel(struct fluorod_sender *sender, void *pixels);

/* A frame that the daemon did not process. Only the library makes these, and may add members. */
struct fluorod_rejection {
    int64_t index;      /* how many frames this sender had sent before it, or FLUOROD_ABSENT */
    int64_t frame;      /* its number, or FLUOROD_ABSENT */
    int dropped;        /* 1 if nothing was wrong with it, but the daemon had no room */
    const char *reason; /* a sentence */
};

/* On the ring, lends the oldest rejection that the caller has not seen, until the next call. The
 * sender keeps the latest 1024. It waits while there is none and the daemon still has frames of
 * this sender, so NULL with a result of 0 means that all others were processed. Of a tile it only
 * means that it went into its frame, whose fate is told as over ZeroMQ. That carries
 * nothing back, so there it needs a control address (or fails with -ENOTSUP), and tells of the
 * series that was ended last: of up to 32 frames for each daemon, without their `index`. */
FLUOROD_API int fluorod_sender_rejection(struct fluorod_sender *sender,
                                         const struct fluorod_rejection **rejection,
                                         int timeout_ms);

/* Ends the series; NULL takes the name from its last frame. With a control address it waits for
 * the daemon's account, and fails with -EIO if frames were missing, dropped or rejected, or with
 * -ECOMM if no account came that proves anything. In both cases the end has been sent. The daemon
 * itself waits a second for a missing frame, so allow more than that. With or without an address,
 * it fails with -EIO if a `share` input took frames, and then hung up or did not take the end. */
FLUOROD_API int fluorod_sender_end(struct fluorod_sender *sender, const char *series,
                                   int timeout_ms);

/* Waits for queued frames to leave, and fails with -EIO if some may not have. With a control
 * address it first ends a series that is still open. In any case it frees the sender, which may
 * be NULL, and its buffers. */
FLUOROD_API int fluorod_sender_close(struct fluorod_sender *sender, int timeout_ms);

/* Receiving */

struct fluorod_receiver;

/* A processed frame, or the end of a series. Only the library makes these, and may add members. */
struct fluorod_result {
    const void *pixels; /* read-only, aligned to 8 bytes or more; NULL for the end of a series */
    size_t bytes;
    int64_t seq; /* the number of results that the daemon made before this one */
    const struct fluorod_header *header; /* of an end, only `series` is set */
    const char *json; /* the whole header, with `invalid`, `stats` and `timing` */
};

/* Consecutive frames of one series that have not come. Only the library makes these. */
struct fluorod_gap {
    const char *series; /* or NULL */
    int64_t first, count;
};

/* Each endpoint is written as the daemon's --output, or as ring://PATH. The outputs of a group are
 * merged by `seq`, and several that name no group, being of several daemons, by `frame`. If the
 * daemon is there, every result from now on is seen; only for a ring does it have to be. */
FLUOROD_API int fluorod_receiver_open(struct fluorod_receiver **out, const char *const *endpoints,
                                      size_t count, unsigned flags);

/* Sets how long a merge waits for a result that is due before it goes on; at first 500 ms. */
FLUOROD_API void fluorod_receiver_set_gap_timeout(struct fluorod_receiver *receiver,
                                                  int timeout_ms);

/* With ring://PATH,gpu, the CUDA device that has the results' pixels; -1 if they are host memory.
 * Such pixels are this receiver's own, and may be changed. The daemon reuses released ones only
 * after all work that the program has queued on that device. */
FLUOROD_API int fluorod_receiver_gpu(const struct fluorod_receiver *receiver);

/* Lends the next result. Several may be held; on the ring, no more come while all the cells of
 * `queue=N` are. -EBADMSG costs one message only; -EPIPE means that the ring's daemon has gone. */
FLUOROD_API int fluorod_receiver_receive(struct fluorod_receiver *receiver,
                                         const struct fluorod_result **result, int timeout_ms);

/* Gives back a frame or an end, in any order. Any thread may call this, at any time before the
 * receiver is closed. `result` may be NULL. */
FLUOROD_API void fluorod_receiver_release(struct fluorod_receiver *receiver,
                                          const struct fluorod_result *result);

/* Counts the results that have passed this receiver by, as its order tells. A viewer of a `pub`
 * output counts from the start of its first series, and others from their first result. */
FLUOROD_API int64_t fluorod_receiver_missed(const struct fluorod_receiver *receiver);

/* Counts those that were handed out after later ones. They do not count as missed. */
FLUOROD_API int64_t fluorod_receiver_late(const struct fluorod_receiver *receiver);

/* In `frame` order, names the frames that are missed, as their latest 4096 gaps from index 0 up.
 * Returns NULL after the last. A gap is lent until the next call on the receiver. */
FLUOROD_API const struct fluorod_gap *fluorod_receiver_lost(struct fluorod_receiver *receiver,
                                                            size_t index);

/* Counts the times that `seq` began anew, as it does when the daemon is restarted. What the old one
 * still held is lost, and is not counted as missed. */
FLUOROD_API int64_t fluorod_receiver_restarts(const struct fluorod_receiver *receiver);

/* Counts the connections that have broken. What was on its way then is lost. */
FLUOROD_API int64_t fluorod_receiver_disconnects(struct fluorod_receiver *receiver);

/* Frees the receiver, which may be NULL, and the results that are still held. */
FLUOROD_API void fluorod_receiver_close(struct fluorod_receiver *receiver);

/* Control */

struct fluorod_control;

struct fluorod_part {
    const void *data;
    size_t bytes;
};

/* Only the library makes these, and may add members. */
struct fluorod_reply {
    const char *json;                 /* an object with the boolean "ok" */
    const struct fluorod_part *parts; /* the binary ones, such as a snapshot's pixels */
    size_t part_count;
};

/* Waits for the daemon at a control address: ipc://PATH, a path, or tcp://HOST:PORT. NULL stands
 * for $FLUOROD_CONTROL or, without that, the daemon in the runtime directory; if there is none, the
 * call fails at once with -ECONNREFUSED. */
FLUOROD_API int fluorod_control_open(struct fluorod_control **out, const char *address,
                                     int timeout_ms);

/* Sends a JSON object such as {"command": "status"}, with a binary part unless `part` is NULL, and
 * waits for the reply. That is lent until the next call, and NULL if none came; `reply` itself may
 * be NULL.
 *
 * If the daemon refuses, the result is -EINVAL for a wrong request and else -EREMOTEIO, and
 * fluorod_last_error() has its reason. -ECONNRESET means that it has hung up, perhaps since the
 * last request. After that or a timeout it may or may not have done what was asked. No request is
 * ever sent twice, and the next one connects anew. */
FLUOROD_API int fluorod_control_request(struct fluorod_control *control, const char *json,
                                        const struct fluorod_part *part,
                                        const struct fluorod_reply **reply, int timeout_ms);

/* `control` may be NULL. */
FLUOROD_API void fluorod_control_close(struct fluorod_control *control);

/* Exposure regulation */

struct fluorod_regulation;

/* What the daemon asks of the generator after one frame. Only the library makes these, and may add
 * members. */
struct fluorod_request {
    double factor;      /* on the present exposure; 1 holds it */
    const char *state;  /* why: "ok", "saturated", "no_beam", ... */
    int64_t frame;      /* or FLUOROD_ABSENT */
    const char *series; /* or NULL */
    double age_us;      /* from the daemon's receiving the frame to its sending this; or NaN */
    double level;       /* that was measured; or NaN */
};

/* The endpoint is written as the daemon's --regulation. */
FLUOROD_API int fluorod_regulation_open(struct fluorod_regulation **out, const char *endpoint);

/* Lends the next request, until the next call. -EBADMSG costs one message only. */
FLUOROD_API int fluorod_regulation_receive(struct fluorod_regulation *regulation,
                                           const struct fluorod_request **request, int timeout_ms);

/* `regulation` may be NULL. */
FLUOROD_API void fluorod_regulation_close(struct fluorod_regulation *regulation);

#ifdef __cplusplus
}
#endif

#endif

/* A ZeroMQ input, with the thread that reads it and brings its frames into pinned memory. */
#ifndef FL_DAEMON_INPUT_INPUT_H
#define FL_DAEMON_INPUT_INPUT_H

#include "base/thread.h"
#include "daemon/accounting/fds.h"
#include "daemon/input/backlog.h"
#include "daemon/input/device_decoder.h"
#include "daemon/input/masks.h"
#include "daemon/input/tile.h"
#include "daemon/pipeline/source.h"
#include "daemon/sockets/codec_threads.h"
#include "daemon/sockets/socket.h"
#include "streams/pool.h"

struct fl_input {
    struct fl_source source;
    struct fl_source_context context;
    int index;
    struct fl_socket socket;
    struct fl_pool *pool;
    struct fl_thread thread;
    struct fl_channel {
        struct fl_masks masks;
        struct fl_device_decoder decoder; /* the thread's; it keeps the mask on the device */
    } channels[FL_MAX_CHANNELS];          /* only the first, unless all are taken */

    /* The control thread's. */
    _Atomic bool refusing; /* which the thread reads */
    int64_t cut_off;       /* connections that ended with messages unread */
    int64_t logged_by_cause[FL_DISCONNECT_CAUSES];

    /* The thread's. */
    int64_t caught_up_ns; /* what is in the queues came after this */
    size_t pool_bytes;    /* what its buffers may take together, if that leaves two */
    int64_t idle_ns;      /* since then */
    bool has_lag;         /* the message in hand may have waited */
    struct fl_backlog backlog;
    struct fl_dialect_reader reader;
    struct fl_thread_pool threads;
    struct fl_tile_taker tiles;
    struct fl_fds whole_on; /* connections whose last frame since an end was no tile */
    char room[FL_READER_ROOM_BYTES];

    /* The thread writes these, and any reads them. */
    _Atomic int64_t messages;                 /* that are dealt with, of any kind */
    _Atomic int64_t received;                 /* of them, the frames and those taken for one */
    _Atomic int64_t decoded;                  /* of those, by the device */
    _Atomic int64_t empty_ns;                 /* when it last found nothing to read */
    _Atomic int64_t abandoned;                /* messages that were still queued when it stopped */
    const struct fl_dialect *_Atomic dialect; /* of the last message that it understood */
    _Atomic int buffers;                      /* its pool's limit */
    _Atomic size_t tile_bytes; /* of the last tile; 0 if a whole frame has come since */
    _Atomic bool stopped;
};

/* Reads the configuration's input of that index. It fills in the type and the limit of `options`.
 * `expected_bytes` are those of a frame. After a failure, too, it is a source to stop and destroy.
 */
int fl_input_start(struct fl_input *input, const struct fl_source_context *context, int index,
                   void *zmq, struct fl_socket_options options, size_t expected_bytes,
                   struct fl_error *error);
/* All its frames must have left. */
void fl_input_destroy(struct fl_input *input);

/* Catches up on peers that came and went, and reports those whose messages libzmq has discarded.
 * Control thread. */
void fl_input_watch(struct fl_input *input);

#endif

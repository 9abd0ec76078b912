#include "daemon/input/backlog.h"

#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "daemon/shutdown.h"

#define READ_AHEAD_NS (2 * FL_NS_PER_MS)

int fl_backlog_init(struct fl_backlog *backlog, struct fl_socket *socket, int most_ahead,
                    size_t most_bytes)
{
    *backlog = (struct fl_backlog){socket, most_ahead, most_bytes};
    backlog->ring = calloc((size_t)most_ahead + 1, sizeof *backlog->ring);
    return backlog->ring ? 0 : -ENOMEM;
}

void fl_backlog_destroy(struct fl_backlog *backlog)
{
    free(backlog->ring);
}

static struct fl_received *at(const struct fl_backlog *backlog, int index)
{
    return &backlog->ring[(backlog->first + index) % (backlog->most_ahead + 1)];
}

/* Reads every part, so that a bad message cannot shift the next. Returns false if none has come. */
static bool receive(struct fl_backlog *backlog, int flags)
{
    struct fl_received *message = at(backlog, backlog->count);
    size_t count = 0;
    message->bytes = 0;
    for (bool more = true; more; count++) {
        zmq_msg_t *part = &message->each[FL_MIN(count, (size_t)FL_MAX_PARTS)];
        if (count <= FL_MAX_PARTS)
            zmq_msg_init(part);
        if (fl_socket_receive_part(backlog->socket->zmq, part, count ? 0 : flags) < 0)
            break;
        if (count < FL_MAX_PARTS)
            message->parts.each[count] = (struct fl_part){zmq_msg_data(part), zmq_msg_size(part)};
        message->bytes += zmq_msg_size(part);
        more = zmq_msg_more(part);
    }
    if (count == 0)
        return false;
    message->count = message->parts.count = count;
    backlog->count++;
    backlog->bytes += backlog->last_bytes = message->bytes;
    return true;
}

struct fl_received *fl_backlog_first(struct fl_backlog *backlog, int flags)
{
    return backlog->count || receive(backlog, flags) ? at(backlog, 0) : NULL;
}

void fl_backlog_drop_first(struct fl_backlog *backlog)
{
    struct fl_received *message = at(backlog, 0);
    for (size_t i = 0; i < message->count && i <= FL_MAX_PARTS; i++)
        zmq_msg_close(&message->each[i]);
    backlog->bytes -= message->bytes;
    /* While nothing waits, every message takes the same place, which stays in the cache. */
    backlog->first = --backlog->count ? (backlog->first + 1) % (backlog->most_ahead + 1) : 0;
}

/* The next message, and those that libzmq holds, are taken to be as large as the last. */
static bool has_room(const struct fl_backlog *backlog)
{
    const size_t expected = ((size_t)backlog->socket->queue + 1) * backlog->last_bytes;
    return backlog->most_ahead && backlog->count <= backlog->most_ahead &&
           backlog->bytes + expected <= backlog->most_bytes;
}

/* The last message that is taken may be larger than those before. */
size_t fl_backlog_most_bytes(const struct fl_backlog *backlog, size_t message_bytes)
{
    return FL_MIN((size_t)backlog->most_ahead * (message_bytes + 1024),
                  backlog->most_bytes + message_bytes);
}

bool fl_backlog_read_ahead(struct fl_backlog *backlog)
{
    while (has_room(backlog))
        if (!receive(backlog, ZMQ_DONTWAIT))
            return true;
    return false;
}

int64_t fl_backlog_next_look(struct fl_backlog *backlog)
{
    const bool has_room_left = backlog && fl_backlog_read_ahead(backlog);
    return fl_now_ns() + (has_room_left ? READ_AHEAD_NS : FL_TICK_NS);
}

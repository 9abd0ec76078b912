#include "daemon/output/receipts.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"

static int64_t least_taken(const struct fl_receipts *receipts)
{
    int64_t least = receipts->ticket;
    for (int i = 0; i < receipts->count; i++)
        least = FL_MIN(least, receipts->each[i].taken);
    return least;
}

static void update_figures(const struct fl_receipts *receipts, struct fl_port *port)
{
    port->lossless_readers = receipts->count;
    port->untaken = (int)FL_MAX(receipts->frame_ticket - least_taken(receipts), 0);
}

int64_t fl_receipts_unconfirmed(const struct fl_receipts *receipts)
{
    return receipts->ticket - least_taken(receipts);
}

void fl_receipts_note_sent(struct fl_receipts *receipts, struct fl_port *port, bool is_frame)
{
    receipts->ticket++;
    if (is_frame)
        receipts->frame_ticket = receipts->ticket;
    update_figures(receipts, port);
}

static struct fl_lossless_reader *find(struct fl_receipts *receipts, const char *name)
{
    for (int i = 0; i < receipts->count; i++)
        if (strcmp(receipts->each[i].name, name) == 0)
            return &receipts->each[i];
    return NULL;
}

static bool admit(struct fl_receipts *receipts, const char *name, int descriptor)
{
    struct fl_lossless_reader *reader = find(receipts, name);
    if (!reader) {
        if (receipts->count == FL_MAX_LOSSLESS_READERS || strlen(name) > FL_MAX_READER_NAME_BYTES)
            return false;
        reader = &receipts->each[receipts->count++];
        *reader = (struct fl_lossless_reader){0};
        memcpy(reader->name, name, strlen(name) + 1);
    }
    /* A connection that subscribes twice still leaves only once. */
    reader->connections += !reader->connections || reader->descriptor != descriptor;
    reader->descriptor = descriptor;
    reader->taken = receipts->ticket;
    /* Unlike a viewer, it is not cut off for taking nothing. */
    setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));
    return true;
}

static void remove_reader(struct fl_receipts *receipts, const struct fl_port *port,
                          const char *name)
{
    struct fl_lossless_reader *reader = find(receipts, name);
    if (!reader || --reader->connections)
        return;
    /* After the end of a series, leaving is what readers do. */
    if (receipts->frame_ticket == receipts->ticket && reader->taken < receipts->ticket)
        fl_log(FL_LOG_WARNING,
               "a lossless reader of the output %s left in the middle of a series, with %" PRId64
               " results on their way to it",
               port->socket.endpoint->text, receipts->ticket - reader->taken);
    *reader = receipts->each[--receipts->count];
}

static void take_receipt(struct fl_receipts *receipts, const char *text)
{
    char *space;
    const int64_t ticket = strtoll(text, &space, 10);
    struct fl_lossless_reader *reader = *space == ' ' ? find(receipts, space + 1) : NULL;
    /* A higher one is of the daemon before. */
    if (reader && ticket <= receipts->ticket)
        reader->taken = FL_MAX(reader->taken, ticket);
}

static const char *after_prefix(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

bool fl_receipts_read(struct fl_receipts *receipts, struct fl_port *port, zmq_msg_t *message,
                      struct fl_ledger *ledger)
{
    char text[2 * FL_MAX_READER_NAME_BYTES] = "";
    memcpy(text, zmq_msg_data(message), FL_MIN(zmq_msg_size(message), sizeof text - 1));
    const char *receipt = after_prefix(text, FL_RECEIPT_PREFIX),
               *name = after_prefix(text + 1, FL_LOSSLESS_TOPIC);

    if (receipt)
        take_receipt(receipts, receipt);
    else if (!name)
        return false;
    else if (text[0] == 0)
        remove_reader(receipts, port, name);
    else if (text[0] == 1 && !admit(receipts, name, zmq_msg_get(message, ZMQ_SRCFD)))
        fl_ledger_error(ledger,
                        "a reader of the output %s is only a viewer: there can be %d lossless "
                        "ones, with names of up to %d bytes",
                        port->socket.endpoint->text, FL_MAX_LOSSLESS_READERS,
                        FL_MAX_READER_NAME_BYTES);
    update_figures(receipts, port);
    return true;
}

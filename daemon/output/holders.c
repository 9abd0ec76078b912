#include "daemon/output/holders.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"

static int64_t least_taken(const struct fl_holders *holders)
{
    int64_t least = holders->ticket;
    for (int i = 0; i < holders->count; i++)
        least = FL_MIN(least, holders->each[i].taken);
    return least;
}

static void show(const struct fl_holders *holders, struct fl_port *port)
{
    port->holders = holders->count;
    port->untaken = (int)FL_MAX(holders->frame_ticket - least_taken(holders), 0);
}

int64_t fl_holders_unconfirmed(const struct fl_holders *holders)
{
    return holders->ticket - least_taken(holders);
}

void fl_holders_note_sent(struct fl_holders *holders, struct fl_port *port, bool is_frame)
{
    holders->ticket++;
    if (is_frame)
        holders->frame_ticket = holders->ticket;
    show(holders, port);
}

static struct fl_holder *find(struct fl_holders *holders, const char *name)
{
    for (int i = 0; i < holders->count; i++)
        if (strcmp(holders->each[i].name, name) == 0)
            return &holders->each[i];
    return NULL;
}

static bool admit(struct fl_holders *holders, const char *name, int descriptor)
{
    struct fl_holder *holder = find(holders, name);
    if (!holder) {
        if (holders->count == FL_MAX_HOLDERS || strlen(name) > FL_MAX_HOLDER_NAME_BYTES)
            return false;
        holder = &holders->each[holders->count++];
        *holder = (struct fl_holder){0};
        memcpy(holder->name, name, strlen(name) + 1);
    }
    /* A connection that subscribes twice still leaves only once. */
    holder->connections += !holder->connections || holder->descriptor != descriptor;
    holder->descriptor = descriptor;
    holder->taken = holders->ticket;
    /* Unlike a viewer, it is not cut off for taking nothing. */
    setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));
    return true;
}

static void dismiss(struct fl_holders *holders, const struct fl_port *port, const char *name)
{
    struct fl_holder *holder = find(holders, name);
    if (!holder || --holder->connections)
        return;
    /* Behind the end of a series, leaving is what readers do. */
    if (holders->frame_ticket == holders->ticket && holder->taken < holders->ticket)
        fl_log(FL_LOG_WARNING,
               "a lossless reader of the output %s left in the middle of a series, with %" PRId64
               " results on their way to it",
               port->socket.endpoint->text, holders->ticket - holder->taken);
    *holder = holders->each[--holders->count];
}

static void take_receipt(struct fl_holders *holders, const char *text)
{
    char *space;
    const int64_t ticket = strtoll(text, &space, 10);
    struct fl_holder *holder = *space == ' ' ? find(holders, space + 1) : NULL;
    /* A higher one is of the daemon before. */
    if (holder && ticket <= holders->ticket)
        holder->taken = FL_MAX(holder->taken, ticket);
}

static const char *behind(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

bool fl_holders_hear(struct fl_holders *holders, struct fl_port *port, zmq_msg_t *message,
                     struct fl_ledger *ledger)
{
    char text[2 * FL_MAX_HOLDER_NAME_BYTES] = "";
    memcpy(text, zmq_msg_data(message), FL_MIN(zmq_msg_size(message), sizeof text - 1));
    const char *receipt = behind(text, FL_HOLD_RECEIPT), *name = behind(text + 1, FL_HOLD_TOPIC);

    if (receipt)
        take_receipt(holders, receipt);
    else if (!name)
        return false;
    else if (text[0] == 0)
        dismiss(holders, port, name);
    else if (text[0] == 1 && !admit(holders, name, zmq_msg_get(message, ZMQ_SRCFD)))
        fl_ledger_error(ledger,
                        "a reader of the output %s is only a viewer: there can be %d lossless "
                        "ones, with names of up to %d bytes",
                        port->socket.endpoint->text, FL_MAX_HOLDERS, FL_MAX_HOLDER_NAME_BYTES);
    show(holders, port);
    return true;
}

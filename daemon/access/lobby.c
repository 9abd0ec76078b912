#include "daemon/access/lobby.h"

#include "base/common.h"

/* No event has the peer's address, so it is known only if the connection outlasts this call. */
static void note_arrival(struct fl_lobby *lobby, int descriptor)
{
    if (lobby->waiting++ == 0)
        lobby->recent_count = 0;
    if (lobby->recent_count < (int)FL_COUNT(lobby->recent))
        lobby->recent[lobby->recent_count++] = descriptor;
    lobby->newest.present = true;
    lobby->newest.settled = false;
    lobby->newest.descriptor = descriptor;
    fl_peer_address(descriptor, lobby->newest.address);
}

/* libzmq reports the end of a connection before it closes the descriptor. */
void fl_lobby_settle(struct fl_lobby *lobby)
{
    lobby->newest.settled = true;
}

/* Returns NULL if the door has counted the connection, or if it may have been a peer's. */
static const char *take_reason(struct fl_lobby *lobby, bool is_newest)
{
    if (lobby->fault)
        return lobby->fault;
    if (lobby->denied && !is_newest) {
        lobby->denied--;
        return NULL;
    }
    /* Where anyone may come, that is a probe of the port, or a client that has changed its mind. */
    if (lobby->hung_up && !fl_endpoint_is_guarded(lobby->door->endpoint))
        return NULL;
    if (lobby->hung_up)
        return lobby->door->secret ? "it left during the handshake, as one does that has no key"
                                   : "it left during the handshake";
    return is_newest || lobby->admitted == lobby->left
               ? "it does not speak ZeroMQ 4, or is the wrong kind of socket"
               : NULL;
}

static bool take_if_recent(struct fl_lobby *lobby, int descriptor)
{
    for (int i = 0; i < lobby->recent_count; i++) {
        if (lobby->recent[i] == descriptor) {
            lobby->recent[i] = lobby->recent[--lobby->recent_count];
            return true;
        }
    }
    return false;
}

static void note_departure(struct fl_lobby *lobby, int descriptor)
{
    const bool is_newest = lobby->newest.present && lobby->newest.descriptor == descriptor;
    lobby->newest.present &= !is_newest;
    if (!take_if_recent(lobby, descriptor) || lobby->waiting == lobby->newest.present) {
        lobby->left++;
    } else {
        lobby->waiting--;
        const char *reason = take_reason(lobby, is_newest);
        const bool has_address = is_newest && lobby->newest.settled;
        if (reason)
            fl_door_count_refusal(lobby->door, has_address ? lobby->newest.address : NULL, reason);
    }
    lobby->denied = FL_MIN(lobby->denied, lobby->waiting);
    lobby->hung_up = false;
    lobby->fault = NULL;
}

static const char *word_fault(const struct fl_door *door, int code)
{
    if (code == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH)
        return door->secret ? "it has shown no key" : "it has a key, and this socket takes none";
    return code == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC ? "it has a wrong key for this daemon"
                                                         : "it broke the rules of the handshake";
}

/* A verdict does not say whose it is. So a recent peer that leaves while others wait may be taken
 * for one of them, which is put right when that one is admitted or leaves too. */
void fl_lobby_note(struct fl_lobby *lobby, int event, int value)
{
    switch (event) {
    case ZMQ_EVENT_ACCEPTED:
    case ZMQ_EVENT_CONNECTED:
        note_arrival(lobby, value);
        break;
    case ZMQ_EVENT_DISCONNECTED:
        note_departure(lobby, value);
        break;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        lobby->newest.present = false;
        lobby->admitted++;
        if (lobby->waiting)
            lobby->waiting--;
        else
            lobby->left++;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        lobby->denied++;
        lobby->newest.present = false;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        lobby->fault = word_fault(lobby->door, value);
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
        lobby->hung_up = true;
        break;
    default:
        break;
    }
}

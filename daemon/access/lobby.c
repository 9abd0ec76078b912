#include "daemon/access/lobby.h"

#include <netdb.h>

/* No event has the peer's address, so it is known only if the connection outlasts this call. */
static void note_arrival(struct fl_lobby *lobby, int descriptor)
{
    lobby->waiting++;
    lobby->newest.present = true;
    lobby->newest.settled = false;
    lobby->newest.descriptor = descriptor;

    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (getpeername(descriptor, (struct sockaddr *)&peer, &size) < 0 ||
        getnameinfo((struct sockaddr *)&peer, size, lobby->newest.address,
                    sizeof lobby->newest.address, NULL, 0, NI_NUMERICHOST) != 0)
        lobby->newest.address[0] = '\0';
}

/* libzmq reports the end of a connection before it closes the descriptor. */
void fl_lobby_settle(struct fl_lobby *lobby)
{
    lobby->newest.settled = true;
}

static void note_departure(struct fl_lobby *lobby, int descriptor)
{
    const bool is_newest = lobby->newest.present && lobby->newest.descriptor == descriptor;
    const char *reason = lobby->failure ? lobby->failure
                         : is_newest    ? "it does not speak ZeroMQ 4"
                                        : NULL;
    lobby->failure = NULL;
    lobby->newest.present &= !is_newest;
    if (lobby->waiting == lobby->newest.present) {
        lobby->left++;
        return;
    }
    lobby->waiting--;
    if (reason)
        fl_door_count_refusal(
            lobby->door, is_newest && lobby->newest.settled ? lobby->newest.address : NULL, reason);
}

static const char *word_failure(const struct fl_door *door, int code)
{
    if (code == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH)
        return door->secret ? "it has shown no key" : "it has a key, and this socket takes none";
    return code == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC ? "it has a wrong key for this daemon"
                                                         : "it broke the rules of the handshake";
}

/* A verdict does not say whose it is. So a peer that leaves while others wait may be taken for one
 * of them, which is put right when that one is admitted or leaves too. */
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
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH: /* which the door has counted */
        lobby->newest.present = false;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        lobby->failure = word_failure(lobby->door, value);
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
        lobby->failure = lobby->door->secret
                             ? "it left during the handshake, as one does that has no key"
                             : "it left during the handshake";
        break;
    default:
        break;
    }
}

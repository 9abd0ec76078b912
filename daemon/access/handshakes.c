#include "daemon/access/handshakes.h"

#include "base/common.h"

/** reference: access Refused peers
 *
 * Under `access`, `status` lists each endpoint that has `allow-from=` or `allow-keys=`, and any
 * other endpoint once it has refused a peer. `/metrics` has the count as
 * `fluorod_access_refused_total`. The log gives the peer's address and the reason, at most once in
 * 10 s for each endpoint. If a peer fails before it has proven its key, it may be gone before its
 * address can be read.
 *
 * When one of fluorod's clients is refused, it fails with the cause: `PermissionError` or
 * `ControlError` in Python, and `-EACCES` in C. You have to open it again. A sender that had frames
 * in its queue also fails to close.
 *
 * A plain ZeroMQ sender is not told. If it is refused for its user or its address, it keeps its
 * queue and tries again ten times a second. If it is refused by an endpoint that has keys or that
 * connects, it may discard its queue.
 */

/* No event has the peer's address, so it is known only if the connection outlasts this call. */
static void note_arrival(struct fl_handshakes *handshakes, int descriptor)
{
    if (handshakes->waiting++ == 0)
        handshakes->recent_count = 0;
    if (handshakes->recent_count < (int)FL_COUNT(handshakes->recent))
        handshakes->recent[handshakes->recent_count++] = descriptor;
    handshakes->newest.present = true;
    handshakes->newest.settled = false;
    handshakes->newest.descriptor = descriptor;
    fl_peer_address(descriptor, handshakes->newest.address);
}

/* libzmq reports the end of a connection before it closes the descriptor. */
void fl_handshakes_settle(struct fl_handshakes *handshakes)
{
    handshakes->newest.settled = true;
}

/* Returns NULL if the policy has counted the connection, or if it may have been a peer's. */
static const char *take_reason(struct fl_handshakes *handshakes, bool is_newest)
{
    if (handshakes->fault)
        return handshakes->fault;
    if (handshakes->denied && !is_newest) {
        handshakes->denied--;
        return NULL;
    }
    /* Where anyone may come, that is a probe of the port, or a client that has changed its mind. */
    if (handshakes->hung_up && !fl_endpoint_is_guarded(handshakes->policy->endpoint))
        return NULL;
    if (handshakes->hung_up)
        return handshakes->policy->secret
                   ? "it left during the handshake, as one does that has no key"
                   : "it left during the handshake";
    return is_newest || handshakes->admitted == handshakes->left
               ? "it does not speak ZeroMQ 4, or is the wrong kind of socket"
               : NULL;
}

static bool take_if_recent(struct fl_handshakes *handshakes, int descriptor)
{
    for (int i = 0; i < handshakes->recent_count; i++) {
        if (handshakes->recent[i] == descriptor) {
            handshakes->recent[i] = handshakes->recent[--handshakes->recent_count];
            return true;
        }
    }
    return false;
}

static void note_departure(struct fl_handshakes *handshakes, int descriptor)
{
    const bool is_newest =
        handshakes->newest.present && handshakes->newest.descriptor == descriptor;
    handshakes->newest.present &= !is_newest;
    if (!take_if_recent(handshakes, descriptor) ||
        handshakes->waiting == handshakes->newest.present) {
        handshakes->left++;
    } else {
        handshakes->waiting--;
        const char *reason = take_reason(handshakes, is_newest);
        const bool has_address = is_newest && handshakes->newest.settled;
        if (reason)
            fl_policy_count_refusal(handshakes->policy,
                                    has_address ? handshakes->newest.address : NULL, reason);
    }
    handshakes->denied = FL_MIN(handshakes->denied, handshakes->waiting);
    handshakes->hung_up = false;
    handshakes->fault = NULL;
}

static const char *describe_fault(const struct fl_policy *policy, int code)
{
    if (code == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH)
        return policy->secret ? "it has shown no key" : "it has a key, and this socket takes none";
    return code == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC ? "it has a wrong key for this daemon"
                                                         : "it broke the rules of the handshake";
}

/* A verdict does not say whose it is. So a recent peer that leaves while others wait may be taken
 * for one of them, which is put right when that one is admitted or leaves too. */
void fl_handshakes_note(struct fl_handshakes *handshakes, int event, int value)
{
    switch (event) {
    case ZMQ_EVENT_ACCEPTED:
    case ZMQ_EVENT_CONNECTED:
        note_arrival(handshakes, value);
        break;
    case ZMQ_EVENT_DISCONNECTED:
        note_departure(handshakes, value);
        break;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        handshakes->newest.present = false;
        handshakes->admitted++;
        if (handshakes->waiting)
            handshakes->waiting--;
        else
            handshakes->left++;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        handshakes->denied++;
        handshakes->newest.present = false;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        handshakes->fault = describe_fault(handshakes->policy, value);
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
        handshakes->hung_up = true;
        break;
    default:
        break;
    }
}

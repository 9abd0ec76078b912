#include "daemon/access/policy.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/common.h"
#include "daemon/log.h"

/** reference: access introduction
 *
 * This page has the exact rules for who may connect to the daemon. [Running a
 * service](../service.md#let-others-in) shows how to set up the common cases.
 *
 * By default, the daemon listens on loopback and on a control socket that only its own user can
 * reach. The loopback sockets and the live page admit only those who may use the control socket.
 * All checks are made when a peer connects, so they cost nothing for each frame.
 */

/** reference: access What each socket allows
 *
 * | Socket | What an admitted peer can do | Who is admitted |
 * |---|---|---|
 * | control | See frames, change the chain and the calibration, delete calibration sets, and record until the disk is full. It cannot make the daemon read a path, or write outside `--state-dir` and `--record-dir`. | Whoever may write to the socket file, or has an allowed key. |
 * | an input | Add frames to the stream and to a calibration in progress, end a series, and use up memory with a message of very many parts. | With `allow-from=` or `allow-keys=`, the peers named there. Otherwise [local users](#users-of-this-host) on loopback, and anyone on other addresses. |
 * | a `pub` output or `pub` regulation | See every result or request. | The same as for an input. |
 * | a `push` or `req` output, or `push` regulation | Also take messages away from other readers. On an output, stop the stream by not reading. | The same as for an input. |
 * | the [ring](ring.md) | Send frames and see results. | Whoever may write to the socket file. |
 * | the [live page](http.md) | See frames, settings and counts. With the token of `--http-control`, change settings. Nothing is encrypted. | Local users on loopback, and anyone on other addresses. |
 * | `/metrics` and `/healthz` | See the counts, the chain and the endpoints, but no image and no text from a sender. | Anyone who can reach the port. |
 *
 * Every ZeroMQ socket speaks only ZMTP 3, the protocol of ZeroMQ 4 and later. Older versions have
 * no handshake, so a web browser could pass for a peer.
 */

#define REPORT_NS (10 * FL_NS_PER_S)
#define NOT_IN_ALLOW_FROM "its address is not in allow-from"
#define OUT_OF_DESCRIPTORS "the daemon is near its limit on open files"

enum {
    FEW_CONNECTIONS = 8 /* of control, which are left alone however few descriptors there are */
};

static bool allows_address(const struct fl_endpoint *endpoint, const char *address)
{
    bool allowed = endpoint->network_count == 0;
    for (int i = 0; i < endpoint->network_count; i++)
        allowed |= fl_network_has(&endpoint->networks[i], address);
    return allowed;
}

static bool allows_key(struct fl_policy *policy, const char *key)
{
    bool allowed = !policy->secret;
    pthread_mutex_lock(&policy->lock);
    for (size_t i = 0; !allowed && i < policy->allowed.count; i++)
        allowed = strcmp(policy->allowed.each[i].z85, key) == 0;
    pthread_mutex_unlock(&policy->lock);
    return allowed;
}

static bool is_tcp(const struct fl_endpoint *endpoint)
{
    return strncmp(endpoint->address, "tcp://", 6) == 0;
}

static bool is_abstract(const struct fl_endpoint *endpoint)
{
    return strncmp(endpoint->address, "ipc://@", 7) == 0;
}

static int check_user(struct fl_policy *policy, uid_t user, struct fl_error *why)
{
    if (fl_users_check(policy->users, user, why) == 0)
        return 0;
    return fl_fail(why, -EACCES, "%s; %s", why->text,
                   is_abstract(policy->endpoint)
                       ? "allow-keys= on the endpoint admits by key instead"
                       : "allow-from=127.0.0.1 on the endpoint admits every user of this host");
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) > 0;
}

/* Leaves `why` empty for a peer that has gone already, as a probe of the port does. */
static int check_new_peer(struct fl_policy *policy, int fd, const char *address,
                          struct fl_error *why)
{
    const struct fl_endpoint *endpoint = policy->endpoint;
    /* With keys the handshake refuses it, so that it is told in the way that it expects. */
    if (fl_endpoint_is_guarded(endpoint))
        return policy->secret || allows_address(endpoint, address)
                   ? 0
                   : fl_fail(why, -EACCES, NOT_IN_ALLOW_FROM);
    if (!is_abstract(endpoint) && !policy->is_on_loopback)
        return 0;
    const uid_t user = fl_peer_owner(fd);
    return user == FL_UNKNOWN_USER && has_hung_up(fd) ? -EACCES : check_user(policy, user, why);
}

/* What libzmq would send: a greeting of ZMTP 3.0, and an ERROR with ZAP's status for a denial. */
static void tell_of_denial(int fd)
{
    static const struct {
        uint8_t greeting[64];
        char error[13];
    } denial = {{0xff, [9] = 0x7f, 3, 0, 'N', 'U', 'L', 'L'}, "\4\12\5ERROR\003400"};
    send(fd, &denial, sizeof denial - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Control is never locked out: another of its connections makes way for the new one. */
static int make_room(struct fl_policy *policy, enum fl_room room, struct fl_error *why)
{
    struct fl_connections *connections = &policy->connections;
    const bool is_control = policy->kind == FL_POLICY_CONTROL;
    if (!is_control && room != FL_ROOM_ENOUGH)
        return fl_fail(why, -EMFILE, OUT_OF_DESCRIPTORS);
    if (room != FL_ROOM_NONE && connections->count < FL_MAX_PEERS)
        return 0;

    const int count = fl_connections_count(connections);
    if (!is_control && count == FL_MAX_PEERS)
        return fl_fail(why, -EMFILE, "the socket has %d connections, and takes no more", count);
    if (is_control && count >= (room == FL_ROOM_NONE ? FEW_CONNECTIONS : FL_MAX_PEERS)) {
        fl_connections_close_one(connections, room == FL_ROOM_NONE);
        fl_policy_count_refusal(policy, NULL, "it was cut off to make room for a new connection");
    }
    return 0;
}

bool fl_policy_accepts(struct fl_policy *policy, int fd, enum fl_room room)
{
    if (policy->kind == FL_POLICY_OTHER) {
        if (room != FL_ROOM_ENOUGH)
            fl_policy_count_refusal(policy, NULL, OUT_OF_DESCRIPTORS);
        return room == FL_ROOM_ENOUGH;
    }

    char address[INET6_ADDRSTRLEN];
    fl_peer_address(fd, address);
    struct fl_error why = {""};
    /* A peer for which there is no room is not denied, so it keeps its queue and tries again. */
    int rc = policy->kind == FL_POLICY_CONTROL || room == FL_ROOM_ENOUGH
                 ? check_new_peer(policy, fd, address, &why)
                 : 0;
    if (rc < 0)
        tell_of_denial(fd);
    else
        rc = make_room(policy, room, &why);
    if (rc == 0 && policy->kind == FL_POLICY_INPUT && !fl_duplicates_add(&policy->duplicates, fd))
        rc = fl_fail(&why, -EMFILE, OUT_OF_DESCRIPTORS);
    if (rc == 0)
        fl_connections_add(&policy->connections, fd);
    if (rc < 0 && *why.text)
        fl_policy_count_refusal(policy, address, why.text);
    policy->has_accepted |= rc == 0;
    return rc == 0;
}

/* Of a socket that connects. libzmq does not say which descriptor it asks about, so all that lead
 * there are looked at. One has no user yet if it is another socket's, and waits to be accepted. */
static int check_tcp_listener(struct fl_policy *policy, const char *address, struct fl_error *why)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return check_user(policy, FL_UNKNOWN_USER, why);
    const long port = strtol(strrchr(policy->endpoint->address, ':') + 1, NULL, 10);
    bool trusted = false, untold = false;
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(descriptors));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        struct fl_tcp_end peer;
        char text[INET6_ADDRSTRLEN];
        if (!fl_tcp_peer_end(fd, &peer) || peer.port != port ||
            strcmp(fl_peer_address(fd, text), address) != 0)
            continue;
        const uid_t user = fl_peer_owner(fd);
        if (user == FL_UNKNOWN_USER)
            untold |= !has_hung_up(fd);
        else
            trusted = (rc = check_user(policy, user, why)) == 0;
    }
    closedir(descriptors);
    if (rc < 0 || trusted)
        return rc;
    return untold ? check_user(policy, FL_UNKNOWN_USER, why) : -EACCES;
}

/* libzmq spells the peer of a Unix socket HOST:UID:GID:PID. */
static uid_t user_in(const char *address)
{
    const char *colon = strchr(address, ':');
    return colon ? (uid_t)strtoul(colon + 1, NULL, 10) : FL_UNKNOWN_USER;
}

static int check_handshake(struct fl_policy *policy, const char *address, const char *key,
                           struct fl_error *why)
{
    const struct fl_endpoint *endpoint = policy->endpoint;
    if (!allows_address(endpoint, address))
        return fl_fail(why, -EACCES, NOT_IN_ALLOW_FROM);
    if (!allows_key(policy, key))
        return fl_fail(why, -EACCES, "its key \"%.40s\" is not in allow-keys", key);
    if (fl_endpoint_is_guarded(endpoint))
        return 0;
    if (!endpoint->connect)
        return policy->has_accepted
                   ? 0
                   : fl_fail(why, -ENOTSUP, "this libzmq has bypassed the daemon's accept4()");
    if (is_abstract(endpoint))
        return check_user(policy, user_in(address), why);
    return is_tcp(endpoint) && (!*address || fl_host_is_loopback(address))
               ? check_tcp_listener(policy, address, why)
               : 0;
}

bool fl_policy_admits(struct fl_policy *policy, const char *address, const char *key)
{
    struct fl_error why = {""};
    const int rc = check_handshake(policy, address ? address : "", key ? key : "", &why);
    if (*why.text)
        fl_policy_count_refusal(policy, address, why.text);
    return rc == 0;
}

void fl_policy_count_refusal(struct fl_policy *policy, const char *address, const char *reason)
{
    pthread_mutex_lock(&policy->lock);
    policy->refused++;
    fl_error_set(&policy->last_refusal, "refused %s on %s: %s",
                 is_tcp(policy->endpoint) && address && *address ? address : "a peer",
                 policy->endpoint->address, reason);
    pthread_mutex_unlock(&policy->lock);
}

void fl_policy_swap_keys(struct fl_policy *policy, struct fl_keyring *allowed)
{
    pthread_mutex_lock(&policy->lock);
    const struct fl_keyring former = policy->allowed;
    policy->allowed = *allowed;
    *allowed = former;
    pthread_mutex_unlock(&policy->lock);
}

struct fl_policy_figures fl_policy_figures(struct fl_policy *policy)
{
    pthread_mutex_lock(&policy->lock);
    const struct fl_policy_figures figures = {(int64_t)policy->allowed.count, policy->refused};
    pthread_mutex_unlock(&policy->lock);
    return figures;
}

void fl_policy_report(struct fl_policy *policy, bool now)
{
    const int64_t now_ns = fl_now_ns();
    pthread_mutex_lock(&policy->lock);
    const bool due = now || !policy->told || now_ns - policy->told_ns >= REPORT_NS;
    const int64_t untold = due ? policy->refused - policy->told : 0;
    const struct fl_error last = policy->last_refusal;
    if (untold) {
        policy->told = policy->refused;
        policy->told_ns = now_ns;
    }
    pthread_mutex_unlock(&policy->lock);

    if (untold == 1)
        fl_log(FL_LOG_WARNING, "%s", last.text);
    else if (untold > 1)
        fl_log(FL_LOG_WARNING, "%s (and %" PRId64 " more refusals since the last report)",
               last.text, untold - 1);
}

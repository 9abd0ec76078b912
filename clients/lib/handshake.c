#include "clients/lib/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A daemon hangs up without a word on a client that has the wrong key for it. One that is
     * stopping does so too, but not again and again. */
    WRONG_KEY_HANG_UPS = 4
};

static int read_daemon_key(struct fl_curve_key *key, const char *path, struct fl_error *error)
{
    struct fl_keyring ring = {0};
    int rc = fl_keyring_read(&ring, path, error);
    if (rc == 0 && ring.count != 1)
        rc = fl_fail(error, -EINVAL, "%s has %zu keys, expected the daemon's alone", path,
                     ring.count);
    if (rc == 0)
        *key = ring.each[0];
    free(ring.each);
    return rc;
}

static bool set_key(void *socket, int option, const struct fl_curve_key *key)
{
    return zmq_setsockopt(socket, option, key->z85, sizeof key->z85) == 0;
}

int fl_handshake_init(struct fl_handshake *handshake, const struct fl_endpoint *endpoint,
                      void *socket, struct fl_error *error)
{
    *handshake = (struct fl_handshake){endpoint};
    /* With a domain, libzmq refuses ZMTP 1.0, for which any stream of bytes would pass. */
    zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, "fluorod", strlen("fluorod"));
    if (!*endpoint->key && *endpoint->allow_keys)
        return fl_fail(error, -EACCES, "%s admits only keys: add key=FILE,daemon-key=FILE to it",
                       endpoint->address);
    if (!*endpoint->key)
        return 0;

    struct fl_curve_key daemon, secret;
    FL_TRY(read_daemon_key(&daemon, endpoint->daemon_key, error));
    FL_TRY(fl_secret_key_read(&secret, endpoint->key, error));
    const bool set = zmq_curve_public(handshake->public.z85, secret.z85) == 0 &&
                     set_key(socket, ZMQ_CURVE_SERVERKEY, &daemon) &&
                     set_key(socket, ZMQ_CURVE_PUBLICKEY, &handshake->public) &&
                     set_key(socket, ZMQ_CURVE_SECRETKEY, &secret);
    explicit_bzero(&secret, sizeof secret);
    return set ? 0 : fl_fail(error, -ENOTSUP, "this libzmq was built without CURVE");
}

int fl_handshake_note(struct fl_handshake *handshake, const void *part)
{
    uint16_t event;
    uint32_t value;
    memcpy(&event, part, sizeof event);
    memcpy(&value, (const char *)part + sizeof event, sizeof value);

    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
        *handshake =
            (struct fl_handshake){handshake->endpoint, handshake->public, .ever_succeeded = true};
    handshake->denied |= event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    handshake->mismatched |= event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
                             value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH;
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL && handshake->hang_ups < WRONG_KEY_HANG_UPS)
        handshake->hang_ups++;
    return event;
}

/* Returns NULL if no handshake has failed. */
static const char *find_cause(const struct fl_handshake *handshake)
{
    const bool has_key = *handshake->public.z85;
    if (handshake->denied)
        return has_key ? "this key is not in its allow-keys, or this address not in its allow-from"
                       : "this address is not in its allow-from or, if it has none, this user may "
                         "not use its control socket";
    if (handshake->mismatched)
        return has_key ? "it takes no keys, so leave out key= and daemon-key="
                       : "it admits only keys, so add key=FILE,daemon-key=FILE";
    if (handshake->hang_ups)
        return has_key
                   ? "it hangs up, as it does if daemon-key= is not its key, or it takes no keys"
                   : "it hangs up, as it does if it has too many peers, is another kind of socket, "
                     "or needs "
                     "key=FILE,daemon-key=FILE";
    return NULL;
}

/* After a denial or a mismatch, libzmq as a rule gives up. Where it is we who listen, though,
 * any stranger can fail a handshake, and a tunnel hangs up for a daemon that is not there yet. */
int fl_handshake_check(const struct fl_handshake *handshake, struct fl_error *error)
{
    const bool has_key = *handshake->public.z85, we_listen = handshake->endpoint->connect;
    const bool wrong_daemon =
        has_key && !handshake->ever_succeeded && handshake->hang_ups == WRONG_KEY_HANG_UPS;
    if (!handshake->denied && (we_listen || !(handshake->mismatched || wrong_daemon)))
        return 0;
    return fl_fail(error, -EACCES, "the daemon at %s refused us: %s", handshake->endpoint->address,
                   find_cause(handshake));
}

void fl_handshake_explain(const struct fl_handshake *handshake, struct fl_error *error)
{
    const char *cause = find_cause(handshake);
    if (cause)
        fl_error_set(error, "%s; a handshake failed: %s", error->text, cause);
}

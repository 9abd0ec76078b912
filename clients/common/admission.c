#include "clients/common/admission.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A daemon hangs up without a word on a client that has the wrong key for it. One that is
     * stopping does so too, but not again and again. */
    TELLING_HANG_UPS = 4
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

int fl_admission_init(struct fl_admission *admission, const struct fl_endpoint *endpoint,
                      void *socket, struct fl_error *error)
{
    *admission = (struct fl_admission){endpoint};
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
    const bool set = zmq_curve_public(admission->public.z85, secret.z85) == 0 &&
                     set_key(socket, ZMQ_CURVE_SERVERKEY, &daemon) &&
                     set_key(socket, ZMQ_CURVE_PUBLICKEY, &admission->public) &&
                     set_key(socket, ZMQ_CURVE_SECRETKEY, &secret);
    explicit_bzero(&secret, sizeof secret);
    return set ? 0 : fl_fail(error, -ENOTSUP, "this libzmq was built without CURVE");
}

int fl_admission_note(struct fl_admission *admission, const void *part)
{
    uint16_t event;
    uint32_t value;
    memcpy(&event, part, sizeof event);
    memcpy(&value, (const char *)part + sizeof event, sizeof value);

    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
        *admission =
            (struct fl_admission){admission->endpoint, admission->public, .ever_admitted = true};
    admission->denied |= event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    admission->mismatched |= event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
                             value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH;
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL && admission->hang_ups < TELLING_HANG_UPS)
        admission->hang_ups++;
    return event;
}

/* Returns NULL if no handshake has failed. */
static const char *find_cause(const struct fl_admission *admission)
{
    const bool has_key = *admission->public.z85;
    if (admission->denied)
        return has_key ? "this key is not in its allow-keys, or this address not in its allow-from"
                       : "this address is not in its allow-from or, if it has none, this user may "
                         "not use its control socket";
    if (admission->mismatched)
        return has_key ? "it takes no keys, so leave out key= and daemon-key="
                       : "it admits only keys, so add key=FILE,daemon-key=FILE";
    if (admission->hang_ups)
        return has_key
                   ? "it hangs up, as it does if daemon-key= is not its key, or it takes no keys"
                   : "it hangs up, as it does if it has too many peers, is another kind of socket, "
                     "or needs "
                     "key=FILE,daemon-key=FILE";
    return NULL;
}

/* After a denial or a mismatch, libzmq as a rule gives up. Where it is we who listen, though,
 * any stranger can fail a handshake, and a tunnel hangs up for a daemon that is not there yet. */
int fl_admission_check(const struct fl_admission *admission, struct fl_error *error)
{
    const bool has_key = *admission->public.z85, we_listen = admission->endpoint->connect;
    const bool wrong_daemon =
        has_key && !admission->ever_admitted && admission->hang_ups == TELLING_HANG_UPS;
    if (!admission->denied && (we_listen || !(admission->mismatched || wrong_daemon)))
        return 0;
    return fl_fail(error, -EACCES, "the daemon at %s refused us: %s", admission->endpoint->address,
                   find_cause(admission));
}

void fl_admission_explain(const struct fl_admission *admission, struct fl_error *error)
{
    const char *cause = find_cause(admission);
    if (cause)
        fl_error_set(error, "%s; a handshake failed: %s", error->text, cause);
}

#include "daemon/access/auth.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "base/common.h"
#include "daemon/access/accept.h"
#include "daemon/log.h"

/** reference: access Keys and addresses
 *
 * `fluorod-ctl keygen NAME` writes a secret key, `NAME.key_secret`, and a public key, `NAME.key`.
 * They are the CURVE certificates of CZMQ and pyzmq. A secret key stays on the host where it was
 * made. Copy the daemon's public key to each client, and each client's public key to the daemon.
 *
 * These options work on every endpoint and on the control address:
 *
 * | Option | Given to | Meaning |
 * |---|---|---|
 * | `allow-keys=PATH` | the daemon, which also needs `--key` | Encrypts the connection, and admits only these keys. PATH is a directory of `.key` files, or one file into which any number of them are joined. |
 * | `allow-from=NETWORK` | the daemon | Admits only this address or network, such as `10.1.2.3`, `10.1.0.0/16` or `fd00::/8`. It may be given up to 16 times. Together with keys, a peer must satisfy both. |
 * | `key=FILE,daemon-key=FILE` | a client | The client's secret key and the daemon's public key. |
 *
 * Each endpoint has its own list, so a viewer's key need not open the control socket. All of
 * fluorod's clients take these options, also in `FLUOROD_CONTROL`, and ignore the options that are
 * meant for the daemon. The daemon is always the CURVE server, even where it connects, so plain
 * pyzmq needs just this:
 *
 * ```python
 * socket.curve_publickey, socket.curve_secretkey = zmq.auth.load_certificate("alice.key_secret")
 * socket.curve_serverkey, _ = zmq.auth.load_certificate("daemon.key")
 * ```
 *
 * A reload reads the keys of every `allow-keys=` again. A key that you have removed loses control
 * at once. It keeps a data connection until that connection ends or the daemon restarts, because
 * libzmq cannot disconnect a single peer.
 *
 * The daemon and `--check` refuse a control address without `allow-keys=` unless its host is in
 * `127.0.0.0/8`, or is `[::1]`, `localhost` or `lo`. They also refuse `--http-control` anywhere but
 * on loopback, because its token would travel unencrypted. `--insecure` permits both. `allow-from=`
 * is not enough for either, because an address does not say who is using that host.
 */

enum {
    KEY_BYTES = 32
};

/* The parts of a request. */
enum {
    VERSION,
    REQUEST_ID,
    DOMAIN,
    ADDRESS,
    ROUTING_ID,
    MECHANISM,
    CREDENTIAL,
    REQUEST_PARTS
};

struct request_part {
    char text[80]; /* terminated, and cut if need be */
    int size;
};

static bool receive_request(void *socket, struct request_part parts[REQUEST_PARTS])
{
    memset(parts, 0, REQUEST_PARTS * sizeof *parts);
    for (int i = 0, more = true; more; i++) {
        struct request_part *part = &parts[FL_MIN(i, CREDENTIAL)];
        part->size = zmq_recv(socket, part->text, sizeof part->text - 1, 0);
        if (part->size < 0 ||
            zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) < 0)
            return false;
    }
    return true;
}

static void answer(struct fl_auth *auth, const struct request_part parts[REQUEST_PARTS])
{
    struct fl_curve_key key = {""};
    if (strcmp(parts[MECHANISM].text, "CURVE") == 0 && parts[CREDENTIAL].size == KEY_BYTES)
        zmq_z85_encode(key.z85, (const uint8_t *)parts[CREDENTIAL].text, KEY_BYTES);

    bool admitted = false;
    for (struct fl_policy *policy = auth->policies; policy < auth->policies + auth->policy_count;
         policy++)
        if (strcmp(policy->domain, parts[DOMAIN].text) == 0)
            admitted = fl_policy_admits(policy, parts[ADDRESS].text, key.z85);

    /* The fifth part comes back as the User-Id of the peer's messages. */
    const char *const reply[] = {
        "1.0", parts[REQUEST_ID].text, admitted ? "200" : "400", "", key.z85, "",
    };
    for (size_t i = 0; i < FL_COUNT(reply); i++)
        zmq_send(auth->requests, reply[i], strlen(reply[i]),
                 i + 1 < FL_COUNT(reply) ? ZMQ_SNDMORE : 0);
}

static void *run(void *context)
{
    struct fl_auth *auth = context;
    for (struct request_part parts[REQUEST_PARTS];;) {
        if (receive_request(auth->requests, parts))
            answer(auth, parts);
        else if (errno == ETERM)
            break;
    }
    zmq_close(auth->requests);
    return NULL;
}

int fl_auth_start(struct fl_auth *auth, void *context, struct fl_error *error)
{
    const int sockets = auth->policy_count - 1;
    FL_TRY(fl_accept_start(sockets, &auth->policies[sockets], error));
    auth->requests = zmq_socket(context, ZMQ_REP);
    const int rc = auth->requests && zmq_bind(auth->requests, "inproc://zeromq.zap.01") == 0
                       ? fl_thread_start(&auth->thread, "fl-auth", run, auth, error)
                       : fl_fail(error, -EIO, "cannot check peers: %s", zmq_strerror(errno));
    if (rc < 0 && auth->requests)
        zmq_close(auth->requests);
    return rc;
}

int fl_auth_read_keys(struct fl_auth *auth, struct fl_error *error)
{
    bool changed = false;
    for (int i = 0; i < auth->policy_count; i++) {
        const struct fl_policy *policy = &auth->policies[i];
        struct fl_keyring *next = &auth->next[i];
        const int rc =
            policy->secret ? fl_keyring_read(next, policy->endpoint->allow_keys, error) : 0;
        if (rc < 0)
            return fl_fail_in(error, rc, "allow-keys");
        changed |= next->count != policy->allowed.count ||
                   (next->count && memcmp(next->each, policy->allowed.each,
                                          next->count * sizeof *next->each) != 0);
    }
    return changed;
}

void fl_auth_settle_keys(struct fl_auth *auth, bool adopt)
{
    for (int i = 0; i < auth->policy_count; i++) {
        if (adopt)
            fl_policy_swap_keys(&auth->policies[i], &auth->next[i]);
        free(auth->next[i].each);
        auth->next[i] = (struct fl_keyring){0};
    }
}

static int read_own_key(struct fl_auth *auth, const char *path, struct fl_error *error)
{
    struct fl_curve_key public;
    const int rc = fl_secret_key_read(&auth->secret, path, error);
    if (rc < 0)
        return fl_fail_in(error, rc, "--key");
    if (zmq_curve_public(public.z85, auth->secret.z85) < 0)
        return fl_fail(error, -ENOTSUP, "--key: this libzmq was built without CURVE");
    fl_log(FL_LOG_INFO, "public key: %s", public.z85);
    return 0;
}

static void add_policy(struct fl_auth *auth, enum fl_policy_kind kind,
                       const struct fl_endpoint *endpoint)
{
    struct fl_policy *policy = &auth->policies[auth->policy_count];
    policy->kind = kind;
    policy->endpoint = endpoint;
    policy->users = &auth->users;
    policy->secret = *endpoint->allow_keys ? &auth->secret : NULL;
    snprintf(policy->domain, sizeof policy->domain, "%d", auth->policy_count++);
    pthread_mutex_init(&policy->lock, NULL);
    fl_duplicates_init(&policy->duplicates);
    if (fl_endpoint_is_guarded(endpoint))
        auth->listed[auth->listed_count++] = policy;
}

static bool is_input(const struct fl_config *config, const struct fl_endpoint *endpoint)
{
    bool found = false;
    for (int i = 0; i < config->inputs.count; i++)
        found |= endpoint == &config->inputs.each[i];
    return found;
}

int fl_auth_init(struct fl_auth *auth, const struct fl_config *config, struct fl_error *error)
{
    static const struct fl_endpoint others = {"the page or the ring", "the page or the ring"};
    *auth = (struct fl_auth){.control = config->control};
    fl_users_init(&auth->users, auth->control.address);
    add_policy(auth, FL_POLICY_CONTROL, &auth->control);
    const struct fl_endpoint *endpoints[FL_MAX_SOCKETS];
    const int count = fl_config_endpoints(config, endpoints);
    for (int i = 0; i < count; i++)
        if (endpoints[i] != &config->control)
            add_policy(auth, is_input(config, endpoints[i]) ? FL_POLICY_INPUT : FL_POLICY_OUTPUT,
                       endpoints[i]);
    add_policy(auth, FL_POLICY_OTHER, &others);
    if (!config->key)
        return 0;

    FL_TRY(read_own_key(auth, config->key, error));
    FL_TRY(fl_auth_read_keys(auth, error));
    fl_auth_settle_keys(auth, true);
    /* At the start that is a mistake. Later it is how the last key is withdrawn. */
    for (const struct fl_policy *policy = auth->policies;
         policy < auth->policies + auth->policy_count; policy++)
        if (policy->secret && !policy->allowed.count)
            return fl_fail(error, -EINVAL,
                           "allow-keys: %s has no key, expected certificates, or a directory of "
                           "*" FL_PUBLIC_SUFFIX " files",
                           policy->endpoint->allow_keys);
    return 0;
}

struct fl_policy *fl_auth_policy(struct fl_auth *auth, const struct fl_endpoint *endpoint)
{
    for (int i = 0; i < auth->policy_count; i++)
        if (auth->policies[i].endpoint == endpoint)
            return &auth->policies[i];
    return NULL;
}

void fl_auth_list(struct fl_auth *auth)
{
    for (struct fl_policy *policy = auth->policies; policy < auth->policies + auth->policy_count;
         policy++) {
        int place = 0;
        while (place < auth->listed_count && auth->listed[place] != policy)
            place++;
        if (place == auth->listed_count && fl_policy_figures(policy).refused)
            auth->listed[auth->listed_count++] = policy;
    }
}

void fl_auth_destroy(struct fl_auth *auth)
{
    fl_thread_join(&auth->thread);
    fl_accept_stop();
    fl_auth_settle_keys(auth, false);
    for (int i = 0; i < auth->policy_count; i++) {
        free(auth->policies[i].allowed.each);
        pthread_mutex_destroy(&auth->policies[i].lock);
        fl_duplicates_destroy(&auth->policies[i].duplicates);
    }
    fl_users_destroy(&auth->users);
    explicit_bzero(&auth->secret, sizeof auth->secret);
}

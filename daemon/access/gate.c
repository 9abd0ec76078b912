#include "daemon/access/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "base/common.h"
#include "daemon/access/accept.h"
#include "daemon/log.h"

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

struct part {
    char text[80]; /* terminated, and cut if need be */
    int size;
};

static bool receive_request(void *socket, struct part parts[REQUEST_PARTS])
{
    memset(parts, 0, REQUEST_PARTS * sizeof *parts);
    for (int i = 0, more = true; more; i++) {
        struct part *part = &parts[FL_MIN(i, CREDENTIAL)];
        part->size = zmq_recv(socket, part->text, sizeof part->text - 1, 0);
        if (part->size < 0 ||
            zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) < 0)
            return false;
    }
    return true;
}

static void answer(struct fl_gate *gate, const struct part parts[REQUEST_PARTS])
{
    struct fl_curve_key key = {""};
    if (strcmp(parts[MECHANISM].text, "CURVE") == 0 && parts[CREDENTIAL].size == KEY_BYTES)
        zmq_z85_encode(key.z85, (const uint8_t *)parts[CREDENTIAL].text, KEY_BYTES);

    bool admitted = false;
    for (struct fl_door *door = gate->doors; door < gate->doors + gate->door_count; door++)
        if (strcmp(door->domain, parts[DOMAIN].text) == 0)
            admitted = fl_door_admits(door, parts[ADDRESS].text, key.z85);

    /* The fifth part comes back as the User-Id of the peer's messages. */
    const char *const reply[] = {
        "1.0", parts[REQUEST_ID].text, admitted ? "200" : "400", "", key.z85, "",
    };
    for (size_t i = 0; i < FL_COUNT(reply); i++)
        zmq_send(gate->requests, reply[i], strlen(reply[i]),
                 i + 1 < FL_COUNT(reply) ? ZMQ_SNDMORE : 0);
}

static void *run(void *context)
{
    struct fl_gate *gate = context;
    for (struct part parts[REQUEST_PARTS];;) {
        if (receive_request(gate->requests, parts))
            answer(gate, parts);
        else if (errno == ETERM)
            break;
    }
    zmq_close(gate->requests);
    return NULL;
}

int fl_gate_start(struct fl_gate *gate, void *context, struct fl_error *error)
{
    const int sockets = gate->door_count - 1;
    FL_TRY(fl_accept_start(sockets, &gate->doors[sockets], error));
    gate->requests = zmq_socket(context, ZMQ_REP);
    const int rc = gate->requests && zmq_bind(gate->requests, "inproc://zeromq.zap.01") == 0
                       ? fl_thread_start(&gate->thread, "fl-gate", run, gate, error)
                       : fl_fail(error, -EIO, "cannot check peers: %s", zmq_strerror(errno));
    if (rc < 0 && gate->requests)
        zmq_close(gate->requests);
    return rc;
}

int fl_gate_read_keys(struct fl_gate *gate, struct fl_error *error)
{
    bool changed = false;
    for (int i = 0; i < gate->door_count; i++) {
        const struct fl_door *door = &gate->doors[i];
        struct fl_keyring *next = &gate->next[i];
        const int rc = door->secret ? fl_keyring_read(next, door->endpoint->allow_keys, error) : 0;
        if (rc < 0)
            return fl_fail_in(error, rc, "allow-keys");
        changed |= next->count != door->allowed.count ||
                   (next->count &&
                    memcmp(next->each, door->allowed.each, next->count * sizeof *next->each) != 0);
    }
    return changed;
}

void fl_gate_settle_keys(struct fl_gate *gate, bool adopt)
{
    for (int i = 0; i < gate->door_count; i++) {
        if (adopt)
            fl_door_swap_keys(&gate->doors[i], &gate->next[i]);
        free(gate->next[i].each);
        gate->next[i] = (struct fl_keyring){0};
    }
}

static int read_own_key(struct fl_gate *gate, const char *path, struct fl_error *error)
{
    struct fl_curve_key public;
    const int rc = fl_secret_key_read(&gate->secret, path, error);
    if (rc < 0)
        return fl_fail_in(error, rc, "--key");
    if (zmq_curve_public(public.z85, gate->secret.z85) < 0)
        return fl_fail(error, -ENOTSUP, "--key: this libzmq was built without CURVE");
    fl_log(FL_LOG_INFO, "public key: %s", public.z85);
    return 0;
}

static void add_door(struct fl_gate *gate, enum fl_door_kind kind,
                     const struct fl_endpoint *endpoint)
{
    struct fl_door *door = &gate->doors[gate->door_count];
    door->kind = kind;
    door->endpoint = endpoint;
    door->users = &gate->users;
    door->secret = *endpoint->allow_keys ? &gate->secret : NULL;
    snprintf(door->domain, sizeof door->domain, "%d", gate->door_count++);
    pthread_mutex_init(&door->lock, NULL);
    fl_duplicates_init(&door->duplicates);
    if (fl_endpoint_is_guarded(endpoint))
        gate->listed[gate->listed_count++] = door;
}

static bool is_input(const struct fl_config *config, const struct fl_endpoint *endpoint)
{
    bool found = false;
    for (int i = 0; i < config->inputs.count; i++)
        found |= endpoint == &config->inputs.each[i];
    return found;
}

int fl_gate_init(struct fl_gate *gate, const struct fl_config *config, struct fl_error *error)
{
    static const struct fl_endpoint others = {"the page or the ring", "the page or the ring"};
    *gate = (struct fl_gate){.control = config->control};
    fl_users_init(&gate->users, gate->control.address);
    add_door(gate, FL_DOOR_CONTROL, &gate->control);
    const struct fl_endpoint *endpoints[FL_MAX_SOCKETS];
    const int count = fl_config_endpoints(config, endpoints);
    for (int i = 0; i < count; i++)
        if (endpoints[i] != &config->control)
            add_door(gate, is_input(config, endpoints[i]) ? FL_DOOR_INPUT : FL_DOOR_OUTPUT,
                     endpoints[i]);
    add_door(gate, FL_DOOR_OTHER, &others);
    if (!config->key)
        return 0;

    FL_TRY(read_own_key(gate, config->key, error));
    FL_TRY(fl_gate_read_keys(gate, error));
    fl_gate_settle_keys(gate, true);
    /* At the start that is a mistake. Later it is how the last key is withdrawn. */
    for (const struct fl_door *door = gate->doors; door < gate->doors + gate->door_count; door++)
        if (door->secret && !door->allowed.count)
            return fl_fail(error, -EINVAL,
                           "allow-keys: %s has no key, expected certificates, or a directory of "
                           "*" FL_PUBLIC_SUFFIX " files",
                           door->endpoint->allow_keys);
    return 0;
}

struct fl_door *fl_gate_door(struct fl_gate *gate, const struct fl_endpoint *endpoint)
{
    for (int i = 0; i < gate->door_count; i++)
        if (gate->doors[i].endpoint == endpoint)
            return &gate->doors[i];
    return NULL;
}

void fl_gate_list(struct fl_gate *gate)
{
    for (struct fl_door *door = gate->doors; door < gate->doors + gate->door_count; door++) {
        int place = 0;
        while (place < gate->listed_count && gate->listed[place] != door)
            place++;
        if (place == gate->listed_count && fl_door_figures(door).refused)
            gate->listed[gate->listed_count++] = door;
    }
}

void fl_gate_destroy(struct fl_gate *gate)
{
    fl_thread_join(&gate->thread);
    fl_accept_stop();
    fl_gate_settle_keys(gate, false);
    for (int i = 0; i < gate->door_count; i++) {
        free(gate->doors[i].allowed.each);
        pthread_mutex_destroy(&gate->doors[i].lock);
        fl_duplicates_destroy(&gate->doors[i].duplicates);
    }
    fl_users_destroy(&gate->users);
    explicit_bzero(&gate->secret, sizeof gate->secret);
}

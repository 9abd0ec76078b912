/* With a full queue, heartbeats abort libzmq 4.3. So each kind of data socket is opened by the code
 * that always opens it, and asked for its options when that code closes it. */
#include <dlfcn.h>
#include <fluorod.h>
#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "tests/proto/unit.h"

#define BIT(type) (1U << ZMQ_##type)

static _Atomic unsigned closed, with_heartbeats; /* a bit for each type of socket */

static int option_of(void *socket, int option)
{
    int value = 0;
    zmq_getsockopt(socket, option, &value, &(size_t){sizeof value});
    return value;
}

/* Takes the place of libzmq's, also for libfluorod. */
int zmq_close(void *socket)
{
    const unsigned type = 1U << option_of(socket, ZMQ_TYPE);
    closed |= type;
    if (option_of(socket, ZMQ_HEARTBEAT_IVL) > 0 || option_of(socket, ZMQ_HEARTBEAT_TTL) > 0 ||
        option_of(socket, ZMQ_HEARTBEAT_TIMEOUT) > 0)
        with_heartbeats |= type;
    int (*original)(void *);
    *(void **)&original = dlsym(RTLD_NEXT, "zmq_close");
    return original(socket);
}

static int reset(void **state)
{
    closed = with_heartbeats = 0;
    return 0;
}

static void assert_closed_without_heartbeats(unsigned types)
{
    assert_int_equal(closed & types, types);
    assert_int_equal(with_heartbeats, 0);
}

static void a_heartbeat_is_noticed(void **state)
{
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_PULL);
    zmq_setsockopt(socket, ZMQ_HEARTBEAT_IVL, &(int){1000}, sizeof(int));
    zmq_close(socket);
    zmq_ctx_term(context);
    assert_int_equal(with_heartbeats, BIT(PULL));
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void the_daemon_has_none(void **state)
{

    char *arguments[] = {"fluorod",
                         "--backend=cpu",
                         "--chain=",
                         "--state-dir=state",
                         "--input=ipc://a",
                         "--input=ipc://b,sub",
                         "--input=ipc://c,rep",
                         "--output=ipc://d",
                         "--output=ipc://e,push",
                         "--output=ipc://f,req",
                         "--regulation=ipc://g",
                         NULL};
    static struct fl_config config;
    static struct fl_daemon daemon;
    struct fl_error error;
    if (fl_config_read(&config, FL_COUNT(arguments) - 1, arguments, &error) < 0 ||
        fl_daemon_prepare(&daemon, &config, &error) < 0 || fl_daemon_start(&daemon, &error) < 0)
        fail_msg("%s", error.text);
    fl_daemon_close(&daemon);
    fl_config_free(&config);

    assert_closed_without_heartbeats(BIT(PULL) | BIT(SUB) | BIT(REP) | BIT(XPUB) | BIT(PUSH) |
                                     BIT(DEALER) | BIT(PUB));
}

/* With `connect`, it is the client that listens. */
static void the_library_has_none(void **state)
{
    const char *const inputs[] = {"ipc://h,connect"};
    const char *const outputs[] = {"ipc://i,connect", "ipc://j,connect,push"};
    struct fluorod_sender *sender;
    assert_int_equal(fluorod_sender_open(&sender, inputs, 1, 0), 0);
    fluorod_sender_close(sender, 0);
    for (size_t i = 0; i < FL_COUNT(outputs); i++) {
        struct fluorod_receiver *receiver;
        assert_int_equal(fluorod_receiver_open(&receiver, &outputs[i], 1, 0), 0);
        fluorod_receiver_close(receiver);
    }
    assert_closed_without_heartbeats(BIT(PUSH) | BIT(SUB) | BIT(PULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_heartbeat_is_noticed, reset),
        cmocka_unit_test_setup(the_daemon_has_none, reset),
        cmocka_unit_test_setup(the_library_has_none, reset),
    };
    char folder[] = "/tmp/fluorod-test-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return EXIT_FAILURE;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
    return failures;
}

/* The control client, against a mock daemon and directories of the test's own. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#include "clients/lib/control.h"
#include "tests/proto/unit.h"

enum {
    PATIENCE_MS = 20000
};

static void the_first_private_directory_with_a_listener_wins(void **state)
{
    struct fl_runtime_dir dirs[3];
    struct sockaddr_un addresses[3];
    int fds[3];
    for (int i = 0; i < 3; i++) {
        dirs[i] = (struct fl_runtime_dir){"/tmp/test-find-XXXXXX"};
        assert_non_null(mkdtemp(dirs[i].path));
        addresses[i] = (struct sockaddr_un){AF_UNIX};
        snprintf(addresses[i].sun_path, sizeof addresses->sun_path, "%.40s/control", dirs[i].path);
        fds[i] = socket(AF_UNIX, SOCK_STREAM, 0);
        assert_int_equal(bind(fds[i], (struct sockaddr *)&addresses[i], sizeof *addresses), 0);
    }
    assert_int_equal(listen(fds[1], 4) | listen(fds[2], 4) | chmod(dirs[1].path, 0777), 0);

    char found[FL_MAX_ENDPOINT_BYTES];
    assert_int_equal(fl_control_find(found, dirs, 3), 0);
    assert_string_equal(found + strlen("ipc://"), addresses[2].sun_path);

    unlink(addresses[2].sun_path);
    assert_int_equal(fl_control_find(found, dirs, 3), -ECONNREFUSED);
    static const char *const causes[] = {"nobody listens", "its directory is not private",
                                         "no socket"};
    for (int i = 0; i < 3; i++) {
        char expected[200];
        snprintf(expected, sizeof expected, "ipc://%.60s (%s)", addresses[i].sun_path, causes[i]);
        assert_contains(fluorod_last_error(), expected);
        close(fds[i]);
        unlink(addresses[i].sun_path);
        rmdir(dirs[i].path);
    }
}

/* Replies with the request's "reply" and its binary part twice; or, without that member, never. */
struct mock {
    char address[64];
    void *context, *socket;
    pthread_t thread;
    struct fluorod_control *control;
};

static void *serve(void *context)
{
    struct mock *mock = context;
    for (;;) {
        char parts[4][256];
        int sizes[4], count = 0;
        for (int more = 1; more && count < 4; count++) {
            if ((sizes[count] = zmq_recv(mock->socket, parts[count], sizeof *parts, 0)) < 0) {
                zmq_close(mock->socket);
                return NULL;
            }
            zmq_getsockopt(mock->socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
        }
        json_t *request = count > 2 ? json_loadb(parts[2], sizes[2], 0, NULL) : NULL;
        char *reply = json_dumps(json_object_get(request, "reply"), JSON_COMPACT);
        if (reply) {
            zmq_send(mock->socket, parts[0], sizes[0], ZMQ_SNDMORE);
            zmq_send(mock->socket, "", 0, ZMQ_SNDMORE);
            zmq_send(mock->socket, reply, strlen(reply), count == 4 ? ZMQ_SNDMORE : 0);
            for (int left = 2; count == 4 && left--;)
                zmq_send(mock->socket, parts[3], sizes[3], left ? ZMQ_SNDMORE : 0);
        }
        free(reply);
        json_decref(request);
    }
}

static void start(struct mock *mock)
{
    mock->context = zmq_ctx_new();
    mock->socket = zmq_socket(mock->context, ZMQ_ROUTER);
    assert_int_equal(zmq_bind(mock->socket, mock->address), 0);
    assert_int_equal(pthread_create(&mock->thread, NULL, serve, mock), 0);
}

static void stop(struct mock *mock)
{
    zmq_ctx_term(mock->context);
    pthread_join(mock->thread, NULL);
}

static int set_up(void **state)
{
    static struct mock mock;
    snprintf(mock.address, sizeof mock.address, "ipc://@test-control-%d", getpid());
    start(&mock);
    *state = &mock;
    return fluorod_control_open(&mock.control, mock.address, PATIENCE_MS);
}

static int tear_down(void **state)
{
    struct mock *mock = *state;
    fluorod_control_close(mock->control);
    stop(mock);
    return 0;
}

#define ASKING_FOR(reply) "{\"command\": \"any\", \"reply\": " reply "}"
#define OK "{\"ok\":true}"

static void assert_answers(struct fluorod_control *control)
{
    const struct fluorod_reply *reply;
    assert_int_equal(fluorod_control_request(control, ASKING_FOR(OK), NULL, &reply, PATIENCE_MS),
                     0);
    assert_string_equal(reply->json, OK);
    assert_int_equal(reply->part_count, 0);
}

static void parts_go_both_ways(void **state)
{
    struct mock *mock = *state;
    const struct fluorod_part *part = &(struct fluorod_part){"a\0b", 3};
    for (int round = 0; round < 2; round++) {
        const struct fluorod_reply *reply;
        assert_int_equal(
            fluorod_control_request(mock->control, ASKING_FOR(OK), part, &reply, PATIENCE_MS), 0);
        assert_int_equal(reply->part_count, 2);
        part = &reply->parts[1]; /* a lent part may be sent back */
        assert_int_equal(part->bytes, 3);
        assert_memory_equal(part->data, "a\0b", 3);
    }
    assert_answers(mock->control);
}

static void each_failure_has_its_code_and_spoils_nothing(void **state)
{
    static const struct {
        const char *request;
        int timeout_ms, code;
        const char *cause;
        bool has_reply;
    } cases[] = {
        {ASKING_FOR("{\"ok\": false, \"error\": \"busy\"}"), PATIENCE_MS, -EREMOTEIO, "busy", true},
        {ASKING_FOR("{\"ok\": false, \"usage\": true}"), PATIENCE_MS, -EINVAL, "no reason", true},
        {ASKING_FOR("[]"), PATIENCE_MS, -EPROTO, "is not fluorod's"},
        {"{\"command\": \"wait\"}", 20, -ETIMEDOUT, "did not reply within 0.02 s"},
        {"{\"command\": ", PATIENCE_MS, -EINVAL, "is no JSON"},
        {"{}", PATIENCE_MS, -EINVAL, "no \"command\""},
        {NULL, PATIENCE_MS, -EINVAL, "is no JSON"},
    };
    struct mock *mock = *state;
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        const struct fluorod_reply *reply;
        assert_int_equal(fluorod_control_request(mock->control, cases[i].request, NULL, &reply,
                                                 cases[i].timeout_ms),
                         cases[i].code);
        assert_contains(fluorod_last_error(), cases[i].cause);
        assert_int_equal(reply != NULL, cases[i].has_reply);
        assert_answers(mock->control);
    }
}

static void a_restart_is_told_once(void **state)
{
    struct mock *mock = *state;
    stop(mock);
    assert_int_equal(
        fluorod_control_request(mock->control, ASKING_FOR(OK), NULL, NULL, PATIENCE_MS),
        -ECONNRESET);
    assert_contains(fluorod_last_error(), "went away");

    struct fluorod_control *other;
    assert_int_equal(fluorod_control_open(&other, mock->address, 20), -ETIMEDOUT);
    assert_contains(fluorod_last_error(), "no daemon answers");
    start(mock);
    assert_answers(mock->control);
}

static void the_environment_gives_the_address(void **state)
{
    const struct mock *mock = *state;
    struct fluorod_control *control;
    setenv("FLUOROD_CONTROL", "nonsense", 1);
    assert_int_equal(fluorod_control_open(&control, NULL, 0), -EINVAL);
    assert_contains(fluorod_last_error(), "FLUOROD_CONTROL: ");

    setenv("FLUOROD_CONTROL", mock->address, 1);
    assert_int_equal(fluorod_control_open(&control, NULL, PATIENCE_MS), 0);
    assert_answers(control);
    fluorod_control_close(control);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_private_directory_with_a_listener_wins),
        cmocka_unit_test(parts_go_both_ways),
        cmocka_unit_test(each_failure_has_its_code_and_spoils_nothing),
        cmocka_unit_test(a_restart_is_told_once),
        cmocka_unit_test(the_environment_gives_the_address),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

/* Endpoints and control addresses. They are only parsed: no socket is opened. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "proto/dialects/dialect.h"
#include "proto/wire/address.h"
#include "tests/proto/unit.h"

static struct fl_endpoint parsed(const char *text, enum fl_direction direction)
{
    struct fl_endpoint endpoint;
    struct fl_error error;
    if (fl_endpoint_parse(&endpoint, text, direction, &error) < 0)
        fail_msg("%s", error.text);
    return endpoint;
}

static void inputs_pull_and_outputs_publish_by_default(void **state)
{
    const struct fl_endpoint input = parsed("tcp://*:1", FL_INPUT);
    assert_true(input.lossless && !input.connect && !input.ring && input.queue == 0);
    assert_false(parsed("tcp://[::1]:65535", FL_OUTPUT).lossless);
}

static void options_follow_the_address(void **state)
{
    const struct fl_endpoint output =
        parsed("ipc://a b , push,connect, queue=7,group=g", FL_OUTPUT);
    assert_string_equal(output.address, "ipc://a b");
    assert_string_equal(output.group, "g");
    assert_true(output.lossless && output.connect && output.queue == 7);
    assert_false(parsed("ipc://a,sub", FL_INPUT).lossless);

    const struct fl_endpoint ring = parsed("ring:///a/b", FL_OUTPUT);
    assert_true(ring.ring && ring.lossless);
    assert_string_equal(ring.address, "/a/b");
}

static void each_fault_is_named(void **state)
{
    static const struct {
        const char *text;
        enum fl_direction direction;
        const char *cause;
    } cases[] = {
        {"", FL_INPUT, "expected tcp://"},
        {"host:1", FL_INPUT, "endpoint 'host:1'"},
        {"ipc://", FL_INPUT, "ipc://PATH"},
        {"tcp://host", FL_INPUT, "port"},
        {"tcp://:1", FL_INPUT, "port"},
        {"tcp://host:0", FL_INPUT, "port"},
        {"tcp://host:65536", FL_INPUT, "port"},
        {"ipc://a,", FL_INPUT, "unknown option ''"},
        {"ipc://a,push", FL_INPUT, "unknown option 'push'"},
        {"ipc://a,group=g", FL_INPUT, "unknown option"},
        {"ipc://a,sub", FL_OUTPUT, "unknown option 'sub'"},
        {"ipc://a,queue=0", FL_OUTPUT, "queue is '0'"},
        {"ipc://a,queue=4294967297", FL_OUTPUT, "queue is"},
        {"ipc://a,push,group=", FL_OUTPUT, "group's name"},
        {"ipc://a,req,group=g", FL_OUTPUT, "only pub or push"},
        {"ipc://a,format=v2", FL_INPUT, "slsreceiver or odin-data"},
        {"ipc://a,format=dectris-v2", FL_OUTPUT, "array-1.0 or imagezmq"},
        {"ipc://a,format=adzmq,channel=t", FL_INPUT, "only dectris-v2"},
        {"ipc://a,every=0", FL_OUTPUT, "every is '0'"},
        {"ipc://a,every=2", FL_INPUT, "unknown option"},
        {"ipc://a,rate=0", FL_OUTPUT, "rate is '0'"},
        {"ipc://a,threads=65", FL_INPUT, "expected 1 to 64"},
        {"ipc://a,push,group=g,rate=5", FL_OUTPUT, "a group takes every result"},
        {"ipc://a,compression=zip", FL_OUTPUT, "none, bslz4 or lz4"},
        {"ipc://a,compression=lz4,format=imagezmq", FL_OUTPUT, "take no compression"},
        {"ring://a,compression=lz4", FL_OUTPUT, "as it is"},
        {"ipc://a,format=imagezmq", FL_REGULATION, "unknown option"},
        {"tcp://a:1,connect", FL_CONTROL, "expected allow-keys=PATH"},
        {"tcp://a:1,allow-keys=", FL_INPUT, "allow-keys= takes one path"},
        {"tcp://a:1,allow-keys=a,allow-keys=b", FL_INPUT, "allow-keys= takes one path"},
        {"tcp://a:1,key=a", FL_OUTPUT, "both key= and daemon-key="},
        {"ring://a,allow-keys=a", FL_INPUT, "takes no keys"},
        {"ipc://a,allow-from=::1", FL_INPUT, "only tcp://"},
        {"tcp://a:1,allow-from=detector", FL_INPUT, "is no network"},
        {"tcp://a:1,allow-from=10.1/16", FL_INPUT, "is no network"},
        {"tcp://a:1,allow-from=010.0.0.1", FL_INPUT, "is no network"},
        {"tcp://a:1,allow-from=10.0.0.0/", FL_INPUT, "/0 to /32"},
        {"tcp://a:1,allow-from=10.0.0.0/-1", FL_INPUT, "/0 to /32"},
        {"tcp://a:1,allow-from=10.0.0.0/33", FL_INPUT, "/0 to /32"},
        {"tcp://a:1,allow-from=fd00::/129", FL_REGULATION, "/0 to /128"},
        {"tcp://a:1,allow-from=10.1.2.3/16", FL_CONTROL, "a host or its network"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct fl_endpoint endpoint;
        struct fl_error error;
        assert_int_equal(
            fl_dialect_parse_endpoint(&endpoint, cases[i].text, cases[i].direction, &error),
            -EINVAL);
        assert_contains(error.text, cases[i].cause);
    }
}

static void a_path_must_fit_a_socket_address(void **state)
{
    for (int length = 107; length <= 400; length++) {
        char text[500];
        struct fl_endpoint endpoint;
        snprintf(text, sizeof text, "ipc://%0*d", length, 0);
        assert_int_equal(fl_endpoint_parse(&endpoint, text, FL_INPUT, NULL),
                         length == 107 ? 0 : -EINVAL);
    }
}

static void control_addresses_are_spelt_for_zeromq(void **state)
{
    static const char *const cases[][2] = {
        {"./control", "ipc://./control"},
        {"ipc://a", "ipc://a"},
        {"tcp://host:1", "tcp://host:1"},
        {" tcp://host:1\r\n", "tcp://host:1"},
        {"./c,key=a,daemon-key=b", "ipc://./c,key=a,daemon-key=b"},
        {"control,key=./a,daemon-key=b", NULL},
        {"control", NULL},
        {"ring://a", NULL},
        {"ipc://a,connect", NULL},
    };
    char out[FL_MAX_ENDPOINT_BYTES], text[500];
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        assert_int_equal(fl_control_address(out, cases[i][0], NULL), cases[i][1] ? 0 : -EINVAL);
        if (cases[i][1])
            assert_string_equal(out, cases[i][1]);
    }
    /* Cut to fit, this would name port 55. */
    snprintf(text, sizeof text, "tcp://%0*d:5555", FL_MAX_ENDPOINT_BYTES - 10, 0);
    assert_int_equal(fl_control_address(out, text, NULL), -EINVAL);
}

static void a_network_has_the_addresses_under_its_prefix(void **state)
{
    static const struct {
        const char *network, *inside, *outside;
    } cases[] = {
        {"10.1.2.3", "10.1.2.3", "10.1.2.2"},
        {"10.1.2.128/25", "10.1.2.255", "10.1.2.127"},
        {"172.16.0.0/12", "::ffff:172.31.0.1", "172.32.0.0"},
        {"0.0.0.0/0", "255.255.255.255", "::1"},
        {"fe80::/10", "febf::1%eth0", "fec0::1"},
        {"[fd00::2]", "fd00:0::2", "fd00::3"},
        {"::/0", "2001:db8::1", ""},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct fl_network network;
        assert_int_equal(fl_network_parse(&network, cases[i].network, NULL), 0);
        assert_true(fl_network_has(&network, cases[i].inside));
        assert_false(fl_network_has(&network, cases[i].outside));
    }
}

static void only_an_absolute_xdg_directory_counts(void **state)
{
    struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS];
    setenv("XDG_RUNTIME_DIR", "/xdg", 1);
    assert_int_equal(fl_runtime_dirs(dirs, NULL), 3);
    assert_string_equal(dirs[0].path, "/xdg/fluorod");
    assert_contains(dirs[2].path, "/tmp/fluorod-");

    setenv("XDG_RUNTIME_DIR", "xdg", 1);
    assert_int_equal(fl_runtime_dirs(dirs, NULL), 2);
    assert_string_equal(dirs[0].path, "/run/fluorod");
}

static void a_directory_that_others_control_is_not_private(void **state)
{
    char path[] = "/tmp/test-endpoint-XXXXXX", link[64];
    assert_non_null(mkdtemp(path));
    assert_true(fl_runtime_dir_is_private(path));

    snprintf(link, sizeof link, "%s/link", path);
    assert_int_equal(symlink(path, link), 0);
    assert_false(fl_runtime_dir_is_private(link));
    unlink(link);

    chmod(path, 0707);
    assert_false(fl_runtime_dir_is_private(path));
    rmdir(path);
    assert_false(fl_runtime_dir_is_private(path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_pull_and_outputs_publish_by_default),
        cmocka_unit_test(options_follow_the_address),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(a_path_must_fit_a_socket_address),
        cmocka_unit_test(control_addresses_are_spelt_for_zeromq),
        cmocka_unit_test(a_network_has_the_addresses_under_its_prefix),
        cmocka_unit_test(only_an_absolute_xdg_directory_counts),
        cmocka_unit_test(a_directory_that_others_control_is_not_private),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

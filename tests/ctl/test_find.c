/* The search for a daemon, among directories of the test's own. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "clients/ctl/link.h"
#include "tests/proto/unit.h"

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

    struct fl_link link;
    struct fl_error error;
    assert_int_equal(fl_link_find(&link, dirs, 3, &error), 0);
    assert_string_equal(link.address + strlen("ipc://"), addresses[2].sun_path);

    unlink(addresses[2].sun_path);
    assert_int_equal(fl_link_find(&link, dirs, 3, &error), -ECONNREFUSED);
    static const char *const causes[] = {"nobody listens", "its directory is not private",
                                         "no socket"};
    for (int i = 0; i < 3; i++) {
        char expected[200];
        snprintf(expected, sizeof expected, "ipc://%.60s (%s)", addresses[i].sun_path, causes[i]);
        assert_contains(error.text, expected);
        close(fds[i]);
        unlink(addresses[i].sun_path);
        rmdir(dirs[i].path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_private_directory_with_a_listener_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The ring's packets, over a socket pair. */
#include <dirent.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/ring.h"

#include <cmocka.h>

static const struct fl_ring_descriptor frame = {
    .kind = FL_RING_FRAME, .cell = 2, .offset = 3, .ticket = 4, .bytes = 5};
static int near, far;

static int connect_pair(void **state)
{
    int pair[2] = {-1, -1};
    const int rc = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair);
    near = pair[0];
    far = pair[1];
    return rc;
}

static int close_pair(void **state)
{
    close(far);
    return close(near);
}

static int open_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    return folder && closedir(folder) == 0 ? count : -1;
}

static void send_file(const char *text)
{
    const int file = memfd_create("cell", 0);
    assert_int_equal(ftruncate(file, 123), 0);
    assert_int_equal(fl_ring_send(far, frame, text, strlen(text), file, 0), 0);
    close(file);
}

static void packet_has_the_documented_bytes(void **state)
{
    static const char expected[] = "FLR1\7\0\0\0\2\0\0\0\3\0\0\0\4\0\0\0\0\0\0\0\5\0\0\0\0\0\0\0{}";
    char packet[64];
    assert_int_equal(fl_ring_send(far, frame, "{}", 2, -1, 0), 0);
    assert_int_equal(recv(near, packet, sizeof packet, 0), 34);
    assert_memory_equal(packet, expected, 34);
}

static void file_is_passed_or_closed(void **state)
{
    struct fl_ring_descriptor got;
    char text[4];
    int fd;
    const int before = open_files();

    send_file("fits");
    assert_int_equal(fl_ring_receive(near, &got, text, sizeof text, &fd, 0), 4);
    assert_memory_equal(text, "fits", 4);
    assert_int_equal(lseek(fd, 0, SEEK_END), 123);
    close(fd);

    send_file("");
    assert_int_equal(fl_ring_receive(near, &got, text, sizeof text, NULL, 0), 0);

    send_file("too long");
    assert_int_equal(fl_ring_receive(near, &got, text, sizeof text, &fd, 0), -EMSGSIZE);
    assert_int_equal(fd, -1);
    assert_int_equal(open_files(), before);
}

static void broken_packets_are_no_hang_up(void **state)
{
    static const char junk[32] = "FLR2";
    static const size_t lengths[] = {0, 31, 32};
    struct fl_ring_descriptor got;
    for (int i = 0; i < 3; i++) {
        assert_int_equal(send(far, junk, lengths[i], 0), lengths[i]);
        assert_int_equal(fl_ring_receive(near, &got, NULL, 0, NULL, 0), -EBADMSG);
    }
    assert_int_equal(fl_ring_receive(near, &got, NULL, 0, NULL, MSG_DONTWAIT), -EAGAIN);
}

static void packets_outlive_their_sender(void **state)
{
    struct fl_ring_descriptor got;
    assert_int_equal(fl_ring_send(near, frame, NULL, 0, -1, 0), 0); /* never read */
    assert_int_equal(fl_ring_send(far, frame, NULL, 0, -1, 0), 0);
    close(far);
    far = -1;

    assert_int_equal(fl_ring_receive(near, &got, NULL, 0, NULL, 0), 0);
    assert_int_equal(got.ticket, 4);
    assert_int_equal(fl_ring_receive(near, &got, NULL, 0, NULL, 0), -EPIPE);
    assert_int_equal(fl_ring_send(near, frame, NULL, 0, -1, 0), -EPIPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(packet_has_the_documented_bytes, connect_pair, close_pair),
        cmocka_unit_test_setup_teardown(file_is_passed_or_closed, connect_pair, close_pair),
        cmocka_unit_test_setup_teardown(broken_packets_are_no_hang_up, connect_pair, close_pair),
        cmocka_unit_test_setup_teardown(packets_outlive_their_sender, connect_pair, close_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

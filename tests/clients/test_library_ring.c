/* libfluorod on the shared ring, against a scripted daemon. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/wire/ring.h"
#include "tests/clients/library_checks.h"

enum {
    CELLS = 3,
    CELL_BYTES = 4096,
    OFFSET = 64,
};

static char folder[32], name[128];
static const char *const endpoint = name;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int listener, peer, files[CELLS];
static uint16_t *cells[CELLS];
static struct fl_ring_descriptor request;
static pthread_t greeter;

static int set_up(void **state)
{
    snprintf(folder, sizeof folder, "/tmp/fl-XXXXXX");
    snprintf(address.sun_path, sizeof address.sun_path, "%s/ring", mkdtemp(folder));
    snprintf(name, sizeof name, "ring://%s", address.sun_path);
    for (int i = 0; i < CELLS; i++) {
        files[i] = memfd_create("cell", 0);
        if (ftruncate(files[i], CELL_BYTES) < 0)
            return -1;
        cells[i] = mmap(NULL, CELL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, files[i], 0);
    }
    listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1);
}

static int tear_down(void **state)
{
    for (int i = 0; i < CELLS; i++) {
        munmap(cells[i], CELL_BYTES);
        close(files[i]);
    }
    close(peer);
    return close(listener) || unlink(address.sun_path) || rmdir(folder);
}

static void tell(struct fl_ring_descriptor descriptor, const char *text, int fd)
{
    fl_ring_send(peer, descriptor, text, strlen(text), fd, 0);
}

static void grant(uint32_t cell, uint64_t ticket, int fd)
{
    tell((struct fl_ring_descriptor){0, FL_RING_GRANT, cell, 0, ticket, request.bytes}, "", fd);
}

static void *greet(void *refusal)
{
    peer = accept(listener, NULL, NULL);
    fl_ring_receive(peer, &request, NULL, 0, NULL, 0);
    tell((struct fl_ring_descriptor){0, refusal ? FL_RING_REFUSE : FL_RING_WELCOME, CELLS},
         refusal ? refusal : "", -1);
    for (int i = 0; request.kind == FL_RING_PRODUCE && i < CELLS; i++)
        grant(i, 100 + i, files[i]);
    return NULL;
}

/* Makes a call that attaches, while another thread answers it. */
#define GREETED(call, refusal)                                     \
    do {                                                           \
        assert_ok(pthread_create(&greeter, NULL, greet, refusal)); \
        call;                                                      \
        assert_ok(pthread_join(greeter, NULL));                    \
    } while (0)

static void expect_packet(uint32_t kind, uint32_t cell, uint64_t ticket, const char *expected)
{
    struct fl_ring_descriptor got;
    char text[128] = "";
    assert_true(fl_ring_receive(peer, &got, text, sizeof text - 1, NULL, MSG_DONTWAIT) >= 0);
    assert_int_equal(got.kind, kind);
    assert_int_equal(got.cell, cell);
    assert_int_equal(got.ticket, ticket);
    assert_int_equal(got.bytes, kind == FL_RING_FRAME ? 4 : 0);
    assert_string_equal(text, expected);
}

static const char plain_header[] = "{\"dtype\":\"uint16\",\"shape\":[1,2]}";

static void cells_are_filled_in_place(void **state)
{
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    struct fluorod_sender *sender;
    void *lent[CELLS], *extra;
    assert_ok(fluorod_sender_open(&sender, &endpoint, 1, FLUOROD_SPIN));
    GREETED(assert_ok(fluorod_sender_acquire(sender, 4, &lent[0], PATIENCE_MS)), NULL);
    for (int i = 1; i < CELLS; i++)
        assert_ok(fluorod_sender_acquire(sender, 4, &lent[i], 0));
    assert_fails(fluorod_sender_acquire(sender, 4, &extra, FLUOROD_FOREVER), -EBUSY, "all 3");
    assert_fails(fluorod_sender_acquire(sender, 5, &extra, FLUOROD_FOREVER), -EBUSY, "grow");

    for (int i = CELLS - 1; i >= 0; i--) {
        *(uint16_t *)lent[i] = 50 + i;
        assert_int_equal(*cells[i], 50 + i);
        assert_ok(fluorod_sender_commit(sender, &header, lent[i], 0));
        expect_packet(FL_RING_FRAME, i, 100 + i, plain_header);
    }
    assert_fails(fluorod_sender_commit(sender, &header, lent[0], 0), -EINVAL, "not acquired");
    assert_fails(fluorod_sender_send(sender, &header, "abc", 5), -ETIMEDOUT, "took nothing");

    grant(1, 200, -1);
    assert_ok(fluorod_sender_send(sender, &header, "abc", 0));
    expect_packet(FL_RING_FRAME, 1, 200, plain_header);
    assert_memory_equal(cells[1], "abc", 4);
    assert_ok(fluorod_sender_end(sender, NULL, 0));
    expect_packet(FL_RING_EVENT, 0, 0, "{\"event\":\"end\",\"frames\":4}");
    assert_ok(fluorod_sender_close(sender, 0));
}

static void larger_frame_waits_and_attaches_anew(void **state)
{
    const struct fluorod_header small = fluorod_header_of(FLUOROD_UINT8, 4, 1);
    const struct fluorod_header large = fluorod_header_of(FLUOROD_UINT8, 4, 2);
    struct fluorod_sender *sender;
    assert_ok(fluorod_sender_open(&sender, &endpoint, 1, 0));
    GREETED(assert_ok(fluorod_sender_send(sender, &small, "abc", PATIENCE_MS)), NULL);
    assert_int_equal(fluorod_sender_send(sender, &large, "abcdefg", 5), -ETIMEDOUT);

    const int first = peer;
    grant(0, 200, -1);
    GREETED(assert_ok(fluorod_sender_send(sender, &large, "abcdefg", PATIENCE_MS)), NULL);
    assert_int_equal(request.bytes, 8);
    assert_memory_equal(cells[0], "abcdefg", 8);
    close(first);

    shutdown(peer, SHUT_RDWR);
    assert_fails(fluorod_sender_close(sender, 0), -EIO, "may be lost");
}

static void publish(int seq, uint32_t offset, bool with_memory)
{
    const int cell = seq % CELLS;
    char text[128];
    result_header(text, seq);
    cells[cell][OFFSET / 2] = seq;
    tell((struct fl_ring_descriptor){0, FL_RING_RESULT, 1021 + cell, offset, 100 + seq, 4}, text,
         with_memory ? files[cell] : -1);
}

static void results_are_read_in_place(void **state)
{
    struct fluorod_receiver *receiver;
    const struct fluorod_result *held[CELLS], *result;
    GREETED(assert_ok(fluorod_receiver_open(&receiver, &endpoint, 1, 0)), NULL);
    assert_int_equal(request.kind, FL_RING_READ);
    for (int seq = 0; seq < CELLS; seq++) {
        publish(seq, OFFSET, true);
        held[seq] = expect_frame(receiver, seq);
    }
    cells[1][OFFSET / 2] = 777;
    assert_int_equal(*(const uint16_t *)held[1]->pixels, 777);
    fluorod_receiver_release(receiver, held[1]);
    expect_packet(FL_RING_RELEASE, 1022, 101, "");

    publish(4, CELL_BYTES - 2, false);
    assert_fails(fluorod_receiver_receive(receiver, &result, 0), -EPROTO, "cannot map");
    publish(4, OFFSET, false);
    tell((struct fl_ring_descriptor){.kind = FL_RING_EVENT}, "{\"event\":\"end\"}", -1);
    shutdown(peer, SHUT_RDWR);
    expect_frame(receiver, 4);
    expect_end(receiver);
    assert_fails(fluorod_receiver_receive(receiver, &result, FLUOROD_FOREVER), -EPIPE, "closed");
    assert_int_equal(fluorod_receiver_missed(receiver), 1);
    fluorod_receiver_close(receiver);
}

static void refusal_and_absence_are_explained(void **state)
{
    struct fluorod_receiver *receiver;
    snprintf(name, sizeof name, "ring://%s,pub,queue=7", address.sun_path);
    GREETED(assert_fails(fluorod_receiver_open(&receiver, &endpoint, 1, 0), -ECONNREFUSED,
                         "refused: too many peers"),
            "too many peers");
    assert_int_equal(request.kind, FL_RING_VIEW);
    assert_int_equal(request.cell, 7);

    snprintf(name, sizeof name, "ring://%s/none", folder);
    assert_fails(fluorod_receiver_open(&receiver, &endpoint, 1, 0), -ENOENT, "cannot attach");
    assert_null(receiver);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(cells_are_filled_in_place, set_up, tear_down),
        cmocka_unit_test_setup_teardown(larger_frame_waits_and_attaches_anew, set_up, tear_down),
        cmocka_unit_test_setup_teardown(results_are_read_in_place, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refusal_and_absence_are_explained, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* libfluorod over ZeroMQ, against plain sockets. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zmq.h>

#include "tests/clients/library_checks.h"

enum {
    LANES = 3
};

static const uint16_t pixels[2] = {1000, 2000};

static char folder[32], names[LANES + 1][96];
static const char *const endpoints[] = {names[0], names[1], names[2]};
static void *context, *peers[LANES + 1];

static int set_up(void **state)
{
    snprintf(folder, sizeof folder, "/tmp/fl-XXXXXX");
    context = zmq_ctx_new();
    return !mkdtemp(folder) || zmq_ctx_set(context, ZMQ_BLOCKY, 0);
}

static int tear_down(void **state)
{
    for (int i = 0; i <= LANES; i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/%d", folder, i);
        zmq_close(peers[i]);
        peers[i] = NULL;
        unlink(path);
    }
    return zmq_ctx_term(context) || rmdir(folder);
}

static void listen_on(int lane, int type, const char *options)
{
    const int patience = PATIENCE_MS, queue = type == ZMQ_PULL ? 4 : 1000;
    char address[64];
    snprintf(address, sizeof address, "ipc://%s/%d", folder, lane);
    snprintf(names[lane], sizeof names[lane], "%s%s", address, options);
    peers[lane] = zmq_socket(context, type);
    zmq_setsockopt(peers[lane], ZMQ_RCVTIMEO, &patience, sizeof patience);
    zmq_setsockopt(peers[lane], ZMQ_RCVHWM, &queue, sizeof queue);
    assert_ok(zmq_bind(peers[lane], address));
}

static void expect_text(int lane, const char *expected)
{
    char text[256] = "";
    assert_in_range(zmq_recv(peers[lane], text, sizeof text - 1, 0), 1, sizeof text - 1);
    assert_string_equal(text, expected);
}

static void expect_pixels(int lane, const void *expected)
{
    char got[8];
    assert_int_equal(zmq_recv(peers[lane], got, sizeof got, 0), 4);
    assert_memory_equal(got, expected, 4);
}

static void say(int lane, const char *text, int flags)
{
    assert_int_equal(zmq_send(peers[lane], text, strlen(text), flags), strlen(text));
}

static void publish(int lane, int seq)
{
    char text[128];
    result_header(text, seq);
    say(lane, text, ZMQ_SNDMORE);
    assert_int_equal(zmq_send(peers[lane], (uint16_t[2]){seq}, 4, 0), 4);
}

static struct fluorod_sender *open_sender(int lanes, int type, const char *options)
{
    struct fluorod_sender *sender;
    for (int lane = 0; lane < lanes; lane++)
        listen_on(lane, type, options);
    assert_ok(fluorod_sender_open(&sender, endpoints, lanes, 0));
    return sender;
}

static struct fluorod_receiver *open_receiver(int lanes, int type, const char *options)
{
    struct fluorod_receiver *receiver;
    for (int lane = 0; lane < lanes; lane++)
        listen_on(lane, type, options);
    assert_ok(fluorod_receiver_open(&receiver, endpoints, lanes, 0));
    return receiver;
}

static void header_and_end_are_as_documented(void **state)
{
    struct fluorod_sender *sender = open_sender(1, ZMQ_SUB, ",sub");
    zmq_setsockopt(peers[0], ZMQ_SUBSCRIBE, "", 0);
    usleep(200000);
    zmq_poll(&(zmq_pollitem_t){peers[0], .events = ZMQ_POLLIN}, 1, 1); /* lets it subscribe */

    struct fluorod_header header = fluorod_header_of(FLUOROD_INT16, 2, 1);
    header.frame = 17;
    header.time_ns = -5;
    header.series = "a\"b";
    header.source = "c";
    header.meta = "{\"kV\": 70}";
    assert_ok(fluorod_sender_send(sender, &header, pixels, PATIENCE_MS));
    assert_ok(fluorod_sender_end(sender, NULL, PATIENCE_MS));
    expect_text(0, "{\"dtype\":\"int16\",\"shape\":[1,2],\"frame\":17,\"time_ns\":-5,"
                   "\"meta\":{\"kV\": 70},\"series\":\"a\\\"b\",\"source\":\"c\"}");
    expect_pixels(0, pixels);
    expect_text(0, "{\"event\":\"end\",\"frames\":1,\"series\":\"a\\\"b\"}");
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void mode_and_origin_stay_until_they_are_taken_back(void **state)
{
    listen_on(0, ZMQ_PULL, "");
    struct fluorod_sender *sender;
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    assert_ok(fluorod_sender_open(&sender, endpoints, 1, 0));
    assert_ok(fluorod_sender_set_mode(sender, "2x2"));
    assert_ok(fluorod_sender_set_origin(sender, 7, 0));
    assert_int_equal(fluorod_sender_set_origin(sender, -1, 3), -EINVAL);
    for (int i = 0; i < 2; i++) {
        assert_ok(fluorod_sender_send(sender, &header, pixels, PATIENCE_MS));
        expect_text(0, "{\"dtype\":\"uint16\",\"shape\":[1,2],\"origin\":[7,0],\"mode\":\"2x2\"}");
        expect_pixels(0, pixels);
    }
    assert_ok(fluorod_sender_set_mode(sender, NULL));
    assert_ok(fluorod_sender_set_origin(sender, -1, -1));
    assert_ok(fluorod_sender_send(sender, &header, pixels, PATIENCE_MS));
    expect_text(0, "{\"dtype\":\"uint16\",\"shape\":[1,2]}");
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void mistakes_are_refused_and_cost_nothing(void **state)
{
    struct fluorod_sender *sender = open_sender(1, ZMQ_PULL, ""), *none;
    const struct fluorod_header good = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    struct fluorod_header bad[] = {good, good, good, good, good, good};
    static const char *const words[] = {"header_of", "dtype", "16385 x 1",
                                        "JSON",      "UTF-8", "65536"};
    static char long_meta[65530];
    memset(long_meta, 'x', sizeof long_meta - 1);
    long_meta[0] = long_meta[sizeof long_meta - 2] = '"';
    bad[0].size = 0;
    bad[1].dtype = 6;
    bad[2].width = 16385;
    bad[3].meta = "1,\"frame\":2";
    bad[4].source = "\xff";
    bad[5].meta = long_meta;
    for (int i = 0; i < 6; i++)
        assert_fails(fluorod_sender_send(sender, &bad[i], pixels, 0), -EINVAL, words[i]);

    void *buffer;
    assert_ok(fluorod_sender_acquire(sender, 3, &buffer, 0));
    assert_fails(fluorod_sender_commit(sender, &good, buffer, 0), -EINVAL, "needs 4 bytes");
    assert_ok(fluorod_sender_cancel(sender, buffer));
    assert_fails(fluorod_sender_cancel(sender, buffer), -EINVAL, "not acquired");
    assert_fails(fluorod_sender_open(&none, endpoints, 1, 2), -EINVAL, "flags");
    assert_fails(fluorod_sender_open(&none, (const char *[]){"5555"}, 1, 0), -EINVAL, "'5555'");

    assert_ok(fluorod_sender_end(sender, NULL, PATIENCE_MS));
    expect_text(0, "{\"event\":\"end\",\"frames\":0}");
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void a_request_waits_for_the_reply_to_the_last(void **state)
{
    struct fluorod_sender *sender = open_sender(1, ZMQ_REP, ",rep");
    assert_ok(fluorod_sender_end(sender, "a", PATIENCE_MS));
    assert_fails(fluorod_sender_end(sender, "b", 10), -ETIMEDOUT, "took nothing");
    expect_text(0, "{\"event\":\"end\",\"frames\":0,\"series\":\"a\"}");
    say(0, "OK", 0);
    assert_ok(fluorod_sender_end(sender, "b", PATIENCE_MS));
    expect_text(0, "{\"event\":\"end\",\"frames\":0,\"series\":\"b\"}");
    say(0, "OK", 0);
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void compressed_requests_are_decoded_and_answered(void **state)
{
    /* A total of 4 bytes in blocks of 16, which leaves them all to the plain tail. */
    static const uint8_t packed[] = {0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 16, 0xe8, 3, 0xd0, 7};
    struct fluorod_receiver *receiver = open_receiver(1, ZMQ_REQ, ",req");
    const struct fluorod_result *result;
    for (size_t bytes = sizeof packed - 1; bytes <= sizeof packed; bytes++) {
        say(0, "{\"dtype\":\"uint16\",\"shape\":[1,2],\"compression\":\"bslz4\"}", ZMQ_SNDMORE);
        assert_int_equal(zmq_send(peers[0], packed, bytes, 0), bytes);
        const int rc = fluorod_receiver_receive(receiver, &result, PATIENCE_MS);
        assert_int_equal(rc, bytes == sizeof packed ? 0 : -EBADMSG);
        expect_text(0, "OK");
    }
    assert_int_equal(result->bytes, sizeof pixels);
    assert_memory_equal(result->pixels, pixels, sizeof pixels);
    fluorod_receiver_close(receiver);
}

static void stripes_are_numbered_and_each_ends(void **state)
{
    struct fluorod_sender *sender = open_sender(LANES, ZMQ_PULL, "");
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    for (uint16_t i = 0; i < 7; i++)
        assert_ok(fluorod_sender_send(sender, &header, (uint16_t[2]){i}, PATIENCE_MS));
    assert_ok(fluorod_sender_end(sender, "s", PATIENCE_MS));

    for (uint16_t i = 0; i < 7; i++) {
        char text[64];
        snprintf(text, sizeof text, "{\"dtype\":\"uint16\",\"shape\":[1,2],\"frame\":%d}", i);
        expect_text(i % LANES, text);
        expect_pixels(i % LANES, (uint16_t[2]){i});
    }
    for (int lane = 0; lane < LANES; lane++)
        expect_text(lane, "{\"event\":\"end\",\"frames\":7,\"series\":\"s\"}");
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void *send_and_close(void *sender)
{
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    int rc = 0;
    for (uint16_t i = 0; i < 200 && rc == 0; i++)
        rc = fluorod_sender_send(sender, &header, (uint16_t[2]){i}, PATIENCE_MS);
    return fluorod_sender_close(sender, PATIENCE_MS) || rc ? "failed" : NULL;
}

static void closing_loses_nothing_to_a_full_queue(void **state)
{
    pthread_t thread;
    void *failure;
    assert_ok(pthread_create(&thread, NULL, send_and_close, open_sender(1, ZMQ_PULL, "")));
    for (uint16_t i = 0; i < 200; i++) {
        expect_text(0, "{\"dtype\":\"uint16\",\"shape\":[1,2]}");
        expect_pixels(0, (uint16_t[2]){i});
        usleep(500);
    }
    assert_ok(pthread_join(thread, &failure));
    assert_null(failure);
}

static void absent_daemon_is_noticed(void **state)
{
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    struct fluorod_sender *sender;
    void *buffer;
    snprintf(names[0], sizeof names[0], "ipc://%s/none,queue=1", folder);
    assert_ok(fluorod_sender_open(&sender, endpoints, 1, 0));
    assert_ok(fluorod_sender_send(sender, &header, pixels, 0));
    assert_ok(fluorod_sender_acquire(sender, 4, &buffer, 0));
    assert_fails(fluorod_sender_commit(sender, &header, buffer, 10), -ETIMEDOUT, "took nothing");
    assert_ok(fluorod_sender_cancel(sender, buffer));
    assert_fails(fluorod_sender_close(sender, 0), -EIO, "may be lost");
}

/* Twice tells of an earlier series that looks the same, and then gives `account`. */
static void listening_destroys_no_file(void **state)
{
    char path[64];
    struct fluorod_sender *sender;
    snprintf(path, sizeof path, "%s/0", folder);
    snprintf(names[0], sizeof names[0], "ipc://%s,connect", path);
    assert_ok(mknod(path, S_IFREG | 0600, 0));
    assert_fails(fluorod_sender_open(&sender, endpoints, 1, 0), -EEXIST, path);
}

static void *answer_status(void *account)
{
    for (int i = 0; i < 3; i++) {
        char text[256];
        if (zmq_recv(peers[LANES], text, sizeof text, 0) < 0)
            break;
        const int length = snprintf(text, sizeof text,
                                    "{\"ok\":true,\"last_series\":"
                                    "{\"number\":%d,\"series\":null,\"frames\":1,%s}}",
                                    7 + i / 2, i < 2 ? "\"received\":1" : (char *)account);
        zmq_send(peers[LANES], text, (size_t)length, 0);
    }
    return NULL;
}

static int end_with(struct fluorod_sender *sender, char *account)
{
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 2, 1);
    pthread_t thread;
    assert_ok(fluorod_sender_send(sender, &header, pixels, PATIENCE_MS));
    assert_ok(pthread_create(&thread, NULL, answer_status, account));
    const int rc = fluorod_sender_end(sender, NULL, PATIENCE_MS);
    assert_ok(pthread_join(thread, NULL));

    expect_text(0, "{\"dtype\":\"uint16\",\"shape\":[1,2]}");
    expect_pixels(0, pixels);
    expect_text(0, "{\"event\":\"end\",\"frames\":1}");
    return rc;
}

static void end_proves_delivery(void **state)
{
    struct fluorod_sender *sender = open_sender(1, ZMQ_PULL, "");
    listen_on(LANES, ZMQ_REP, "");
    assert_ok(fluorod_sender_set_control(sender, names[LANES]));
    assert_ok(end_with(sender, "\"received\":1"));
    assert_fails(end_with(sender, "\"received\":0,\"missing\":1"), -EIO, "1 missing");
    assert_fails(end_with(sender, "\"received\":1,\"dropped\":1"), -EIO, "1 dropped");
    assert_fails(
        end_with(sender, "\"received\":1,\"rejected\":1,\"losses\":[{\"reason\":\"wrong shape\"}]"),
        -EIO, "a frame was rejected: wrong shape");

    assert_fails(fluorod_sender_end(sender, NULL, 0), -ECOMM, "cannot be proven");
    expect_text(0, "{\"event\":\"end\",\"frames\":0}");
    assert_ok(fluorod_sender_close(sender, PATIENCE_MS));
}

static void viewer_sees_the_whole_header(void **state)
{
    static const char text[] = "{\"stats\":{\"seq\":9,\"a\":[\"}\\\"\"]},\"dtype\":\"uint8\","
                               "\"shape\":[1,3],\"frame\":4,\"series\":\"s\",\"meta\":[1, 2],"
                               "\"seq\":0,\"timing\":{\"upload_us\":null}}";
    struct fluorod_receiver *receiver = open_receiver(1, ZMQ_PUB, "");
    const struct fluorod_result *result;
    say(0, text, ZMQ_SNDMORE);
    say(0, "abc", 0);

    assert_ok(fluorod_receiver_receive(receiver, &result, PATIENCE_MS));
    assert_string_equal(result->json, text);
    assert_memory_equal(result->pixels, "abc", 3);
    assert_int_equal(result->seq, 0);
    assert_int_equal(result->header->dtype, FLUOROD_UINT8);
    assert_int_equal(result->header->width, 3);
    assert_int_equal(result->header->frame, 4);
    assert_int_equal(result->header->time_ns, FLUOROD_ABSENT);
    assert_string_equal(result->header->series, "s");
    assert_string_equal(result->header->meta, "[1, 2]");
    assert_null(result->header->source);
    assert_fails(fluorod_receiver_receive(receiver, &result, 1), -ETIMEDOUT, "no result came");
    fluorod_receiver_close(receiver);
}

static void broken_result_costs_only_itself(void **state)
{
    struct fluorod_receiver *receiver = open_receiver(1, ZMQ_PUSH, ",push");
    const struct fluorod_result *result;
    char text[128];
    result_header(text, 0);
    for (int parts = 1; parts <= 3; parts++) {
        for (int part = 1; part <= parts; part++)
            say(0, text, part < parts ? ZMQ_SNDMORE : 0);
        assert_fails(fluorod_receiver_receive(receiver, &result, PATIENCE_MS), -EBADMSG,
                     "expected");
    }
    publish(0, 1);
    expect_frame(receiver, 1);
    fluorod_receiver_close(receiver);
}

static void merge_restores_order(void **state)
{
    struct fluorod_receiver *receiver = open_receiver(LANES, ZMQ_PUSH, ",push,group=g");
    fluorod_receiver_set_gap_timeout(receiver, PATIENCE_MS);
    for (int lane = LANES - 1; lane >= 0; lane--) {
        for (int seq = 0; seq < 60; seq++) {
            if (seq == 30 && lane == 1)
                say(lane, "{\"event\":\"end\",\"results\":30}", 0);
            if (seq * seq / 7 % LANES == lane)
                publish(lane, seq);
        }
    }
    for (int seq = 0; seq < 60; seq++) {
        if (seq == 30)
            expect_end(receiver);
        fluorod_receiver_release(receiver, expect_frame(receiver, seq));
    }
    assert_int_equal(fluorod_receiver_missed(receiver), 0);
    fluorod_receiver_close(receiver);
}

static void merge_gives_up_takes_back_and_restarts(void **state)
{
    static const struct {
        int lane, seq, missed;
    } steps[] = {{0, 5, 0}, {0, 8, 2}, {1, 6, 1}, {0, 0, 1}, {1, 1, 1}, {2, 3, 2}};
    struct fluorod_receiver *receiver = open_receiver(LANES, ZMQ_PUSH, ",push");
    fluorod_receiver_set_gap_timeout(receiver, 10);
    for (int i = 0; i < 6; i++) {
        publish(steps[i].lane, steps[i].seq);
        expect_frame(receiver, steps[i].seq);
        assert_int_equal(fluorod_receiver_missed(receiver), steps[i].missed);
    }
    assert_int_equal(fluorod_receiver_restarts(receiver), 1);
    fluorod_receiver_close(receiver);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(header_and_end_are_as_documented),
        TEST(mode_and_origin_stay_until_they_are_taken_back),
        TEST(mistakes_are_refused_and_cost_nothing),
        TEST(a_request_waits_for_the_reply_to_the_last),
        TEST(compressed_requests_are_decoded_and_answered),
        TEST(stripes_are_numbered_and_each_ends),
        TEST(closing_loses_nothing_to_a_full_queue),
        TEST(absent_daemon_is_noticed),
        TEST(listening_destroys_no_file),
        TEST(end_proves_delivery),
        TEST(viewer_sees_the_whole_header),
        TEST(broken_result_costs_only_itself),
        TEST(merge_restores_order),
        TEST(merge_gives_up_takes_back_and_restarts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

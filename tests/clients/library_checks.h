/* What the tests of libfluorod share. */
#ifndef FL_TESTS_CLIENTS_LIBRARY_CHECKS_H
#define FL_TESTS_CLIENTS_LIBRARY_CHECKS_H

#include <errno.h>
#include <fluorod.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PATIENCE_MS = 10000
};

#define assert_ok(call) assert_int_equal(call, 0)

#define assert_fails(call, code, words)                                      \
    do {                                                                     \
        assert_int_equal(call, code);                                        \
        if (!strstr(fluorod_last_error(), words))                            \
            fail_msg("'%s' does not say '%s'", fluorod_last_error(), words); \
    } while (0)

/* Writes the header of a result of 2 x 1 uint16 pixels, and returns its length. */
static inline size_t result_header(char text[static 128], int seq)
{
    return (size_t)snprintf(text, 128, "{\"dtype\":\"uint16\",\"shape\":[1,2],\"seq\":%d}", seq);
}

/* Returns the next result, whose first pixel has to be its `seq`. */
static inline const struct fluorod_result *expect_frame(struct fluorod_receiver *receiver, int seq)
{
    const struct fluorod_result *result;
    assert_ok(fluorod_receiver_receive(receiver, &result, PATIENCE_MS));
    assert_int_equal(result->seq, seq);
    assert_int_equal(result->bytes, 4);
    assert_int_equal((uintptr_t)result->pixels % 8, 0);
    assert_int_equal(*(const uint16_t *)result->pixels, seq);
    return result;
}

static inline void expect_end(struct fluorod_receiver *receiver)
{
    const struct fluorod_result *result;
    assert_ok(fluorod_receiver_receive(receiver, &result, PATIENCE_MS));
    assert_null(result->pixels);
    fluorod_receiver_release(receiver, result);
}

#endif

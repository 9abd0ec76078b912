/* The copy that fluorod_sender_send() shares among threads. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "clients/lib/copier.h"

enum {
    MIB = 1 << 20,
    ROOM = 2 * MIB,
};

static _Alignas(64) uint32_t from[ROOM / 4];
static _Alignas(64) char to[ROOM];

static bool copies(struct fl_copier *copier, size_t to_offset, size_t from_offset, size_t bytes)
{
    for (uint32_t i = 0; i < ROOM / 4; i++)
        from[i] = i * 2654435761U | 0x01010101;
    memset(to, 0, sizeof to);
    fl_copier_copy(copier, to + to_offset, (char *)from + from_offset, bytes);
    return memcmp(to + to_offset, (char *)from + from_offset, bytes) == 0 &&
           to[to_offset - 1] == 0 && to[to_offset + bytes] == 0;
}

static void any_size_and_alignment_is_copied_exactly(void **state)
{
    struct fl_copier copier = {0};
    assert_true(copies(&copier, 64, 0, MIB - 1));
    assert_int_equal(copier.pool.size, 0);
    assert_true(copies(&copier, 64, 0, MIB));
    assert_true(copies(&copier, 64, 3, MIB + 1));
    assert_true(copies(&copier, 66, 0, ROOM - 99));
    fl_copier_destroy(&copier);
}

static void a_forked_child_does_not_wait_for_its_parents_threads(void **state)
{
    struct fl_copier copier = {0};
    assert_true(copies(&copier, 64, 0, MIB));
    for (int sends = 0; sends < 2; sends++) {
        const pid_t child = fork();
        if (child == 0) {
            /* With one core it starts no thread, which sanitizers do not allow after a fork. */
            cpu_set_t one = {0};
            CPU_SET(sched_getcpu(), &one);
            sched_setaffinity(0, sizeof one, &one);
            alarm(30);
            const bool right = !sends || copies(&copier, 64, 4, MIB);
            fl_copier_destroy(&copier);
            _exit(!right);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    assert_true(copies(&copier, 64, 8, MIB));
    fl_copier_destroy(&copier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_size_and_alignment_is_copied_exactly),
        cmocka_unit_test(a_forked_child_does_not_wait_for_its_parents_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

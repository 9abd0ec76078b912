/* Which cards a blur takes the tensor cores on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernels/cuda/tensor_cores.h"

static void turing_cards_are_told_by_name(void **state)
{
    assert_true(fl_has_tensor_cores(75, "NVIDIA GeForce RTX 2060"));
    assert_true(fl_has_tensor_cores(75, "Quadro RTX 4000"));
    assert_true(fl_has_tensor_cores(75, "Tesla T4"));
    assert_false(fl_has_tensor_cores(75, "NVIDIA GeForce GTX 1660 SUPER"));
    assert_false(fl_has_tensor_cores(75, "NVIDIA T400 4GB"));
    assert_false(fl_has_tensor_cores(75, "Quadro T2000"));
}

static void later_cards_all_have_them(void **state)
{
    assert_true(fl_has_tensor_cores(86, "NVIDIA A2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turing_cards_are_told_by_name),
        cmocka_unit_test(later_cards_all_have_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

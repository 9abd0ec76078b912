#include <errno.h>
#include <float.h>

#include "base/arrivals.h"
#include "base/common.h"
#include "base/dtype.h"
#include "base/text.h"
#include "tests/proto/unit.h"

static void integers_are_whole_and_decimal(void **state)
{
    static const char *const bad[] = {"", "-", "1.0", "1e3", "0x10", "12 ", "9223372036854775808"};
    int64_t value;
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_false(fl_parse_integer(bad[i], &value));
    assert_true(fl_parse_integer("010", &value));
    assert_int_equal(value, 10);
    assert_true(fl_parse_integer("-9223372036854775808", &value));
    assert_true(value == INT64_MIN);
}

static void numbers_are_finite_and_decimal(void **state)
{
    static const char *const bad[] = {"", ".", "nan", "inf", "1e999", "0x1p3", "1,5", "1s"};
    double value;
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_false(fl_parse_number(bad[i], &value));
    assert_true(fl_parse_number("-2.5e-1", &value));
    assert_true(value == -0.25);
}

static void byte_counts_take_units(void **state)
{
    static const struct {
        const char *text;
        int64_t value; /* -1 if it is refused */
    } cases[] = {
        {"0", 0},   {"512B", 512}, {"2k", 2048}, {"3 MiB", 3 << 20}, {"1GB", 1 << 30},    {"", -1},
        {"-1", -1}, {"1.5M", -1},  {"1T", -1},   {"1KK", -1},        {"9000000000G", -1},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        int64_t value;
        assert_int_equal(fl_parse_bytes(cases[i].text, &value) ? value : -1, cases[i].value);
    }
}

static void trimming_cuts_both_ends(void **state)
{
    assert_string_equal(fl_text_trim((char[]){" \ta b\r\n"}), "a b");
    assert_string_equal(fl_text_trim((char[]){"  "}), "");
}

static void printable_text_has_no_controls_and_is_utf8(void **state)
{
    static const char *const cases[][2] = {
        {"a\x1b[m\n\x7f", "a?[m??"},
        {"\xc2\x9b", "??"}, /* a control code of the upper half */
        {"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"},
        {"\xc0\xaf\xe0\x80\xaf", "?????"}, /* overlong */
        {"\xed\xa0\x80", "???"},           /* a surrogate */
        {"\xf4\x90\x80\x80", "????"},      /* past the last code point */
        {"a\xe2\x82", "a??"},
    };
    char out[16];
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_text_printable(out, sizeof out, cases[i][0]);
        assert_string_equal(out, cases[i][1]);
    }
    fl_text_printable(out, 4, "a\xe2\x82\xac");
    assert_string_equal(out, "a");
}

static void text_is_cut_at_its_array(void **state)
{
    char array[6];
    struct fl_text text = fl_text_over(array, sizeof array);
    fl_text_add(&text, "%d", 12345);
    assert_false(text.cut);
    fl_text_add(&text, "6");
    assert_true(text.cut);
    assert_int_equal(text.length, 5);
    assert_string_equal(array, "12345");
}

static void choices_are_listed_and_found(void **state)
{
    static const char *const choices[] = {"a", "b", "c", NULL};
    static const char *const listed[] = {"a, b or c", "b or c", "c"};
    for (size_t i = 0; i < FL_COUNT(listed); i++) {
        char array[16];
        struct fl_text text = fl_text_over(array, sizeof array);
        fl_text_add_choices(&text, choices + i);
        assert_string_equal(array, listed[i]);
    }
    assert_int_equal(fl_choice_find(choices, "c"), 2);
    assert_int_equal(fl_choice_find(choices, "C"), -1);
}

static void an_error_may_quote_itself(void **state)
{
    struct fl_error error;
    assert_int_equal(fl_fail(NULL, -EIO, "unheard"), -EIO);
    fl_error_set(&error, "bad\n%s", "value");
    assert_int_equal(fl_fail_in(&error, -EINVAL, "flag"), -EINVAL);
    assert_string_equal(error.text, "flag: bad?value");
    fl_error_set(&error, "%600s", "");
    assert_int_equal(strlen(error.text), sizeof error.text - 1);
}

static void dtypes_have_numpys_names_and_codes(void **state)
{
    static const struct {
        const char *name, *big_endian;
        size_t size;
        double min, max;
    } types[] = {
        {"uint8", ">u1", 1, 0, 255},
        {"uint16", ">u2", 2, 0, 65535},
        {"uint32", ">u4", 4, 0, 4294967295.0},
        {"int16", ">i2", 2, -32768, 32767},
        {"int32", ">i4", 4, -2147483648.0, 2147483647},
        {"float32", ">f4", 4, -FLT_MAX, FLT_MAX},
    };
    static const char *const bad[] = {"", ">", "float64", "<f8", ">uint16", "<<u2", "UINT8"};

    enum fl_dtype by_name, by_code;
    bool swapped;
    for (size_t i = 0; i < FL_COUNT(types); i++) {
        assert_true(fl_dtype_parse(types[i].name, &by_name, &swapped) && !swapped);
        assert_true(fl_dtype_parse(types[i].big_endian, &by_code, &swapped));
        assert_int_equal(swapped, types[i].size > 1);
        assert_int_equal(by_code, by_name);
        assert_int_equal(fl_dtype_size(by_name), types[i].size);
        assert_true(fl_dtype_min(by_name) == types[i].min && fl_dtype_max(by_name) == types[i].max);
    }
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_false(fl_dtype_parse(bad[i], &by_name, &swapped));
}

static void swapping_works_unaligned_and_in_place(void **state)
{
    char bytes[] = "_abcdefgh_", copy[9] = "";
    fl_dtype_swap(FL_INT16, bytes + 1, bytes + 1, 4);
    assert_string_equal(bytes, "_badcfehg_");
    fl_dtype_swap(FL_FLOAT32, copy, bytes + 1, 2);
    assert_string_equal(copy, "cdabghef");
    fl_dtype_swap(FL_UINT8, copy, bytes, 3);
    assert_string_equal(copy, "_babghef");
}

/* Returns the time of the last of 100 arrivals, of which every other comes late. */
static int64_t keep_beating(struct fl_arrivals *arrivals, int64_t period_ns, int64_t late_ns)
{
    int64_t now_ns = 0;
    for (int frame = 1; frame <= 100; frame++) {
        now_ns = frame * period_ns + frame % 2 * late_ns;
        fl_arrivals_add(arrivals, now_ns);
    }
    return now_ns;
}

static bool is_awake(const struct fl_arrivals *arrivals, int64_t now_ns)
{
    return fl_arrivals_is_due(arrivals, now_ns, &(int64_t){INT64_MAX});
}

static void a_thread_is_awake_for_as_long_as_arrivals_jitter(void **state)
{
    const int64_t ms = FL_NS_PER_MS, period_ns = 33 * ms;
    struct fl_arrivals exact = {0}, rough = {0}, fast = {0};
    const int64_t due_ns = keep_beating(&exact, period_ns, 0) + period_ns;
    int64_t deadline_ns = INT64_MAX;
    assert_false(fl_arrivals_is_due(&exact, due_ns - ms, &deadline_ns));
    assert_int_equal(deadline_ns, due_ns - 700000);
    assert_true(is_awake(&exact, deadline_ns));
    assert_false(is_awake(&exact, due_ns + ms));

    struct fl_arrivals overslept = exact;
    assert_false(fl_arrivals_may_prepare(&overslept, due_ns - 100000));
    assert_false(fl_arrivals_may_prepare(&exact, deadline_ns - 1));
    assert_true(fl_arrivals_may_prepare(&exact, deadline_ns));
    assert_false(fl_arrivals_may_prepare(&exact, deadline_ns + 1));

    keep_beating(&rough, period_ns, ms);
    assert_true(is_awake(&rough, due_ns - ms) && is_awake(&rough, due_ns + ms));
    assert_false(is_awake(&rough, due_ns - 4 * ms) || is_awake(&rough, due_ns + 4 * ms));

    const int64_t last_ns = keep_beating(&fast, ms, 0);
    assert_false(is_awake(&fast, last_ns + ms));
}

/* Returns how many arrivals pass until the thread gets up for one. */
static int sleep_through(struct fl_arrivals *arrivals)
{
    int count = 0;
    for (; !is_awake(arrivals, arrivals->last_ns + arrivals->period_ns); count++)
        fl_arrivals_add(arrivals, arrivals->last_ns + arrivals->period_ns);
    return count;
}

static void a_thread_that_loses_its_core_sleeps_for_ever_longer(void **state)
{
    struct fl_arrivals arrivals = {0};
    keep_beating(&arrivals, 33 * FL_NS_PER_MS, 0);
    fl_arrivals_note_yield(&arrivals, 200000);
    assert_int_equal(sleep_through(&arrivals), 0);

    static const int expected[] = {8, 64, 512, 4096, 4096};
    for (size_t i = 0; i < FL_COUNT(expected); i++) {
        fl_arrivals_note_yield(&arrivals, 3 * FL_NS_PER_MS);
        assert_int_equal(sleep_through(&arrivals), expected[i]);
    }

    for (int i = 0; i < 400; i++)
        fl_arrivals_add(&arrivals, arrivals.last_ns + arrivals.period_ns);
    fl_arrivals_note_yield(&arrivals, 3 * FL_NS_PER_MS);
    assert_int_equal(sleep_through(&arrivals), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_whole_and_decimal),
        cmocka_unit_test(numbers_are_finite_and_decimal),
        cmocka_unit_test(byte_counts_take_units),
        cmocka_unit_test(trimming_cuts_both_ends),
        cmocka_unit_test(printable_text_has_no_controls_and_is_utf8),
        cmocka_unit_test(text_is_cut_at_its_array),
        cmocka_unit_test(choices_are_listed_and_found),
        cmocka_unit_test(an_error_may_quote_itself),
        cmocka_unit_test(dtypes_have_numpys_names_and_codes),
        cmocka_unit_test(swapping_works_unaligned_and_in_place),
        cmocka_unit_test(a_thread_is_awake_for_as_long_as_arrivals_jitter),
        cmocka_unit_test(a_thread_that_loses_its_core_sleeps_for_ever_longer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

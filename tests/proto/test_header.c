#include <errno.h>
#include <stdio.h>

#include "base/common.h"
#include "proto/wire/header.h"
#include "tests/proto/unit.h"

#define FRAME "{\"dtype\":\"uint16\",\"shape\":[2,3]"

static struct fl_header parsed(const char *text)
{
    struct fl_header header;
    struct fl_error error;
    if (fl_header_parse(&header, text, strlen(text), &error) < 0)
        fail_msg("%s: %s", text, error.text);
    return header;
}

static void shape_is_height_then_width(void **state)
{
    const struct fl_header header = parsed(" {\"shape\" : [2.0, 16384],\n\"dtype\": \">i4\"}\r\n");
    assert_int_equal(header.kind, FL_MESSAGE_FRAME);
    assert_int_equal(header.shape.height, 2);
    assert_int_equal(header.shape.width, 16384);
    assert_true(header.dtype == FL_INT32 && header.swapped);
    assert_int_equal(fl_header_pixel_bytes(&header), 131072);
    assert_false(header.frame.present || header.series.present || header.meta);
}

static void optional_members_come_out_unchanged(void **state)
{
    static const char text[] = FRAME ",\"frame\":-1,\"time_ns\":9223372036854775807,"
                                     "\"meta\":{\"a\": [1.10, 123456789012345678901234567890]},"
                                     "\"series\":\"a\\\"\\n\xc3\xa9\",\"source\":\"\"}";
    const struct fl_header header = parsed(text);
    assert_true(header.time_ns.value == INT64_MAX);
    assert_string_equal(header.series.value, "a\"\n\xc3\xa9");

    char array[sizeof text];
    struct fl_text out = fl_text_over(array, sizeof array);
    assert_int_equal(fl_header_open(&out, &header), 0);
    fl_text_add(&out, "}");
    assert_string_equal(array, text);
}

static void origin_is_x_then_y(void **state)
{
    static const char text[] = FRAME ",\"origin\":[16383,0],\"mode\":\"2x2\"}";
    const struct fl_header header = parsed(text);
    assert_true(header.origin.present && header.origin.x == 16383 && header.origin.y == 0);
    assert_string_equal(header.mode.value, "2x2");
    assert_false(parsed(FRAME ",\"origin\":null,\"mode\":null}").origin.present);

    char array[sizeof text];
    struct fl_text out = fl_text_over(array, sizeof array);
    assert_int_equal(fl_header_open(&out, &header), 0);
    fl_text_add(&out, "}");
    assert_string_equal(array, text);

    static const char *const wrong[] = {"[1]",     "[1,2,3]",   "[-1,0]", "[0,16384]",
                                        "[0.5,0]", "[\"1\",0]", "0"};
    for (size_t i = 0; i < FL_COUNT(wrong); i++) {
        char faulty[100];
        struct fl_error error;
        snprintf(faulty, sizeof faulty, FRAME ",\"origin\":%s}", wrong[i]);
        assert_int_equal(fl_header_parse(&(struct fl_header){0}, faulty, strlen(faulty), &error),
                         -EINVAL);
        assert_non_null(strstr(error.text, "[x, y]"));
    }
}

static void meta_ends_where_its_value_does(void **state)
{
    static const char *const values[] = {"1",     "-1.5e3", "true",       "null",
                                         "\"}\"", "[]",     "\"\\u0000\""};
    for (size_t i = 0; i < FL_COUNT(values); i++) {
        char text[100];
        snprintf(text, sizeof text, FRAME ",\"meta\": %s ,\"frame\":7}", values[i]);
        const struct fl_header header = parsed(text);
        assert_int_equal(header.meta_length, strlen(values[i]));
        assert_memory_equal(header.meta, values[i], header.meta_length);
        assert_int_equal(header.frame.value, 7);
    }
}

static const char *mended(const char *meta)
{
    static char given[FL_MAX_HEADER_BYTES], written[FL_MAX_RESULT_HEADER_BYTES];
    snprintf(given, sizeof given, FRAME ",\"other\":%s,\"meta\":%s}",
             strlen(meta) < 9000 ? meta : "0", meta);
    const struct fl_header header = parsed(given);
    struct fl_text text = fl_text_over(written, sizeof written);
    assert_int_equal(fl_header_open(&text, &header), 0);
    return written + strlen(FRAME ",\"meta\":");
}

static void meta_is_written_so_that_any_parser_takes_it(void **state)
{
    static const char *const cases[][2] = {
        {"[NaN, -Infinity,Infinity ,nan,-nan,inf]", "[null, null,null ,null,null,null]"},
        {"[1e308,1e309,-2E+400,1e-999,\"NaN\"]", "[1e308,null,null,1e-999,\"NaN\"]"},
        {"\"\\ud83d\\ude00 \\ud83d \\ude00\\ud83d\\u0041\"",
         "\"\\ud83d\\ude00 \\ufffd \\ufffd\\ufffd\\u0041\""},
        {"{\"\\u0000\":\"\\u0000\"}", "{\"\\ufffd\":\"\\u0000\"}"},
        {"\"\xc3\xa5 \xe5 \xc0\x80 \xed\xa0\x80\"", "\"\xc3\xa5 ? ?? ???\""},
        {"\"a\tb C:\\data\\u1\"", "\"a\\u0009b C:\\\\data\\\\u1\""},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        assert_string_equal(mended(cases[i][0]), cases[i][1]);
}

static const char *repeated(char *array, int times, const char *open, const char *middle,
                            const char *close)
{
    char *at = array;
    for (int i = 0; i < times; i++)
        at = stpcpy(at, open);
    at = stpcpy(at, middle);
    for (int i = 0; i < times; i++)
        at = stpcpy(at, close);
    return array;
}

static void meta_is_cut_where_it_gets_too_deep_or_too_long(void **state)
{
    static char given[FL_MAX_HEADER_BYTES], expected[1000];
    assert_string_equal(mended(repeated(given, 100, "[", "1", "]")), given);
    repeated(expected, 50, "[{\"a\":", "\"(nested too deep)\"", "},2]");
    assert_string_equal(mended(repeated(given, 51, "[{\"a\":", "NaN", "},2]")), expected);
    assert_string_equal(mended(repeated(given, 6000, "[{\"a\":", "1", "},2]")), expected);

    assert_string_equal(mended(repeated(given, 5000, "9", "", "")), "null");
    given[0] = '[';
    repeated(given + 1, 16000, "NaN,", "1]", "");
    assert_string_equal(mended(given), "\"(too long once mended)\"");
}

static void nulls_and_unknown_keys_are_ignored(void **state)
{
    const struct fl_header header = parsed(
        FRAME
        ",\"frame\":null,\"series\":null,\"x\":{},\"seq\":\"a\",\"frames\":3,\"event\":\"end\"}");
    assert_int_equal(header.kind, FL_MESSAGE_FRAME);
    assert_false(header.frame.present || header.series.present || header.seq.present ||
                 header.frames.present);
}

static void events_need_no_shape(void **state)
{
    const struct fl_header end = parsed("{\"event\":\"end\",\"frames\":91}");
    assert_true(end.kind == FL_MESSAGE_END && end.frames.present && end.frames.value == 91);
    assert_false(parsed("{\"event\":\"end\",\"frames\":-1}").frames.present);
    assert_int_equal(parsed("{\"event\":\"padding\"}").kind, FL_MESSAGE_PADDING);
}

static void each_fault_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"", "an object expected"},
        {"[]", "an object expected"},
        {FRAME, "',' or '}' expected"},
        {FRAME ",}", "not valid JSON"},
        {FRAME "}x", "text after the object"},
        {"{1:2}", "a quoted key"},
        {"{}", "lacks \"dtype\""},
        {"{\"event\":\"start\"}", "lacks \"dtype\""},
        {"{\"dtype\":\"u1\"}", "lacks \"shape\""},
        {"{\"dtype\":\"float64\"}", "\"dtype\" is \"float64\""},
        {"{\"dtype\":\"u1\\u0000\"}", "\"dtype\" is"},
        {"{\"shape\":[0,1]}", "\"shape\" is [0,1]"},
        {"{\"shape\":[1,16385]}", "\"shape\" is"},
        {"{\"shape\":[1,4294967297]}", "\"shape\" is"},
        {"{\"shape\":[1,1.5]}", "\"shape\" is"},
        {"{\"shape\":[1,1,1]}", "\"shape\" is"},
        {FRAME ",\"frame\":\"1\"}", "\"frame\" is \"1\""},
        {FRAME ",\"frame\":9223372036854775808}", "fits 64 bits"},
        {FRAME ",\"series\":7}", "\"series\" is 7"},
        {FRAME ",\"series\":\"\xff\"}", "\"series\" is"},
        {FRAME ",\"frame\":NaN}", "\"frame\" is NaN"},
        {FRAME ",\"meta\":[1,]}", "a value expected"},
        {FRAME ",\"meta\":[1}", "',' or ']' expected"},
        {FRAME ",\"meta\":{1:2}}", "a quoted key"},
        {FRAME ",\"meta\":01}", "',' or '}' expected"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct fl_header header;
        struct fl_error error;
        assert_int_equal(fl_header_parse(&header, cases[i][0], strlen(cases[i][0]), &error),
                         -EINVAL);
        assert_contains(error.text, cases[i][1]);
    }
}

static void a_rejected_frame_keeps_its_number(void **state)
{
    static const char text[] = "{\"dtype\":\"bad\",\"frame\":17,\"source\":\"a\"}";
    struct fl_header header;
    assert_int_equal(fl_header_parse(&header, text, strlen(text), NULL), -EINVAL);
    assert_true(header.frame.present && header.frame.value == 17);
    assert_string_equal(header.source.value, "a");
}

static void a_terminator_may_be_counted_in(void **state)
{
    struct fl_header header;
    assert_int_equal(fl_header_parse(&header, FRAME "}", sizeof FRAME "}", NULL), 0);
}

static void names_have_at_most_255_bytes(void **state)
{
    for (int length = 255; length <= 256; length++) {
        char text[400];
        struct fl_header header;
        snprintf(text, sizeof text, FRAME ",\"series\":\"%*s\"}", length, "");
        assert_int_equal(fl_header_parse(&header, text, strlen(text), NULL),
                         length == 255 ? 0 : -EINVAL);
    }
}

static void any_utf8_name_can_be_written(void **state)
{
    struct fl_header header = {.kind = FL_MESSAGE_END, .series.present = true};
    memset(header.series.value, 1, FL_MAX_NAME_BYTES);
    char array[2000];
    struct fl_text text = fl_text_over(array, sizeof array);
    assert_int_equal(fl_header_open(&text, &header), 0);
    fl_text_add(&text, "}");
    const struct fl_header again = parsed(array);
    assert_string_equal(again.series.value, header.series.value);

    header.series.value[0] = (char)0xff;
    assert_int_equal(fl_header_open(&text, &header), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shape_is_height_then_width),
        cmocka_unit_test(optional_members_come_out_unchanged),
        cmocka_unit_test(origin_is_x_then_y),
        cmocka_unit_test(meta_ends_where_its_value_does),
        cmocka_unit_test(meta_is_written_so_that_any_parser_takes_it),
        cmocka_unit_test(meta_is_cut_where_it_gets_too_deep_or_too_long),
        cmocka_unit_test(nulls_and_unknown_keys_are_ignored),
        cmocka_unit_test(events_need_no_shape),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(a_rejected_frame_keeps_its_number),
        cmocka_unit_test(a_terminator_may_be_counted_in),
        cmocka_unit_test(names_have_at_most_255_bytes),
        cmocka_unit_test(any_utf8_name_can_be_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

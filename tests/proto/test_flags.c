#include <errno.h>

#include "base/common.h"
#include "base/flags.h"
#include "base/text.h"
#include "tests/proto/unit.h"

static const struct fl_flag flags[] = {
    {.help = "A heading"},
    {"size", "N", "takes a value"},
    {"size-limit", "N", "begins like another"},
    {"help", NULL, "takes none"},
    {"spin", NULL, "may take one", fl_flag_set_switch},
    {"secret", "N", "is no flag", .traits = FL_FLAG_ONLY_IN_FILE},
    {0},
};

static int note(void *context, const struct fl_flag *flag, const char *text, struct fl_error *error)
{
    if (strcmp(text, "bad") == 0)
        return fl_flag_refuse(error, text, "better");
    fl_text_add(context, "%s(%s)", flag ? flag->name : "", text);
    return 0;
}

static void words_are_read_in_order_and_the_first_mistake_is_told(void **state)
{
    static const struct {
        const char *line, *taken, *mistake;
    } cases[] = {
        {"a --size 1 - --size=2 b", "(a)size(1)(-)size(2)(b)"},
        {"--size -1 --size= --size=--x --size-limit 3", "size(-1)size()size(--x)size-limit(3)"},
        {"-h --spin off --spin=off", "help(true)spin(true)(off)spin(off)"},
        {"a -- --size -h --", "(a)(--size)(-h)(--)"},
        {"--sp --help", "help(true)", "unknown option '--sp'; see --help"},
        {"--size-l --help", "help(true)", "unknown option '--size-l'; see --help"},
        {"--s --t", "", "unknown option '--s'; see --help"},
        {"-help --spin", "spin(true)", "unknown option '-help'; see --help"},
        {"--secret=1", "", "unknown option '--secret=1'; see --help"},
        {"--size", "", "--size needs its N"},
        {"--size --help", "help(true)", "--size needs its N"},
        {"--help=1", "", "--help takes no value"},
        {"--size bad --x", "", "--size: the value is 'bad', expected better"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        char line[100], taken[100], *argv[16] = {"program"};
        int argc = 1;
        snprintf(line, sizeof line, "%s", cases[i].line);
        for (char *rest = line; rest;)
            argv[argc++] = strsep(&rest, " ");

        struct fl_text text = fl_text_over(taken, sizeof taken);
        struct fl_error error = {""};
        assert_int_equal(fl_flags_parse((const struct fl_flag *[]){flags, NULL}, argc, argv, note,
                                        &text, &error),
                         cases[i].mistake ? -EINVAL : 0);
        assert_string_equal(taken, cases[i].taken);
        assert_string_equal(error.text, cases[i].mistake ? cases[i].mistake : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_read_in_order_and_the_first_mistake_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

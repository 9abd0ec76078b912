#include "base/flags.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"
#include "base/text.h"

enum {
    MAX_FLAGS = 256, /* of a program */
    HELP_COLUMN = 29,
};

int fl_flag_refuse(struct fl_error *error, const char *text, const char *expected, ...)
{
    char words[sizeof error->text];
    va_list arguments;
    va_start(arguments, expected);
    vsnprintf(words, sizeof words, expected, arguments);
    va_end(arguments);
    return fl_fail(error, -EINVAL, "the value is '%.200s', expected %s", text, words);
}

static int check_range(const struct fl_flag *flag, bool is_read, double value, const char *text,
                       const char *kind, struct fl_error *error)
{
    if (is_read && value >= flag->min && value <= flag->max)
        return 0;
    return fl_flag_refuse(error, text, "%s from %.15g to %.15g", kind, flag->min, flag->max);
}

int fl_flag_set_int64(const struct fl_flag *flag, void *field, const char *text,
                      struct fl_error *error)
{
    int64_t *value = field;
    const bool is_read = fl_parse_integer(text, value);
    return check_range(flag, is_read, (double)*value, text, "a whole number", error);
}

int fl_flag_set_int(const struct fl_flag *flag, void *field, const char *text,
                    struct fl_error *error)
{
    int64_t value;
    FL_TRY(fl_flag_set_int64(flag, &value, text, error));
    *(int *)field = (int)value;
    return 0;
}

int fl_flag_set_double(const struct fl_flag *flag, void *field, const char *text,
                       struct fl_error *error)
{
    double *value = field;
    const bool is_read = fl_parse_number(text, value);
    return check_range(flag, is_read, *value, text, "a number", error);
}

int fl_flag_set_bytes(const struct fl_flag *flag, void *field, const char *text,
                      struct fl_error *error)
{
    int64_t *value = field;
    const bool is_read = fl_parse_bytes(text, value);
    return check_range(flag, is_read, (double)*value, text, "a number of bytes, like 4096 or 64M,",
                       error);
}

static int find_in_any_case(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

int fl_flag_set_choice(const struct fl_flag *flag, void *field, const char *text,
                       struct fl_error *error)
{
    const int index = find_in_any_case(flag->choices, text);
    if (index >= 0) {
        *(int *)field = index;
        return 0;
    }
    char words[200];
    struct fl_text expected = fl_text_over(words, sizeof words);
    fl_text_add_choices(&expected, flag->choices);
    return fl_flag_refuse(error, text, "%s", words);
}

int fl_flag_set_switch(const struct fl_flag *flag, void *field, const char *text,
                       struct fl_error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    (void)flag;
    const int index = find_in_any_case(words, text);
    if (index < 0)
        return fl_flag_refuse(error, text, "true or false");
    *(bool *)field = index % 2;
    return 0;
}

int fl_flag_set_text(const struct fl_flag *flag, void *field, const char *text,
                     struct fl_error *error)
{
    if (flag->max > 0 && (!*text || (double)strlen(text) > flag->max))
        return fl_flag_refuse(error, text, "1 to %.0f bytes", flag->max);
    *(const char **)field = text;
    return 0;
}

struct parser {
    const struct fl_flag *flags[MAX_FLAGS];
    struct option options[MAX_FLAGS + 1];
    int count;
};

static int add_table(struct parser *parser, const struct fl_flag *table, struct fl_error *error)
{
    FL_EACH_FLAG (flag, table) {
        if (flag->traits & FL_FLAG_ONLY_IN_FILE)
            continue;
        if (parser->count == MAX_FLAGS)
            return fl_fail(error, -E2BIG, "the program has over %d flags", MAX_FLAGS);
        parser->flags[parser->count] = flag;
        parser->options[parser->count++] =
            (struct option){flag->name, flag->value ? required_argument : optional_argument};
    }
    return 0;
}

/* getopt_long() also takes abbreviations. We do not: they would break when a flag is added. */
static const struct fl_flag *find_whole_name(const struct parser *parser, const char *word)
{
    const char *name = strcmp(word, "-h") == 0 ? "help" : word[1] == '-' ? word + 2 : "";
    const size_t length = strcspn(name, "=");
    for (int i = 0; i < parser->count; i++)
        if (strncmp(parser->flags[i]->name, name, length) == 0 && !parser->flags[i]->name[length])
            return parser->flags[i];
    return NULL;
}

/* For the flag at `argv[at]`, which getopt_long() has just read. */
static int take_flag(const struct parser *parser, char **argv, int at, fl_flag_handler *take,
                     void *context, struct fl_error *error)
{
    const char *text = optarg;
    if (optind == at + 2 && strncmp(argv[at + 1], "--", 2) == 0) {
        optind--; /* the next flag is not this one's value */
        text = NULL;
    }
    const struct fl_flag *flag = find_whole_name(parser, argv[at]);
    if (!flag)
        return fl_fail(error, -EINVAL, "unknown option '%s'; see --help", argv[at]);
    if (flag->value && !text)
        return fl_fail(error, -EINVAL, "--%s needs its %s", flag->name, flag->value);
    if (!flag->value && !flag->set && text)
        return fl_fail(error, -EINVAL, "--%s takes no value", flag->name);

    const int rc = take(context, flag, text ? text : "true", error);
    return rc < 0 ? fl_fail(error, rc, "--%s: %s", flag->name, error->text) : 0;
}

int fl_flags_parse(const struct fl_flag *const *tables, int argc, char **argv,
                   fl_flag_handler *take, void *context, struct fl_error *error)
{
    enum {
        ARGUMENT = 1 /* as getopt_long() tells one, when its letters begin with '-' */
    };
    struct parser parser = {0};
    for (; *tables; tables++)
        FL_TRY(add_table(&parser, *tables, error));

    struct fl_error later;
    int first = 0;
    optind = 0; /* starts afresh */
    for (int at = 1, kind; (kind = getopt_long(argc, argv, "-:h", parser.options, NULL)) != -1;
         at = optind) {
        struct fl_error *report = first ? &later : error;
        const int rc = kind == ARGUMENT ? take(context, NULL, optarg, report)
                                        : take_flag(&parser, argv, at, take, context, report);
        first = first ? first : rc;
    }
    for (int at = optind; !first && at < argc; at++)
        first = take(context, NULL, argv[at], error);
    return first;
}

void fl_flags_print(const struct fl_flag *table, FILE *stream)
{
    for (const struct fl_flag *flag = table; flag && flag->help; flag++) {
        if (!flag->name) {
            fprintf(stream, "\n%s:\n", flag->help);
        } else if (!(flag->traits & FL_FLAG_ONLY_IN_FILE)) {
            const int used =
                fprintf(stream, "  --%s %s", flag->name, flag->value ? flag->value : "");
            fprintf(stream, "%*s%s", FL_MAX(HELP_COLUMN - used, 2), "", flag->help);
            if (flag->traits & FL_FLAG_REPEATS)
                fputs("; may be repeated", stream);
            if (flag->initial)
                fprintf(stream, " [%s]", flag->initial);
            fputc('\n', stream);
        }
    }
}

static const struct fl_flag standard_flags[] = {
    {.help = "Other"},
    {"help", NULL, "show this help"},
    {"version", NULL, "show the version"},
    {0},
};

struct flag_reading {
    char *target;
    const struct fl_flag *query; /* one of the standard flags */
    char **arguments;
    int argument_count;
};

static int set_field(void *context, const struct fl_flag *flag, const char *text,
                     struct fl_error *error)
{
    struct flag_reading *reading = context;
    if (!flag)
        reading->arguments[reading->argument_count++] = (char *)text;
    else if (flag->set)
        return flag->set(flag, reading->target + flag->offset, text, error);
    else
        reading->query = flag;
    return 0;
}

void fl_flags_fail(const char *mistake)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, mistake);
    exit(2);
}

int fl_flags_read_with_arguments(const char *usage, const struct fl_flag *table, void *target,
                                 int argc, char **argv)
{
    struct flag_reading reading = {target, .arguments = argv};
    struct fl_error error;
    FL_EACH_FLAG (flag, table)
        if (flag->initial && set_field(&reading, flag, flag->initial, &error) < 0)
            fl_flags_fail(error.text);
    if (fl_flags_parse((const struct fl_flag *[]){table, standard_flags, NULL}, argc, argv,
                       set_field, &reading, &error) < 0)
        fl_flags_fail(error.text);
    if (!reading.query)
        return reading.argument_count;

    if (strcmp(reading.query->name, "version") == 0) {
        printf("%s " FL_VERSION "\n", program_invocation_short_name);
    } else {
        puts(usage);
        fl_flags_print(table, stdout);
        fl_flags_print(standard_flags, stdout);
    }
    exit(EXIT_SUCCESS);
}

void fl_flags_read(const char *usage, const struct fl_flag *table, void *target, int argc,
                   char **argv)
{
    if (fl_flags_read_with_arguments(usage, table, target, argc, argv) == 0)
        return;
    struct fl_error error;
    fl_error_set(&error, "unexpected argument '%s'; see --help", argv[0]);
    fl_flags_fail(error.text);
}

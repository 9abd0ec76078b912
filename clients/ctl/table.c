#include "clients/ctl/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"

struct fl_shown fl_shown(const json_t *value)
{
    struct fl_shown shown = {"-"};
    if (json_is_string(value))
        fl_text_printable(shown.text, sizeof shown.text, json_string_value(value));
    else if (json_is_boolean(value))
        snprintf(shown.text, sizeof shown.text, "%s", json_is_true(value) ? "yes" : "no");
    else if (json_is_integer(value))
        snprintf(shown.text, sizeof shown.text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(shown.text, sizeof shown.text, "%.7g", json_real_value(value));
    return shown;
}

struct fl_shown fl_shown_member(const json_t *object, const char *key)
{
    return fl_shown(json_object_get(object, key));
}

struct fl_shown fl_shown_duration(double seconds)
{
    struct fl_shown shown;
    const long long whole = (long long)FL_CLAMP(seconds, 0, 1e15);
    snprintf(shown.text, sizeof shown.text, "%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60,
             whole % 60);
    return shown;
}

struct fl_shown fl_shown_counts(json_t *object)
{
    struct fl_shown raw, shown;
    struct fl_text text = fl_text_over(raw.text, sizeof raw.text);
    const char *key;
    json_t *count;
    json_object_foreach (object, key, count)
        if (json_number_value(count) != 0)
            fl_text_add(&text, "%s%s %s", text.length ? ", " : "", fl_shown(count).text, key);
    fl_text_printable(shown.text, sizeof shown.text, raw.text);
    return shown;
}

struct fl_text_table fl_table_begin(const char *align)
{
    return (struct fl_text_table){align, json_array()};
}

void fl_table_add(struct fl_text_table *table, const char *format, ...)
{
    char raw[FL_MAX_CHAIN_TEXT + 1], printable[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fl_text_printable(printable, sizeof printable, raw);
    json_array_append_new(table->cells, json_string(printable));
}

void fl_table_add_value(struct fl_text_table *table, const json_t *value)
{
    const struct fl_shown shown = fl_shown(value);
    fl_table_add(table, "%s", json_is_string(value) ? json_string_value(value) : shown.text);
}

void fl_table_add_words(struct fl_text_table *table, const char *const *words)
{
    while (*words)
        fl_table_add(table, "%s", *words++);
}

static int count_characters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void fl_table_end(struct fl_text_table *table)
{
    const size_t columns = strlen(table->align);
    int widths[FL_MAX_COLUMNS] = {0};
    size_t i;
    json_t *cell;
    json_array_foreach (table->cells, i, cell) {
        const int width = count_characters(json_string_value(cell));
        widths[i % columns] = FL_MAX(widths[i % columns], width);
    }

    int owed = 0; /* spaces, which are printed only if something follows them */
    json_array_foreach (table->cells, i, cell) {
        const char *text = json_string_value(cell);
        const int spare = widths[i % columns] - count_characters(text);
        const int before = table->align[i % columns] == 'r' ? spare : 0;
        owed += before;
        if (*text) {
            printf("%*s%s", owed, "", text);
            owed = 0;
        }
        owed += spare - before + 2;
        if ((i + 1) % columns == 0) {
            putchar('\n');
            owed = 0;
        }
    }
    json_decref(table->cells);
}

static bool has_containers(const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_array(json_array_get(array, i)) || json_is_object(json_array_get(array, i)))
            return true;
    return false;
}

static void add_list(struct fl_text_table *table, const json_t *array)
{
    char words[FL_MAX_CHAIN_TEXT];
    struct fl_text text = fl_text_over(words, sizeof words);
    for (size_t i = 0; i < json_array_size(array); i++)
        fl_text_add(&text, "%s%s", i ? ", " : "", fl_shown(json_array_get(array, i)).text);
    fl_table_add(table, "%s", text.length ? words : "-");
}

/* jansson's parser limits the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_rows(struct fl_text_table *table, const char *path, json_t *value)
{
    char longer[200];
    const char *key;
    size_t index;
    json_t *member;
    if (json_object_size(value)) {
        json_object_foreach (value, key, member) {
            snprintf(longer, sizeof longer, "%.120s%s%.60s", path, *path ? "." : "", key);
            /* The program tells of these in its own way. */
            if (strcmp(longer, "ok") != 0 && strcmp(longer, "warnings") != 0)
                add_rows(table, longer, member);
        }
    } else if (has_containers(value)) {
        json_array_foreach (value, index, member) {
            snprintf(longer, sizeof longer, "%.160s[%zu]", path, index);
            add_rows(table, longer, member);
        }
    } else {
        fl_table_add(table, "%s", path);
        (json_is_array(value) ? add_list : fl_table_add_value)(table, value);
    }
}

void fl_reply_print(const json_t *reply)
{
    struct fl_text_table table = fl_table_begin("ll");
    add_rows(&table, "", (json_t *)reply);
    if (json_array_size(table.cells) == 0)
        puts("ok");
    fl_table_end(&table);
}

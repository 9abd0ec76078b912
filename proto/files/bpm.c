/* PerkinElmer's .bpm.xml: BadPixelMap, its sections, and their entries. */
#include <errno.h>
#include <expat.h>
#include <string.h>

#include "base/text.h"
#include "proto/files/formats.h"

enum section {
    OTHER,
    PIXELS,
    ROWS,
    COLUMNS,
};

enum {
    ROOT_DEPTH = 1,
    SECTION_DEPTH,
    ENTRY_DEPTH,
};

struct bpm_reader {
    XML_Parser parser;
    struct fl_rects *rects;
    int depth;
    enum section section;
    bool entry_is_text; /* as in <int>12</int> */
    char digits[64];
    struct fl_text text; /* over `digits` */
    int verdict;
    struct fl_error *error;
};

static const char *local_name(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static int read_number(struct bpm_reader *reader, const char *name, const char *value,
                       int64_t *number)
{
    if (!value)
        return fl_fail(reader->error, -EINVAL, "%s is missing", name);

    char copy[sizeof reader->digits];
    struct fl_text text = fl_text_over(copy, sizeof copy);
    fl_text_add(&text, "%s", value);
    if (!text.cut && fl_parse_integer(fl_text_trim(copy), number))
        return 0;
    return fl_fail(reader->error, -EINVAL, "%s is '%.40s', expected a whole number", name, value);
}

static int read_root(struct bpm_reader *reader, const char *name, const char **attributes)
{
    if (strcmp(name, "BadPixelMap") != 0)
        return fl_fail(reader->error, -EINVAL, "the XML holds <%.40s>, expected <BadPixelMap>",
                       name);
    const char *size_x = attribute(attributes, "SizeX"), *size_y = attribute(attributes, "SizeY");
    if (!size_x && !size_y)
        return 0;

    int64_t width, height;
    int rc = read_number(reader, "SizeX", size_x, &width);
    if (rc == 0)
        rc = read_number(reader, "SizeY", size_y, &height);
    if (rc == 0)
        rc = fl_check_sides((uint64_t)width, (uint64_t)height, reader->error);
    if (rc == 0)
        reader->rects->shape = (struct fl_shape){(int32_t)width, (int32_t)height};
    return rc;
}

static enum section section_named(const char *name)
{
    if (strcmp(name, "BadPixels") == 0 || strcmp(name, "UserDefinedBadPixels") == 0)
        return PIXELS;
    return strcmp(name, "BadRows") == 0 ? ROWS : strcmp(name, "BadColumns") == 0 ? COLUMNS : OTHER;
}

/* A row needs only `y_text`, and a column only `x_text`. */
static int add_entry(struct bpm_reader *reader, enum section kind, const char *x_text,
                     const char *y_text)
{
    struct fl_index_range x = {.whole = kind == ROWS}, y = {.whole = kind == COLUMNS};
    int rc = x.whole ? 0 : read_number(reader, "X", x_text, &x.first);
    if (rc == 0 && !y.whole)
        rc = read_number(reader, "Y", y_text, &y.first);
    x.last = x.first;
    y.last = y.first;
    return rc < 0 ? rc : fl_rects_add(reader->rects, x, y, reader->error);
}

static int read_element(struct bpm_reader *reader, const char *name, const char **attributes)
{
    const char *x = attribute(attributes, "X"), *y = attribute(attributes, "Y");
    if (reader->depth == ROOT_DEPTH)
        return read_root(reader, name, attributes);
    if (reader->depth == SECTION_DEPTH)
        reader->section = section_named(name);
    if (strcmp(name, "BadPixel") == 0)
        return add_entry(reader, PIXELS, x, y);
    if (reader->depth != ENTRY_DEPTH || reader->section == OTHER)
        return 0;

    reader->entry_is_text = reader->section != PIXELS && !*attributes;
    reader->text = fl_text_over(reader->digits, sizeof reader->digits);
    return reader->entry_is_text ? 0 : add_entry(reader, reader->section, x, y);
}

/* Newer versions of Expat prefer a call for the line's number that Debian 12's does not have. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void stop_on_error(struct bpm_reader *reader, int rc)
{
    if (rc == 0)
        return;
    reader->verdict = fl_fail(reader->error, rc, "line %lu: %s",
                              XML_GetCurrentLineNumber(reader->parser), reader->error->text);
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *user, const char *name, const char **attributes)
{
    struct bpm_reader *reader = user;
    reader->depth++;
    if (reader->verdict == 0)
        stop_on_error(reader, read_element(reader, local_name(name), attributes));
}

static void on_text(void *user, const char *text, int length)
{
    struct bpm_reader *reader = user;
    if (reader->entry_is_text)
        fl_text_add(&reader->text, "%.*s", length, text);
}

static void on_end(void *user, const char *name)
{
    (void)name;
    struct bpm_reader *reader = user;
    if (reader->depth-- != ENTRY_DEPTH || !reader->entry_is_text || reader->verdict < 0)
        return;
    reader->entry_is_text = false;
    const char *number = reader->text.cut ? "..." : reader->digits;
    stop_on_error(reader, add_entry(reader, reader->section, number, number));
}

int fl_bpm_read(struct fl_rects *rects, const char *text, struct fl_error *error)
{
    /* The text is UTF-8 by now, whatever it declares. */
    struct bpm_reader reader = {
        .parser = XML_ParserCreate("UTF-8"), .rects = rects, .error = error};
    if (!reader.parser)
        return fl_fail(error, -ENOMEM, "no memory for the XML parser");
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);

    if (XML_Parse(reader.parser, text, (int)strlen(text), XML_TRUE) != XML_STATUS_OK &&
        reader.verdict == 0)
        stop_on_error(&reader, fl_fail(error, -EINVAL, "the XML is truncated or broken: %s",
                                       XML_ErrorString(XML_GetErrorCode(reader.parser))));
    XML_ParserFree(reader.parser);
    return reader.verdict;
}

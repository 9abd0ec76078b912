/* Text as editors and spreadsheets save it, made UTF-8. */
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/file.h"

enum {
    MAX_TEXT_MIB = 64,
    HEAD_BYTES = 1024,
};

static const char *wide_encoding(const char *bytes, size_t count)
{
    if (count >= 4 && (!memcmp(bytes, "\xff\xfe\0\0", 4) || !memcmp(bytes, "\0\0\xfe\xff", 4)))
        return "UTF-32";
    if (count >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
        return "UTF-16";
    if (count >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
        return "UTF-16LE";
    if (count >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3])
        return "UTF-16BE";
    return NULL;
}

static bool has_control_codes(const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((unsigned char)bytes[i] < ' ' && (!bytes[i] || !strchr("\t\n\v\f\r\x1a", bytes[i])))
            return true;
    return false;
}

/* `out` has room for twice `count`. Returns the length, or -1 if the encoding does not fit. */
static ptrdiff_t convert(const char *encoding, char *bytes, size_t count, char *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -1;
    char *end = out;
    size_t room = 2 * count;
    const size_t rc = iconv(converter, &bytes, &count, &end, &room);
    iconv_close(converter);
    return rc == (size_t)-1 ? -1 : end - out;
}

static bool decode(char *bytes, size_t count, char *text)
{
    const char *wide = wide_encoding(bytes, count);
    const size_t mark = count >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3) ? 3 : 0;

    ptrdiff_t length = convert(wide ? wide : "UTF-8", bytes + mark, count - mark, text);
    /* Other code pages come out garbled, but only in titles and notes. */
    if (length < 0 && !wide)
        length = convert("ISO-8859-1", bytes + mark, count - mark, text);
    if (length < 0 || has_control_codes(text, (size_t)length))
        return false;
    text[length - (length && text[length - 1] == '\x1a')] = '\0'; /* DOS's end-of-file mark */
    return true;
}

int fl_file_read_text(const struct fl_file *file, char **text, struct fl_error *error)
{
    char head[HEAD_BYTES];
    const size_t head_bytes = FL_MIN(file->bytes, sizeof head);
    int rc = fl_file_read(file, 0, head, head_bytes, error);
    if (rc < 0)
        return rc;
    if (!wide_encoding(head, head_bytes) && has_control_codes(head, head_bytes))
        return fl_fail(error, -EILSEQ, "this is no text");
    if (file->bytes > (uint64_t)MAX_TEXT_MIB << 20)
        return fl_fail(error, -EFBIG, "a text file has at most %d MiB", MAX_TEXT_MIB);

    char *bytes = malloc(file->bytes), *decoded = malloc(2 * file->bytes + 1);
    rc = bytes && decoded ? fl_file_read(file, 0, bytes, file->bytes, error)
                          : fl_fail(error, -ENOMEM, "no memory for the text");
    if (rc == 0 && !decode(bytes, file->bytes, decoded))
        rc = fl_fail(error, -EILSEQ, "this is no text");
    free(bytes);
    if (rc < 0)
        free(decoded);
    else
        *text = decoded;
    return rc;
}

#include "proto/files/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TAKEN "UTF-8, or UTF-16 with a byte-order mark"

static int convert(char *out, size_t *length, const char *bytes, size_t count, const char *encoding,
                   struct fl_error *error)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fl_fail(error, -EINVAL, "the encoding '%s' is unknown; iconv -l lists them",
                       encoding);
    char *in = (char *)bytes, *end = out;
    const size_t rc = iconv(converter, &in, &count, &end, length);
    iconv_close(converter);
    *length = (size_t)(end - out);
    if (rc != (size_t)-1)
        return 0;

    size_t line = 1;
    for (const char *at = out; at < end; at++)
        line += *at == '\n';
    return fl_fail(error, -EILSEQ, "line %zu is not %s; save the file as " TAKEN, line, encoding);
}

/* Leaves one kind of line ending and one kind of space. */
static int normalise(char *text, size_t length, struct fl_error *error)
{
    const char *in = text, *end = text + length;
    end -= length && end[-1] == '\x1a'; /* DOS's end-of-file mark */
    while (in < end) {
        if (strncmp(in, "\ufeff", 3) == 0) {
            in += 3;
        } else if (strncmp(in, "\u00a0", 2) == 0) {
            *text++ = ' ';
            in += 2;
        } else if (*in == '\r') {
            *text++ = '\n';
            in += in[1] == '\n' ? 2 : 1;
        } else if ((unsigned char)*in >= ' ' || (*in >= '\t' && *in <= '\f')) {
            *text++ = *in++;
        } else {
            return fl_fail(error, -EILSEQ, "this is no text in " TAKEN);
        }
    }
    *text = '\0';
    return 0;
}

int fl_text_decode(char **text, const void *bytes, size_t count, const char *encoding,
                   struct fl_error *error)
{
    const bool marked =
        count >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    if (!encoding)
        encoding = marked ? "UTF-16" : "UTF-8";

    size_t length = 3 * count; /* one byte of a code page may take three */
    char *decoded = calloc(length + 1, 1);
    int rc = decoded ? convert(decoded, &length, bytes, count, encoding, error)
                     : fl_fail(error, -ENOMEM, "no memory for the text");
    if (rc == 0)
        rc = normalise(decoded, length, error);
    if (rc < 0)
        free(decoded);
    else
        *text = decoded;
    return rc;
}

#include "proto/dialects/dialect.h"

#include <errno.h>
#include <string.h>

#include "base/common.h"

/** reference: dialects introduction
 *
 * A dialect is the form in which a program sends or expects frames. An input recognises the dialect
 * of each message by itself, and `format=NAME` on the [endpoint](protocol.md#endpoints) forces one.
 * `fluorod-ctl status` shows which dialect each input last understood.
 *
 * In the examples, `detector`, `ioc` and so on stand for your hosts. Keep them on a private
 * network, and add [`allow-from=`](access.md) where the daemon listens.
 *
 * Pixels must have one of the [six types](protocol.md#header-keys). The daemon rejects 64-bit and
 * `int8` pixels, colour images and JPEG.
 *
 * A live stream often carries only some of the frames, and nothing in it says so. Add `share` to
 * such an input, or the others are counted as `missing`.
 *
 * An output speaks another dialect only with `format=NAME`. Such an output sends no ends of series
 * and cannot compress. For a viewer that cannot keep up, add `every=10` or `rate=25`.
 *
 * | Quantity | Maximum |
 * |---|---|
 * | A JSON part | 64 KiB |
 * | `meta` that is made of a sender's keys | 60 KiB. A larger one is left out. |
 * | A CBOR message | 100,000 values, nested 32 deep. The pixels are one value, in one piece. |
 * | A frame after decoding | `--max-frame-bytes` |
 * | A pixel mask | As many pixels as `--max-frame-bytes` has bytes |
 * | An element of bitshuffle | 64 bytes |
 */

#define ADDRESS(name) &fl_dialect_##name,
const struct fl_dialect *const fl_dialects[] = {FL_DIALECTS(ADDRESS) NULL};

const struct fl_dialect *fl_dialect_of(const struct fl_endpoint *endpoint)
{
    const struct fl_dialect *const *dialect = fl_dialects;
    while (*dialect && strcmp((*dialect)->name, endpoint->format) != 0)
        dialect++;
    return *dialect;
}

static bool is_spoken(const struct fl_dialect *dialect, enum fl_direction direction)
{
    return direction == FL_INPUT || dialect->write_header;
}

static int check_format(const struct fl_endpoint *endpoint, enum fl_direction direction,
                        struct fl_error *error)
{
    const struct fl_dialect *dialect = fl_dialect_of(endpoint);
    const bool is_known = !*endpoint->format || (dialect && is_spoken(dialect, direction));
    if (is_known && (!dialect || !*endpoint->channel || dialect->has_channels))
        return 0;

    const char *names[FL_COUNT(fl_dialects) + 1] = {0}, **next = names;
    if (!is_known)
        *next++ = "auto";
    for (const struct fl_dialect *const *each = fl_dialects; *each; each++)
        if (is_known ? (*each)->has_channels : is_spoken(*each, direction))
            *next++ = (*each)->name;
    char words[sizeof error->text];
    struct fl_text list = fl_text_over(words, sizeof words);
    fl_text_add_choices(&list, names);
    return is_known
               ? fl_fail(error, -EINVAL, "only %s has channels", words)
               : fl_fail(error, -EINVAL, "format is '%s', expected %s", endpoint->format, words);
}

int fl_dialect_parse_endpoint(struct fl_endpoint *endpoint, const char *text,
                              enum fl_direction direction, struct fl_error *error)
{
    FL_TRY(fl_endpoint_parse(endpoint, text, direction, error));
    const int rc = check_format(endpoint, direction, error);
    return rc < 0 ? fl_fail(error, rc, "endpoint '%s': %s", text, error->text) : 0;
}

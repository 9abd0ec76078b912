/* Finds values in a CBOR message where they lie, so that pixels are not copied. A lookup in a value
 * of the wrong kind yields an absent one, so a path needs checking only at its end. */
#ifndef FL_PROTO_DIALECTS_CBOR_READER_H
#define FL_PROTO_DIALECTS_CBOR_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    FL_MAX_CBOR_DEPTH = 32,
    FL_MAX_CBOR_ITEMS = 100000,
};

enum fl_cbor_kind {
    FL_CBOR_ABSENT,
    FL_CBOR_UNSIGNED,
    FL_CBOR_REAL, /* or negative */
    FL_CBOR_BYTES,
    FL_CBOR_TEXT,
    FL_CBOR_ARRAY,
    FL_CBOR_MAP,
    FL_CBOR_TAG,
    FL_CBOR_FALSE,
    FL_CBOR_TRUE,
    FL_CBOR_BREAK,
    FL_CBOR_OTHER, /* also a string that comes in pieces */
};

struct fl_cbor {
    enum fl_cbor_kind kind;
    uint64_t value;      /* the number, the tag's number, or the string's length */
    const uint8_t *data; /* of a string */
    double real;

    uint64_t children;         /* a map's keys count too; UINT64_MAX if a break ends them */
    const uint8_t *next, *end; /* the first child or else the next value, and the message's end */
};

/* Checks the whole message. Returns 0 or -EINVAL. */
int fl_cbor_parse(struct fl_cbor *root, const void *data, size_t size, struct fl_error *error);

/* Takes the first child off a value. */
struct fl_cbor fl_cbor_pop(struct fl_cbor *parent);
struct fl_cbor fl_cbor_element(struct fl_cbor array, size_t index);
struct fl_cbor fl_cbor_member(struct fl_cbor map, const char *key);
struct fl_cbor fl_cbor_untag(struct fl_cbor tagged, uint64_t tag);

bool fl_cbor_is(struct fl_cbor value, const char *text);
/* Copies a text like fl_text_printable(). Any other value is empty. */
void fl_cbor_text(char *out, size_t size, struct fl_cbor value);

#endif

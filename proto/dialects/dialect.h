/* A dialect is the form that some acquisition software or viewer gives its messages. To add one,
 * define its descriptor fl_dialect_NAME in NAME.c, and add NAME to the list in meson.build. */
#ifndef FL_PROTO_DIALECTS_DIALECT_H
#define FL_PROTO_DIALECTS_DIALECT_H

#include <jansson.h>

#include "proto/dialects/list.h"
#include "proto/wire/endpoint.h"
#include "proto/wire/header.h"

struct fl_parse;

struct fl_part {
    const void *data;
    size_t size;
};

/* The first part of a message whose dialect is not known yet. */
struct fl_probe {
    struct fl_part part;
    /* Only for a dialect that has a `key`. */
    const json_t *json;
    bool is_bare; /* it has none of our optional keys, such as `frame` */
};

/* The best match wins, and among equals the first in the list. */
enum fl_match {
    FL_MATCH_NONE,
    FL_MATCH_GUESS,  /* so that the error is this dialect's */
    FL_MATCH_LIKELY, /* unless it is also a valid header of ours, which may have any other keys */
    FL_MATCH_SURE,
};

struct fl_dialect {
    const char *name; /* as in format=NAME */
    const char *summary;

    /* Of a dialect whose first part is JSON: a key that all its messages have. Only a message with
     * the key of some dialect is probed, which spares our own a second parse. */
    const char *key;
    /* A key from which on senders write broken JSON, so that the rest may be left out; or NULL. */
    const char *unescaped_key;
    enum fl_match (*detect)(const struct fl_probe *probe);

    /* Fills in the reading, and returns as fl_dialect_read() does, which checks the sizes
     * afterwards. `first` is the first part, or NULL for a dialect without a `key`. */
    int (*read)(const struct fl_parse *parse, const json_t *first);
    bool has_channels; /* among which channel=NAME chooses */

    /* NULL unless outputs can speak it. `own` is the result's header in our form, less its closing
     * brace, and `header` is what that says. It also leaves out the closing brace. */
    void (*write_header)(struct fl_text *text, const struct fl_header *header, struct fl_part own);
    bool lacks_floats; /* so `auto` gives its readers integers */
};

#define FL_DECLARE_DIALECT(name) extern const struct fl_dialect fl_dialect_##name;
FL_DIALECTS(FL_DECLARE_DIALECT)

/* Up to NULL. */
extern const struct fl_dialect *const fl_dialects[];

/* Returns NULL for an endpoint that names none: an input then tells by each message, and an output
 * speaks ours. */
const struct fl_dialect *fl_dialect_of(const struct fl_endpoint *endpoint);

/* fl_endpoint_parse() for the daemon, which alone knows the dialects and so checks format=NAME. */
int fl_dialect_parse_endpoint(struct fl_endpoint *endpoint, const char *text,
                              enum fl_direction direction, struct fl_error *error);

#endif

/* What detectors say of themselves and the experiment, put into the header's `detector`. */
#ifndef FL_PROTO_DIALECTS_ANNOUNCEMENT_H
#define FL_PROTO_DIALECTS_ANNOUNCEMENT_H

#include "proto/dialects/parse.h"

enum fl_vocabulary {
    FL_WORDS_OWN,
    FL_WORDS_DECTRIS_V1,
    FL_WORDS_DECTRIS_V2,
    FL_VOCABULARIES,
};

/* Gives the value that a sender has under this key, for the caller to own; or NULL. */
typedef json_t *fl_lookup(const void *context, const char *key);

/* Returns an object of the members that `lookup` finds, under our names and of the right type. */
json_t *fl_announcement_gather(enum fl_vocabulary vocabulary, fl_lookup *lookup,
                               const void *context);
/* Adds an axis to its goniometer, if both are numbers. */
void fl_announcement_add_axis(json_t *announcement, const char *name, const json_t *start,
                              const json_t *increment);
/* Takes over the object. One that is empty or too long is left out. */
void fl_parse_set_detector(const struct fl_parse *parse, json_t *announcement);

/* The same two for a flat JSON object, which has an axis as NAME_start and NAME_increment, and may
 * spell its numbers as strings. */
json_t *fl_announcement_of_flat(enum fl_vocabulary vocabulary, const json_t *object);

#endif

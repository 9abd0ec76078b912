/* A chain as the user wrote it, parsed and checked. It knows no frame and no device. */
#ifndef FL_KERNELS_CHAIN_CHAIN_H
#define FL_KERNELS_CHAIN_CHAIN_H

#include "kernels/chain/loaded_image.h"
#include "kernels/chain/stage.h"

enum {
    FL_MAX_LINKS = 64,
    FL_MAX_CHAIN_BYTES = 64 * 1024,
};

/* One use of a stage. */
struct fl_link {
    const struct fl_stage *stage;
    char name[32]; /* the stage's own, unless `name=` gave another */
    void *params;
    unsigned flags; /* the stage's, as those options make them */
    uint32_t cues;  /* so far: the stage acts on the first frame for which this has changed */
    struct fl_loaded_image
        *image; /* that it is to hold from then on, in place of acting; or NULL */
};

struct fl_chain {
    char *text; /* as written, with its spacing made regular and presets spelt out */
    int count;
    struct fl_link links[FL_MAX_LINKS];
};

/* A name that may stand for some stages. */
struct fl_preset {
    const char *name, *summary, *chain;
};

/* The names that a chain may use. */
struct fl_catalog {
    const struct fl_stage *const *stages; /* ends with NULL */
    const struct fl_preset *presets;      /* ends with an empty entry */
};

/* Returns 0, -EINVAL or -ENOMEM. After a failure there is nothing to free. */
int fl_chain_parse(struct fl_chain *chain, const struct fl_catalog *catalog, const char *text,
                   struct fl_error *error);
void fl_chain_free(struct fl_chain *chain);

/* Returns the index of the one link of this name, or -EINVAL. */
int fl_chain_find(const struct fl_chain *chain, const char *name, struct fl_error *error);

/* Applies NAME.OPTION=VALUE to `*text`, which is from malloc and has the links of `chain`. Without
 * a VALUE the option is removed. The result is yet to be parsed. Returns 0, -EINVAL or -ENOMEM. */
int fl_chain_set(const struct fl_chain *chain, char **text, const char *assignment,
                 struct fl_error *error);

/* Whether a link from `first` on has one of these flags. */
bool fl_chain_has(const struct fl_chain *chain, int first, unsigned flags);

/* Cues the link, or with an `image` has it hold that. */
void fl_link_cue(struct fl_link *link, struct fl_loaded_image *image);

/* Gives each link the cues and the image of its namesake in `old`. */
void fl_chain_carry_cues(struct fl_chain *chain, const struct fl_chain *old);

/* A hash of the stage and the name, which namesakes share. */
uint64_t fl_link_name_hash(const struct fl_link *link);

/* Whether two links are the same use of a stage, whatever their options. */
bool fl_link_is_namesake(const struct fl_link *link, const struct fl_link *other);

#endif

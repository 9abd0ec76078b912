/* A chain as the user wrote it, parsed and checked. It knows no frame and no device. */
#ifndef FL_KERNELS_CHAIN_H
#define FL_KERNELS_CHAIN_H

#include "kernels/stage.h"

enum {
    FL_MAX_LINKS = 64,
    FL_MAX_CHAIN_BYTES = 32 * 1024,
};

/* One use of a stage. */
struct fl_link {
    const struct fl_stage *stage;
    char name[32]; /* the stage's own, unless `name=` gave another */
    void *params;
};

struct fl_chain {
    char *text; /* as written, with its spacing made regular */
    int count;
    struct fl_link links[FL_MAX_LINKS];
};

/* Returns 0, -EINVAL or -ENOMEM. After a failure there is nothing to free. */
int fl_chain_parse(struct fl_chain *chain, const char *text, struct fl_error *error);
void fl_chain_free(struct fl_chain *chain);

#endif

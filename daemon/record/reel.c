#include "daemon/record/reel.h"

#include <stdlib.h>

/* What only the shots keep alive, once `newer` has replaced `older`. */
static size_t outdated_bytes(const struct fl_settings *older, const struct fl_settings *newer)
{
    size_t bytes = older == newer ? 0 : sizeof *older;
    for (int slot = 0; slot < FL_REFERENCE_SLOTS; slot++) {
        const struct fl_reference *reference = older->recipe.calibration.references[slot];
        if (!reference || reference == newer->recipe.calibration.references[slot])
            continue;
        const size_t planes = reference->variances || reference->found ? 2 : 1;
        bytes += reference->rects ? reference->count * sizeof *reference->rects
                                  : fl_shape_pixels(reference->shape) * planes *
                                        (reference->set ? 1 : sizeof(float));
    }
    return bytes;
}

bool fl_reel_add(struct fl_reel *reel, struct fl_shot *shot)
{
    struct fl_reel_link *link = malloc(sizeof *link);
    if (!link)
        return false;
    *link = (struct fl_reel_link){NULL, shot, sizeof *link + shot->bytes, fl_now_ns()};
    shot->holders++;
    *(reel->first ? &reel->last->next : &reel->first) = link;
    reel->last = link;
    reel->bytes += link->bytes;
    if (!shot->settings)
        return true;

    if (reel->frames++) {
        const size_t outdated = outdated_bytes(reel->last_frame->shot->settings, shot->settings);
        reel->last_frame->bytes += outdated;
        reel->bytes += outdated;
    }
    reel->last_frame = link;
    return true;
}

void fl_reel_drop_first(struct fl_reel *reel)
{
    struct fl_reel_link *link = reel->first;
    reel->first = link->next;
    reel->frames -= link->shot->settings != NULL;
    reel->bytes -= link->bytes;
    fl_shot_release(link->shot);
    free(link);
}

void fl_reel_clear(struct fl_reel *reel)
{
    while (reel->first)
        fl_reel_drop_first(reel);
}

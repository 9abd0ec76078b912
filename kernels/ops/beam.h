/* Whether a frame is lit: one answer for the whole chain, and for the generator. */
#ifndef FL_KERNELS_OPS_BEAM_H
#define FL_KERNELS_OPS_BEAM_H

#include <stdbool.h>
#include <stdint.h>

/* What a frame's sender says. */
enum fl_beam_hint {
    FL_BEAM_UNTOLD,
    FL_BEAM_TOLD_ON,
    FL_BEAM_TOLD_OFF,
};

enum fl_beam_state {
    FL_BEAM_ON,
    /* Counts as on. So far the series has been so faint that it may be a drifted offset. */
    FL_BEAM_FAINT,
    /* Counts as on, so that darks can be averaged: nothing in the series has been lit. */
    FL_BEAM_NEVER,
    FL_BEAM_OFF,
};

struct fl_beam {
    float level; /* the frame's mean above the dark */
    enum fl_beam_state state;
    enum fl_beam_hint hint;
    bool onset; /* the beam comes on only now: what counted as lit before was not */
};

#endif

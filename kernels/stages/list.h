/* All stages and presets. The stages are those that kernels/stages/meson.build lists. */
#ifndef FL_KERNELS_STAGES_LIST_H
#define FL_KERNELS_STAGES_LIST_H

#include "kernels/chain/chain.h"

/* In the order of the manual; ends with NULL. */
extern const struct fl_stage *const fl_stages[];

/* Ends with an empty entry. */
extern const struct fl_preset fl_presets[];

/* Both, for fl_chain_parse(). */
extern const struct fl_catalog fl_catalog;

#endif

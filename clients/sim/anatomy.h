/* A chest from the front, drawn in three layers by how its parts move. */
#ifndef FL_CLIENTS_SIM_ANATOMY_H
#define FL_CLIENTS_SIM_ANATOMY_H

#include "clients/sim/layer.h"

/* The trunk and the spine. */
void fl_anatomy_draw_still(struct fl_layer *layer);
/* The lungs, the diaphragm and the ribs. */
void fl_anatomy_draw_breathing(struct fl_layer *layer);
/* The heart alone. */
void fl_anatomy_draw_heart(struct fl_layer *layer);
/* The heart, and its arteries filled with contrast agent. */
void fl_anatomy_draw_beating(struct fl_layer *layer);

#endif

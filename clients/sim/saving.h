/* Writes what the simulator knows to a folder, which is made if need be. */
#ifndef FL_CLIENTS_SIM_SAVING_H
#define FL_CLIENTS_SIM_SAVING_H

#include "clients/sim/simulator.h"

/* dark.tif, flat.tif, defects.txt and defect-classes.tif. */
int fl_save_references(const struct fl_simulator *simulator, const char *folder,
                       struct fl_error *error);

/* raw_N.tif and truth_N.tif of the next frame. */
int fl_save_next_frame(struct fl_simulator *simulator, const char *folder, struct fl_error *error);

#endif

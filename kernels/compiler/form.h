/* Which kernel a step would best be compiled to. */
#ifndef FL_KERNELS_COMPILER_FORM_H
#define FL_KERNELS_COMPILER_FORM_H

#include "kernels/compiler/program.h"
#include "kernels/ops/form.h"

/* Once all steps are there: leaves `is_sequel` set only where one kernel can run both passes. */
void fl_program_pair_passes(struct fl_program *program);

/* Returns false for a step that is never specialised. A repair that its pass can do gets the form
 * of that pass: once this kernel is there, the repair's own job has nothing to do. A pass and its
 * sequel share a form too. */
bool fl_program_form(const struct fl_program *program, int step, struct fl_form *form);

#endif

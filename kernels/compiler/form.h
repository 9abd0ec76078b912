/* Which kernel a step would best be compiled to. */
#ifndef FL_KERNELS_COMPILER_FORM_H
#define FL_KERNELS_COMPILER_FORM_H

#include "kernels/compiler/program.h"
#include "kernels/ops/form.h"

/* Returns false for a step that is never specialised. A repair that its pass can do gets the form
 * of that pass: once this kernel is there, the repair's own job has nothing to do. */
bool fl_program_form(const struct fl_program *program, int step, struct fl_form *form);

#endif

#include "kernels/compiler/form.h"

#include "kernels/compiler/builder_private.h"

/* The plane that the op picks repairs up from, or NULL. */
static const float *repairs_of(const struct fl_op *op)
{
    return op->kind == FL_OP_repaired ? fl_op_stream(op) : NULL;
}

/* The pass that can do these repairs itself, or NULL. It is a tiled one, that alone needs them. */
static const struct fl_step *repairing_pass(const struct fl_program *program, const float *repairs)
{
    const struct fl_step *reader = NULL;
    int readers = 0;
    for (int i = 0; repairs && i < program->step_count; i++) {
        const struct fl_job *job = &program->steps[i].job;
        const bool has_ops = job->kernel == FL_KERNEL_pass || job->kernel == FL_KERNEL_repair;
        for (int j = 0; has_ops && j < job->pass.op_count; j++) {
            if (repairs_of(&job->pass.ops[j]) == repairs) {
                reader = &program->steps[i];
                readers++;
            }
        }
    }
    const bool can =
        readers == 1 && reader->job.kernel == FL_KERNEL_pass && reader->job.pass.wide_op < 0;
    return can ? reader : NULL;
}

static void choose_tile(struct fl_form *form)
{
    form->rows = 4;
    if (form->kernel == FL_KERNEL_repair) {
        form->warps = FL_REPAIR_THREADS / 32;
        form->blocks = 1;
        return;
    }
    /* A taller tile only where the apron would be a third of it. Either leaves 64 registers. */
    form->warps = form->apron_y > 4 ? 16 : 8;
    form->blocks = 32 / form->warps;
}

static void choose_wide_tile(struct fl_form *form)
{
    const struct fl_wide_traits traits = fl_op_traits(form->kinds[form->wide_op]);
    /* A radius that the op does not fix is an option's value, and stays out of the form. */
    if (!traits.rx && !traits.ry)
        form->apron_x = form->apron_y = 0;
    /* Small blocks hide each other's loads best, unless their aprons are much of their work. */
    form->rows = 4;
    form->warps = form->apron_y && form->apron_y <= 2 ? 4 : 8;
    form->blocks = FL_MAX(traits.blocks, 1) * 8 / form->warps;
}

/* At 2048 x 2048, the cache has room for either the packed planes or a plane between two passes.
 * With more passes, what their ops store is soon read again. */
static int choose_caching(const struct fl_program *program)
{
    int passes = 0;
    for (int i = 0; i < program->step_count; i++) {
        const struct fl_job *job = &program->steps[i].job;
        passes += job->kernel == FL_KERNEL_pass && !job->pass.bin_factor;
    }
    if (passes == 1)
        return FL_CACHE_PACKED_LAST_OUT | FL_CACHE_LOADS_FIRST_OUT;
    return passes == 2 ? FL_CACHE_LOADS_FIRST_OUT | FL_CACHE_STORES_FIRST_OUT : 0;
}

bool fl_program_form(const struct fl_program *program, int step, struct fl_form *form)
{
    const struct fl_step *own = &program->steps[step];
    if (own->job.kernel == FL_KERNEL_repair) {
        const struct fl_step *pass = repairing_pass(program, own->job.repair.repairs.plane);
        own = pass ? pass : own;
    } else if (own->job.kernel != FL_KERNEL_pass) {
        return false;
    }
    const struct fl_job *job = &own->job;

    struct fl_pass pass = job->pass;
    /* What the kernel does not use is left out, so that more passes share it. */
    pass.raw.dtype = pass.from && !pass.raw_marks ? 0 : program->input_type;
    *form = (struct fl_form)FL_FORM_OF(pass);
    form->kernel = job->kernel;
    for (int i = 0; i < pass.op_count; i++) {
        form->kinds[i] = pass.ops[i].kind;
        form->repairs |= (repairing_pass(program, repairs_of(&pass.ops[i])) == own) << i;
    }
    form->packed = pass.packed.words != NULL;
    form->code = own->code;
    form->caching = choose_caching(program);
    (pass.wide_op < 0 ? choose_tile : choose_wide_tile)(form);
    return true;
}

#include "kernels/compiler/form.h"

#include "kernels/compiler/builder_private.h"

enum {
    REGISTERS = 1 << 16 /* of a multiprocessor */
};

/* The plane that the op picks repairs up from, if its pass might do them instead; else NULL. */
static const float *repairs_of(const struct fl_op *op)
{
    const struct fl_repairs *repairs = (const void *)op->args;
    return op->kind == FL_OP_repaired && !repairs->are_slow ? repairs->plane : NULL;
}

/* What kernels/cuda/sequel.cuh can do. A mirrored row must still start at a whole quad. */
static bool can_follow(const struct fl_pass *first, const struct fl_pass *second)
{
    if (first->to != second->from || second->repeats || second->marks || first->wide_op >= 0 ||
        second->wide_op >= 0 || first->op_count + second->op_count > FL_MAX_PASS_OPS)
        return false;
    const bool transposes = first->turn & FL_TURN_TRANSPOSE;
    if (first->turn & (transposes ? FL_TURN_MIRROR_Y : FL_TURN_MIRROR_X) && second->shape.width % 4)
        return false;
    if (transposes || first->bin_factor)
        return !fl_pass_has_window(second) && !(second->turn & FL_TURN_TRANSPOSE) &&
               !second->bin_factor;
    return FL_MAX(first->apron_x + second->apron_x, first->apron_y + second->apron_y) <=
               FL_MAX_APRON &&
           !(second->bin_factor && second->shape.height % 2);
}

void fl_program_pair_passes(struct fl_program *program)
{
    for (int i = 1; i < program->step_count; i++) {
        struct fl_step *second = &program->steps[i];
        const struct fl_step *first = second - 1;
        second->job.is_sequel = second->job.is_sequel && !first->job.is_sequel &&
                                first->job.kernel == FL_KERNEL_pass &&
                                second->job.kernel == FL_KERNEL_pass &&
                                first->code.count + second->code.count <= FL_MAX_INSTRUCTIONS &&
                                can_follow(&first->job.pass, &second->job.pass);
    }
}

static bool has_sequel(const struct fl_program *program, const struct fl_step *step)
{
    return step + 1 < program->steps + program->step_count && step[1].job.is_sequel;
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

/* The most planes that a thread holds beside its pixels, each in 4 registers a row. The packed ones
 * count as two. */
static int held_planes(const struct fl_form *form)
{
    int most = 0;
    for (int i = 0; i < form->op_count + form->sequel.op_count; i++)
        most = FL_MAX(most, form->ops[i].streams + (i && i < form->packed ? 2 : 0));
    return most;
}

static void choose_tile(struct fl_form *form)
{
    form->rows = 4;
    if (form->kernel == FL_KERNEL_repair) {
        form->warps = FL_REPAIR_THREADS / 32;
        form->blocks = 1;
        return;
    }
    const int held = held_planes(form);
    const bool transposes = (form->turn | form->sequel.turn) & FL_TURN_TRANSPOSE;
    int registers = 64 + 16 * FL_CLAMP(held - 2, 0, 4);
    /* Small blocks hide each other's loads best. Tall tiles have the least apron. */
    form->warps = held > 1 && form->apron_y < 2 && !transposes ? 4 : 8;
    if (form->sequel.exists && (form->bins || form->turn & FL_TURN_TRANSPOSE)) {
        form->warps = form->apron_y > 4 ? 16 : form->warps; /* a sequel of these takes 4 rows */
    } else if (form->apron_y > (held > 1 ? 4 : 2)) {
        form->rows = 6;
        registers += 16;
    }
    form->blocks = FL_MAX(REGISTERS / (32 * form->warps * registers), 1);
}

static void choose_wide_tile(struct fl_form *form, struct fl_shape shape)
{
    const struct fl_wide_traits traits = fl_op_traits(form->ops[form->wide_op].kind);
    /* A radius that the op does not fix is an option's value, and stays out of the form. */
    if (!traits.rx && !traits.ry)
        form->apron_x = form->apron_y = 0;
    /* Small blocks hide each other's loads best, unless their aprons are much of their work. Tiles
     * of 64 rows take a large frame, and leave no shared memory for marks or a second tile. */
    const bool is_tall = form->apron_y > 4 && traits.pairing == FL_WIDE_SEPARABLE && !form->marks &&
                         fl_shape_pixels(shape) > 1 << 21;
    form->rows = is_tall ? 8 : 4;
    form->warps = form->apron_y && form->apron_y <= 2 ? 4 : 8;
    form->blocks = FL_MAX(traits.blocks, 1) * 8 / form->warps;
}

/* At 2048 x 2048, the cache has room for either the packed planes or a plane between two passes.
 * With more passes, what their ops store is soon read again. */
static int choose_caching(const struct fl_program *program)
{
    int passes = 0;
    for (int i = 0; i < program->step_count; i++) {
        const struct fl_step *step = &program->steps[i];
        passes += step->job.kernel == FL_KERNEL_pass && !step->job.pass.bin_factor &&
                  !step->row_items && !has_sequel(program, step);
    }
    if (passes == 1)
        return FL_CACHE_PACKED_LAST_OUT | FL_CACHE_LOADS_FIRST_OUT;
    return passes == 2 ? FL_CACHE_LOADS_FIRST_OUT | FL_CACHE_STORES_FIRST_OUT : 0;
}

/* From `first` on. */
static void add_ops(struct fl_form *form, int first, const struct fl_step *step)
{
    const struct fl_pass *pass = &step->job.pass;
    for (int i = 0; i < pass->op_count; i++) {
        form->ops[first + i] = (struct fl_op_form){pass->ops[i].kind, pass->ops[i].streams};
        form->code.of_op[first + i] = step->code.of_op[i];
        form->code.of_op[first + i].first += step->code.of_op[i].count ? form->code.count : 0;
    }
    for (int i = 0; i < step->code.count; i++)
        form->code.instructions[form->code.count++] = step->code.instructions[i];
}

static void add_sequel(struct fl_form *form, const struct fl_step *step)
{
    const struct fl_form own = FL_FORM_OF(step->job.pass);
    add_ops(form, form->op_count, step);
    form->output = own.output;
    form->apron_x += own.apron_x;
    form->apron_y += own.apron_y;
    form->sequel = (struct fl_sequel_form){true,     own.op_count, own.to_plane, own.whole_quads,
                                           own.turn, own.bins};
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
    own -= own->job.is_sequel;

    struct fl_pass pass = own->job.pass;
    /* What the kernel does not use is left out, so that more passes share it. */
    pass.raw.dtype = pass.from && !pass.raw_marks ? 0 : program->input_type;
    *form = (struct fl_form)FL_FORM_OF(pass);
    form->kernel = own->job.kernel;
    add_ops(form, 0, own);
    for (int i = 0; i < pass.op_count; i++)
        form->repairs |= (repairing_pass(program, repairs_of(&pass.ops[i])) == own) << i;
    form->packed = pass.packed.gain_op;
    form->caching = choose_caching(program);
    if (has_sequel(program, own))
        add_sequel(form, own + 1);
    if (pass.wide_op < 0)
        choose_tile(form);
    else
        choose_wide_tile(form, pass.shape);
    return true;
}

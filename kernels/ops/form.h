/* A pass's form is all that a kernel compiled for that pass takes as constant. The rest, such as
 * the frame's shape and the values of options, stays in the job, so a change of it compiles
 * nothing. */
#ifndef FL_KERNELS_OPS_FORM_H
#define FL_KERNELS_OPS_FORM_H

#include "kernels/ops/instruction.h"
#include "kernels/ops/job.h"

enum {
    FL_REPAIR_THREADS = 128 /* a block */
};

/* What a kernel tells the second-level cache to give up first or last. It always gives up the frame
 * and the result first, and says nothing of the planes between passes. */
enum fl_caching {
    FL_CACHE_PACKED_LAST_OUT = 1, /* else first */
    FL_CACHE_LOADS_FIRST_OUT = 2, /* those of the ops */
    FL_CACHE_STORES_FIRST_OUT = 4,
};

/* The instructions of those ops of a pass that have any. */
struct fl_code {
    int32_t count;
    struct {
        int32_t first, count;
    } of_op[FL_MAX_PASS_OPS];
    struct fl_instruction instructions[FL_MAX_INSTRUCTIONS];
};

struct fl_op_form {
    int32_t kind, streams;
};

/* A pass that turns or bins may hand its pixels straight to the next, if nothing else reads the
 * plane between them. In the form of the two, the sequel's ops follow those of the first, and the
 * aprons are of both. */
struct fl_sequel_form {
    int32_t exists;
    int32_t op_count, to_plane, whole_quads, turn, bins;
};

/* Words only, without padding: a form is compared as bytes, and printed as a list. */
struct fl_form {
    int32_t input, output; /* types of pixel */
    int32_t from_plane, to_plane;
    int32_t whole_quads; /* the width is a multiple of 4 */
    int32_t has_marker;
    int32_t marks, raw_marks, has_fixed_marks, has_frame_marks;
    int32_t apron_x, apron_y; /* of a tiled pass */
    int32_t wide_op, op_count;
    int32_t turn, bins;

    /* The rest is 0 in the kernels that take any pass. */
    int32_t kernel; /* FL_KERNEL_pass or FL_KERNEL_repair */
    struct fl_op_form ops[FL_MAX_PASS_OPS];
    int32_t packed;  /* 0, or the gain's index: it reads fl_pass.packed in place of three planes */
    int32_t repairs; /* a bit for each op `repaired` that does the repairs, with no job before it */
    int32_t rows, warps, blocks; /* rows a thread, warps a block, least blocks a multiprocessor */
    int32_t caching;
    struct fl_sequel_form sequel;
    struct fl_code code;
};

/* A kernel that was compiled for one form, and is loaded. */
struct fl_module {
    struct fl_form form;
    /* The device's own. */
    void *handle, *function;
    bool starts_early; /* see kernels/cuda/early.cuh */
};

/* The members of a form that can be read off a pass, as an initialiser. */
#define FL_FORM_OF(pass)                                                                           \
    {                                                                                              \
        (pass).raw.dtype, (pass).output.dtype, (pass).from != NULL, (pass).to != NULL,             \
            (pass).shape.width % 4 == 0, (pass).output.has_marker, (pass).marks, (pass).raw_marks, \
            (pass).fixed_marks != NULL, (pass).frame_marks != NULL, (pass).apron_x,                \
            (pass).apron_y, (pass).wide_op, (pass).op_count, (pass).turn, (pass).bin_factor != 0   \
    }

#endif

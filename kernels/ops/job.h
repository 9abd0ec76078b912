/* A job is one launch on either back end: plain data that is copied to the device.
 *
 * A plane is an array of floats, row after row, FL_PITCH(width) apart, so that every row starts
 * aligned and ends with room for whole lanes. Frames come and go without such padding. */
#ifndef FL_KERNELS_OPS_JOB_H
#define FL_KERNELS_OPS_JOB_H

#include "base/common.h"
#include "base/dtype.h"
#include "base/geometry.h"

#define FL_PITCH(width) FL_ROUND_UP(width, 16)

enum {
    FL_MAX_PASS_OPS = 12,
    FL_MAX_OP_ARGS = 128,
    FL_MAX_JOB_ARGS = 256,
    /* The radii of a pass's near ops add up to no more. Beyond it, recomputing the apron costs
     * the GPU more than another trip through memory. */
    FL_MAX_APRON = 8,
    FL_MAX_RADIUS = 128,
    FL_MAX_REPAIR_RADIUS = 3,
    FL_MAX_MARKERS = 4, /* beside all ones */
    FL_MAX_OUTLETS = 7,
    FL_TALLY_BYTES = 1024,
};

enum fl_border {
    FL_BORDER_REPLICATE,
    FL_BORDER_ZERO,
    FL_BORDER_RENORMALIZE, /* stages only: they make it of ZERO and a factor */
};

/* What the kernels have to say about a frame. On the device it lies right before the result's
 * pixels, so that one copy brings both. */
struct fl_tally {
    /* Never cleared, which would cost a launch: the reader subtracts what it saw last. */
    uint32_t clipped, non_finite;
    uint64_t of_outlets[FL_MAX_OUTLETS]; /* the same two: see fl_tally_clipped() */
    float raw_level, raw_saturated; /* only if they were asked for: see kernels/ops/raw_level.h */
    uint64_t reports[FL_TALLY_BYTES / sizeof(uint64_t) - FL_MAX_OUTLETS - 2];
};

/* A JUNGFRAU's pixel is a code of 14 bits, below two that are 0 in the gain G0, 1 in G1 and 3 in
 * G2. */
enum {
    FL_ADC_BITS = 14,
    FL_ADC_MASK = (1 << FL_ADC_BITS) - 1,
    FL_GAIN_BITS_UNUSED = 2,
    FL_EMPTY_G1 = 1 << FL_ADC_BITS, /* which is no measurement, and nor is all ones */
};

/* The frame as it came, and how to tell its marks. */
struct fl_raw {
    const void *pixels;
    enum fl_dtype dtype;
    /* Compared with a pixel's bits, widened to 32, since float32 cannot tell all integers apart.
     * `order` flips the bit that makes a signed comparison right. */
    int32_t order, highest_unsaturated;
    int32_t marker_count, markers[FL_MAX_MARKERS + 1];
    /* Not 0 for pixels with gain bits: a bit for each value of those that stands for no data. */
    int32_t void_gains;
};

struct fl_output {
    void *pixels;
    enum fl_dtype dtype;
    float pedestal;
    float lowest, highest; /* the floats nearest to the type's ends, from within */
    int32_t highest_bits;
    /* With this, NaN becomes the marker, and a pixel that would become it takes the value beside.
     */
    bool has_marker;
    int32_t marker, beside_marker;
};

/* A stage's arithmetic on some lanes: kernels/ops/kinds.h lists the kinds. */
struct fl_op {
    uint16_t kind;
    uint8_t rx, ry;
    uint8_t border;
    uint8_t streams; /* the args start with so many planes, which are read at every pixel */
    uint64_t args[FL_MAX_OP_ARGS / sizeof(uint64_t)];
};

/* A dark, a gain and the fixed marks in 6 bytes a pixel: see kernels/ops/correction.h. */
struct fl_packed_planes {
    const uint32_t *words;
    const uint16_t *halves;
    uint32_t dark_base, dark_step, gain_base;
    int32_t gain_op; /* its index; the offset is the pass's first op */
};

/* How a pass turns the image as it stores it: mirrored first, then transposed. */
enum fl_pass_turn {
    FL_TURN_MIRROR_X = 1,
    FL_TURN_MIRROR_Y = 2,
    FL_TURN_TRANSPOSE = 4,
};

/* Ops that share one trip through memory: point ops with either near ops, or a wide op or pair. */
struct fl_pass {
    struct fl_shape shape;
    const float *from; /* NULL: the raw frame */
    float *to;         /* NULL: the output */
    int32_t turn;
    /* Not 0 in a tiled pass that stores each block of 2 x 2 pixels as their sum times this, in a
     * plane of half the width and height. It then makes all rows in one job. */
    float bin_factor;
    struct fl_raw raw;
    struct fl_output output;
    struct fl_tally *tally;
    /* Marks come from these two planes of bytes, each of which may be NULL, and from the frame. */
    const uint8_t *fixed_marks, *frame_marks;
    int32_t marks;            /* those that an op asks for and that can occur */
    int32_t raw_marks;        /* those of them that are told from the frame */
    bool repeats;             /* another pass reads the frame too, and counts its pixels */
    int32_t apron_x, apron_y; /* sums of the ops' radii */
    int32_t wide_op;          /* its index, or -1; of a pair, the second's */
    int32_t op_count;
    struct fl_packed_planes packed; /* for a kernel that can use it; or zeros */
    struct fl_op ops[FL_MAX_PASS_OPS];
};

struct fl_defect {
    uint16_t x, y;
    uint32_t radius; /* of the largest window that its repair can need */
};

/* How defects are repaired, and where the results go. */
struct fl_repairs {
    float *plane; /* written at the defects alone */
    float fill;
    int32_t radius; /* the largest of any defect */
    bool by_median;
    bool are_slow; /* for a thread that would do all those of its patch, in a pass */
};

/* Works out what replaces each defect, by running `before` on the pixels around it. */
struct fl_repair {
    struct fl_pass before; /* point ops only; nothing is stored */
    const struct fl_defect *defects;
    /* Of a list that the scan makes, in no order: the job's items are then rows. Else NULL. */
    const uint32_t *count;
    struct fl_repairs repairs;
};

/* Zero between frames. */
struct fl_findings {
    uint32_t any;     /* not 0 once a pixel has a mark */
    uint32_t defects; /* listed */
};

/* See kernels/ops/scan.h. */
struct fl_scan {
    struct fl_pass frame; /* without ops */
    uint8_t *marks;
    struct fl_findings *found;
    struct fl_defect *defects; /* room for every pixel; NULL if nothing repairs them */
    const uint8_t *fixed;      /* the calibration's marks, or NULL */
};

/* Each has a function in kernels/cpu/ and one in kernels/cuda/. */
#define FL_KERNELS(X) \
    X(pass)           \
    X(scan)           \
    X(repair) X(each) X(group) X(beam) X(field) X(row_quantile) X(blur) X(pyramid) X(spectral)

#define FL_KERNEL_NUMBER(name) FL_KERNEL_##name,
enum fl_kernel {
    FL_KERNELS(FL_KERNEL_NUMBER) FL_KERNEL_COUNT
};

/* Calls a scalar function of kernels/ops/kinds.h for every pixel: for work that is no filter.
 * Or one of kernels/ops/group_kinds.h for every group: those are the job's items, and it has all.
 */
struct fl_each {
    int32_t kind, width;
    uint64_t args[FL_MAX_JOB_ARGS / sizeof(uint64_t)];
};

struct fl_job {
    enum fl_kernel kernel;
    int32_t first, last; /* the rows to make, or the defects to repair: first <= i < last */
    bool on_host_memory; /* the frame and the result are not in the device's own memory */
    bool closes_frame;   /* the next frame's jobs must not start beside it: see fl_program_job() */
    bool beside;         /* it may run beside the job before it: see fl_job_spec */
    bool is_sequel;      /* a compiled kernel runs it with the pass before: see fl_form.sequel */
    /* NULL, or a word on the device: if that is 0, nothing will read what the job makes. */
    const uint32_t *only_if;

    /* NULL, or the plan's hold on a kernel that is compiled for this job. */
    struct fl_specialization *specialization;
    /* The device's, as it launches the job: that kernel once it is loaded, and NULL or the pass
     * that it is to go on with. */
    const struct fl_module *module;
    const struct fl_pass *sequel;

    union {
        struct fl_pass pass;
        struct fl_scan scan;
        struct fl_repair repair;
        struct fl_each each;
        uint64_t args[FL_MAX_JOB_ARGS / sizeof(uint64_t)]; /* of any other kernel */
    };
};

#endif

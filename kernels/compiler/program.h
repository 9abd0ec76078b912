/* A program is a chain compiled for one shape and type of frame: jobs, and the device memory they
 * use. */
#ifndef FL_KERNELS_COMPILER_PROGRAM_H
#define FL_KERNELS_COMPILER_PROGRAM_H

#include "base/affine.h"
#include "base/blob.h"
#include "kernels/chain/advice.h"
#include "kernels/compiler/recipe.h"
#include "kernels/ops/beam.h"
#include "kernels/ops/form.h"

/* A step that can run only when all of its input is there. */
#define FL_WHOLE_FRAME (2 * FL_MAX_SIDE)

enum {
    FL_BEAM_LINK = FL_MAX_LINKS, /* the beam's detection has state and a report, as a link has */
    FL_PROGRAM_LINKS,
};

struct fl_history;

/* The device's memory, as a program needs it. */
struct fl_memory {
    /* Returns a copy of `contents`, or zeros if that is NULL. Returns NULL on failure. */
    void *(*take)(struct fl_memory *memory, const void *contents, size_t bytes);
    void (*give_back)(struct fl_memory *memory, void *block);
    bool specializes; /* the device compiles kernels, which can read fl_pass.packed and run sequels
                       */
};

/* What a stage may know of the frame that is about to run. */
struct fl_moment {
    const void *past; /* its state as the frame before left it; meaningless at age 0 */
    void *next;       /* where this frame leaves it. Aprons still read `past`, so they differ */
    uint64_t age;     /* frames since the stage restarted */
    uint32_t lost;    /* frames that never came between the last and this one */
    void *report;
    const struct fl_tally *tally; /* that has all reports */
    const struct fl_raw *raw;
    enum fl_beam_hint beam;
    void *picture; /* that the step makes, and where it counts that one's clipped pixels */
    uint32_t *clipped;
    bool fresh;  /* it has no past at all, not even from before a restart */
    bool cued;   /* the user has told it to act, since the last frame */
    bool loaded; /* `past` has an image from the user, which nothing may clear in this frame */
};

/* Completes the args of an op or a job for one frame. On the pump thread. */
typedef void fl_frame_hook(void *args, const void *params, const struct fl_moment *moment);

struct fl_step {
    struct fl_job job; /* for the whole frame */
    int32_t rows;
    int32_t reach;       /* rows of input that it needs below a row that it makes */
    bool aside;          /* no later step waits for it */
    int picture;         /* that a pass without `to` makes */
    uint64_t links;      /* a bit for each that has a part in it */
    uint32_t *row_items; /* if the job does not count rows: the items before each row, and all */

    struct fl_code code; /* of a pass or a repair, for its form */
    int hook_count;
    struct fl_hook {
        fl_frame_hook *run;
        int link;
        size_t args_offset; /* in the job */
    } hooks[FL_MAX_PASS_OPS];
};

/* Where a stage's state has the image that it holds: see fl_builder_image(). */
struct fl_state_image {
    struct fl_shape shape; /* 0 x 0 for none */
    size_t offset;
};

struct fl_link_plan {
    uint64_t key;  /* a hash of the stage, and of all that its state depends on */
    uint64_t name; /* and of its name */
    size_t state_bytes;
    void *spare[2]; /* state for a history that has none; the one part that changes */
    struct fl_state_image image;
    const void *loaded; /* the state that has the link's image, if that fits; or NULL */
    int report_offset;  /* in the tally; 0 for none */
    bool reads_beam;    /* which is judged against earlier frames */
};

/* The result, or an outlet's image. They lie one after the other. */
struct fl_picture {
    struct fl_shape shape;
    enum fl_dtype dtype;
    bool has_marker; /* its invalid pixels are fl_dtype_ones() */
    float white;     /* if its pixels are tones from black at 0; or else 0 */
    size_t offset, bytes;
    struct fl_affine in_frame;
    struct fl_blob *masked; /* a byte a pixel, not 0 where it is; NULL for none */
};

struct fl_program {
    const struct fl_recipe *recipe; /* borrowed */
    struct fl_memory *memory;
    uint64_t serial; /* from 1 */
    struct fl_shape input_shape, output_shape;
    enum fl_dtype input_type;
    struct fl_raw raw;     /* without pixels */
    bool calibrated;       /* no stage lacked its reference */
    bool lacks_dark;       /* where the field is measured */
    uint32_t field_pixels; /* that are good in a frame without marks of its own */
    bool pointwise;        /* one pass without neighbourhoods: each pixel is read once */
    bool has_beside;       /* an EACH op runs beside the jobs before it, and waits for none */

    struct {
        int frames; /* that make one result; 0 if no stage sums them */
        int link;
        bool has_markers; /* a pixel of the sum can be invalid */
    } sum;

    /* The result, and then the recipe's outlets. */
    int picture_count;
    struct fl_picture pictures[FL_MAX_PICTURES];

    /* With `keeps_stages`: the last frame as it came, and after each link of the chain. */
    struct fl_kept {
        float *plane;
        struct fl_shape shape;
    } kept[1 + FL_MAX_LINKS];

    int step_count;
    struct fl_step *steps;
    size_t block_count;
    void **blocks;
    size_t device_bytes; /* of those, and of one history's state */
    struct fl_link_plan links[FL_PROGRAM_LINKS];
};

/* Where one frame is, and where its result goes, in the device's address space. */
struct fl_frame_io {
    const void *input;
    const struct fl_history *history; /* fitted to the program */
    uint32_t lost;
    void *output;
    struct fl_tally *tally;
    bool on_host_memory;
    enum fl_beam_hint beam;
};

/* Returns 0; -EINVAL if the recipe does not fit the shape; or -ENOMEM. */
int fl_program_build(struct fl_program **out, const struct fl_recipe *recipe, struct fl_shape shape,
                     enum fl_dtype dtype, struct fl_memory *memory, struct fl_error *error);
void fl_program_destroy(struct fl_program *program);

/* A value that the type can hold, as fl_raw_bits() would give it. */
int32_t fl_pixel_bits(enum fl_dtype dtype, double value);

void fl_raw_fit(struct fl_raw *raw, const struct fl_recipe *recipe, enum fl_dtype dtype,
                const void *pixels);
/* Has uint16 pixels marked as a JUNGFRAU's, which fl_raw_fit() does only for a chain that asks. */
void fl_raw_read_gain_bits(struct fl_raw *raw);

/* Makes the job for rows `first` to `last` of a step. Returns false if it has nothing to do. */
bool fl_program_job(const struct fl_program *program, int step, const struct fl_frame_io *io,
                    int first, int last, struct fl_job *job);

/* Whether the pixels that this link of the chain gives depend on earlier frames. */
bool fl_program_remembers(const struct fl_program *program, int link);

/* The pixels of all pictures, with the gaps between them. */
size_t fl_program_output_bytes(const struct fl_program *program);

/* Each picture counts its clipped pixels in a word of its own, which is never cleared. */
uint32_t fl_tally_clipped(const struct fl_tally *tally, int picture);

/* What to ask of the generator, from a downloaded tally. Once for each frame of a source, in order.
 */
struct fl_advice fl_program_advise(const struct fl_program *program, const struct fl_tally *tally,
                                   struct fl_freshness freshness, struct fl_regulator *regulator);

/* Words the stages' figures from the same. Of a stage that repeats, the last has the word. */
void fl_program_report(const struct fl_program *program, const struct fl_tally *tally,
                       struct fl_reporter *reporter);

#endif

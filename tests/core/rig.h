/* A pipeline without a daemon: runs a list of frames on a device, from one thread. */
#ifndef FL_TESTS_CORE_RIG_H
#define FL_TESTS_CORE_RIG_H

#include "streams/pipeline.h"

struct rig_frame {
    struct fl_settings *settings;
    struct fl_shape shape;
    enum fl_dtype dtype;
    const void *pixels;
    bool restart;
    uint32_t lost;
    enum fl_beam_hint beam;
    int history;
    bool waiting; /* when the frame before is submitted, so that it may join that one's batch */
    bool forgets;
};

struct rig_result {
    enum fl_dtype dtype;
    size_t bytes;
    char *pixels;       /* from malloc */
    char figures[2048]; /* the counts and `stats`, with every bit */
    struct fl_frame_times times;
};

/* Keeps every slot busy. Returns 0 or the first error; the results are to be freed in any case. */
int rig_run(struct fl_device *device, struct fl_pipeline_options options,
            const struct rig_frame *frames, struct rig_result *results, int count,
            struct fl_error *error);
void rig_free_results(struct rig_result *results, int count);

/* Returns true, or says how they differ. */
bool rig_results_agree(const struct rig_result *expected, const struct rig_result *got, int count,
                       struct fl_error *difference);

#endif

/* What fluorod-bench-core measures on: filled buffers and a plan, without sockets. */
#ifndef FL_TESTS_BENCH_CORE_BENCH_H
#define FL_TESTS_BENCH_CORE_BENCH_H

#include "streams/pipeline.h"
#include "tests/core/samples.h"

enum {
    /* Frames in rotation: at 2048 x 2048, with their results, more than the GPU's cache holds. */
    ROTATION = 4,
    CHECKED = 6,
    COMPILER_THREADS = 4,
};

struct core_bench {
    int size, threads;
    double seconds, rate;
    const char *chain, *isa;
    const char *frames_path, *dark, *flat, *defects, *last_path;
    const char *references[FL_NAMED_SLOTS]; /* NAME=FILE, up to NULL */
    bool wait, interpret;
    int cuda;
    struct fl_pipeline_options options;

    struct fl_device *device;
    struct fl_memory *memory;
    struct fl_plan *plan;
    size_t frame_bytes;
    struct fl_buffer frames[ROTATION], results[FL_MAX_SLOTS];
    struct fl_error error;
};

/* Exits with 1 if a call that words `bench->error` fails. */
#define MUST(call) require(call, &bench->error)

/* Each prints one JSON object. */
void measure_copies(struct core_bench *bench);
void measure_memory(struct core_bench *bench);
void measure_kernels(struct core_bench *bench);
void measure_round_trip(struct core_bench *bench);
void measure_pipeline(struct core_bench *bench);

/* Exits with 1 unless these are the pixels that the CPU back end makes of the first CHECKED frames.
 * Writes them to --last. */
void check_result(struct core_bench *bench, const char *pixels);

#endif

/* Stages in a series that never ends. At 1000 frames/s, 32 bits of frames last for 50 days. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kernels/compiler/history.h"
#include "kernels/cpu/cpu.h"
#include "kernels/ops/stored.h"
#include "streams/plan.h"
#include "tests/core/samples.h"

/* A chain for frames of one pixel, whose state lies open. */
struct counter_bench {
    struct fl_device *cpu;
    struct fl_memory *memory;
    struct fl_settings *settings;
    struct fl_plan *plan;
    struct fl_history history;
};

static struct counter_bench open_bench(const char *chain)
{
    struct counter_bench bench = {0};
    struct fl_error error;
    const struct fl_recipe recipe = {.output_type = FL_FLOAT32};
    require(fl_device_open_cpu(&bench.cpu, 1, NULL, false, &error), &error);
    require(fl_memory_create(&bench.memory, bench.cpu, &error), &error);
    require(fl_settings_create(&bench.settings, &recipe, chain, 0, &error), &error);
    require(fl_plan_create(&bench.plan, bench.settings, (struct fl_shape){1, 1}, FL_FLOAT32,
                           bench.memory, &error),
            &error);
    assert_true(
        fl_history_fit(&bench.history, bench.plan->program, true, &(struct fl_leftovers){0}));
    return bench;
}

static void close_bench(struct counter_bench *bench)
{
    fl_history_destroy(&bench->history, bench->memory);
    fl_plan_release(bench->plan);
    fl_settings_release(bench->settings);
    fl_memory_destroy(bench->memory);
    bench->cpu->close(bench->cpu);
}

static void run_job(const struct fl_job *job)
{
    const struct fl_cpu_kernel *kernel = fl_isa_available(0)->kernels[job->kernel];
    const size_t bytes = kernel->scratch_bytes ? kernel->scratch_bytes(job) : 0;
    void *scratch = aligned_alloc(64, FL_ROUND_UP(bytes + 1, 64));
    assert_non_null(scratch);
    kernel->run(job, job->first, job->last, scratch);
    if (kernel->finish)
        kernel->finish(job);
    free(scratch);
}

static float result_of(struct counter_bench *bench, float pixel)
{
    struct fl_program *program = bench->plan->program;
    _Alignas(64) float input[64] = {pixel}, output[64] = {0};
    uint64_t tally[FL_TALLY_BYTES / sizeof(uint64_t)] = {0};
    const struct fl_frame_io io = {input, &bench->history, .beam = FL_BEAM_TOLD_ON,
                                   .output = output, .tally = (struct fl_tally *)tally};
    struct fl_job job;
    for (int step = 0; step < program->step_count; step++)
        if (fl_program_job(program, step, &io, 0, program->steps[step].rows, &job))
            run_job(&job);
    fl_history_advance(&bench->history, program);
    return output[0];
}

static void average_keeps_its_groups(void **state)
{
    struct counter_bench bench = open_bench("average frames=3");
    bench.history.states[0].age = UINT32_MAX - 3; /* a multiple of 3 */
    for (int group = 0; group < 3; group++) {
        assert_float_equal(result_of(&bench, 3), 3, 1e-5);
        assert_float_equal(result_of(&bench, 9), 6, 1e-5);
        assert_float_equal(result_of(&bench, 0), 4, 1e-5);
    }
    close_bench(&bench);
}

static void peak_goes_on_collecting(void **state)
{
    struct counter_bench bench = open_bench("peak");
    assert_float_equal(result_of(&bench, 5), 5, 0);
    ((struct fl_stored_header *)bench.history.states[0].memory[0])->frames = UINT32_MAX - 1;
    for (int level = 6; level < 10; level++) {
        assert_float_equal(result_of(&bench, (float)level), level, 0);
        assert_float_equal(result_of(&bench, 1), level, 0);
    }
    close_bench(&bench);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(average_keeps_its_groups),
        cmocka_unit_test(peak_goes_on_collecting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

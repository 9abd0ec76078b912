/* Kernels that are compiled at run time, as far as that can be tried without a GPU. The CPU stands
 * in for one, and only counts the cubins that it is given. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "kernels/compiler/form.h"
#include "kernels/ops/kinds.h"
#include "streams/jit/cubin.h"
#include "streams/jit/specializer.h"
#include "streams/plan.h"
#include "tests/core/samples.h"

static const struct fl_shape SHAPE = {260, 90};

static struct {
    char folder[64], cache[96];
    struct fl_recipe recipe;
    struct fl_device *device;
    struct fl_memory *memory;
    _Atomic int loads, unloads, warnings;
    _Atomic int policy; /* of the thread that warned last */
} world;

static int load(struct fl_device *device, const void *cubin, struct fl_module *module,
                struct fl_error *error)
{
    if (memcmp(cubin, "\177ELF", 4) != 0)
        return fl_fail(error, -EIO, "this is no cubin");
    world.loads++;
    return 0;
}

static void unload(struct fl_device *device, struct fl_module *module)
{
    world.unloads++;
}

static void count_warning(const char *text)
{
    world.policy = sched_getscheduler(0);
    world.warnings++;
}

static void start(int architecture, int threads)
{
    struct fl_error error;
    require(fl_device_open_cpu(&world.device, 1, NULL, false, &error), &error);
    world.device->architecture = architecture;
    world.device->load = load;
    world.device->unload = unload;
    const struct fl_specializer_options options = {threads, world.cache, count_warning};
    require(fl_specializer_start(world.device, options, &error), &error);
    require(fl_memory_create(&world.memory, world.device, &error), &error);
}

static void stop(void)
{
    fl_memory_destroy(world.memory);
    fl_specializer_destroy(world.device->specializer);
    world.device->close(world.device);
    world.device = NULL;
    assert_int_equal(world.loads, world.unloads);
}

static int set_up(void **state)
{
    memset(&world, 0, sizeof world);
    snprintf(world.folder, sizeof world.folder, "/tmp/fluorod-kernels-XXXXXX");
    assert_non_null(mkdtemp(world.folder));
    snprintf(world.cache, sizeof world.cache, "%s/deep/kernels", world.folder);
    world.recipe = (struct fl_recipe){.calibration = sample_calibration(&(struct random){1}, SHAPE),
                                      .output_type = FL_UINT16};
    sample_planes(&(struct random){1}, SHAPE, &world.recipe.calibration);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static int tear_down(void **state)
{
    if (world.device)
        stop();
    fl_calibration_release(&world.recipe.calibration);
    return nftw(world.folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static struct fl_plan *make_plan(const char *chain, enum fl_dtype dtype)
{
    struct fl_error error;
    struct fl_settings *settings = NULL;
    struct fl_plan *plan = NULL;
    require(fl_settings_create(&settings, &world.recipe, chain, 0, &error), &error);
    require(fl_plan_create(&plan, settings, SHAPE, dtype, world.memory, &error), &error);
    fl_settings_release(settings);
    return plan;
}

static const struct fl_job *last_job(const struct fl_plan *plan)
{
    return &plan->program->steps[plan->program->step_count - 1].job;
}

/* Returns the number of files in the cache, and the path of one of them. */
static int list_cache(char path[PATH_MAX])
{
    int count = 0;
    DIR *listing = opendir(world.cache);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] != '.') {
            snprintf(path, PATH_MAX, "%s/%s", world.cache, entry->d_name);
            count++;
        }
    }
    if (listing)
        closedir(listing);
    return count;
}

static bool is_cached(const char *key, const char *expected)
{
    struct fl_cubin cubin;
    if (!fl_cubin_find(world.cache, key, &cubin))
        return false;
    assert_memory_equal(cubin.data, expected, strlen(expected));
    free(cubin.data);
    return true;
}

static void a_damaged_cubin_is_not_found(void **state)
{
    char path[PATH_MAX], code[] = "some machine code";
    assert_int_equal(fl_cubin_store(world.cache, "key", (struct fl_cubin){code, 17}, NULL), 0);
    assert_true(is_cached("key", code));
    assert_false(is_cached("other key", code));
    assert_int_equal(list_cache(path), 1);

    const int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, "S", 1, 0), 1);
    assert_false(is_cached("key", code));
    assert_int_equal(pwrite(fd, "s", 1, 0), 1);
    assert_true(is_cached("key", code));
    for (int bytes = 24; bytes >= 0; bytes -= 8) {
        assert_int_equal(ftruncate(fd, bytes), 0);
        assert_false(is_cached("key", code));
    }
    close(fd);
}

static void a_cache_that_others_can_write_is_not_used(void **state)
{
    char code[] = "code";
    const struct fl_cubin cubin = {code, 4};
    struct fl_error error;
    assert_int_equal(fl_cubin_store(world.cache, "key", cubin, NULL), 0);
    assert_int_equal(chmod(world.cache, 0770), 0);
    assert_false(is_cached("key", code));
    assert_int_equal(fl_cubin_store(world.cache, "key", cubin, &error), -EPERM);
    assert_non_null(strstr(error.text, "another user can write to it"));
    assert_int_equal(fl_cubin_store("/dev/null/kernels", "key", cubin, &error), -ENOTDIR);
}

static void a_full_cache_loses_what_was_used_longest_ago(void **state)
{
    char path[PATH_MAX];
    const size_t bytes = FL_CUBIN_CACHE_BYTES * 2 / 5;
    const struct fl_cubin cubin = {require_memory(bytes), bytes};
    assert_int_equal(fl_cubin_store(world.cache, "oldest", cubin, NULL), 0);
    list_cache(path);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{1}, {1}}, 0), 0);
    assert_int_equal(fl_cubin_store(world.cache, "second", cubin, NULL), 0);
    assert_int_equal(fl_cubin_store(world.cache, "third", cubin, NULL), 0);
    assert_int_equal(list_cache(path), 2);
    assert_false(is_cached("oldest", ""));
    free(cubin.data);
}

static void the_cache_lies_where_systemd_or_xdg_says(void **state)
{
    static const char *const cases[][3] = {
        {"HOME", "/home/x", "/home/x/.cache/fluorod/kernels"},
        {"XDG_CACHE_HOME", "relative", "/home/x/.cache/fluorod/kernels"},
        {"XDG_CACHE_HOME", "/fast", "/fast/fluorod/kernels"},
        {"CACHE_DIRECTORY", "/var/cache/a:/var/cache/b", "/var/cache/a/kernels"}};
    char path[PATH_MAX];
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        unsetenv(cases[i][0]);
    assert_false(fl_cubin_cache_path(path, sizeof path));
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        assert_true(fl_cubin_cache_path(path, sizeof path));
        assert_string_equal(path, cases[i][2]);
    }
}

static void new_values_of_options_ask_for_no_new_kernel(void **state)
{
    start(90, 0);
    struct fl_plan *plans[] = {
        make_plan("offset | gain | defect | recursive weight=0.2 | log i0=900", FL_UINT16),
        make_plan("offset | gain scale=7 | defect fill=3 | recursive | log", FL_UINT16),
        make_plan("offset | gain | defect | recursive weight=0.2 | log i0=900", FL_INT16),
    };
    assert_ptr_equal(last_job(plans[0])->specialization, last_job(plans[1])->specialization);
    assert_ptr_not_equal(last_job(plans[0])->specialization, last_job(plans[2])->specialization);
    assert_int_equal(fl_plan_count_kernels(plans[0], FL_PLAN_COMPILING), 1);
    for (size_t i = 0; i < FL_COUNT(plans); i++)
        fl_plan_release(plans[i]);
}

/* The repair's job then waits for the pass's kernel, which takes its place. */
static bool pass_repairs(const char *chain)
{
    struct fl_plan *plan = make_plan(chain, FL_UINT16);
    assert_int_equal(plan->program->step_count, 2);
    const bool does = plan->program->steps[0].job.specialization == last_job(plan)->specialization;
    fl_plan_release(plan);
    return does;
}

static void set_dead_run(int length)
{
    static uint8_t defects[90][260];
    memset(defects, 0, sizeof defects);
    memset(&defects[7][100], 1, length);
    struct fl_reference *reference = NULL;
    require(fl_reference_from_pixels(&reference, FL_DEFECTS, SHAPE, FL_UINT8, defects, false, NULL),
            NULL);
    require(fl_calibration_put(&world.recipe.calibration, reference, NULL), NULL);
    fl_reference_release(reference);
}

static void a_pass_takes_on_only_quick_repairs(void **state)
{
    start(90, 0);
    set_dead_run(40);
    assert_false(pass_repairs("offset | gain | defect"));
    set_dead_run(3);
    assert_true(pass_repairs("offset | gain | defect"));
    assert_false(pass_repairs("offset | gain | defect method=median"));
    world.recipe.invalid.all_ones = true;
    assert_false(pass_repairs("offset | gain | defect"));
}

static bool share_a_kernel(const char *chain, const char *other)
{
    struct fl_plan *plans[] = {make_plan(chain, FL_UINT16), make_plan(other, FL_UINT16)};
    const bool same = last_job(plans[0])->specialization == last_job(plans[1])->specialization;
    for (size_t i = 0; i < FL_COUNT(plans); i++) {
        assert_int_equal(fl_plan_count_kernels(plans[i], FL_PLAN_COMPILING), 1);
        fl_plan_release(plans[i]);
    }
    return same;
}

static void a_formula_is_compiled_for_its_operations_alone(void **state)
{
    start(90, 0);
    assert_true(share_a_kernel("offset | formula y=x*a a=2 | median | formula y=x/3 | log",
                               "offset | formula y=x*b b=7 | median | formula y=(x)/3.0 | log"));
    assert_false(share_a_kernel("formula y=x*2", "formula y=x+2"));
    assert_false(share_a_kernel("formula y=x[0,1] | log", "formula y=x[1,0] | log"));
    assert_true(share_a_kernel("offset | gain", "formula y=q*(x-p)"));
}

static bool ends_in_a_sequel(const char *chain)
{
    struct fl_plan *plan = make_plan(chain, FL_UINT16);
    const struct fl_step *last = &plan->program->steps[plan->program->step_count - 1];
    while (last->aside)
        last--;
    const bool is_sequel = last->job.is_sequel;
    assert_int_equal(last->job.specialization == last[-1].job.specialization, is_sequel);
    fl_plan_release(plan);
    return is_sequel;
}

static void a_pass_that_moves_shares_its_kernel_with_the_next(void **state)
{
    start(90, 0);
    assert_true(ends_in_a_sequel("median | bin | log"));
    assert_true(ends_in_a_sequel("flip axis=x | peak | median"));
    assert_true(ends_in_a_sequel("rotate turns=3 | recursive"));
    /* Its rows would not start at whole quads. */
    assert_false(ends_in_a_sequel("rotate turns=1 | recursive"));
    assert_false(ends_in_a_sequel("bin | median"));

    /* An outlet reads the plane between them. */
    assert_true(ends_in_a_sequel("bin | tap | log"));
    world.recipe.outlets[world.recipe.outlet_count++] = (struct fl_outlet){"tap", FL_FLOAT32};
    assert_false(ends_in_a_sequel("bin | tap | log"));
}

static void a_few_rows_are_measured_without_cutting_the_pass(void **state)
{
    start(90, 0);
    struct fl_plan *plan = make_plan("offset | gain | defect | normalize roi=9,20,8,8", FL_UINT16);
    const struct fl_step *sampling = &plan->program->steps[1];
    assert_int_equal(sampling->row_items[0], 20);
    assert_int_equal(sampling->row_items[SHAPE.height], 28);
    assert_null(last_job(plan)->pass.from);
    assert_non_null(last_job(plan)->pass.packed.words);
    fl_plan_release(plan);

    plan = make_plan("offset | gain | defect | normalize roi=0,0,8,90", FL_UINT16);
    assert_non_null(last_job(plan)->pass.from);
    fl_plan_release(plan);
}

/* Decodes as kernels/ops/correction.h describes. Returns how many pixels must be looked up. */
static int check_packed(const struct fl_pass *pass)
{
    const struct fl_packed_planes packed = pass->packed;
    const float *dark = fl_op_stream(&pass->ops[0], 0);
    const float *gain = fl_op_stream(&pass->ops[packed.gain_op], 0);
    int lookups = 0;
    for (size_t pixel = 0; pixel < fl_shape_pixels(SHAPE); pixel++) {
        const size_t i = pixel / SHAPE.width * FL_PITCH(SHAPE.width) + pixel % SHAPE.width;
        const uint32_t gain_code = packed.words[i] >> 8;
        const int32_t dark_code =
            (int16_t)packed.halves[i] * 256 + (int32_t)(packed.words[i] % 256);
        const uint32_t bits[] = {packed.dark_base + dark_code * packed.dark_step,
                                 packed.gain_base + gain_code};
        lookups += gain_code == 0;
        if (gain_code)
            assert_int_equal(pass->fixed_marks[i],
                             gain_code < FL_PACKED_FIRST_CODE ? gain_code : 0);
        if (gain_code >= FL_PACKED_FIRST_CODE)
            assert_memory_equal(bits, ((float[]){dark[i], gain[i]}), sizeof bits);
        /* An op between the two needs a defect's dark too. */
        if (gain_code && packed.gain_op > 1)
            assert_memory_equal(bits, &dark[i], sizeof *bits);
    }
    return lookups;
}

/* Returns -1 if the references are not packed. */
static int count_lookups(const char *chain)
{
    struct fl_plan *plan = make_plan(chain, FL_UINT16);
    const int lookups =
        last_job(plan)->pass.packed.words ? check_packed(&last_job(plan)->pass) : -1;
    fl_plan_release(plan);
    return lookups;
}

static void packing_keeps_every_bit(void **state)
{
    start(90, 0);
    float *dark = world.recipe.calibration.references[FL_DARK]->values;
    const char *chain = "offset | gain | defect";
    assert_int_equal(count_lookups(chain), 0);
    assert_int_equal(count_lookups("offset | lag a=1 b=0.1 | gain | defect"), 0);
    dark[77] = 4000.1F;
    dark[5000] = -0.3F;
    assert_int_equal(count_lookups(chain), 2);

    /* Means of a few frames fit whatever their range, and values with all their bits do not. */
    struct random random = {2};
    for (size_t i = 0; i < fl_shape_pixels(SHAPE); i++)
        dark[i] = (float)(random_below(&random, 16000) - 100) / 16;
    assert_int_equal(count_lookups(chain), 0);
    for (size_t i = 0; i < fl_shape_pixels(SHAPE); i++)
        dark[i] /= 3;
    assert_int_equal(count_lookups(chain), -1);
}

static void a_card_that_the_compiler_does_not_know_keeps_the_general_kernels(void **state)
{
    start(990, 1);
    struct fl_error error;
    struct fl_plan *plan = make_plan("median | crop roi=0,0,9,9 | log", FL_UINT16);
    assert_int_equal(fl_plan_await_kernels(plan, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "general kernels"));
    assert_int_equal(fl_plan_count_kernels(plan, FL_PLAN_GENERAL), 2);
    assert_int_equal(world.warnings, 1);
    fl_plan_release(plan);
}

/* SCHED_BATCH stands in for SCHED_FIFO, which takes a privilege. */
static void the_compiler_does_not_inherit_the_frame_paths_policy(void **state)
{
    const struct sched_param none = {0};
    assert_int_equal(pthread_setschedparam(pthread_self(), SCHED_BATCH, &none), 0);
    start(990, 1);
    assert_int_equal(pthread_setschedparam(pthread_self(), SCHED_OTHER, &none), 0);
    struct fl_plan *plan = make_plan("log", FL_UINT16);
    assert_int_equal(fl_plan_await_kernels(plan, &(struct fl_error){0}), -ENOTSUP);
    assert_int_equal(world.warnings, 1);
    assert_int_equal(world.policy, SCHED_OTHER);
    fl_plan_release(plan);
}

#ifdef FL_HAVE_CUDA
static void specialize(const char *chain, enum fl_dtype dtype)
{
    struct fl_error error;
    struct fl_plan *plan = make_plan(chain, dtype);
    require(fl_plan_await_kernels(plan, &error), &error);
    assert_int_equal(fl_plan_kernel(plan, plan->program->step_count - 1), FL_PLAN_SPECIALIZED);
    fl_plan_release(plan);
}

static void every_kind_of_kernel_compiles(void **state)
{
    start(90, 2);
    specialize("offset | gain | formula y=x*q | defect | median | recursive | rotate", FL_UINT16);
    specialize("formula y=x-p | formula y=max(x[0,1],log(previous))", FL_UINT16);
    specialize("offset | lag a=1 b=0.1 | gain | flip | recursive | median | rotate", FL_UINT16);
    specialize("bin | log", FL_UINT8);
    specialize("rotate turns=3 | formula y=x+column", FL_UINT8);
    stop();
    start(75, 2);
    specialize("offset | defect | despeckle | rotate | median", FL_INT32);
    assert_int_equal(world.warnings, 0);
}

static ino_t specialize_in_a_new_start(void)
{
    char path[PATH_MAX];
    struct stat status;
    start(90, 1);
    specialize("log", FL_UINT8);
    stop();
    assert_int_equal(list_cache(path), 1);
    assert_int_equal(stat(path, &status), 0);
    return status.st_ino;
}

static void a_kernel_is_compiled_again_only_if_its_file_is_damaged(void **state)
{
    char path[PATH_MAX];
    const ino_t first = specialize_in_a_new_start();
    assert_true(specialize_in_a_new_start() == first);
    list_cache(path);
    assert_int_equal(truncate(path, 1000), 0);
    assert_true(specialize_in_a_new_start() != first);
    assert_int_equal(world.loads, 3);
}

static void an_unwritable_cache_costs_only_a_warning(void **state)
{
    snprintf(world.cache, sizeof world.cache, "/dev/null/kernels");
    start(90, 1);
    specialize("", FL_UINT8);
    assert_int_equal(world.warnings, 1);
}

static void stopping_cancels_a_compilation(void **state)
{
    start(90, 1);
    struct fl_plan *plan = make_plan("offset | gain | defect | median | gaussian", FL_UINT16);
    while (fl_specialization_state(last_job(plan)->specialization) == FL_SPECIALIZATION_QUEUED)
        usleep(1000);
    fl_plan_release(plan);
    stop();
    assert_int_equal(world.loads + world.warnings, 0);
}
#endif

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_damaged_cubin_is_not_found),
        TEST(a_cache_that_others_can_write_is_not_used),
        TEST(a_full_cache_loses_what_was_used_longest_ago),
        TEST(the_cache_lies_where_systemd_or_xdg_says),
        TEST(new_values_of_options_ask_for_no_new_kernel),
        TEST(a_pass_takes_on_only_quick_repairs),
        TEST(a_formula_is_compiled_for_its_operations_alone),
        TEST(a_pass_that_moves_shares_its_kernel_with_the_next),
        TEST(a_few_rows_are_measured_without_cutting_the_pass),
        TEST(packing_keeps_every_bit),
        TEST(a_card_that_the_compiler_does_not_know_keeps_the_general_kernels),
        TEST(the_compiler_does_not_inherit_the_frame_paths_policy),
#ifdef FL_HAVE_CUDA
        TEST(every_kind_of_kernel_compiles),
        TEST(a_kernel_is_compiled_again_only_if_its_file_is_damaged),
        TEST(an_unwritable_cache_costs_only_a_warning),
        TEST(stopping_cancels_a_compilation),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

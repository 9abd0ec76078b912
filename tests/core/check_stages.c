/* Walks the stage registry, and demands the same bits from every instruction set and the GPU, fused
 * and unfused, in every schedule. Whether those bits are right is for the NumPy reference to say.
 *
 * On the GPU, the first rounds also run on kernels that are compiled for their passes: as many as
 * --specialized says. 0 does without NVRTC. That keeps only some four threads of a process busy, so
 * --jobs shares the cases among processes. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/flags.h"
#include "base/text.h"
#include "kernels/cpu/cpu.h"
#include "kernels/stages/list.h"
#include "streams/jit/specializer.h"
#include "tests/core/rig.h"
#include "tests/core/samples.h"
#include "tests/core/sim_device.h"

enum {
    FRAMES = 5,
    MAX_DEVICES = 5,
    MAX_CHAIN = 8192,
    COMPILER_THREADS = 4,
};

/* Shared among the processes. */
struct score {
    _Atomic int passed, failed, skipped, specialized;
};

struct checker {
    int device_count;
    struct fl_device *devices[MAX_DEVICES]; /* the first is the plainest, and sets the standard */
    struct fl_device *specializing;         /* the GPU again, or NULL */
    int64_t seed, only_case, rounds, specialized_rounds;
    int64_t jobs, job;
    const char *only_stage;
    bool gpu;
    struct score *score;

    /* Plans that are made ahead, only so that their kernels are compiled side by side. */
    struct fl_memory *memory;
    struct fl_plan **plans;
    int plan_count;
};

struct trial {
    int64_t number;
    struct random random;
    char chain[MAX_CHAIN];
    struct fl_shape shape;
    struct fl_settings *settings[2]; /* unfused and fused */
    struct rig_frame frames[FRAMES];
    bool specialized, leaves_pixels;
};

/* Half of the time from the lower end of the range, where the variants of a stage lie. */
static double random_in_range(struct random *random, const struct fl_option *option)
{
    const double unit = random_unit(random);
    if (random_below(random, 8) == 0)
        return unit < 0.5 ? option->min : option->max;
    if (option->min < 0)
        return FL_CLAMP((2 * unit - 1) * pow(10, random_below(random, 4)), option->min,
                        option->max);
    const double least = FL_MAX(option->min, 1e-2),
                 most = FL_MIN(option->max, random_below(random, 2) ? 8 : 1e5);
    return FL_CLAMP(least * pow(most / least, unit), option->min, option->max);
}

/* NOLINTNEXTLINE(misc-no-recursion): down to `depth`. */
static void add_random_expression(struct random *random, int depth, struct fl_text *text)
{
    /* Each # is an expression. The last few have none; p and q are sample_planes(). */
    static const char *const forms[] = {
        "(# + #)",        "(# - #)",  "(# * #)",  "(# / #)",   "(# < #)",
        "(# >= #)",       "(# == #)", "(# != #)", "min(#, #)", "max(#, #)",
        "where(#, #, #)", "-#",       "abs(#)",   "sqrt(#)",   "log(#)",
        "exp(#)",         "floor(#)", "x",        "x",         "previous",
        "column",         "row",      "0",        "0.003",     "p",
        "(x - p) * q",    "x[1, -1]", "x[-2, 3]"};
    enum {
        LEAVES = 11
    };
    const int choice = random_below(random, depth ? (int)FL_COUNT(forms) : LEAVES);
    for (const char *at = forms[FL_COUNT(forms) - 1 - choice]; *at; at++) {
        if (*at == '#')
            add_random_expression(random, depth - 1, text);
        else
            fl_text_add(text, "%c", *at);
    }
}

static void add_random_value(struct random *random, const struct fl_option *option,
                             struct fl_text *text)
{
    int count = 0;
    switch (option->type) {
    case FL_OPTION_INTEGER:
        fl_text_add(text, "%.0f", random_in_range(random, option));
        break;
    case FL_OPTION_NUMBER:
        fl_text_add(text, "%.17g", random_in_range(random, option));
        break;
    case FL_OPTION_CHOICE:
        while (option->choices[count])
            count++;
        fl_text_add(text, "%s", option->choices[random_below(random, FL_MAX(count, 1))]);
        break;
    case FL_OPTION_RECT:
        count = random_below(random, 2) ? 3 : 40;
        fl_text_add(text, "%d,", random_below(random, count));
        fl_text_add(text, "%d,", random_below(random, count));
        fl_text_add(text, "%d,", 1 + random_below(random, 300));
        fl_text_add(text, "%d", 1 + random_below(random, 60));
        break;
    case FL_OPTION_CIRCLE:
        fl_text_add(text, "%d.5,", random_below(random, 60));
        fl_text_add(text, "%d,", random_below(random, 30));
        fl_text_add(text, "%d.25", random_below(random, 100));
        break;
    case FL_OPTION_EXPRESSION:
        fl_text_add(text, "\"");
        add_random_expression(random, 4, text);
        fl_text_add(text, "\"");
        break;
    case FL_OPTION_LIST:
    case FL_OPTION_TABLE:
        for (int i = random_below(random, 4); i >= 0; i--)
            fl_text_add(text, "%.6g%s", random_in_range(random, option), i ? "," : "");
        break;
    default:
        count = 1 + 2 * random_below(random, 4);
        for (int i = 0, all = count * (1 + 2 * random_below(random, 3)); i < all; i++)
            fl_text_add(text, "%s%.6g",
                        i == 0      ? ""
                        : i % count ? ","
                                    : "/",
                        random_in_range(random, option));
    }
}

static bool parses(const char *text)
{
    struct fl_chain chain;
    const bool valid = fl_chain_parse(&chain, &fl_catalog, text, NULL) == 0;
    fl_chain_free(&chain);
    return valid;
}

/* Adds the stage with random options that it accepts; if none are found, with its example's.
 * Returns false if it cannot come after the stages that are there. */
static bool add_stage(struct random *random, const struct fl_stage *stage, struct fl_text *text)
{
    const size_t before = text->length;
    for (int tries = random_below(random, 6) ? 20 : 0; tries >= 0; tries--) {
        fl_text_add(text, "%s%s", before ? " | " : "", stage->name);
        for (const struct fl_option *option = stage->options; tries && option->name; option++) {
            if (option->required || random_below(random, 3)) {
                fl_text_add(text, " %s=", option->name);
                add_random_value(random, option, text);
            }
        }
        if (!tries && stage->example)
            fl_text_add(text, " %s", stage->example);
        if (parses(text->data))
            return true;
        text->data[text->length = before] = '\0';
    }
    return false;
}

static void add_any_stages(struct random *random, int most, struct fl_text *text)
{
    int stages = 0;
    while (fl_stages[stages])
        stages++;
    for (int i = random_below(random, most + 1); stages && i > 0; i--)
        add_stage(random, fl_stages[random_below(random, stages)], text);
}

static void add_company_and_stage(struct random *random, int company, const struct fl_stage *stage,
                                  struct fl_text *text)
{
    for (int tries = 0; tries < 100; tries++) {
        text->data[text->length = 0] = '\0';
        /* Frames of noise are lit, unless they are of bytes. */
        if (stage->flags & FL_STAGE_FOLLOWS_BEAM && random_below(random, 4) == 0)
            fl_text_add(text, "regulate beam_min=1000");
        add_any_stages(random, company, text);
        if (stage->flags & FL_STAGE_TAKES_VARIANCES && random_below(random, 2))
            fl_text_add(text, "%stemporal", text->length ? " | " : "");
        if (add_stage(random, stage, text)) {
            add_any_stages(random, company, text);
            return;
        }
    }
    printf("no chain with %s is accepted\n", stage->name);
    exit(1);
}

static struct fl_shape random_shape(struct random *random)
{
    /* Around the sides of the tiles, and of their cores. */
    static const int widths[] = {1, 2, 3, 4, 5, 17, 31, 32, 33, 119, 120, 121, 128, 129, 260, 391};
    static const int heights[] = {1, 2, 2, 3, 7, 25, 26, 27, 32, 33, 64, 67, 101, 140};
    const int width = widths[random_below(random, FL_COUNT(widths))];
    return (struct fl_shape){width, heights[random_below(random, FL_COUNT(heights))]};
}

static struct fl_recipe random_recipe(struct random *random, struct fl_shape shape, bool panel)
{
    struct fl_recipe recipe = {.calibration = panel ? sample_calibration(random, shape)
                                                    : sample_hostile_calibration(random, shape)};
    /* With fixed voids, every frame takes the same way. */
    if (!panel && random_below(random, 2)) {
        fl_calibration_remove(&recipe.calibration, FL_MASK);
        fl_calibration_remove(&recipe.calibration, FL_DEFECTS);
    }
    recipe.output_type =
        random_below(random, 2) ? FL_FLOAT32 : random_below(random, FL_DTYPE_AUTO_INTEGER + 1);
    recipe.pedestal = random_below(random, 2) ? 0 : random_below(random, 200) - 50;
    recipe.saturation = random_below(random, 2) ? 0 : 1 + random_below(random, 40000);
    if (!panel && random_below(random, 2))
        recipe.invalid =
            (struct fl_markers){random_below(random, 2), random_below(random, 3), {0, 127}};
    return recipe;
}

static bool all_finite(const struct rig_result *results)
{
    for (int i = 0; i < FRAMES; i++)
        for (size_t j = 0; j < results[i].bytes / sizeof(float); j++)
            if (results[i].dtype == FL_FLOAT32 && !isfinite(((const float *)results[i].pixels)[j]))
                return false;
    return true;
}

static int run_frames(struct fl_device *device, struct fl_pipeline_options options,
                      struct fl_settings *settings, struct rig_frame *frames,
                      struct rig_result *results, struct fl_error *error)
{
    for (int i = 0; i < FRAMES; i++)
        frames[i].settings = settings;
    return rig_run(device, options, frames, results, FRAMES, error);
}

static bool agrees(struct trial *trial, struct fl_device *device, bool fused,
                   const struct rig_result *expected, struct fl_error *why)
{
    struct rig_result got[FRAMES];
    struct fl_pipeline_options options = {.slots = 1 + random_below(&trial->random, 3)};
    options.schedule = FL_SCHEDULE_FRAMES + random_below(&trial->random, 3);
    options.bands = 1 + random_below(&trial->random, FL_MAX_BANDS);
    require(run_frames(device, options, trial->settings[fused], trial->frames, got, why), why);
    const bool agree = rig_results_agree(expected, got, FRAMES, why);
    rig_free_results(got, FRAMES);
    const char *kernels = device->specializer ? "specialised" : fused ? "fused" : "unfused";
    return agree || fl_fail(why, false, "%s, %s, %s: %s", device->description, kernels,
                            fl_schedule_names[options.schedule], why->text);
}

static bool compare_devices(const struct checker *checker, struct trial *trial,
                            struct fl_error *why)
{
    struct rig_result expected[FRAMES];
    require(run_frames(checker->devices[0], (struct fl_pipeline_options){1, FL_SCHEDULE_SERIAL},
                       trial->settings[0], trial->frames, expected, why),
            why);
    bool agree = all_finite(expected) || fl_fail(why, false, "a result is NaN or infinite");
    for (int i = 2; agree && i < 2 * checker->device_count; i++)
        agree = agrees(trial, checker->devices[i / 2], i % 2, expected, why);
    /* Once it is compiled, another schedule costs next to nothing. */
    for (int i = 0; agree && trial->specialized && i < 3; i++)
        agree = agrees(trial, checker->specializing, true, expected, why);
    rig_free_results(expected, FRAMES);
    return agree;
}

/* A crop or a bin may find nothing left of a small frame. */
static bool leaves_pixels(struct fl_device *device, struct fl_settings *settings,
                          struct fl_shape shape)
{
    struct fl_error error;
    struct fl_memory *memory = NULL;
    struct fl_plan *plan = NULL;
    require(fl_memory_create(&memory, device, &error), &error);
    const int rc = fl_plan_create(&plan, settings, shape, FL_UINT16, memory, &error);
    fl_plan_release(plan);
    fl_memory_destroy(memory);
    return rc != -EINVAL ||
           !(strstr(error.text, "the image of") || strstr(error.text, "needs a flat"));
}

#define ONE_OF(random, ...) \
    ((const char *[]){__VA_ARGS__})[random_below(random, FL_COUNT(((const char *[]){__VA_ARGS__})))]

/* Stages that fuse, around one that moves the pixels. */
static void add_fusing_stages(struct random *random, struct fl_text *text)
{
    fl_text_add(text, "%s",
                ONE_OF(random, "", "normalize roi=1,2,9,5 level=900 | ", "median | ",
                       "despeckle | ",
                       "median border=zero | recursive | gaussian sigma=1 radius=2 | "));
    fl_text_add(text, "%s | ",
                ONE_OF(random, "flip axis=x", "flip axis=y", "rotate turns=1", "rotate turns=2",
                       "rotate turns=3", "bin"));
    fl_text_add(text, "%s",
                ONE_OF(random, "log", "recursive", "peak | flip", "recursive | bin",
                       "recursive | gaussian sigma=1 radius=2 border=zero | rotate",
                       "convolve kernel=1,2,0/0,4,2/3,0,1", "formula y=x+previous/2+column"));
}

/* A calibrated flat panel, whose references can be packed. Without a stage it takes some that fuse.
 * Returns false, and changes nothing, if the chain cannot come after the correction. */
static bool make_panel_chain(struct random *random, struct fl_text *text)
{
    char chain[MAX_CHAIN];
    struct fl_text panel = fl_text_over(chain, sizeof chain);
    fl_text_add(&panel, "offset | %sgain | defect | %s",
                ONE_OF(random, "", "", "lag a=0.7 b=0.02 | ", "lag a=1,0.1 b=0.03,0.002 | "),
                text->data);
    if (text->length == 0)
        add_fusing_stages(random, &panel);
    if (!parses(chain))
        return false;
    text->length = 0;
    fl_text_add(text, "%s", chain);
    return true;
}

/* What a real panel has beside scattered defects: lines and clusters of them, a mask, and pixels
 * whose references are far from the others'. */
static void wear_panel(struct random *random, struct fl_shape shape, struct fl_recipe *recipe)
{
    struct fl_calibration worn = sample_hostile_calibration(random, shape);
    static const enum fl_reference_kind sets[] = {FL_DEFECTS, FL_MASK};
    for (size_t i = 0; i < FL_COUNT(sets); i++)
        if (worn.references[sets[i]] && random_below(random, 2))
            require(fl_calibration_put(&recipe->calibration, worn.references[sets[i]], NULL), NULL);
    fl_calibration_release(&worn);

    float *dark = recipe->calibration.references[FL_DARK]->values;
    const bool in_counts = random_below(random, 2);
    for (size_t i = 0; in_counts && i < fl_shape_pixels(shape); i++)
        dark[i] = floorf(dark[i]) - 100;
    dark[random_below(random, (int)fl_shape_pixels(shape))] = 9000.3F;
}

static bool reads_gain_bits(const struct trial *trial)
{
    return fl_chain_has(&trial->settings[0]->recipe.chain, 0, FL_STAGE_READS_GAIN_BITS);
}

static void make_frames(struct trial *trial, bool one_type)
{
    struct random *random = &trial->random;
    enum fl_dtype dtype =
        random_below(random, 2) ? FL_UINT16 : random_below(random, FL_DTYPE_COUNT);
    for (struct rig_frame *frame = trial->frames; frame < trial->frames + FRAMES; frame++) {
        if (reads_gain_bits(trial))
            dtype = FL_UINT16;
        else if (!one_type)
            dtype = random_below(random, FL_DTYPE_COUNT);
        const enum texture texture =
            random_below(random, 2) ? TEXTURE_NOISE : random_below(random, TEXTURE_COUNT);
        void *pixels = require_memory(fl_shape_pixels(trial->shape) * fl_dtype_size(dtype));
        sample_pixels(random, texture, dtype, trial->shape, pixels);
        if (random_below(random, 2))
            sample_voids(random, dtype, trial->shape, pixels);
        *frame = (struct rig_frame){NULL, trial->shape, dtype, pixels};
        frame->restart = random_below(random, 8) == 0;
        frame->lost = random_below(random, 3);
        frame->beam = random_below(random, 4) ? FL_BEAM_UNTOLD : random_below(random, 3);
        frame->history = random_below(random, 8) == 0;
    }
}

static void make_trial(struct trial *trial, const struct fl_stage *stage)
{
    struct random *random = &trial->random;
    struct fl_text text = fl_text_over(trial->chain, sizeof trial->chain);
    const int company = random_below(random, 3) ? 3 : 0;
    if (stage)
        add_company_and_stage(random, company, stage, &text);

    const bool panel = random_below(random, 10) < (!stage               ? 8
                                                   : trial->specialized ? 5
                                                                        : 2) &&
                       make_panel_chain(random, &text);
    trial->shape = random_shape(random);
    if (panel && random_below(random, 4))
        trial->shape.width = FL_ROUND_UP(trial->shape.width, 4);
    struct fl_recipe recipe = random_recipe(random, trial->shape, panel);
    if (panel && random_below(random, 4))
        wear_panel(random, trial->shape, &recipe);
    sample_planes(random, trial->shape, &recipe.calibration);
    if (stage && stage->flags & FL_STAGE_READS_GAIN_BITS)
        sample_jungfrau(random, trial->shape, &recipe.calibration);

    struct fl_error error;
    for (int fused = 0; fused < 2; fused++) {
        recipe.unfused = !fused;
        require(fl_settings_create(&trial->settings[fused], &recipe, trial->chain, 0, &error),
                &error);
    }
    fl_calibration_release(&recipe.calibration);
    /* Each type would take kernels of its own. */
    make_frames(trial, panel || trial->specialized);
}

static void free_trial(struct trial *trial)
{
    for (int i = 0; i < FRAMES; i++)
        free((void *)trial->frames[i].pixels);
    fl_settings_release(trial->settings[0]);
    fl_settings_release(trial->settings[1]);
}

static void ask_for_kernels(struct checker *checker, struct trial *trial)
{
    checker->plans = realloc(checker->plans, (checker->plan_count + 1) * sizeof(struct fl_plan *));
    if (!checker->plans)
        abort();
    checker->plan_count +=
        fl_plan_create(&checker->plans[checker->plan_count], trial->settings[1], trial->shape,
                       trial->frames[0].dtype, checker->memory, NULL) == 0;
}

static void check(struct checker *checker, struct trial *trial)
{
    struct fl_error error;
    if (!trial->leaves_pixels) {
        checker->score->skipped++;
    } else if (compare_devices(checker, trial, &error)) {
        checker->score->passed++;
    } else {
        checker->score->failed++;
        printf("FAILED --seed %d --specialized %d --case %d: '%s' at " FL_SHAPE_FORMAT ": %s\n",
               (int)checker->seed, (int)checker->specialized_rounds, (int)trial->number,
               trial->chain, FL_SHAPE_ARGS(trial->shape), error.text);
    }
}

/* Draws again if the chain does not fit the shape, or a stage that takes few shapes would seldom be
 * checked. */
static void make_fitting_trial(const struct checker *checker, struct trial *trial,
                               const struct fl_stage *stage)
{
    for (int tries = 1;; tries++) {
        make_trial(trial, stage);
        trial->leaves_pixels = leaves_pixels(checker->devices[0], trial->settings[1], trial->shape);
        if (trial->leaves_pixels || tries == 20)
            return;
        free_trial(trial);
    }
}

/* Each round ends with the registry's NULL, which stands for the empty chain. */
static void each_trial(struct checker *checker, int64_t rounds,
                       void (*action)(struct checker *, struct trial *))
{
    int64_t number = 0, taken = 0;
    for (int64_t round = 0; round < rounds; round++) {
        for (int i = 0; i == 0 || fl_stages[i - 1]; i++, number++) {
            const char *name = fl_stages[i] ? fl_stages[i]->name : "";
            if ((checker->only_case >= 0 && checker->only_case != number) ||
                (checker->only_stage && strcmp(checker->only_stage, name) != 0))
                continue;
            if (taken++ % checker->jobs != checker->job)
                continue;
            struct trial trial = {number,
                                  {(uint64_t)checker->seed << 32 | (uint64_t)number},
                                  .specialized = round < checker->specialized_rounds};
            make_fitting_trial(checker, &trial, fl_stages[i]);
            action(checker, &trial);
            free_trial(&trial);
        }
    }
}

static void start_compiling(struct checker *checker)
{
    struct fl_error error;
    const struct fl_specializer_options options = {COMPILER_THREADS};
    require(fl_device_open_cuda(&checker->specializing, 0, true, &error), &error);
    require(fl_specializer_start(checker->specializing, options, &error), &error);
    require(fl_memory_create(&checker->memory, checker->specializing, &error), &error);
    each_trial(checker, FL_MIN(checker->specialized_rounds, checker->rounds), ask_for_kernels);
}

static void stop_compiling(struct checker *checker)
{
    for (int i = 0; i < checker->plan_count; i++) {
        checker->score->specialized +=
            fl_plan_count_kernels(checker->plans[i], FL_PLAN_SPECIALIZED);
        fl_plan_release(checker->plans[i]);
    }
    free(checker->plans);
    fl_memory_destroy(checker->memory);
    checker->specializing->close(checker->specializing);
}

/* With `gpu`, that one takes the place of the other instruction sets and of the simulated GPU. */
static void open_devices(struct checker *checker, bool gpu)
{
    struct fl_error error;
    struct fl_device **next = checker->devices;
    require(fl_device_open_cpu(next++, 1, "baseline", false, &error), &error);
    if (gpu)
        require(fl_device_open_cuda(next++, 0, true, &error), &error);
    for (int i = 0; !gpu && fl_isa_available(i); i++)
        require(fl_device_open_cpu(next++, 3, fl_isa_available(i)->name, false, &error), &error);
    if (!gpu)
        *next++ = sim_device_open((struct sim_options){(uint64_t)checker->seed});
    checker->device_count = (int)(next - checker->devices);
    for (int i = 1; checker->job == 0 && i < checker->device_count; i++)
        printf("checking %s\n", checker->devices[i]->description);
}

static void run_job(struct checker *checker)
{
    open_devices(checker, checker->gpu);
    if (checker->specialized_rounds)
        start_compiling(checker);
    each_trial(checker, checker->rounds, check);
    if (checker->specialized_rounds)
        stop_compiling(checker);
    for (int i = 0; i < checker->device_count; i++)
        checker->devices[i]->close(checker->devices[i]);
}

/* Returns whether all came to their end. */
static bool run_jobs(struct checker *checker)
{
    bool whole = true;
    for (checker->job = checker->jobs - 1; checker->job > 0; checker->job--) {
        const pid_t child = fork();
        whole &= child >= 0;
        if (child == 0) {
            run_job(checker);
            exit(0);
        }
    }
    run_job(checker);
    for (int status; wait(&status) > 0;)
        whole &= status == 0;
    return whole;
}

#define AT(member) offsetof(struct checker, member)

static const struct fl_flag flags[] = {
    {"gpu", NULL, "check the GPU, in place of the instruction sets", fl_flag_set_switch, AT(gpu)},
    {"rounds", "N", "cases of each stage", fl_flag_set_int64, AT(rounds), "20", 0, 1e9},
    {"specialized", "N", "rounds that also run on compiled kernels", fl_flag_set_int64,
     AT(specialized_rounds), "2", 0, 1e9},
    {"seed", "N", "of the cases", fl_flag_set_int64, AT(seed), "1", -1e19, 1e19},
    {"case", "N", "replay this case alone", fl_flag_set_int64, AT(only_case), NULL, 0, 1e15},
    {"stage", "NAME", "check this stage alone", fl_flag_set_text, AT(only_stage)},
    {"jobs", "N", "processes; by default enough for NVRTC to use all cores", fl_flag_set_int64,
     AT(jobs), NULL, 1, 256},
    {0},
};

int main(int argc, char **argv)
{
    struct checker checker = {.only_case = -1};
    fl_flags_read("Usage: fluorod-check-stages [OPTION]...", flags, &checker, argc, argv);
    if (!checker.gpu)
        checker.specialized_rounds = 0;
    checker.rounds = FL_MAX(checker.rounds, checker.only_case + 1);
    if (!checker.jobs)
        checker.jobs = checker.specialized_rounds
                           ? FL_DIVIDE_UP(sysconf(_SC_NPROCESSORS_ONLN), COMPILER_THREADS)
                           : 1;

    setvbuf(stdout, NULL, _IOLBF, 0);
    struct score *score = checker.score =
        mmap(NULL, sizeof *score, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (score == MAP_FAILED || !run_jobs(&checker))
        return 1;
    if (checker.specialized_rounds)
        printf("%d passes were specialised\n", score->specialized);
    printf("%d passed, %d failed, %d left no pixels\n", score->passed, score->failed,
           score->skipped);
    return score->failed || !score->passed;
}

/* Walks the stage registry, and demands the same bits from every instruction set and the GPU, fused
 * and unfused, in every mode. Whether those bits are right is for the NumPy reference to say.
 *
 * fluorod-check-stages [--gpu] [--rounds N] [--seed N] [--case N] [--stage NAME] */
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "kernels/cpu/cpu.h"
#include "kernels/stages/list.h"
#include "tests/core/rig.h"
#include "tests/core/samples.h"

enum {
    FRAMES = 5,
    MAX_DEVICES = 5,
    MAX_CHAIN = 8192,
};

struct checker {
    int device_count;
    struct fl_device *devices[MAX_DEVICES]; /* the first is the plainest, and sets the standard */
    int64_t seed, only_case, rounds;
    const char *only_stage;
    int passed, failed, skipped;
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

static void add_random_value(struct random *random, const struct fl_option *option,
                             struct fl_text *text)
{
    int count = 0;
    switch (option->type) {
    case FL_OPTION_INTEGER:
        fl_text_add(text, "%.0f", random_in_range(random, option));
        break;
    case FL_OPTION_NUMBER:
        fl_text_add_number(text, random_in_range(random, option));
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
 * Returns false if it cannot come behind the stages that are there. */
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

/* `settings` are unfused and fused. */
static bool compare_devices(const struct checker *checker, struct random *random,
                            struct fl_settings *settings[2], struct rig_frame *frames,
                            struct fl_error *why)
{
    struct rig_result expected[FRAMES], got[FRAMES];
    require(run_frames(checker->devices[0], (struct fl_pipeline_options){1, FL_MODE_SERIAL},
                       settings[0], frames, expected, why),
            why);
    bool agree = all_finite(expected) || fl_fail(why, false, "a result is NaN or infinite");

    for (int i = 2; agree && i < 2 * checker->device_count; i++) {
        struct fl_device *device = checker->devices[i / 2];
        struct fl_pipeline_options options = {.slots = 1 + random_below(random, 3)};
        options.mode = FL_MODE_FRAMES + random_below(random, 3);
        options.bands = 1 + random_below(random, FL_MAX_BANDS);
        require(run_frames(device, options, settings[i % 2], frames, got, why), why);
        agree = rig_results_agree(expected, got, FRAMES, why) ||
                fl_fail(why, false, "%s, %s, %s: %s", device->description,
                        i % 2 ? "fused" : "unfused", fl_mode_names[options.mode], why->text);
        rig_free_results(got, FRAMES);
    }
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

/* A calibrated flat panel, for which the GPU has routines. Without a stage it takes the reference
 * chain. Returns false, and changes nothing, if the chain cannot come behind the correction. */
static bool make_panel_chain(struct random *random, struct fl_text *text)
{
    static const char *const borders[] = {"replicate", "zero"};
    char chain[MAX_CHAIN];
    struct fl_text panel = fl_text_over(chain, sizeof chain);
    fl_text_add(&panel, "offset | gain | defect | %s", text->data);
    if (text->length == 0) {
        fl_text_add(&panel, "median border=%s | ", borders[random_below(random, 2)]);
        fl_text_add(&panel, "recursive | gaussian sigma=1 radius=2 border=%s",
                    borders[random_below(random, 2)]);
    }
    if (!parses(chain))
        return false;
    text->length = 0;
    fl_text_add(text, "%s", chain);
    return true;
}

static void check_case(struct checker *checker, int64_t number, const struct fl_stage *stage)
{
    struct random random = {(uint64_t)checker->seed << 32 | (uint64_t)number};
    char chain[MAX_CHAIN];
    struct fl_text text = fl_text_over(chain, sizeof chain);
    const int company = random_below(&random, 3) ? 3 : 0;
    if (stage)
        add_company_and_stage(&random, company, stage, &text);

    const bool panel =
        random_below(&random, stage ? 5 : 2) == 0 && make_panel_chain(&random, &text);
    struct fl_shape shape = random_shape(&random);
    if (panel)
        shape.width = FL_ROUND_UP(shape.width, 4);
    struct fl_recipe recipe = random_recipe(&random, shape, panel);
    struct fl_settings *settings[2] = {0};
    struct fl_error error;
    for (int fused = 0; fused < 2; fused++) {
        recipe.unfused = !fused;
        require(fl_settings_create(&settings[fused], &recipe, chain, 0, &error), &error);
    }

    struct rig_frame frames[FRAMES];
    for (int i = 0; i < FRAMES; i++) {
        const enum fl_dtype dtype = panel ? FL_UINT16 : random_below(&random, FL_DTYPE_COUNT);
        const enum texture texture =
            random_below(&random, 2) ? TEXTURE_NOISE : random_below(&random, TEXTURE_COUNT);
        void *pixels = require_memory(fl_shape_pixels(shape) * fl_dtype_size(dtype));
        sample_pixels(&random, texture, dtype, shape, pixels);
        if (random_below(&random, 2))
            sample_voids(&random, dtype, shape, pixels);
        frames[i] = (struct rig_frame){NULL, shape, dtype, pixels};
        frames[i].restart = random_below(&random, 8) == 0;
        frames[i].lost = random_below(&random, 3);
        frames[i].beam = random_below(&random, 4) ? FL_BEAM_UNTOLD : random_below(&random, 3);
        frames[i].history = random_below(&random, 8) == 0;
    }

    if (!leaves_pixels(checker->devices[0], settings[1], shape)) {
        checker->skipped++;
    } else if (compare_devices(checker, &random, settings, frames, &error)) {
        checker->passed++;
    } else {
        checker->failed++;
        printf("FAILED --seed %d --case %d: '%s' at " FL_SHAPE_FORMAT ": %s\n", (int)checker->seed,
               (int)number, chain, FL_SHAPE_ARGS(shape), error.text);
    }

    for (int i = 0; i < FRAMES; i++)
        free((void *)frames[i].pixels);
    fl_settings_release(settings[0]);
    fl_settings_release(settings[1]);
    fl_calibration_release(&recipe.calibration);
}

/* With `gpu`, that one takes the place of the other instruction sets. */
static void open_devices(struct checker *checker, bool gpu)
{
    struct fl_error error;
    struct fl_device **next = checker->devices;
    require(fl_device_open_cpu(next++, 1, "baseline", false, &error), &error);
    if (gpu)
        require(fl_device_open_cuda(next++, 0, true, &error), &error);
    for (int i = 0; !gpu && fl_isa_available(i); i++)
        require(fl_device_open_cpu(next++, 3, fl_isa_available(i)->name, false, &error), &error);
    checker->device_count = (int)(next - checker->devices);
    for (int i = 1; i < checker->device_count; i++)
        printf("checking %s\n", checker->devices[i]->description);
}

static bool read_flags(struct checker *checker, bool *gpu, int argc, char **argv)
{
    static const struct option flags[] = {{"gpu", 0, NULL, 'g'},   {"rounds", 1, NULL, 'r'},
                                          {"seed", 1, NULL, 's'},  {"case", 1, NULL, 'c'},
                                          {"stage", 1, NULL, 'n'}, {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == 'g')
            *gpu = true;
        else if (flag == 'n')
            checker->only_stage = optarg;
        else if (flag == '?' || !fl_parse_integer(optarg, flag == 'r'   ? &checker->rounds
                                                          : flag == 's' ? &checker->seed
                                                                        : &checker->only_case))
            return false;
    }
    return optind == argc;
}

int main(int argc, char **argv)
{
    struct checker checker = {.seed = 1, .only_case = -1, .rounds = 20};
    bool gpu = false;
    if (!read_flags(&checker, &gpu, argc, argv)) {
        fprintf(stderr, "Usage: %s [--gpu] [--rounds N] [--seed N] [--case N] [--stage NAME]\n",
                argv[0]);
        return 2;
    }
    open_devices(&checker, gpu);

    /* Each round ends with the registry's NULL, which stands for the empty chain. */
    int64_t number = 0;
    for (int64_t round = 0; round < checker.rounds || number <= checker.only_case; round++) {
        for (int i = 0; i == 0 || fl_stages[i - 1]; i++, number++) {
            const char *name = fl_stages[i] ? fl_stages[i]->name : "";
            if ((checker.only_case < 0 || checker.only_case == number) &&
                (!checker.only_stage || strcmp(checker.only_stage, name) == 0))
                check_case(&checker, number, fl_stages[i]);
        }
    }

    for (int i = 0; i < checker.device_count; i++)
        checker.devices[i]->close(checker.devices[i]);
    printf("%d passed, %d failed, %d left no pixels\n", checker.passed, checker.failed,
           checker.skipped);
    return checker.failed || !checker.passed;
}

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proto/files/reference.h"
#include "tests/bench/core/bench.h"
#include "tests/core/rig.h"

static _Noreturn void usage(void)
{
    fputs("Usage: fluorod-bench-core copies|kernels|roundtrip|pipeline [--backend cuda|cpu] "
          "[--size N]\n"
          "         [--seconds S] [--chain TEXT] [--defects FILE] [--slots N] [--mode M] [--bands "
          "N]\n"
          "         [--threads N] [--isa NAME] [--rate HZ] [--spin]\n",
          stderr);
    exit(2);
}

static double number(double min, double max)
{
    double value;
    if (!fl_parse_number(optarg, &value) || value < min || value > max)
        usage();
    return value;
}

static int choice(const char *const *choices, const char *word)
{
    const int index = fl_choice_find(choices, word);
    if (index < 0)
        usage();
    return index;
}

static void read_flags(struct bench *bench, int argc, char **argv)
{
    static const struct option flags[] = {{"backend", 1, NULL, 'b'},
                                          {"size", 1, NULL, 'n'},
                                          {"seconds", 1, NULL, 't'},
                                          {"chain", 1, NULL, 'c'},
                                          {"defects", 1, NULL, 'd'},
                                          {"slots", 1, NULL, 's'},
                                          {"mode", 1, NULL, 'm'},
                                          {"bands", 1, NULL, 'B'},
                                          {"threads", 1, NULL, 'j'},
                                          {"isa", 1, NULL, 'i'},
                                          {"rate", 1, NULL, 'r'},
                                          {"spin", 0, NULL, 'S'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        switch (flag) {
        case 'b':
            bench->cuda = choice((const char *[]){"cpu", "cuda", NULL}, optarg);
            break;
        case 'n':
            bench->size = (int)number(1, FL_MAX_SIDE);
            break;
        case 't':
            bench->seconds = number(0, 3600);
            break;
        case 'c':
            bench->chain = optarg;
            break;
        case 'd':
            bench->defects = optarg;
            break;
        case 's':
            bench->options.slots = (int)number(1, FL_MAX_SLOTS);
            break;
        case 'm':
            bench->options.mode = choice(fl_mode_names, optarg);
            break;
        case 'B':
            bench->options.bands = (int)number(1, FL_MAX_BANDS);
            break;
        case 'j':
            bench->threads = (int)number(0, 256);
            break;
        case 'i':
            bench->isa = optarg;
            break;
        case 'r':
            bench->rate = number(0, 1e6);
            break;
        case 'S':
            bench->options.spin = true;
            break;
        default:
            usage();
        }
    }
    if (optind != argc - 1)
        usage();
    if (bench->options.mode == FL_MODE_SERIAL)
        bench->options.slots = 1;
}

static void replace_defects(struct bench *bench, struct fl_calibration *calibration)
{
    struct fl_pixel_set set;
    struct fl_reference *defects = NULL;
    MUST(fl_pixel_set_read(&set, bench->defects, &bench->error));
    MUST(set.image ? fl_reference_from_pixels(&defects, FL_DEFECTS, set.shape, FL_UINT8, set.image,
                                              false, &bench->error)
                   : fl_reference_from_rects(&defects, FL_DEFECTS, set.rects, set.rect_count,
                                             &bench->error));
    MUST(fl_calibration_put(calibration, defects, &bench->error));
    fl_reference_release(defects);
    fl_pixel_set_free(&set);
}

static void set_up(struct bench *bench)
{
    struct fl_error *error = &bench->error;
    const struct fl_shape shape = {bench->size, bench->size};
    struct random random = {1};
    struct fl_recipe recipe = {.calibration = sample_calibration(&random, shape), FL_UINT16};
    if (bench->defects)
        replace_defects(bench, &recipe.calibration);

    struct fl_settings *settings = NULL;
    MUST(bench->cuda ? fl_device_open_cuda(&bench->device, 0, bench->options.spin, error)
                     : fl_device_open_cpu(&bench->device, bench->threads, bench->isa,
                                          bench->options.spin, error));
    MUST(fl_memory_create(&bench->memory, bench->device, error));
    MUST(fl_settings_create(&settings, &recipe, bench->chain, 0, error));
    MUST(fl_plan_create(&bench->plan, settings, shape, FL_UINT16, bench->memory, error));

    bench->frame_bytes = fl_shape_pixels(shape) * sizeof(uint16_t);
    for (int i = 0; i < ROTATION; i++) {
        MUST(
            fl_buffer_map(&bench->frames[i], bench->device, bench->frame_bytes, FL_PRIVATE, error));
        sample_pixels(&random, TEXTURE_NOISE, FL_UINT16, shape, bench->frames[i].data);
    }
    for (int i = 0; i < FL_MAX(bench->options.slots, ROTATION); i++)
        MUST(fl_buffer_map(&bench->results[i], bench->device,
                           FL_MAX(fl_result_bytes(bench->plan), bench->frame_bytes), FL_PRIVATE,
                           error));
}

void check_result(struct bench *bench, const char *pixels)
{
    struct rig_frame frames[CHECKED];
    struct rig_result results[CHECKED];
    for (int i = 0; i < CHECKED; i++)
        frames[i] = (struct rig_frame){bench->plan->settings, bench->plan->program->input_shape,
                                       FL_UINT16, bench->frames[i % ROTATION].data};

    /* For the CPU itself, the plainest of its instruction sets stands in. */
    struct fl_device *cpu = NULL;
    MUST(fl_device_open_cpu(&cpu, 0, bench->cuda ? NULL : "baseline", false, &bench->error));
    MUST(rig_run(cpu, (struct fl_pipeline_options){1}, frames, results, CHECKED, &bench->error));
    if (memcmp(results[CHECKED - 1].pixels, pixels, results[CHECKED - 1].bytes) != 0)
        MUST(fl_fail(&bench->error, -1, "the result differs from that of the CPU back end"));
    rig_free_results(results, CHECKED);
    cpu->close(cpu);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"copies", "kernels", "roundtrip", "pipeline", NULL};
    static void (*const measures[])(struct bench *) = {measure_copies, measure_kernels,
                                                       measure_round_trip, measure_pipeline};
    static struct bench bench = {
        .size = 2048,
        .seconds = 1,
        .chain = "offset | gain | defect | median size=3 | recursive weight=0.25 | gaussian "
                 "sigma=1 radius=2",
        .options = {.slots = 4},
    };
    read_flags(&bench, argc, argv);
    const int which = choice(names, argv[optind]);
    set_up(&bench);
    measures[which](&bench);
    return 0;
}

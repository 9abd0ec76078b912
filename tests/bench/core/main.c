#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/flags.h"
#include "base/text.h"
#include "proto/files/reference.h"
#include "streams/jit/cubin.h"
#include "streams/jit/specializer.h"
#include "tests/bench/core/bench.h"
#include "tests/core/rig.h"

#define AT(member) offsetof(struct core_bench, member)

static const char usage[] =
    "Usage: fluorod-bench-core copies|memory|kernels|roundtrip|pipeline [OPTION]...";

static int add_reference(const struct fl_flag *flag, void *field, const char *text,
                         struct fl_error *error)
{
    (void)flag;
    const char **references = field;
    int count = 0;
    while (references[count])
        count++;
    if (count + 1 == FL_NAMED_SLOTS || !strchr(text, '='))
        return fl_flag_refuse(error, text, "NAME=FILE, and fewer of them");
    references[count] = text;
    return 0;
}

static const struct fl_flag flags[] = {
    {"backend", "WHICH", "cpu or cuda", fl_flag_set_choice, AT(cuda), "cpu",
     .choices = (const char *const[]){"cpu", "cuda", NULL}},
    {"size", "N", "frames have N x N pixels", fl_flag_set_int, AT(size), "2048", 1, FL_MAX_SIDE},
    {"seconds", "S", "to measure for", fl_flag_set_double, AT(seconds), "1", 0, 3600},
    {"chain", "TEXT", "the stages", fl_flag_set_text, AT(chain),
     "offset | gain | defect | median size=3 | recursive weight=0.25 | gaussian sigma=1 radius=2"},
    {"frames", "FILE", "raw uint16 frames, in place of noise", fl_flag_set_text, AT(frames_path)},
    {"dark", "FILE", "with --flat, in place of random references", fl_flag_set_text, AT(dark)},
    {"flat", "FILE", "with --dark", fl_flag_set_text, AT(flat)},
    {"reference", "NAME=FILE", "a plane:NAME or a JUNGFRAU's, in place of random references",
     add_reference, AT(references), .traits = FL_FLAG_REPEATS},
    {"last", "FILE", "where the checked result goes", fl_flag_set_text, AT(last_path)},
    {"wait", NULL, "print \"ready\", and time the kernels once a line comes", fl_flag_set_switch,
     AT(wait)},
    {"defects", "FILE", "in place of random ones", fl_flag_set_text, AT(defects)},
    {"slots", "N", "frames on the device at once", fl_flag_set_int, AT(options.slots), "4", 1,
     FL_MAX_SLOTS},
    {"mode", "WHAT", "what overlaps", fl_flag_set_choice, AT(options.schedule),
     .choices = fl_schedule_names},
    {"bands", "N", "of a frame", fl_flag_set_int, AT(options.bands), NULL, 1, FL_MAX_BANDS},
    {"threads", "N", "of the CPU back end", fl_flag_set_int, AT(threads), NULL, 0, 256},
    {"isa", "NAME", "of the CPU back end", fl_flag_set_text, AT(isa)},
    {"rate", "HZ", "the pace of the frames", fl_flag_set_double, AT(rate), NULL, 0, 1e6},
    {"interpret", NULL, "on the general kernels", fl_flag_set_switch, AT(interpret)},
    {"spin", NULL, "wait by spinning", fl_flag_set_switch, AT(options.spin)},
    {0},
};

static void replace_defects(struct core_bench *bench, struct fl_calibration *calibration)
{
    struct fl_pixel_set set;
    struct fl_reference *defects = NULL;
    MUST(fl_pixel_set_read(&set, &bench->defects, 1, &bench->error));
    MUST(set.image ? fl_reference_from_pixels(&defects, FL_DEFECTS, set.shape, FL_UINT8, set.image,
                                              false, &bench->error)
                   : fl_reference_from_rects(&defects, FL_DEFECTS, set.rects, set.rect_count,
                                             &bench->error));
    MUST(fl_calibration_put(calibration, defects, &bench->error));
    fl_reference_release(defects);
    fl_pixel_set_free(&set);
}

static void put_image(struct core_bench *bench, struct fl_calibration *calibration,
                      const char *name, const char *path)
{
    const int kind = fl_reference_kind_of(name, &bench->error);
    MUST(kind);
    const enum fl_image_role role =
        fl_reference_layers(kind) > 1 ? FL_ROLE_JUNGFRAU : FL_ROLE_PLAIN;
    struct fl_image image;
    struct fl_reference *reference = NULL;
    MUST(fl_image_read(&image, &path, 1, role, (struct fl_invalid){0}, false, &bench->error));
    MUST(fl_reference_from_pixels(&reference, kind, image.shape, FL_FLOAT32, image.pixels, false,
                                  &bench->error));
    snprintf(reference->name, sizeof reference->name, "%s", name);
    MUST(fl_calibration_put(calibration, reference, &bench->error));
    fl_reference_release(reference);
    fl_image_free(&image);
}

static void read_frames(struct core_bench *bench)
{
    FILE *file = fopen(bench->frames_path, "rb");
    for (int i = 0; i < ROTATION; i++)
        if (!file || fread(bench->frames[i].data, bench->frame_bytes, 1, file) != 1)
            MUST(fl_fail(&bench->error, -1, "%s lacks frame %d", bench->frames_path, i));
    fclose(file);
}

static void write_result(struct core_bench *bench, const char *pixels, size_t bytes)
{
    FILE *file = fopen(bench->last_path, "wb");
    if (!file || fwrite(pixels, bytes, 1, file) != 1 || fclose(file) != 0)
        MUST(fl_fail(&bench->error, -1, "cannot write %s", bench->last_path));
}

static void set_up(struct core_bench *bench)
{
    struct fl_error *error = &bench->error;
    const struct fl_shape shape = {bench->size, bench->size};
    struct random random = {1};
    struct fl_recipe recipe = {.output_type = FL_UINT16};
    if (bench->dark && bench->flat) {
        put_image(bench, &recipe.calibration, "dark", bench->dark);
        put_image(bench, &recipe.calibration, "flat", bench->flat);
    } else if (!bench->references[0]) {
        recipe.calibration = sample_calibration(&random, shape);
    }
    for (const char *const *word = bench->references; *word; word++) {
        char name[40];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*word, "="), *word);
        put_image(bench, &recipe.calibration, name, strchr(*word, '=') + 1);
    }
    if (bench->defects)
        replace_defects(bench, &recipe.calibration);

    struct fl_settings *settings = NULL;
    MUST(bench->cuda ? fl_device_open_cuda(&bench->device, 0, bench->options.spin, error)
                     : fl_device_open_cpu(&bench->device, bench->threads, bench->isa,
                                          bench->options.spin, error));
    char cache[PATH_MAX];
    const struct fl_specializer_options compiling = {
        COMPILER_THREADS, fl_cubin_cache_path(cache, sizeof cache) ? cache : NULL};
    if (!bench->interpret)
        MUST(fl_specializer_start(bench->device, compiling, error));
    MUST(fl_memory_create(&bench->memory, bench->device, error));
    MUST(fl_settings_create(&settings, &recipe, bench->chain, 0, error));
    MUST(fl_plan_create(&bench->plan, settings, shape, FL_UINT16, bench->memory, error));
    if (fl_plan_await_kernels(bench->plan, error) < 0)
        fprintf(stderr, "%s\n", error->text);

    bench->frame_bytes = fl_shape_pixels(shape) * sizeof(uint16_t);
    for (int i = 0; i < ROTATION; i++) {
        MUST(
            fl_buffer_map(&bench->frames[i], bench->device, bench->frame_bytes, FL_PRIVATE, error));
        if (!bench->frames_path)
            sample_pixels(&random, TEXTURE_NOISE, FL_UINT16, shape, bench->frames[i].data);
    }
    if (bench->frames_path)
        read_frames(bench);
    for (int i = 0; i < FL_MAX(bench->options.slots, ROTATION); i++)
        MUST(fl_buffer_map(&bench->results[i], bench->device,
                           FL_MAX(fl_result_bytes(bench->plan), bench->frame_bytes), FL_PRIVATE,
                           error));
}

void check_result(struct core_bench *bench, const char *pixels)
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
    if (bench->last_path)
        write_result(bench, pixels, results[CHECKED - 1].bytes);
    rig_free_results(results, CHECKED);
    cpu->close(cpu);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"copies",    "memory",   "kernels",
                                        "roundtrip", "pipeline", NULL};
    static void (*const measures[])(struct core_bench *) = {
        measure_copies, measure_memory, measure_kernels, measure_round_trip, measure_pipeline};
    static struct core_bench bench;
    const int count = fl_flags_read_with_arguments(usage, flags, &bench, argc, argv);
    const int which = count == 1 ? fl_choice_find(names, argv[0]) : -1;
    if (which < 0)
        fl_flags_fail("expected what to measure; see --help");
    if (bench.options.schedule == FL_SCHEDULE_SERIAL)
        bench.options.slots = 1;
    set_up(&bench);
    measures[which](&bench);
    return 0;
}

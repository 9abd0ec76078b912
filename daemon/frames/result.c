#include "daemon/frames/result.h"

#include <inttypes.h>
#include <math.h>

struct stats_writer {
    struct fl_reporter reporter;
    struct fl_text *text;
    const char *comma;
};

static struct fl_text *start_member(struct fl_reporter *reporter, const char *name)
{
    struct stats_writer *writer = (struct stats_writer *)reporter;
    fl_text_add(writer->text, "%s\"%s\":", writer->comma, name);
    writer->comma = ",";
    return writer->text;
}

/* With all 17 digits, so that a reader gets the very value of the pixel. */
static void write_number(struct fl_reporter *reporter, const char *name, double value)
{
    struct fl_text *text = start_member(reporter, name);
    if (isnan(value))
        fl_text_add(text, "null");
    else
        fl_text_add(text, "%.17g", value);
}

static void write_word(struct fl_reporter *reporter, const char *name, const char *word)
{
    fl_text_add(start_member(reporter, name), "\"%s\"", word);
}

static void write_flag(struct fl_reporter *reporter, const char *name, bool value)
{
    fl_text_add(start_member(reporter, name), value ? "true" : "false");
}

static void write_list(struct fl_reporter *reporter, const char *name, const float *values,
                       int count)
{
    struct fl_text *text = start_member(reporter, name);
    for (int i = 0; values && i < count; i++)
        fl_text_add(text, "%c%.17g", i ? ',' : '[', (double)values[i]);
    fl_text_add(text, values ? "]" : "null");
}

static void write_timing(struct fl_text *text, const struct fl_frame_record *record)
{
    for (int kind = 0; kind < FL_TIME_KINDS; kind++) {
        const int64_t tenths = (record->time_ns[kind] + 50) / 100;
        const char before = kind ? ',' : '{';
        if (record->time_ns[kind] < 0)
            fl_text_add(text, "%c\"%s\":null", before, fl_time_names[kind]);
        else
            fl_text_add(text, "%c\"%s\":%" PRId64 ".%d", before, fl_time_names[kind], tenths / 10,
                        (int)(tenths % 10));
    }
    fl_text_add(text, "}");
}

static void write_additions(struct fl_text *text, const struct fl_task *task,
                            const struct fl_frame_record *record)
{
    fl_text_add(text,
                ",\"generation\":%" PRId64 ",\"calibrated\":%s,\"clipped\":%" PRIu32
                ",\"non_finite\":%" PRIu32 ",\"stats\":{",
                task->plan->settings->generation,
                task->plan->program->calibrated ? "true" : "false", task->clipped,
                task->non_finite);
    struct stats_writer writer = {{write_number, write_word, write_list, write_flag}, text, ""};
    fl_program_report(task->plan->program, (const struct fl_tally *)task->result->data,
                      &writer.reporter);
    fl_text_add(text, "},\"timing\":");
    write_timing(text, record);
}

struct fl_result fl_result_make(char *array, const struct fl_item *item, int64_t seq,
                                const struct fl_frame_record *record)
{
    const struct fl_task *task = &item->task;
    struct fl_header header = item->header;
    *(record ? &header.seq : &header.results) = (struct fl_optional_integer){seq, true};
    if (record) {
        header.dtype = task->plan->settings->recipe.output_type;
        header.shape = task->plan->program->output_shape;
    }

    struct fl_text text = fl_text_over(array, FL_MAX_RESULT_HEADER_BYTES);
    /* Its names are UTF-8, having been parsed as such. Only memory can fail it, and then a name is
     * left out of what is still a sound header. */
    (void)fl_header_open(&text, &header);
    if (record)
        write_additions(&text, task, record);
    fl_text_add(&text, "}");
    return (struct fl_result){array, text.length, task->result, record ? record->output_bytes : 0};
}

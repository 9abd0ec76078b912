#include "daemon/pipeline/result.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/pipeline/sums.h"

struct stats_writer {
    struct fl_reporter reporter;
    struct fl_text *text;
    const char *comma;
    bool held;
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
    ((struct stats_writer *)reporter)->held |= value && strcmp(name, "held") == 0;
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

/* Returns whether a stage says that it shows an earlier picture. */
static bool write_additions(struct fl_text *text, const struct fl_message *frame, int picture,
                            const struct fl_frame_record *record)
{
    const struct fl_task *task = &frame->task;
    const struct fl_program *program = task->plan->program;
    /* It needs no quoting, being the name of a link. */
    const char *tap = picture ? program->recipe->outlets[picture - 1].name : "";
    if (*tap)
        fl_text_add(text, ",\"tap\":\"%s\"", tap);
    if (frame->contents)
        fl_sum_contents_write(frame->contents, frame->header.frame.present, text);
    /* Nor does a set's. */
    if (*frame->label.name)
        fl_text_add(text, ",\"set\":\"%s\"%s", frame->label.name,
                    frame->label.modified ? ",\"set_modified\":true" : "");
    fl_text_add(text,
                ",\"generation\":%" PRId64 ",\"calibrated\":%s,\"clipped\":%" PRIu32
                ",\"non_finite\":%" PRIu32 ",\"stats\":{",
                frame->generation, program->calibrated ? "true" : "false",
                task->clipped_in[picture], task->non_finite);
    struct stats_writer writer = {
        {write_number, write_word, write_list, write_flag, frame->advice}, text, ""};
    fl_program_report(program, (const struct fl_tally *)task->result->data, &writer.reporter);
    fl_text_add(text, "},\"timing\":");
    write_timing(text, record);
    return writer.held;
}

static struct fl_text open_header(char *array, const struct fl_header *header)
{
    struct fl_text text = fl_text_over(array, FL_MAX_RESULT_HEADER_BYTES);
    /* Its names are UTF-8, having been parsed as such. Only memory can fail it, and then a name is
     * left out of what is still a sound header. */
    (void)fl_header_open(&text, header);
    return text;
}

struct fl_result fl_result_of_frame(char *array, const struct fl_message *frame, int picture,
                                    int64_t seq, const struct fl_frame_record *record)
{
    const struct fl_picture *layout = &frame->task.plan->program->pictures[picture];
    struct fl_header header = frame->header;
    header.seq = (struct fl_optional_integer){seq, true};
    header.dtype = layout->dtype;
    header.shape = layout->shape;
    header.levels = (struct fl_levels){.ones_are_invalid = layout->has_marker};
    header.mode.present = header.origin.present = false;

    struct fl_text text = open_header(array, &header);
    const bool held = write_additions(&text, frame, picture, record);
    fl_text_add(&text, "}");
    return (struct fl_result){
        array,  text.length, frame->task.result, layout->bytes, FL_RESULT_OFFSET + layout->offset,
        header, held,        .frame = frame,     picture};
}

struct fl_result fl_result_fetch(const struct fl_result *result, enum fl_codec codec)
{
    struct fl_result fetched = *result;
    if (!result->buffer)
        return fetched;
    const struct fl_fetched pixels = fl_download_fetch(result->frame, result->picture, codec);
    fetched.offset = (size_t)(pixels.data - result->buffer->data);
    fetched.pixel_bytes = pixels.bytes;
    fetched.codec = pixels.codec;
    return fetched;
}

static void write_loss(struct fl_text *text, const char *name, int64_t frames)
{
    if (frames > 0)
        fl_text_add(text, ",\"%s\":%" PRId64, name, frames);
}

struct fl_result fl_result_of_end(char *array, const struct fl_message *end, int64_t next_seq)
{
    struct fl_header header = end->header;
    header.results = (struct fl_optional_integer){next_seq, true};
    header.levels = (struct fl_levels){0};
    header.mode.present = header.origin.present = false;
    struct fl_text text = open_header(array, &header);
    write_loss(&text, "missing", end->tally.missing);
    write_loss(&text, "dropped", end->tally.dropped);
    write_loss(&text, "rejected", end->tally.rejected);
    fl_text_add(&text, "}");
    return (struct fl_result){array, text.length, .fields = header};
}

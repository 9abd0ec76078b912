#include "daemon/record/entry.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/accounting/coverage.h"
#include "daemon/pipeline/result.h"
#include "daemon/pipeline/sums.h"

/* Words and lists are left to the header. */
struct collector {
    struct fl_reporter reporter;
    int count;
    struct fl_figure figures[FL_MAX_FIGURES];
};

static void gather_number(struct fl_reporter *reporter, const char *name, double value)
{
    struct collector *collector = (struct collector *)reporter;
    if (collector->count == FL_MAX_FIGURES)
        return;
    struct fl_figure *figure = &collector->figures[collector->count++];
    snprintf(figure->name, sizeof figure->name, "%s", name);
    figure->value = value;
}

static void gather_flag(struct fl_reporter *reporter, const char *name, bool value)
{
    gather_number(reporter, name, value);
}

static void pass_word(struct fl_reporter *reporter, const char *name, const char *word)
{
    (void)reporter, (void)name, (void)word;
}

static void pass_list(struct fl_reporter *reporter, const char *name, const float *values,
                      int count)
{
    (void)reporter, (void)name, (void)values, (void)count;
}

/* A recorded frame that still points into the message, and into this. */
struct borrowed_frame {
    struct fl_recorded_frame recorded;
    struct collector collector;
    char headers[FL_TRACKS][FL_MAX_RESULT_HEADER_BYTES];
    char detector[FL_MAX_DETECTOR_BYTES + 1];
};

static void fetch_pixels(struct fl_recorded_frame *recorded, const struct fl_message *frame,
                         enum fl_track track, unsigned compressed, int picture)
{
    const struct fl_fetched pixels =
        fl_download_fetch(frame, track == FL_TRACK_RAW ? FL_IMAGE_RAW : picture,
                          compressed >> track & 1 ? FL_CODEC_BSLZ4 : FL_CODEC_NONE);
    recorded->images[track].pixels = pixels.data;
    recorded->images[track].bslz4_bytes = pixels.codec == FL_CODEC_NONE ? 0 : pixels.bytes;
}

unsigned fl_delivery_absent_tracks(const struct fl_delivery *delivery)
{
    const struct fl_message *message = delivery->message;
    return message->part_of_sum ? 1U << (message->contents ? FL_TRACK_RAW : FL_TRACK_RESULTS) : 0;
}

/* With references, the results are no longer the detector's counts. */
static double highest_count(const struct fl_program *program)
{
    const struct fl_recipe *recipe = program->recipe;
    const bool are_counts = !fl_chain_has(&recipe->chain, 0, FL_STAGE_CALIBRATED) ||
                            fl_calibration_is_empty(&recipe->calibration);
    if (!are_counts || fl_dtype_min(program->input_type) < 0)
        return 0;
    return ceil(recipe->saturation > 0 ? recipe->saturation : fl_dtype_max(program->input_type)) -
           1;
}

static struct fl_experiment draft_experiment(struct borrowed_frame *draft,
                                             const struct fl_message *frame)
{
    const struct fl_header *header = &frame->header;
    const struct fl_program *program = frame->task.plan->program;
    const int64_t announced = header->tracking.announced.value;
    snprintf(draft->detector, sizeof draft->detector, "%.*s", (int)header->detector_length,
             header->detector ? header->detector : "");
    return (struct fl_experiment){
        .detector = header->detector ? draft->detector : NULL,
        .series = header->series.value,
        .source = header->source.value,
        .mask = frame->mask,
        .highest_count = highest_count(program),
        .frames_to_come = announced - FL_CLAMP(header->frame.value, 0, FL_MAX(announced, 0)),
        .sum_frames = program->sum.frames,
        .is_incomplete =
            header->tracking.lack == FL_LACKS_PACKETS || header->tracking.lack == FL_LACKS_COUNTED,
    };
}

static enum fl_remembered remembered_by(const struct fl_task *task)
{
    if (task->forgets)
        return FL_REMEMBERED_NOTHING;
    return task->restart || !*fl_remembering_stage(task->plan->program) ? FL_REMEMBERED_IMAGES
                                                                        : FL_REMEMBERED_SERIES;
}

static void draft_frame(struct borrowed_frame *draft, const struct fl_delivery *delivery,
                        unsigned tracks, int picture)
{
    const struct fl_message *frame = delivery->message;
    const struct fl_header *header = &frame->header;
    const struct fl_task *task = &frame->task;
    const struct fl_picture *layout = &task->plan->program->pictures[picture];
    const struct fl_result result = fl_result_of_frame(draft->headers[FL_TRACK_RESULTS], frame,
                                                       picture, delivery->seq, delivery->record);
    draft->collector.reporter =
        (struct fl_reporter){gather_number, pass_word, pass_list, gather_flag, frame->advice};
    fl_program_report(task->plan->program, (const struct fl_tally *)task->result->data,
                      &draft->collector.reporter);

    draft->recorded = (struct fl_recorded_frame){
        .images[FL_TRACK_RESULTS] = {layout->shape, layout->dtype, NULL, result.header,
                                     result.fields.levels.ones_are_invalid,
                                     .view = layout->in_frame, layout->masked},
        .images[FL_TRACK_RAW] = {header->shape, header->dtype, NULL, NULL,
                                 header->levels.ones_are_invalid, .view = FL_AFFINE_IDENTITY},
        .numbers =
            {
                [FL_RECORDED_FRAME] = header->frame.present ? header->frame.value : -1,
                [FL_RECORDED_TIME_NS] = header->time_ns.present ? header->time_ns.value : -1,
                [FL_RECORDED_RECEIVED_NS] = fl_date_ns() - (fl_now_ns() - frame->received_ns),
                [FL_RECORDED_SEQ] = delivery->seq,
                [FL_RECORDED_GENERATION] = frame->generation,
                [FL_RECORDED_LOST] = task->lost,
                [FL_RECORDED_CLIPPED] = task->clipped_in[picture],
                [FL_RECORDED_NON_FINITE] = task->non_finite,
                [FL_RECORDED_REMEMBERED] = remembered_by(task),
                [FL_RECORDED_SUMMED] = frame->contents ? frame->contents->frames : 1,
                [FL_RECORDED_LAST_FRAME] = !header->frame.present ? -1
                                           : frame->contents      ? frame->contents->last
                                                                  : header->frame.value,
            },
        .figure_count = draft->collector.count,
        .absent_tracks = fl_delivery_absent_tracks(delivery),
        .experiment = draft_experiment(draft, frame),
    };
    if (tracks >> FL_TRACK_RAW & 1) {
        struct fl_text text = fl_text_over(draft->headers[FL_TRACK_RAW], sizeof *draft->headers);
        (void)fl_header_open(&text, header); /* cannot refuse names that it has parsed */
        fl_text_add(&text, "}");
        draft->recorded.images[FL_TRACK_RAW].header = text.data;
    }
}

/* Copies after what is used of `room`. Without one, it only adds up the bytes. */
static const void *copy_into(char *room, size_t *used, const void *from, size_t bytes)
{
    const size_t at = FL_ROUND_UP(*used, sizeof(max_align_t));
    *used = at + bytes;
    return room ? memcpy(room + at, from, bytes) : from;
}

static const char *copy_text(char *room, size_t *used, const char *text)
{
    return text ? copy_into(room, used, text, strlen(text) + 1) : NULL;
}

static size_t copy_images(char *room, size_t used, struct fl_recorded_frame *recorded)
{
    struct fl_experiment *experiment = &recorded->experiment;
    experiment->detector = copy_text(room, &used, experiment->detector);
    experiment->series = copy_text(room, &used, experiment->series);
    experiment->source = copy_text(room, &used, experiment->source);
    for (struct fl_recorded_image *image = recorded->images; image < recorded->images + FL_TRACKS;
         image++) {
        image->header = copy_text(room, &used, image->header);
        if (image->pixels)
            image->pixels =
                copy_into(room, &used, image->pixels,
                          image->bslz4_bytes ? image->bslz4_bytes : fl_recorded_image_bytes(image));
    }
    return used;
}

struct fl_entry *fl_entry_create(const struct fl_delivery *delivery, unsigned tracks,
                                 unsigned compressed, int picture)
{
    struct borrowed_frame draft;
    draft.collector.count = 0;
    if (delivery->record)
        draft_frame(&draft, delivery, tracks, picture);
    else
        draft.recorded = (struct fl_recorded_frame){
            .images[FL_TRACK_RESULTS].header =
                fl_result_of_end(draft.headers[0], delivery->message, delivery->seq).header};

    for (enum fl_track track = 0; delivery->record && track < FL_TRACKS; track++)
        if (tracks >> track & 1)
            fetch_pixels(&draft.recorded, delivery->message, track, compressed, picture);

    const size_t figure_bytes = draft.collector.count * sizeof(struct fl_figure);
    const size_t bytes = copy_images(NULL, sizeof(struct fl_entry) + figure_bytes, &draft.recorded);
    struct fl_entry *entry = malloc(bytes);
    if (!entry)
        return NULL;
    *entry = (struct fl_entry){1,
                               bytes,
                               delivery->message->lost_before,
                               delivery->message->position.missed_as,
                               NULL,
                               delivery->message->label,
                               "",
                               draft.recorded};
    if (delivery->record) {
        entry->settings =
            fl_settings_hold(fl_settings_given(delivery->message->task.plan->settings));
        snprintf(entry->mode, sizeof entry->mode, "%.*s", FL_MAX_SET_NAME,
                 delivery->message->header.mode.value);
    }
    fl_blob_hold(entry->recorded.experiment.mask);
    fl_blob_hold(entry->recorded.images[FL_TRACK_RESULTS].masked);
    entry->recorded.figures = memcpy(entry->figures, draft.collector.figures, figure_bytes);
    copy_images((char *)entry, sizeof *entry + figure_bytes, &entry->recorded);
    return entry;
}

void fl_entry_release(struct fl_entry *entry)
{
    if (!entry || atomic_fetch_sub(&entry->refs, 1) > 1)
        return;
    fl_blob_release(entry->recorded.experiment.mask);
    fl_blob_release(entry->recorded.images[FL_TRACK_RESULTS].masked);
    fl_settings_release(entry->settings);
    free(entry);
}

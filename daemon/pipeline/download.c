#include "daemon/pipeline/download.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/codec/job.h"
#include "streams/pool.h"

enum {
    /* The host compresses a smaller image sooner than the device takes for a single block. */
    LEAST_ENCODED_BYTES = 256 << 10,
    ENCODED_ALIGNMENT = 256,
    RAW = 1 << FL_IMAGE_RAW,
};

/* Of one frame. It goes with the frame's result buffer, and is that holder's. */
struct fl_download {
    struct fl_downloader *downloader;
    struct fl_demand ready; /* what is on the host, or on its way */
    struct fl_event *done;  /* after what is queued here, which the pipeline does not wait for */
    bool pending;
};

struct fl_downloader {
    struct fl_device *device;
    struct fl_ledger *ledger;
    bool keeps;              /* what nobody wants, on the device */
    size_t least_encoded;    /* bytes of an image */
    struct fl_demand most;   /* that the device compresses */
    unsigned turn;           /* the pump's: of the streams */
    struct fl_event *copied; /* egress's */

    _Atomic int64_t plain_bytes, compressed_bytes, encoded, late;
    struct fl_download each[FL_MAX_POOL_BUFFERS];
};

int fl_downloader_create(struct fl_downloader **out, struct fl_device *device,
                         enum fl_coding coding, struct fl_demand most, struct fl_ledger *ledger,
                         struct fl_error *error)
{
    struct fl_downloader *downloader = *out = calloc(1, sizeof *downloader);
    if (!downloader)
        return fl_fail(error, -ENOMEM, "no memory for the downloads");
    downloader->device = device;
    downloader->ledger = ledger;
    downloader->keeps = !device->shares_memory || coding == FL_CODING_DEVICE;
    downloader->least_encoded = coding == FL_CODING_DEVICE ? 0 : LEAST_ENCODED_BYTES;
    if (downloader->keeps && coding != FL_CODING_HOST)
        downloader->most = most;
    return device->create_event(device, 0, &downloader->copied, error);
}

void fl_downloader_destroy(struct fl_downloader *downloader)
{
    if (!downloader)
        return;
    struct fl_device *device = downloader->device;
    for (int i = 0; i < FL_MAX_POOL_BUFFERS; i++)
        if (downloader->each[i].done)
            device->destroy_event(device, downloader->each[i].done);
    if (downloader->copied)
        device->destroy_event(device, downloader->copied);
    free(downloader);
}

struct fl_download_counts fl_downloader_counts(const struct fl_downloader *downloader)
{
    return (struct fl_download_counts){downloader->plain_bytes, downloader->compressed_bytes,
                                       downloader->encoded, downloader->late};
}

static enum fl_dtype image_dtype(const struct fl_program *program, int image)
{
    return image == FL_IMAGE_RAW ? program->input_type : program->pictures[image].dtype;
}

static size_t image_bytes(const struct fl_program *program, int image)
{
    if (image == FL_IMAGE_RAW)
        return fl_shape_pixels(program->input_shape) * fl_dtype_size(program->input_type);
    return image < program->picture_count ? program->pictures[image].bytes : 0;
}

static bool may_encode(const struct fl_downloader *downloader, const struct fl_program *program,
                       int image, enum fl_codec codec)
{
    if (!(downloader->most.images[codec] >> image & 1))
        return false;
    const size_t bytes = image_bytes(program, image);
    return bytes > downloader->least_encoded && bytes <= FL_CODEC_MAX_BYTES;
}

/* In a result buffer, the streams follow the pictures. The same place in its block is their
 * scratch. With FL_WRITTEN_CODECS, returns the end of the last. */
static size_t stream_offset(const struct fl_downloader *downloader, const struct fl_plan *plan,
                            int image, int codec)
{
    size_t offset = FL_ROUND_UP(fl_result_bytes(plan), ENCODED_ALIGNMENT);
    for (int c = FL_CODEC_BSLZ4; c < FL_WRITTEN_CODECS; c++) {
        for (int i = 0; i < FL_IMAGES; i++) {
            if (c == codec && i == image)
                return offset;
            if (may_encode(downloader, plan->program, i, c))
                offset += fl_encode_room(image_bytes(plan->program, i));
        }
    }
    return offset;
}

size_t fl_downloader_room(const struct fl_downloader *downloader, const struct fl_plan *plan)
{
    return stream_offset(downloader, plan, 0, FL_WRITTEN_CODECS);
}

void fl_downloader_add_footprint(const struct fl_downloader *downloader,
                                 struct fl_footprint *footprint)
{
    size_t streams = 0;
    for (int codec = FL_CODEC_BSLZ4; codec < FL_WRITTEN_CODECS; codec++) {
        const unsigned images = downloader->most.images[codec];
        /* Each picture is rounded up to whole blocks. */
        if (images & ~RAW)
            streams +=
                fl_encode_room(footprint->result_bytes) + FL_MAX_PICTURES * fl_encode_room(1);
        if (images & RAW)
            streams += fl_encode_room(footprint->frame_bytes);
    }
    footprint->pinned += footprint->result_buffers * streams;
    if (downloader->keeps)
        footprint->device += footprint->result_buffers * (footprint->result_bytes + streams);
}

static int encode(const struct fl_download *download, const struct fl_task *task, int image,
                  enum fl_codec codec, enum fl_stream stream, struct fl_error *error)
{
    struct fl_device *device = download->downloader->device;
    const struct fl_program *program = task->plan->program;
    const size_t offset = stream_offset(download->downloader, task->plan, image, codec);
    /* Not the slot's copy of the frame, which the next one may replace meanwhile. */
    const char *plain = image == FL_IMAGE_RAW ? task->input_view
                                              : task->result->block + FL_RESULT_OFFSET +
                                                    program->pictures[image].offset;
    const struct fl_encode_job job = {
        .plain = (const uint8_t *)plain,
        .plain_bytes = (uint32_t)image_bytes(program, image),
        .element_bytes =
            fl_codec_shuffles(codec) ? (uint32_t)fl_dtype_size(image_dtype(program, image)) : 0,
        .scratch = (uint8_t *)task->result->block + offset,
        .out = (struct fl_encoded *)(task->result->view + offset),
    };
    return device->encode(device, stream, &job, error);
}

static bool brings_raw_down(const struct fl_message *frame)
{
    return frame->task.input_on_device && frame->download->ready.images[FL_CODEC_NONE] & RAW;
}

/* On streams of their own, so that plain results do not wait for it, and one frame's slowest block
 * does not hold up the next frame. */
static int queue_rest(void *context, struct fl_event *computed, struct fl_error *error)
{
    const struct fl_message *frame = context;
    struct fl_download *download = frame->download;
    struct fl_downloader *downloader = download->downloader;
    struct fl_device *device = downloader->device;
    const enum fl_stream stream = FL_STREAM_ENCODE + downloader->turn++ % FL_ENCODE_STREAMS;

    FL_TRY(device->wait(device, stream, computed, error));
    for (int codec = FL_CODEC_BSLZ4; codec < FL_WRITTEN_CODECS; codec++)
        for (int image = 0; image < FL_IMAGES; image++)
            if (download->ready.images[codec] >> image & 1)
                FL_TRY(encode(download, &frame->task, image, codec, stream, error));
    if (brings_raw_down(frame))
        FL_TRY(device->copy(device, stream, frame->buffer->data, frame->buffer->block,
                            fl_header_pixel_bytes(&frame->header), error));
    return device->record(device, stream, download->done, error);
}

/* What the device does not compress has to come down plain. */
static struct fl_demand feasible(const struct fl_downloader *downloader, const struct fl_task *task,
                                 struct fl_demand demand)
{
    /* A ring's producer chooses where its frame starts. */
    const unsigned unaligned = (uintptr_t)task->input_view % FL_CODEC_ALIGNMENT ? RAW : 0;
    for (int codec = FL_CODEC_BSLZ4; codec < FL_WRITTEN_CODECS; codec++) {
        for (int image = 0; demand.images[codec] >> image; image++) {
            const unsigned bit = demand.images[codec] & 1U << image;
            if (bit & unaligned || !may_encode(downloader, task->plan->program, image, codec)) {
                demand.images[codec] &= ~bit;
                demand.images[FL_CODEC_NONE] |= bit;
            }
        }
    }
    return demand;
}

static int take_memory(struct fl_download *download, struct fl_buffer *result, bool on_device,
                       struct fl_error *error)
{
    struct fl_device *device = download->downloader->device;
    if (download->pending && !download->done)
        FL_TRY(device->create_event(device, 0, &download->done, error));
    return on_device ? fl_buffer_add_block(result, error) : 0;
}

int fl_download_arrange(struct fl_downloader *downloader, struct fl_message *frame,
                        struct fl_demand demand, struct fl_error *error)
{
    struct fl_task *task = &frame->task;
    const unsigned pictures = (1U << task->plan->program->picture_count) - 1;
    const unsigned raw_on_host = task->input_on_device ? 0 : RAW;
    struct fl_download *download = frame->download = &downloader->each[task->result->index];
    download->downloader = downloader;
    download->ready = feasible(downloader, task, demand);
    unsigned *plain = &download->ready.images[FL_CODEC_NONE];
    *plain |= raw_on_host | (downloader->keeps ? 0 : pictures);

    const bool encodes =
        download->ready.images[FL_CODEC_BSLZ4] || download->ready.images[FL_CODEC_LZ4];
    const bool on_device = encodes || pictures & ~*plain || (demand.on_device && downloader->keeps);
    download->pending = encodes || brings_raw_down(frame);
    const int rc = take_memory(download, task->result, on_device, error);
    if (rc < 0) {
        /* A lack of memory for saving bytes is no reason to lose a frame. */
        download->ready = (struct fl_demand){{pictures | raw_on_host}};
        download->pending = false;
        return rc == -EIO ? rc : 0;
    }
    task->output_on_device = on_device;
    task->unwanted = pictures & ~*plain;
    task->then = download->pending ? queue_rest : NULL;
    task->context = frame;
    return 0;
}

static void await_pending(struct fl_download *download)
{
    struct fl_device *device = download->downloader->device;
    struct fl_error fault;
    if (download->pending && device->synchronize(device, download->done, true, &fault) < 0)
        fl_ledger_abandon(download->downloader->ledger, &fault);
    download->pending = false;
}

/* Not on the download stream, where it would wait for the kernels of all later frames. */
static void copy_late(struct fl_downloader *downloader, struct fl_buffer *buffer, size_t offset,
                      size_t bytes)
{
    struct fl_error fault;
    if (fl_copy_aside(downloader->device, buffer->data + offset, buffer->block + offset, bytes,
                      downloader->copied, &fault) < 0)
        fl_ledger_abandon(downloader->ledger, &fault);
    downloader->late++;
}

enum fl_codec fl_download_codec(const struct fl_message *frame, int image, enum fl_codec codec)
{
    return frame->download->ready.images[codec] >> image & 1 ? codec : FL_CODEC_NONE;
}

static struct fl_encoded *stream_of(const struct fl_message *frame, int image, enum fl_codec codec)
{
    const struct fl_task *task = &frame->task;
    await_pending(frame->download);
    return (struct fl_encoded *)(task->result->data + stream_offset(frame->download->downloader,
                                                                    task->plan, image, codec));
}

struct fl_fetched fl_download_fetch(const struct fl_message *frame, int image, enum fl_codec codec)
{
    if (fl_download_codec(frame, image, codec) != FL_CODEC_NONE) {
        struct fl_encoded *stream = stream_of(frame, image, codec);
        return (struct fl_fetched){(char *)stream->data, stream->bytes, codec};
    }

    struct fl_download *download = frame->download;
    const struct fl_program *program = frame->task.plan->program;
    const bool is_raw = image == FL_IMAGE_RAW;
    struct fl_buffer *buffer = is_raw ? frame->buffer : frame->task.result;
    const size_t offset = is_raw ? 0 : FL_RESULT_OFFSET + program->pictures[image].offset;
    const size_t bytes = image_bytes(program, image);
    if (!(download->ready.images[FL_CODEC_NONE] >> image & 1))
        copy_late(download->downloader, buffer, offset, bytes);
    else if (is_raw)
        await_pending(download);
    download->ready.images[FL_CODEC_NONE] |= 1U << image;
    return (struct fl_fetched){is_raw ? (char *)frame->task.input : buffer->data + offset, bytes};
}

const char *fl_download_source(const struct fl_message *frame, int picture)
{
    const struct fl_task *task = &frame->task;
    return (task->output_on_device ? task->result->block : task->result->data) + FL_RESULT_OFFSET +
           task->plan->program->pictures[picture].offset;
}

void fl_download_finish(const struct fl_message *frame)
{
    struct fl_download *download = frame->download;
    struct fl_downloader *downloader = download->downloader;
    await_pending(download);
    for (int image = 0; image < FL_IMAGES; image++) {
        if (image == FL_IMAGE_RAW ? brings_raw_down(frame)
                                  : download->ready.images[FL_CODEC_NONE] >> image & 1)
            downloader->plain_bytes += (int64_t)image_bytes(frame->task.plan->program, image);
        for (int codec = FL_CODEC_BSLZ4; codec < FL_WRITTEN_CODECS; codec++) {
            if (download->ready.images[codec] >> image & 1) {
                downloader->compressed_bytes += (int64_t)stream_of(frame, image, codec)->bytes;
                downloader->encoded++;
            }
        }
    }
}

/** reference: flags What is downloaded
 *
 * A result's pixels come down from the GPU only if something wants them: a lossless output, even
 * before its reader has come, a `pub` output with a subscriber, a reader of the ring without
 * `gpu`, or a recording. An output with `every` or `rate` wants only the results that it sends, and
 * one with `compression` wants only the compressed bytes. The figures in a result's header always
 * come down.
 *
 * A viewer that subscribes while frames are under way still gets them, since their results stay on
 * the GPU until their turn has come. `downloads` in `status` counts what came down.
 */

#include "daemon/input/device_decoder.h"

#include <errno.h>

#include "kernels/codec/job.h"

void fl_device_decoder_forget_mask(struct fl_device_decoder *decoder)
{
    if (decoder->mask)
        decoder->memory->give_back(decoder->memory, decoder->mask);
    decoder->mask = NULL;
}

void fl_device_decoder_destroy(struct fl_device_decoder *decoder)
{
    fl_device_decoder_forget_mask(decoder);
    if (decoder->scratch)
        decoder->memory->give_back(decoder->memory, decoder->scratch);
    if (decoder->done)
        decoder->device->destroy_event(decoder->device, decoder->done);
}

static size_t packed_bytes(const struct fl_blocks *blocks)
{
    return (size_t)(blocks->end - blocks->at);
}

static size_t most_plain_bytes(const struct fl_blocks *blocks)
{
    return FL_MIN(blocks->block_bytes, blocks->last);
}

/* The buffer holds the compressed bytes, then the list of blocks, then the verdict. */
static size_t list_offset(const struct fl_blocks *blocks)
{
    return FL_ROUND_UP(packed_bytes(blocks), FL_CODEC_ALIGNMENT);
}

static size_t verdict_offset(const struct fl_blocks *blocks)
{
    return list_offset(blocks) + blocks->count * sizeof(struct fl_coded_block);
}

size_t fl_device_decoder_room(const struct fl_blocks *blocks)
{
    return FL_MAX(verdict_offset(blocks) + sizeof(uint32_t), blocks->last);
}

bool fl_device_can_decode(const struct fl_blocks *blocks)
{
    return blocks->codec != FL_CODEC_NONE && fl_device_decoder_room(blocks) <= FL_CODEC_MAX_BYTES &&
           blocks->most_bytes <= FL_LZ4_BOUND(most_plain_bytes(blocks));
}

/* The constants are fitted to fluorod-bench-codec on an H100. The host's time goes with the plain
 * bytes. The device's goes with the compressed ones, which one thread copies, and with the slowest
 * block, since a warp takes LZ4's sequences one by one, and far more slowly than a core. */
bool fl_device_decodes_faster(const struct fl_blocks *blocks)
{
    if (fl_device_decoder_room(blocks) > blocks->last)
        return false;
    /* A block has few sequences if it is short, and also if it has hardly shrunk. */
    const double plain = (double)most_plain_bytes(blocks), longest = (double)blocks->most_bytes;
    const double sequence_bytes = FL_MAX(FL_MIN(longest, plain - longest), 0);
    const double block_ns =
        sequence_bytes * (fl_codec_shuffles(blocks->codec) ? 40 : 100) + plain * 2;
    const double device_ns = 25e3 + (double)packed_bytes(blocks) / 7.5 + block_ns;
    return device_ns <= 10e3 + (double)blocks->last / 4.5;
}

static void list_blocks(struct fl_coded_block *list, struct fl_blocks blocks)
{
    const uint8_t *start = blocks.at;
    struct fl_block block;
    for (size_t first = 0; fl_blocks_next(&blocks, &block); first = blocks.first)
        *list++ = (struct fl_coded_block){(uint32_t)(block.data - start), (uint32_t)block.bytes,
                                          (uint32_t)first, block.plain_bytes, block.is_plain};
}

static int take_memory(struct fl_device_decoder *decoder, uint8_t **block, const void *contents,
                       size_t bytes, struct fl_error *error)
{
    *block = decoder->memory->take(decoder->memory, contents, bytes);
    if (*block)
        return 0;
    FL_TRY(fl_memory_fault(decoder->memory, error));
    return fl_fail(error, -ENOMEM, "no device memory to decode a frame");
}

static int prepare(struct fl_device_decoder *decoder, size_t scratch_bytes,
                   const struct fl_mask *mask, struct fl_error *error)
{
    struct fl_device *device = decoder->device;
    if (!decoder->done)
        FL_TRY(device->create_event(device, 0, &decoder->done, error));
    if (mask && !decoder->mask)
        FL_TRY(take_memory(decoder, &decoder->mask, mask->bits,
                           FL_DIVIDE_UP(fl_shape_pixels(mask->shape), 64) * sizeof *mask->bits,
                           error));
    if (decoder->scratch_bytes >= scratch_bytes)
        return 0;
    decoder->memory->give_back(decoder->memory, decoder->scratch);
    decoder->scratch_bytes = 0;
    FL_TRY(take_memory(decoder, &decoder->scratch, NULL, scratch_bytes, error));
    decoder->scratch_bytes = scratch_bytes;
    return 0;
}

int fl_device_decode(struct fl_device_decoder *decoder, struct fl_buffer *buffer,
                     struct fl_blocks blocks, struct fl_pixel_form form, struct fl_error *error)
{
    FL_TRY(fl_buffer_add_block(buffer, error));
    struct fl_decode_job job = {
        .packed = (const uint8_t *)buffer->view,
        .blocks = (const struct fl_coded_block *)(buffer->view + list_offset(&blocks)),
        .count = (uint32_t)blocks.count,
        .most_bytes = (uint32_t)blocks.most_bytes,
        .most_plain_bytes = (uint32_t)most_plain_bytes(&blocks),
        .element_bytes = fl_codec_shuffles(blocks.codec) ? (uint32_t)blocks.element_bytes : 0,
        .padded = blocks.codec == FL_CODEC_LZ4_BARE && blocks.padded,
        .plain = (uint8_t *)buffer->block,
        .refused = (uint32_t *)(buffer->view + verdict_offset(&blocks)),
        .pixels = (uint32_t)(blocks.last / form.bytes),
        .pixel_bytes = (uint32_t)form.bytes,
        .swapped = form.swapped,
        .fills_masked = form.mask && form.mask->enabled,
    };
    /* The scratch is sized for the worst, so that it does not grow from frame to frame. */
    const bool in_scratch = fl_decode_work_bytes(&job) > decoder->device->decode_work_bytes;
    if (in_scratch)
        job.most_bytes = FL_LZ4_BOUND(job.most_plain_bytes);
    FL_TRY(prepare(decoder, in_scratch ? job.count * fl_decode_work_bytes(&job) : 0, form.mask,
                   error));
    job.scratch = in_scratch ? decoder->scratch : NULL;
    job.mask = form.mask ? decoder->mask : NULL;

    uint32_t *refused = (uint32_t *)(buffer->data + verdict_offset(&blocks));
    *refused = 0;
    fl_buffer_fill(buffer, blocks.at, packed_bytes(&blocks));
    list_blocks((struct fl_coded_block *)(buffer->data + list_offset(&blocks)), blocks);

    struct fl_device *device = decoder->device;
    const enum fl_stream stream = FL_STREAM_DECODE + decoder->index % FL_DECODE_STREAMS;
    if (device->decode(device, stream, &job, error) < 0 ||
        device->record(device, stream, decoder->done, error) < 0 ||
        device->synchronize(device, decoder->done, true, error) < 0)
        return -EIO;
    return *refused ? -EINVAL : 0;
}

/** reference: flags Compression on the GPU
 *
 * With a GPU, [compressed frames](protocol.md#compression) are decoded there, so that only their
 * compressed bytes cross the link. The GPU decodes many blocks at once, but each one slowly. So
 * with `--codec auto` each frame goes to the side that is expected to be faster:
 *
 * | Frame | Decoded by |
 * |---|---|
 * | `bslz4` in the usual blocks of 8 KiB, from about 256 to 512 KiB of pixels on | the GPU |
 * | larger blocks that shrink well, in a large frame | the GPU |
 * | a small frame, one that has not shrunk, or one in a few huge blocks, such as DECTRIS's `lz4<` | the host, on the input's `threads` |
 *
 * `--codec host` and `--codec device` overrule that, for decoding and for encoding. The pixels are
 * the same on either side, and so is the verdict on a damaged frame. `decoded_on_device` in
 * `status` counts the frames that the GPU took. On the CPU back end, `--codec device` runs the
 * GPU's code on one core, which is slow, and meant for tests.
 *
 * The GPU also compresses images of more than 256 KiB for outputs with `compression` and for
 * recordings in `bslz4`. Its blocks have 8 KiB in both codecs. Its bytes differ from those that the
 * host would write, and are about as few. The frames of `--record-last` are kept plain, so the host
 * compresses those.
 */

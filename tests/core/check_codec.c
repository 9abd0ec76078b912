/* Holds the device's codec to the host's, which is liblz4: on seeded frames in every framing, sound
 * and damaged, and on the files that are named. codec_corpus.py writes such files.
 *
 * A file named ANYTHING.CODEC.ELEMENT_BYTES.PLAIN_BYTES is a sound frame. Any other is an input of
 * the codec's fuzz target. Without --gpu, the simulated device stands in. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/flags.h"
#include "base/text.h"
#include "daemon/input/device_decoder.h"
#include "kernels/codec/job.h"
#include "tests/core/coded_samples.h"
#include "tests/core/sim_device.h"
#include "tests/fuzz/codec_input.h"

enum {
    DAMAGES = 4, /* of each sound frame */
    GUARD_BYTES = 256,
    POISON = 0xa5,
    /* Of a real frame, in percent of what the host's encoder makes. */
    WORST_SIZE = 105,
};

struct codec_checker {
    bool gpu;
    int64_t cases, seed;

    struct fl_device_decoder decoder;
    struct fl_buffer buffer, encoded;
    struct fl_event *done;
    struct random random;
    char name[256]; /* of the case */
    int decoded, refused, overlooked, malformed, streams, failed;
};

static void complain(struct codec_checker *checker, const char *reason)
{
    printf("FAILED %s: %s\n", checker->name, reason);
    checker->failed++;
}

static void fit(struct codec_checker *checker, struct fl_buffer *buffer, size_t bytes)
{
    struct fl_error error;
    if (buffer->size < bytes) {
        fl_buffer_unmap(buffer);
        require(fl_buffer_map(buffer, checker->decoder.device, bytes, FL_PRIVATE, &error), &error);
        require(fl_buffer_add_block(buffer, &error), &error);
    }
    memset(buffer->data, POISON, bytes);
}

static void await_device(struct codec_checker *checker)
{
    struct fl_device *device = checker->decoder.device;
    struct fl_error error;
    require(device->record(device, FL_STREAM_SIDE, checker->done, &error), &error);
    require(device->synchronize(device, checker->done, true, &error), &error);
}

static void copy(struct codec_checker *checker, void *to, const void *from, size_t bytes)
{
    struct fl_device *device = checker->decoder.device;
    struct fl_error error;
    require(device->copy(device, FL_STREAM_SIDE, to, from, bytes, &error), &error);
    await_device(checker);
}

static bool is_poison(const void *memory, size_t bytes)
{
    const uint8_t *each = memory;
    return each[0] == POISON && memcmp(each, each + 1, bytes - 1) == 0;
}

/* Leaves what the device has written in the buffer's `data`. */
static int decode_on_device(struct codec_checker *checker, struct fl_blocks blocks,
                            struct fl_pixel_form form)
{
    struct fl_buffer *buffer = &checker->buffer;
    struct fl_error error;
    fit(checker, buffer, fl_device_decoder_room(&blocks) + GUARD_BYTES);
    copy(checker, buffer->block, buffer->data, blocks.last + GUARD_BYTES);
    const int rc = fl_device_decode(&checker->decoder, buffer, blocks, form, &error);
    require(rc == -EINVAL ? 0 : rc, &error);
    fl_device_decoder_forget_mask(&checker->decoder);
    copy(checker, buffer->data, buffer->block, blocks.last + GUARD_BYTES);

    const size_t end =
        form.swapped || form.mask ? FL_ROUND_UP(blocks.last, FL_CODEC_ALIGNMENT) : blocks.last;
    if (!is_poison(buffer->data + end, GUARD_BYTES - FL_CODEC_ALIGNMENT))
        complain(checker, "the device wrote beyond the frame");
    return rc;
}

static void amend(void *plain, size_t bytes, struct fl_pixel_form form)
{
    if (form.mask)
        fl_mask_apply(form.mask, plain, form.bytes, form.swapped, 0, bytes / form.bytes);
    if (form.swapped && form.bytes > 1)
        fl_dtype_swap(form.bytes == 2 ? FL_UINT16 : FL_UINT32, plain, plain, bytes / form.bytes);
}

static void check_decoding(struct codec_checker *checker, const struct fl_packed *packed,
                           struct fl_pixel_form form, bool is_sound)
{
    struct fl_blocks blocks;
    if (fl_blocks_open(&blocks, packed, NULL) < 0 || !fl_device_can_decode(&blocks)) {
        checker->malformed++;
        if (is_sound)
            complain(checker, "a sound frame does not reach the device");
        return;
    }
    char *expected = require_memory(packed->plain_bytes);
    const bool host_takes = fl_blocks_decode(blocks, expected, NULL) == 0;
    amend(expected, packed->plain_bytes, form);

    if (decode_on_device(checker, blocks, form) < 0) {
        ++*(host_takes ? &checker->overlooked : &checker->refused);
        if (is_sound)
            complain(checker, "the device refuses a sound frame");
    } else if (!host_takes) {
        complain(checker, "the device takes a frame that the host rejects");
    } else if (memcmp(checker->buffer.data, expected, packed->plain_bytes) != 0) {
        complain(checker, "the pixels differ");
    } else {
        checker->decoded++;
    }
    free(expected);
}

static void check_damage(struct codec_checker *checker, const struct fl_packed *sound)
{
    void *data = require_memory(sound->bytes);
    for (int i = 0; i < DAMAGES; i++) {
        struct fl_packed damaged = *sound;
        damaged.data = memcpy(data, sound->data, sound->bytes);
        for (int n = random_below(&checker->random, 3); n >= 0; n--)
            sample_damage(&checker->random, &damaged);
        check_decoding(checker, &damaged, (struct fl_pixel_form){1}, false);
    }
    free(data);
}

/* `element_bytes` is 0 for plain LZ4. Returns the size of the stream. */
static size_t check_encoding(struct codec_checker *checker, const void *plain, size_t bytes,
                             size_t element_bytes)
{
    struct fl_device *device = checker->decoder.device;
    struct fl_error error;
    const size_t room = fl_encode_room(bytes);
    fit(checker, &checker->buffer, bytes);
    fit(checker, &checker->encoded, room + GUARD_BYTES);
    copy(checker, checker->buffer.block, plain, bytes);
    struct fl_encode_job job = {(uint8_t *)checker->buffer.block, bytes, element_bytes,
                                (uint8_t *)checker->encoded.block,
                                (struct fl_encoded *)checker->encoded.view};
    require(device->encode(device, FL_STREAM_SIDE, &job, &error), &error);
    await_device(checker);

    job = (struct fl_encode_job){plain, bytes, element_bytes, require_memory(room),
                                 require_memory(room)};
    fl_serial_encode(&job);
    const struct fl_encoded *got = (struct fl_encoded *)checker->encoded.data;
    const struct fl_packed packed = {element_bytes ? FL_CODEC_BSLZ4 : FL_CODEC_LZ4, got->data,
                                     job.out->bytes, bytes, element_bytes};
    if (got->bytes != packed.bytes || memcmp(got->data, job.out->data, packed.bytes) != 0)
        complain(checker, "the device's stream is not that of its code on the host");
    else if (!is_poison(got->data + got->bytes, GUARD_BYTES))
        complain(checker, "the device wrote beyond its stream");
    else if (fl_decode(&packed, job.scratch, NULL) < 0 || memcmp(job.scratch, plain, bytes) != 0)
        complain(checker, "the device's stream does not hold the pixels");
    else
        checker->streams++;
    check_decoding(checker, &packed, (struct fl_pixel_form){1}, true);
    free(job.scratch);
    free(job.out);
    return packed.bytes;
}

static void check_amending(struct codec_checker *checker, const struct fl_packed *packed)
{
    struct random *random = &checker->random;
    struct fl_pixel_form form = {1U << random_below(random, 3), random_below(random, 2)};
    while (packed->plain_bytes % form.bytes)
        form.bytes /= 2;
    const int pixels = (int)(packed->plain_bytes / form.bytes);
    struct fl_mask mask = {{pixels, 1},
                           .bits = require_memory(FL_ROUND_UP(pixels, 64) / 8),
                           .enabled = random_below(random, 2)};
    sample_stretches(random, (uint8_t *)mask.bits, pixels / 8);
    form.mask = !form.swapped || random_below(random, 2) ? &mask : NULL;
    check_decoding(checker, packed, form, true);
    fl_mask_clear(&mask);
}

static void check_seeded(struct codec_checker *checker)
{
    struct random *random = &checker->random;
    struct fl_packed packed = {
        .codec = FL_CODEC_BSLZ4 + random_below(random, 4),
        .element_bytes = random_below(random, 4) ? 1 << random_below(random, 3)
                                                 : 1 + random_below(random, FL_MAX_ELEMENT_BYTES),
        .plain_bytes = 1 + random_below(random, 4 << random_below(random, 18)),
        .padded = random_below(random, 4) == 0,
    };
    const size_t step = fl_codec_shuffles(packed.codec) ? 8 * packed.element_bytes : 1;
    const size_t least = packed.plain_bytes / 64;
    const size_t block_bytes =
        random_below(random, 2) ? 8192
                                : least + 1 + random_below(random, 1 << random_below(random, 18));
    uint8_t *plain = require_memory(packed.plain_bytes);
    if (random_below(random, 4))
        sample_stretches(random, plain, packed.plain_bytes);
    else
        sample_counts(random, random_unit(random) * random_unit(random), plain, packed.plain_bytes,
                      packed.element_bytes);
    sample_pack(&packed, plain, FL_ROUND_UP(block_bytes, step), random_below(random, 4) == 0);

    check_decoding(checker, &packed, (struct fl_pixel_form){1}, true);
    check_amending(checker, &packed);
    check_damage(checker, &packed);
    check_encoding(checker, plain, packed.plain_bytes, 1U << random_below(random, 4) >> 1);
    free((void *)packed.data);
    free(plain);
}

static void check_real(struct codec_checker *checker, const struct fl_packed *packed)
{
    struct fl_error error;
    check_decoding(checker, packed, (struct fl_pixel_form){1}, true);
    check_amending(checker, packed);
    check_damage(checker, packed);

    const size_t bytes = packed->plain_bytes, size = packed->element_bytes;
    void *plain = require_memory(bytes), *hosts = require_memory(fl_encode_bound(bytes));
    require(fl_decode(packed, plain, &error), &error);
    check_encoding(checker, plain, bytes, 0);
    if ((size == 1 || size == 2 || size == 4) &&
        100 * check_encoding(checker, plain, bytes, size) >
            WORST_SIZE * fl_encode(FL_CODEC_BSLZ4, hosts, plain, bytes, size))
        complain(checker, "the device compresses it worse than the host");
    free(plain);
    free(hosts);
}

/* Reads the numbers that end the name of a sound frame. */
static bool read_name(const char *path, struct fl_packed *packed)
{
    char name[256];
    int64_t numbers[3];
    snprintf(name, sizeof name, "%s", basename(path));
    for (int i = 2; i >= 0; i--) {
        char *dot = strrchr(name, '.');
        if (!dot || !fl_parse_integer(dot + 1, &numbers[i]))
            return false;
        *dot = '\0';
    }
    packed->codec = (enum fl_codec)numbers[0];
    packed->element_bytes = numbers[1];
    packed->plain_bytes = numbers[2];
    return true;
}

static void check_file(struct codec_checker *checker, const char *path)
{
    struct fl_packed packed = {0};
    uint8_t *data = require_file(path, &packed.bytes);
    packed.data = data;
    snprintf(checker->name, sizeof checker->name, "%s", path);
    if (read_name(path, &packed)) {
        check_real(checker, &packed);
    } else if (packed.bytes > FUZZED_HEAD_BYTES) {
        packed = fuzzed_frame(data, packed.bytes);
        check_decoding(checker, &packed, (struct fl_pixel_form){1}, false);
        packed.codec = FL_CODEC_LZ4_BARE;
        check_decoding(checker, &packed, (struct fl_pixel_form){1}, false);
    }
    free(data);
}

static void open_checker(struct codec_checker *checker, bool gpu)
{
    struct fl_error error;
    struct fl_device *device = gpu ? NULL : sim_device_open((struct sim_options){.seed = 1});
    if (gpu)
        require(fl_device_open_cuda(&device, 0, true, &error), &error);
    printf("checking %s\n", device->description);
    checker->decoder.device = device;
    require(fl_memory_create(&checker->decoder.memory, device, &error), &error);
    require(device->create_event(device, 0, &checker->done, &error), &error);
}

static void close_checker(struct codec_checker *checker)
{
    struct fl_device *device = checker->decoder.device;
    device->destroy_event(device, checker->done);
    fl_buffer_unmap(&checker->buffer);
    fl_buffer_unmap(&checker->encoded);
    fl_device_decoder_destroy(&checker->decoder);
    fl_memory_destroy(checker->decoder.memory);
    device->close(device);
}

#define AT(member) offsetof(struct codec_checker, member)

static const struct fl_flag flags[] = {
    {"gpu", NULL, "run the kernels on the GPU", fl_flag_set_switch, AT(gpu)},
    {"cases", "N", "random ones, before the files", fl_flag_set_int64, AT(cases), "400", 0, 1e9},
    {"seed", "N", "of the first case", fl_flag_set_int64, AT(seed), "1", 0, 1e9},
    {0},
};

int main(int argc, char **argv)
{
    struct codec_checker checker = {0};
    const int files = fl_flags_read_with_arguments(
        "Usage: fluorod-check-codec [OPTION]... [FILE]...", flags, &checker, argc, argv);
    open_checker(&checker, checker.gpu);
    for (int64_t i = checker.seed; i < checker.seed + checker.cases; i++) {
        snprintf(checker.name, sizeof checker.name, "--seed %d --cases 1", (int)i);
        checker.random = (struct random){i};
        check_seeded(&checker);
    }
    for (int i = 0; i < files; i++)
        check_file(&checker, argv[i]);
    close_checker(&checker);

    printf("%d frames decoded alike, %d rejected by both, %d left to the host and taken there, "
           "%d stopped before the device, %d encoded, %d failed\n",
           checker.decoded, checker.refused, checker.overlooked, checker.malformed, checker.streams,
           checker.failed);
    return checker.failed || !checker.decoded;
}

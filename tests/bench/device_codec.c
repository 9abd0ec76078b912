/* Usage: fluorod-bench-codec cpu|cuda [EIGER_4M_PIXELS]
 *
 * Times one frame at a time through the device's codec and the host's, for several contents,
 * framings and block sizes, and shows which side an input chooses. The constants of that choice,
 * in daemon/input/device_decoder.c, come from this table. All output is checked. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/input/device_decoder.h"
#include "daemon/input/unpack.h"
#include "kernels/codec/job.h"
#include "tests/core/coded_samples.h"

enum {
    EIGER_BYTES = 2070 * 2167 * 2,
    ROOM = 40 << 20,
    THREADS = 8,
    ROUNDS = 7,
    ENOUGH_NS = 20000000,
};

struct bench {
    struct fl_device_decoder decoder;
    struct fl_thread_pool threads;
    struct fl_buffer buffer, encoded;
    struct fl_event *done;
    struct fl_error error;

    const char *plain;
    struct fl_reading reading;
    struct fl_blocks blocks;
};

static void await_device(struct bench *bench)
{
    struct fl_device *device = bench->decoder.device;
    require(device->record(device, FL_STREAM_SIDE, bench->done, &bench->error), &bench->error);
    require(device->synchronize(device, bench->done, true, &bench->error), &bench->error);
}

static void copy(struct bench *bench, void *to, const void *from)
{
    struct fl_device *device = bench->decoder.device;
    require(device->copy(device, FL_STREAM_SIDE, to, from, bench->blocks.last, &bench->error),
            &bench->error);
    await_device(bench);
}

static void decode_on_device(struct bench *bench)
{
    require(fl_device_decode(&bench->decoder, &bench->buffer, bench->blocks,
                             (struct fl_pixel_form){2}, &bench->error),
            &bench->error);
}

static void decode_on_host(struct bench *bench)
{
    const size_t bytes = bench->reading.pixels.plain_bytes;
    require(fl_unpack((struct fl_area){&bench->buffer, 0, bytes, bytes, 1}, &bench->reading,
                      bench->blocks, NULL, &bench->threads, &bench->error),
            &bench->error);
    copy(bench, bench->buffer.block, bench->buffer.data);
}

static void encode_on_device(struct bench *bench)
{
    struct fl_device *device = bench->decoder.device;
    const struct fl_encode_job job = {(uint8_t *)bench->buffer.block, bench->blocks.last,
                                      fl_codec_shuffles(bench->blocks.codec) ? 2 : 0,
                                      (uint8_t *)bench->encoded.block,
                                      (struct fl_encoded *)bench->encoded.view};
    require(device->encode(device, FL_STREAM_SIDE, &job, &bench->error), &bench->error);
    await_device(bench);
}

static void encode_on_one_core(struct bench *bench)
{
    fl_encode(bench->blocks.codec, bench->encoded.data, bench->plain, bench->blocks.last, 2);
}

static double best_us(struct bench *bench, void (*work)(struct bench *bench))
{
    int64_t best_ns = INT64_MAX;
    const int64_t until_ns = fl_now_ns() + ENOUGH_NS;
    for (int round = 0; round < 2 || (round < ROUNDS && fl_now_ns() < until_ns); round++) {
        const int64_t start_ns = fl_now_ns();
        work(bench);
        const int64_t took_ns = fl_now_ns() - start_ns;
        best_ns = FL_MIN(best_ns, took_ns);
    }
    return (double)best_ns / 1e3;
}

static void require_pixels(const struct bench *bench)
{
    if (memcmp(bench->buffer.data, bench->plain, bench->blocks.last) != 0)
        require(-EINVAL, &(struct fl_error){"the pixels differ"});
}

static void time_encoding(struct bench *bench)
{
    const double host_us = best_us(bench, encode_on_one_core);
    const double device_us = best_us(bench, encode_on_device);
    const struct fl_encoded *encoded = (struct fl_encoded *)bench->encoded.data;
    struct fl_packed packed = bench->reading.pixels;
    packed.data = encoded->data;
    packed.bytes = encoded->bytes;
    require(fl_decode(&packed, bench->buffer.data, &bench->error), &bench->error);
    require_pixels(bench);
    printf(" %9.0f %9.0f %6.3f", device_us, host_us,
           (double)packed.bytes / (double)bench->reading.pixels.bytes);
}

static void time_frame(struct bench *bench, const char *content, enum fl_codec codec, size_t bytes,
                       size_t block_bytes)
{
    struct fl_packed *packed = &bench->reading.pixels;
    *packed = (struct fl_packed){codec, .plain_bytes = bytes, .element_bytes = 2};
    bench->reading.header.dtype = FL_UINT16;
    sample_pack(packed, bench->plain, block_bytes, false);
    require(fl_blocks_open(&bench->blocks, packed, &bench->error), &bench->error);

    const double host_us = best_us(bench, decode_on_host);
    require_pixels(bench);
    copy(bench, bench->buffer.block, NULL);
    const double device_us = best_us(bench, decode_on_device);
    copy(bench, bench->buffer.data, bench->buffer.block);
    require_pixels(bench);

    printf("%-8s %-5s %8zu %8zu %8zu %8zu %9.0f %9.0f %-6s", content, fl_codec_names[codec], bytes,
           block_bytes, packed->bytes, bench->blocks.most_bytes, device_us, host_us,
           fl_device_decodes_faster(&bench->blocks) ? "device" : "host");
    /* As the host's encoder has them. */
    if (block_bytes == (codec == FL_CODEC_LZ4 ? 64 << 10 : 8 << 10))
        time_encoding(bench);
    printf("\n");
    free((void *)packed->data);
}

static void time_content(struct bench *bench, const char *content)
{
    for (enum fl_codec codec = FL_CODEC_BSLZ4; codec <= FL_CODEC_LZ4; codec++) {
        for (size_t block_bytes = 1 << 10; block_bytes <= 512 << 10; block_bytes *= 8)
            time_frame(bench, content, codec, EIGER_BYTES, block_bytes);
        for (size_t bytes = 32 << 10; bytes <= 2 << 20; bytes *= 4)
            time_frame(bench, content, codec, bytes, codec == FL_CODEC_LZ4 ? 64 << 10 : 8 << 10);
    }
    time_frame(bench, content, FL_CODEC_LZ4, 2 << 20, 2 << 20);
}

int main(int argc, char **argv)
{
    static struct bench bench;
    struct fl_error *error = &bench.error;
    struct fl_device *device;
    if (argc < 2 || argc > 3)
        require(-EINVAL, &(struct fl_error){"usage: fluorod-bench-codec cpu|cuda [FILE]"});
    require(strcmp(argv[1], "cuda") ? fl_device_open_cpu(&device, 1, NULL, false, error)
                                    : fl_device_open_cuda(&device, 0, false, error),
            error);
    bench.decoder.device = device;
    require(fl_memory_create(&bench.decoder.memory, device, error), error);
    require(device->create_event(device, 0, &bench.done, error), error);
    require(fl_buffer_map(&bench.buffer, device, ROOM, FL_PRIVATE, error), error);
    require(fl_buffer_map(&bench.encoded, device, ROOM, FL_PRIVATE, error), error);
    require(fl_buffer_add_block(&bench.buffer, error), error);
    require(fl_buffer_add_block(&bench.encoded, error), error);
    fl_thread_pool_init(&bench.threads, "fl-codec", THREADS, false);

    printf("%s; the host decodes on %d threads and uploads, and encodes on one; times in us\n"
           "content  codec    plain    block   packed  longest    device      host chosen"
           " encode: device host   size\n",
           device->description, THREADS);
    static char plain[EIGER_BYTES];
    bench.plain = plain;
    if (argc == 3) {
        struct fl_packed packed = {FL_CODEC_BSLZ4, .plain_bytes = EIGER_BYTES, .element_bytes = 2};
        packed.data = require_file(argv[2], &packed.bytes);
        require(fl_decode(&packed, plain, error), error);
        free((void *)packed.data);
        time_content(&bench, "eiger");
    }
    sample_counts(&(struct random){1}, 0.01, plain, sizeof plain, 2);
    time_content(&bench, "sparse");
    sample_pixels(&(struct random){1}, TEXTURE_NOISE, FL_UINT16,
                  (struct fl_shape){.width = 2070, .height = 2167}, plain);
    time_content(&bench, "noise");
    return 0;
}

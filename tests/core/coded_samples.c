#include "tests/core/coded_samples.h"

#include <errno.h>
#include <lz4hc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/codec/framing.h"
#include "proto/codec/shuffle.h"

void sample_counts(struct random *random, double chance, void *plain, size_t bytes,
                   size_t element_bytes)
{
    uint8_t *lowest = memset(plain, 0, bytes);
    for (size_t at = 0; at < bytes; at += element_bytes)
        while (random_unit(random) < chance)
            lowest[at]++;
}

/* From 1 to `most`, and as often below 10 as between 100 and 1000. */
static size_t any_length(struct random *random, size_t most)
{
    const size_t length = 1 + (size_t)random_below(random, 2 << random_below(random, 14));
    return FL_MIN(length, most);
}

void sample_stretches(struct random *random, uint8_t *plain, size_t bytes)
{
    for (size_t at = 0, length; at < bytes; at += length) {
        length = any_length(random, bytes - at);
        const int kind = at ? random_below(random, 5) : 0;
        const size_t offset = at ? any_length(random, at) : 0;
        if (kind == 1)
            sample_counts(random, random_unit(random) / 4, plain + at, length, 1);
        else if (kind == 2)
            memset(plain + at, -random_below(random, 2), length);
        else
            for (size_t i = at; i < at + length; i++)
                plain[i] = kind ? plain[i - offset] : (uint8_t)random_bits(random);
    }
}

static char *put_number(char *at, uint64_t value, int bytes)
{
    while (bytes--)
        *at++ = (char)(value >> 8 * bytes);
    return at;
}

static int compress(char *out, const char *plain, size_t bytes, bool thorough)
{
    const int room = LZ4_compressBound((int)bytes);
    return thorough ? LZ4_compress_HC(plain, out, (int)bytes, room, LZ4HC_CLEVEL_MIN)
                    : LZ4_compress_default(plain, out, (int)bytes, room);
}

static char *put_blocks(char *at, const struct fl_packed *packed, const char *plain,
                        size_t block_bytes, bool thorough)
{
    const bool shuffles = fl_codec_shuffles(packed->codec);
    const size_t all = shuffles ? fl_shuffled_bytes(packed->plain_bytes, packed->element_bytes)
                                : packed->plain_bytes;
    char *planes = require_memory(block_bytes);
    for (size_t done = 0; done < all; done += block_bytes) {
        const size_t bytes = FL_MIN(block_bytes, all - done);
        if (shuffles)
            fl_shuffler_baseline.shuffle(planes, plain + done, bytes, packed->element_bytes);
        size_t length =
            compress(at + FL_LENGTH_FIELD, shuffles ? planes : plain + done, bytes, thorough);
        if (!shuffles && length >= bytes)
            memcpy(at + FL_LENGTH_FIELD, plain + done, length = bytes);
        at = put_number(at, length, FL_LENGTH_FIELD) + length;
    }
    free(planes);
    return mempcpy(at, plain + all, packed->plain_bytes - all);
}

void sample_pack(struct fl_packed *packed, const void *plain, size_t block_bytes, bool thorough)
{
    if (packed->codec == FL_CODEC_BSLZ4_BARE)
        block_bytes = fl_shuffled_bytes(FL_USUAL_BLOCK_BYTES, packed->element_bytes);
    char *data = require_memory(fl_encode_bound(packed->plain_bytes) +
                                packed->plain_bytes / block_bytes * 20);
    char *at = data;
    if (packed->codec == FL_CODEC_BSLZ4 || packed->codec == FL_CODEC_LZ4)
        at = put_number(put_number(at, packed->plain_bytes, FL_TOTAL_FIELD), block_bytes,
                        FL_LENGTH_FIELD);
    if (packed->codec == FL_CODEC_LZ4_BARE)
        at += compress(at, plain, packed->plain_bytes, thorough);
    else
        at = put_blocks(at, packed, plain, block_bytes, thorough);
    packed->data = data;
    /* The room that is left over holds zeros. */
    packed->bytes = (size_t)(at - data) + (packed->padded ? 3 : 0);
}

void sample_damage(struct random *random, struct fl_packed *packed)
{
    uint8_t *data = (uint8_t *)packed->data;
    /* LZ4 has rules of its own for the end of a block. */
    const size_t back = random_below(random, 2)
                            ? 1 + (size_t)random_below(random, (int)packed->bytes)
                            : any_length(random, FL_MIN(packed->bytes, 32));
    uint8_t *at = data + packed->bytes - back;
    const int kind = random_below(random, 8);
    if (kind == 0 && back < packed->bytes)
        packed->bytes -= back;
    else if (kind <= 2)
        memset(at, kind == 1 ? 0 : 255, any_length(random, FL_MIN(back, 300)));
    else if (kind <= 4)
        *at += kind == 3 ? 1 : -1;
    else
        *at = (uint8_t)random_bits(random);
}

void *require_file(const char *path, size_t *bytes)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    void *data =
        file && fstat(fileno(file), &status) == 0 ? require_memory(status.st_size + 1) : NULL;
    if (!data) {
        fprintf(stderr, "%s: %s\n", path, strerror(errno));
        exit(1);
    }
    *bytes = fread(data, 1, status.st_size, file);
    fclose(file);
    return data;
}

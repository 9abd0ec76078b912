/* Grey TIFF, through libtiff. How the values ask to be displayed is ignored. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/libtiff.h"
#include "proto/files/tiff_planes.h"

enum {
    METAMORPH_PLANES_TAG = 33629, /* has an entry for each plane of a .stk */
    NO_DATA_TAG = 42113,          /* GDAL's */
};

struct tiff_reader {
    TIFF *tiff;
    const struct fl_file *file;
    struct fl_stack *stack;
    struct fl_tiff_planes planes;
    uint64_t channel, next_plane;
    struct fl_error complaint, *error;
};

/* A strip is treated as a tile as wide as the page. */
struct page {
    struct fl_frames frame;
    uint16_t bits, compression, samples;
    uint32_t tile_width, tile_height;
    size_t row_bytes; /* within a tile */
};

static int damaged(const struct tiff_reader *reader)
{
    return fl_fail(reader->error, -EINVAL, "the TIFF is truncated or damaged (%s)",
                   reader->complaint.text[0] ? reader->complaint.text : "pixels are missing");
}

static const char *description_of(TIFF *tiff)
{
    const char *description = "";
    TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    return description;
}

static bool has_grey_palette(TIFF *tiff, uint16_t bits)
{
    const uint16_t *red, *green, *blue;
    if (bits > 16 || !TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue))
        return false;
    const size_t bytes = sizeof *red << bits;
    return memcmp(red, green, bytes) == 0 && memcmp(red, blue, bytes) == 0;
}

static int read_type(const struct tiff_reader *reader, struct page *page)
{
    TIFF *tiff = reader->tiff;
    uint16_t storage = PLANARCONFIG_CONTIG, format = SAMPLEFORMAT_UINT,
             photometric = PHOTOMETRIC_MINISBLACK;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &page->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &page->samples);
    TIFFGetField(tiff, TIFFTAG_PLANARCONFIG, &storage);
    TIFFGetField(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    const unsigned bits = page->bits;

    if (page->samples != 1 &&
        !(reader->planes.samples_are_planes && storage == PLANARCONFIG_SEPARATE))
        return fl_fail(reader->error, -EINVAL,
                       "this is a colour image (%d channels), expected grey", page->samples);
    /* ImageJ's palette is only a way to show the values. */
    if (photometric == PHOTOMETRIC_PALETTE && !reader->planes.is_imagej &&
        !has_grey_palette(tiff, bits))
        return fl_fail(reader->error, -EINVAL, "this is a colour image (palette), expected grey");

    const bool integer =
        format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_INT || format == SAMPLEFORMAT_VOID;
    if (integer ? bits == 0 || (bits > 32 && bits != 64)
                : format != SAMPLEFORMAT_IEEEFP || (bits != 16 && bits != 32 && bits != 64))
        return fl_fail(reader->error, -EINVAL,
                       "samples have format %d and %u bits, expected integers or floats", format,
                       bits);
    page->frame.type.kind = !integer ? 'f' : format == SAMPLEFORMAT_INT ? 'i' : 'u';
    page->frame.type.bytes = bits % 8 ? 4 : bits / 8; /* odd depths are unpacked */
    return 0;
}

static int read_layout(const struct tiff_reader *reader, struct page *page)
{
    TIFF *tiff = reader->tiff;
    uint32_t width = 0, height = 0, depth = 1;
    TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &depth);
    if (depth > 1)
        return fl_fail(reader->error, -ENOTSUP,
                       "a page is a volume of %u planes (ImageDepth); save them as pages", depth);

    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &page->compression);
    page->frame.width = width;
    page->frame.height = height;

    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &page->tile_width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &page->tile_height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &page->tile_height);
        page->tile_height = FL_MIN(page->tile_height, height);
        page->tile_width = width;
    }
    page->row_bytes = FL_DIVIDE_UP((size_t)page->tile_width * page->bits, 8);

    if (!TIFFIsCODECConfigured(page->compression))
        return fl_fail(reader->error, -ENOTSUP, "libtiff does not know compression %d",
                       page->compression);
    const int rc = fl_check_sides(width, height, reader->error);
    if (rc == 0 && fl_check_sides(page->tile_width, page->tile_height, NULL) < 0)
        return fl_fail(reader->error, -EINVAL, "tiles are %u x %u, expected 1 to %d each",
                       page->tile_width, page->tile_height, FL_MAX_SIDE);
    return rc;
}

static int check_length(const struct tiff_reader *reader, const struct page *page)
{
    TIFF *tiff = reader->tiff;
    const uint32_t tiles = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t needed = page->compression == COMPRESSION_NONE
                          ? page->frame.width * page->frame.height * page->bits / 8
                          : 0;
    for (uint32_t i = 0; i < tiles; i++) {
        const uint64_t start = TIFFGetStrileOffset(tiff, i);
        const uint64_t bytes = TIFFGetStrileByteCount(tiff, i);
        if (start == 0 || bytes == 0)
            return fl_fail(reader->error, -EINVAL, "a part of a page was never written");
        needed = FL_MAX(needed, start + bytes);
    }
    if (needed <= reader->file->bytes)
        return 0;
    return fl_fail(reader->error, -EINVAL,
                   "the file is truncated: it has %" PRIu64
                   " bytes, and an image of " FL_SHAPE_FORMAT " needs %" PRIu64,
                   reader->file->bytes, (int)page->frame.width, (int)page->frame.height, needed);
}

/* Packed samples start at the highest bit, in either byte order. */
static void unpack(uint32_t *out, const uint8_t *row, size_t count, const struct page *page)
{
    const uint32_t sign = page->frame.type.kind == 'i' ? UINT32_C(1) << (page->bits - 1) : 0;
    uint64_t window = 0;
    unsigned held = 0;
    for (size_t i = 0; i < count; i++) {
        for (; held < page->bits; held += 8)
            window = window << 8 | *row++;
        held -= page->bits;
        const uint32_t value = window >> held & ((UINT64_C(1) << page->bits) - 1);
        out[i] = (value ^ sign) - sign;
    }
}

static int add_tile(const struct tiff_reader *reader, const struct page *page, uint16_t sample,
                    uint32_t x, uint32_t y, uint8_t *tile, uint32_t *unpacked)
{
    TIFF *tiff = reader->tiff;
    const size_t columns = FL_MIN(page->tile_width, page->frame.width - x);
    const size_t rows = FL_MIN(page->tile_height, page->frame.height - y);
    const tmsize_t room = (tmsize_t)(page->row_bytes * page->tile_height);

    const tmsize_t got =
        TIFFIsTiled(tiff)
            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, x, y, 0, sample), tile, room)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, sample), tile, room);
    if (got < (tmsize_t)(rows * page->row_bytes))
        return damaged(reader);

    for (size_t i = 0; i < rows; i++) {
        const void *row = tile + i * page->row_bytes;
        if (page->bits % 8) {
            unpack(unpacked, row, columns, page);
            row = unpacked;
        }
        const struct fl_pixel_run run = {0, (y + i) * page->frame.width + x, 1};
        fl_stack_add(reader->stack, run, page->frame.type, row, columns);
    }
    return 0;
}

static int add_plane(const struct tiff_reader *reader, const struct page *page, uint16_t sample)
{
    FL_TRY(fl_stack_begin(reader->stack, &page->frame, reader->error));
    uint8_t *tile = calloc(page->tile_height, page->row_bytes);
    uint32_t *unpacked = calloc(page->tile_width, sizeof *unpacked);
    int rc = tile && unpacked ? 0 : fl_fail(reader->error, -ENOMEM, "no memory for a strip");

    for (uint32_t y = 0; rc == 0 && y < page->frame.height; y += page->tile_height)
        for (uint32_t x = 0; rc == 0 && x < page->frame.width; x += page->tile_width)
            rc = add_tile(reader, page, sample, x, y, tile, unpacked);
    free(unpacked);
    free(tile);
    return rc;
}

static int cut_short(const struct tiff_reader *reader, uint64_t stored)
{
    return fl_fail(reader->error, -EINVAL,
                   "the file is truncated: its description states %" PRIu64
                   " images, and it has %" PRIu64,
                   reader->planes.announced, stored);
}

static bool states_all_ones(const struct tiff_reader *reader, const struct page *page)
{
    const TIFFField *field = TIFFFindField(reader->tiff, NO_DATA_TAG, TIFF_ANY);
    if (!field || TIFFFieldDataType(field) != TIFF_ASCII || reader->planes.scale != 0)
        return false;
    /* A libtiff that does not know the tag hands it over with its length. */
    const char *stated = NULL;
    uint32_t length = UINT32_MAX;
    if (TIFFFieldPassCount(field))
        TIFFGetField(reader->tiff, NO_DATA_TAG, &length, &stated);
    else
        TIFFGetField(reader->tiff, NO_DATA_TAG, &stated);

    char ones[24] = "-1";
    if (page->frame.type.kind == 'u')
        snprintf(ones, sizeof ones, "%" PRIu64, UINT64_MAX >> (64 - 8 * page->frame.type.bytes));
    return stated && length > strlen(ones) && strncmp(stated, ones, sizeof ones) == 0;
}

static int read_page(const struct tiff_reader *reader, struct page *page)
{
    *page = (struct page){
        .frame = {.count = 1, .scale = reader->planes.scale, .offset = reader->planes.offset}};
    FL_TRY(read_type(reader, page));
    page->frame.marks_all_ones =
        fl_tiff_marks_all_ones(description_of(reader->tiff)) || states_all_ones(reader, page);
    FL_TRY(read_layout(reader, page));
    return check_length(reader, page);
}

/* A large stack may have one directory, with all planes after the first. */
static int add_following_planes(const struct tiff_reader *reader)
{
    const struct fl_tiff_planes *planes = &reader->planes;
    struct page page;
    FL_TRY(read_page(reader, &page));
    if (page.compression != COMPRESSION_NONE || TIFFIsTiled(reader->tiff) || page.bits % 8)
        return cut_short(reader, 1);

    const uint64_t rounds = planes->announced / planes->channels / planes->stride;
    const struct fl_layout layout = {
        5,      {rounds, planes->channels, planes->stride, page.frame.height, page.frame.width},
        .y = 3, .x = 4,
        .c = 1, .channel = reader->channel,
    };
    page.frame.count = rounds * planes->stride;
    page.frame.type.big_endian = TIFFIsBigEndian(reader->tiff);
    struct fl_cursor cursor = fl_cursor_at(reader->file, TIFFGetStrileOffset(reader->tiff, 0));
    return fl_stack_read_array(reader->stack, &page.frame, &layout, false, &cursor, reader->error);
}

static int add_page(struct tiff_reader *reader)
{
    struct page page;
    FL_TRY(read_page(reader, &page));
    for (uint16_t sample = 0; sample < page.samples; sample++)
        if (reader->next_plane++ / reader->planes.stride % reader->planes.channels ==
            reader->channel)
            FL_TRY(add_plane(reader, &page, sample));
    return 0;
}

static int count_page(struct tiff_reader *reader)
{
    uint16_t samples = 1;
    TIFFGetField(reader->tiff, TIFFTAG_SAMPLESPERPIXEL, &samples);
    reader->next_plane += samples;
    return 0;
}

/* libtiff drops the old SubfileType. Where the new one is absent, it is the first of the tags. */
static bool is_old_thumbnail(const struct tiff_reader *reader)
{
    TIFF *tiff = reader->tiff;
    const bool big = TIFFIsBigTIFF(tiff);
    const off_t start = (off_t)(TIFFCurrentDirOffset(tiff) + (big ? 8 : 2));
    uint16_t entry[7];
    if (pread(reader->file->fd, entry, sizeof entry, start) != sizeof entry)
        return false;
    if (TIFFIsByteSwapped(tiff))
        TIFFSwabArrayOfShort(entry, FL_COUNT(entry));
    return entry[0] == TIFFTAG_OSUBFILETYPE && entry[big ? 6 : 4] == OFILETYPE_REDUCEDIMAGE;
}

static bool is_thumbnail(const struct tiff_reader *reader)
{
    uint32_t purpose = 0;
    TIFFGetField(reader->tiff, TIFFTAG_SUBFILETYPE, &purpose);
    return purpose & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK) || is_old_thumbnail(reader);
}

/* Passes over thumbnails, unless there is no other page. */
static int for_each_page(struct tiff_reader *reader, int (*act)(struct tiff_reader *reader))
{
    TIFF *tiff = reader->tiff;
    const bool alone = TIFFLastDirectory(tiff);
    reader->next_plane = 0;
    for (;;) {
        const bool thumbnail = is_thumbnail(reader);
        uint16_t children;
        const uint64_t *offsets;
        if (thumbnail && TIFFGetField(tiff, TIFFTAG_SUBIFD, &children, &offsets))
            return fl_fail(reader->error, -ENOTSUP,
                           "the image lies in a SubIFD after a thumbnail; save it as a page");
        if (alone || !thumbnail)
            FL_TRY(act(reader));
        if (TIFFLastDirectory(tiff))
            return alone || TIFFSetDirectory(tiff, 0) ? 0 : damaged(reader);
        if (!TIFFReadDirectory(tiff))
            return damaged(reader);
    }
}

static int read_planes(struct tiff_reader *reader)
{
    FL_TRY(for_each_page(reader, count_page));
    const uint64_t stored = reader->next_plane;
    if (stored == 0)
        return fl_fail(reader->error, -EINVAL, "the TIFF holds only thumbnails");

    struct fl_tiff_planes *planes = &reader->planes;
    FL_TRY(fl_tiff_planes_read(planes, description_of(reader->tiff), stored, reader->error));
    uint32_t stack_planes = 0;
    const void *distances;
    if (TIFFFindField(reader->tiff, METAMORPH_PLANES_TAG, TIFF_ANY) &&
        TIFFGetField(reader->tiff, METAMORPH_PLANES_TAG, &stack_planes, &distances)) {
        planes->announced = stack_planes;
        planes->may_follow_first = true;
    }
    const bool follow = planes->may_follow_first && TIFFLastDirectory(reader->tiff);
    if (stored < planes->announced && !follow)
        return cut_short(reader, stored);

    if (planes->channels == 1 && reader->file->spec.channel[0]) {
        planes->channels = FL_MAX(stored, planes->announced);
        planes->stride = 1;
    }
    const int channel = fl_channel_choose(planes->channels, "", &reader->file->spec, reader->error);
    if (channel < 0)
        return channel;
    reader->channel = (uint64_t)channel;
    return stored < planes->announced ? add_following_planes(reader)
                                      : for_each_page(reader, add_page);
}

int fl_tiff_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    struct tiff_reader reader = {.file = file, .stack = stack, .error = error};
    /* Not mapped: a file that shrinks meanwhile would raise SIGBUS. */
    reader.tiff = fl_libtiff_open(file->fd, "rm", &reader.complaint);
    if (!reader.tiff)
        return damaged(&reader);
    const int64_t frames_before = stack->frames;
    const int rc = read_planes(&reader);
    TIFFClose(reader.tiff);

    if (rc == 0 && stack->frames == frames_before)
        return fl_fail(error, -EINVAL, "no page is of that channel");
    return rc;
}

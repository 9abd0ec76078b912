/* Grey TIFF, through libtiff. Values are taken as stored, whatever display they ask for. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/libtiff.h"

struct reader {
    TIFF *tiff;
    const struct fl_file *file;
    struct fl_stack *stack;
    struct fl_error complaint, *error;
};

/* A strip is treated as a tile as wide as the page. */
struct page {
    struct fl_frames frame;
    uint16_t bits, compression;
    uint32_t tile_width, tile_height;
    size_t row_bytes; /* within a tile */
};

static int damaged(const struct reader *reader)
{
    return fl_fail(reader->error, -EINVAL, "the TIFF is truncated or damaged (%s)",
                   reader->complaint.text[0] ? reader->complaint.text : "pixels are missing");
}

/* Returns the number of images that ImageJ's description states, or 0 if there is none. */
static uint64_t imagej_count(TIFF *tiff)
{
    const char *description;
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ||
        strncmp(description, "ImageJ=", 7) != 0)
        return 0;
    const char *images = strstr(description, "\nimages=");
    return images ? strtoull(images + 8, NULL, 10) : 1;
}

static bool has_grey_palette(TIFF *tiff, uint16_t bits)
{
    const uint16_t *red, *green, *blue;
    if (bits > 16 || !TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue))
        return false;
    const size_t bytes = sizeof *red << bits;
    return memcmp(red, green, bytes) == 0 && memcmp(red, blue, bytes) == 0;
}

static int read_type(const struct reader *reader, struct page *page)
{
    TIFF *tiff = reader->tiff;
    uint16_t channels = 1, format = SAMPLEFORMAT_UINT, photometric = PHOTOMETRIC_MINISBLACK;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &page->bits);
    TIFFGetField(tiff, TIFFTAG_SAMPLESPERPIXEL, &channels);
    TIFFGetField(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    const unsigned bits = page->bits;

    if (channels != 1)
        return fl_fail(reader->error, -EINVAL,
                       "this is a colour image (%d channels), expected grey", channels);
    /* ImageJ's palette is only a way to show the values. */
    if (photometric == PHOTOMETRIC_PALETTE && !imagej_count(tiff) && !has_grey_palette(tiff, bits))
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

static int read_layout(const struct reader *reader, struct page *page)
{
    TIFF *tiff = reader->tiff;
    uint32_t width = 0, height = 0;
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

static int check_length(const struct reader *reader, const struct page *page)
{
    TIFF *tiff = reader->tiff;
    const uint32_t tiles = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t needed = page->compression == COMPRESSION_NONE
                          ? page->frame.width * page->frame.height * page->bits / 8
                          : 0;
    for (uint32_t i = 0; i < tiles; i++) {
        const uint64_t end = TIFFGetStrileOffset(tiff, i) + TIFFGetStrileByteCount(tiff, i);
        needed = FL_MAX(needed, end);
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

static int add_tile(const struct reader *reader, const struct page *page, uint32_t x, uint32_t y,
                    uint8_t *tile, uint32_t *unpacked)
{
    TIFF *tiff = reader->tiff;
    const size_t columns = FL_MIN(page->tile_width, page->frame.width - x);
    const size_t rows = FL_MIN(page->tile_height, page->frame.height - y);
    const tmsize_t room = (tmsize_t)(page->row_bytes * page->tile_height);

    const tmsize_t got =
        TIFFIsTiled(tiff) ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, x, y, 0, 0), tile, room)
                          : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, 0), tile, room);
    if (got < (tmsize_t)(rows * page->row_bytes))
        return damaged(reader);

    for (size_t i = 0; i < rows; i++) {
        const void *row = tile + i * page->row_bytes;
        if (page->bits % 8) {
            unpack(unpacked, row, columns, page);
            row = unpacked;
        }
        fl_stack_add(reader->stack, (y + i) * page->frame.width + x, 1, page->frame.type, row,
                     columns);
    }
    return 0;
}

static int add_tiles(const struct reader *reader, const struct page *page)
{
    uint8_t *tile = calloc(page->tile_height, page->row_bytes);
    uint32_t *unpacked = calloc(page->tile_width, sizeof *unpacked);
    int rc = tile && unpacked ? 0 : fl_fail(reader->error, -ENOMEM, "no memory for a strip");

    for (uint32_t y = 0; rc == 0 && y < page->frame.height; y += page->tile_height)
        for (uint32_t x = 0; rc == 0 && x < page->frame.width; x += page->tile_width)
            rc = add_tile(reader, page, x, y, tile, unpacked);
    free(unpacked);
    free(tile);
    return rc;
}

/* ImageJ writes a large stack as one directory, with all frames behind the first. */
static int add_imagej_frames(const struct reader *reader, const struct page *page, uint64_t count)
{
    if (page->compression != COMPRESSION_NONE || TIFFIsTiled(reader->tiff) || page->bits % 8)
        return fl_fail(reader->error, -EINVAL,
                       "the file is truncated: ImageJ's description states %" PRIu64
                       " images, and there is one",
                       count);

    struct fl_frames frames = page->frame;
    frames.count = count;
    frames.type.big_endian = TIFFIsBigEndian(reader->tiff);
    struct fl_cursor cursor = fl_cursor_at(reader->file, TIFFGetStrileOffset(reader->tiff, 0));
    return fl_stack_read(reader->stack, &frames, &cursor, reader->error);
}

static int add_page(const struct reader *reader)
{
    TIFF *tiff = reader->tiff;
    const bool alone = TIFFCurrentDirectory(tiff) == 0 && TIFFLastDirectory(tiff);
    uint32_t purpose = 0;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &purpose);
    if (purpose & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK) && !alone)
        return 0;

    struct page page = {.frame.count = 1};
    int rc = read_type(reader, &page);
    if (rc == 0)
        rc = read_layout(reader, &page);
    if (rc == 0)
        rc = check_length(reader, &page);
    if (rc < 0)
        return rc;

    if (alone && imagej_count(tiff) > 1)
        return add_imagej_frames(reader, &page, imagej_count(tiff));
    rc = fl_stack_begin(reader->stack, &page.frame, reader->error);
    return rc < 0 ? rc : add_tiles(reader, &page);
}

int fl_tiff_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    struct reader reader = {.file = file, .stack = stack, .error = error};
    /* Not mapped: a file that shrinks meanwhile would raise SIGBUS. */
    reader.tiff = fl_libtiff_open(file->fd, "rm", &reader.complaint);
    if (!reader.tiff)
        return damaged(&reader);

    const int64_t frames_before = stack->frames;
    int rc = add_page(&reader);
    while (rc == 0 && !TIFFLastDirectory(reader.tiff))
        rc = TIFFReadDirectory(reader.tiff) ? add_page(&reader) : damaged(&reader);
    TIFFClose(reader.tiff);

    if (rc == 0 && stack->frames == frames_before)
        return fl_fail(error, -EINVAL, "the TIFF holds only thumbnails");
    return rc;
}

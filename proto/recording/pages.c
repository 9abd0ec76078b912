/* A recording as TIFF, with a page for each frame and a file for each track. The only changes to
 * what is published are the link from the last page to the next, and the number of lost frames in
 * the first page. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/libtiff.h"
#include "proto/recording/staged.h"
#include "proto/recording/writer.h"

/** reference: formats Recordings in TIFF
 *
 * With `--format tiff`, a recording is a TIFF file with one page for each frame, which ImageJ opens
 * as a stack. With `--both`, the raw frames go to a second file, `NAME.raw.tif`. Before a file
 * would pass 4 GiB or 1,048,576 pages, the recording continues in `NAME_part2.tif`, and so on.
 * Release 0.1.0 wrote the same pages as BigTIFF.
 *
 * `--pixel-mm` is stored as a resolution in pixels per centimetre. With `--both` it is that of the
 * results, and the raw frames have it only if they are of the same size.
 *
 * A TIFF recording names its calibration set, but does not contain it. A recording without frames
 * leaves no file. The `ImageDescription` of each page is the word `fluorod`, a space, and a JSON
 * object with these members:
 *
 * | Member | Meaning |
 * |---|---|
 * | `format_version`, `received_ns`, `header`, `raw_header` | The same as in HDF5. The header's `invalid` is the value of pixels without data. |
 * | `lost` | On the first page of a file: how many frames the recording had lost by the end of that file. |
 * | `settings` | On the first page of a file and of each generation of each mode: the [settings](#settings-in-a-recording). |
 * | `after_end` | On the first page after the end of a series: the header of that end. |
 */

enum {
    DIRECTORY_BYTES = 4096, /* at most */
    LOST_DIGITS = 19,
};

/* It does not start with the brace, or tifffile would take `shape` for its own. */
#define DESCRIPTION_START "fluorod {"
#define LOST_START DESCRIPTION_START "\"lost\":"

struct track_file {
    enum fl_track track;
    struct fl_staged staged;
    uint64_t position;
    uint64_t lost_offset; /* of that number in the first page, once it is written */
    bool has_page;
    int64_t described[FL_MAX_RECORDED_MODES]; /* the ids of the settings that it has */
    TIFF *tiff;
    struct fl_error tiff_error;
};

struct pages {
    struct fl_writer writer;
    struct fl_recording_form form;
    char paths[FL_TRACKS][PATH_MAX]; /* of each file's first part */
    int stem;                        /* the bytes that they have in common, before their endings */
    int count;
    struct track_file files[FL_TRACKS];
    char *ends[FL_TRACKS]; /* of a series, since the last frame of that track */
    int64_t frames, committed;
    int64_t earlier; /* frames, in the parts that are closed */
    int64_t lost;    /* as this part says */
};

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t count)
{
    struct track_file *file = handle;
    fl_staged_read(&file->staged, file->position, bytes, count);
    file->position += count;
    return count;
}

static tmsize_t write_bytes(thandle_t handle, void *bytes, tmsize_t count)
{
    struct track_file *file = handle;
    /* libtiff does not say where a description goes. That is behind the pixels, whatever they are.
     */
    const size_t start = strlen(LOST_START);
    if (!file->has_page && (size_t)count > start && memcmp(bytes, LOST_START, start) == 0)
        file->lost_offset = file->position + start;
    fl_staged_write(&file->staged, file->position, bytes, count, 0);
    file->position += count;
    return count;
}

static toff_t get_size(thandle_t handle)
{
    return ((const struct track_file *)handle)->staged.end;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    struct track_file *file = handle;
    const uint64_t origin = whence == SEEK_CUR ? file->position : get_size(file);
    return file->position = whence == SEEK_SET ? offset : origin + offset;
}

static int leave_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

static int check_call(struct track_file *file, bool done, struct fl_error *error)
{
    if (done || file->staged.failure)
        return fl_staged_check(&file->staged, error);
    file->staged.failure = EIO;
    return fl_fail(error, -EIO, "cannot write %s: %s", file->staged.path, file->tiff_error.text);
}

static int open_file(struct track_file *file, const char *path, struct fl_error *error)
{
    int rc = fl_staged_create(&file->staged, path, error);
    if (rc < 0)
        return rc;
    TIFFOpenOptions *options = fl_libtiff_options(&file->tiff_error);
    file->tiff = options ? TIFFClientOpenExt(path, "w", file, read_bytes, write_bytes, seek,
                                             leave_open, get_size, NULL, NULL, options)
                         : NULL;
    TIFFOpenOptionsFree(options);
    rc = check_call(file, file->tiff, error);
    return rc < 0 ? rc : fl_staged_publish(&file->staged, error);
}

static char *describe(const struct pages *pages, const struct track_file *file,
                      const struct fl_recorded_frame *recorded,
                      const struct fl_recorded_settings *settings)
{
    const enum fl_track track = file->track;
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    if (!file->has_page)
        fprintf(stream, LOST_START "%-*d,", LOST_DIGITS, 0);
    else
        fputs(DESCRIPTION_START, stream);
    fprintf(stream, "\"format_version\":%d,\"received_ns\":%" PRId64 ",\"header\":%s",
            FL_TIFF_RECORDING_VERSION, recorded->numbers[FL_RECORDED_RECEIVED_NS],
            recorded->images[FL_TRACK_RESULTS].header);
    if (track == FL_TRACK_RAW)
        fprintf(stream, ",\"raw_header\":%s", recorded->images[track].header);
    if (settings->id != file->described[settings->place])
        fprintf(stream, ",\"settings\":%s", settings->description);
    if (pages->ends[track])
        fprintf(stream, ",\"after_end\":%s", pages->ends[track]);
    const bool whole = fputc('}', stream) != EOF && !ferror(stream);
    if (fclose(stream) == 0 && whole)
        return text;
    free(text);
    return NULL;
}

static bool set_pixel_size(TIFF *tiff, double pixel_mm)
{
    return TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER) &&
           TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 10 / pixel_mm) &&
           TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 10 / pixel_mm);
}

static bool put_pixels(TIFF *tiff, const struct fl_recorded_image *image, bool deflate)
{
    const tmsize_t bytes = (tmsize_t)fl_recorded_image_bytes(image);
    void *pixels = (void *)image->pixels; /* without a predictor, libtiff only reads them */
    if (!deflate)
        return TIFFWriteRawStrip(tiff, 0, pixels, bytes) == bytes;
    return TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE) &&
           TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1) &&
           TIFFWriteEncodedStrip(tiff, 0, pixels, bytes) == bytes;
}

static bool put_page(struct track_file *file, const struct fl_recording_form *form,
                     const struct fl_recorded_frame *recorded, const char *description)
{
    const struct fl_recorded_image *image = &recorded->images[file->track];
    const bool has_size = form->pixel_mm > 0 &&
                          (form->tracks == 1U << file->track ||
                           fl_shape_equal(image->shape, recorded->images[FL_TRACK_RESULTS].shape));
    if (!fl_libtiff_describe(file->tiff, image->shape, image->dtype) ||
        !TIFFSetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, description) ||
        (has_size && !set_pixel_size(file->tiff, form->pixel_mm)) ||
        !put_pixels(file->tiff, image, form->compression == FL_COMPRESSION_DEFLATE))
        return false;
    /* A directory has two bytes, entries of twelve, and the link, which must not span two pages of
     * memory. */
    file->staged.end = FL_ROUND_UP(file->staged.end + 2, 4) - 2;
    return TIFFWriteDirectory(file->tiff);
}

/* Torn between two pages of memory, a number that grows is still a number. */
static void write_lost(struct pages *pages)
{
    char digits[LOST_DIGITS + 2];
    snprintf(digits, sizeof digits, "%-*" PRId64, LOST_DIGITS, pages->writer.lost);
    for (struct track_file *file = pages->files; file < pages->files + pages->count; file++)
        if (file->has_page)
            fl_staged_write(&file->staged, file->lost_offset, digits, LOST_DIGITS, 0);
    pages->lost = pages->writer.lost;
}

static int commit(struct fl_writer *writer, struct fl_error *error)
{
    struct pages *pages = (struct pages *)writer;
    int rc = 0;
    for (int i = 0; rc == 0 && i < pages->count; i++)
        rc = fl_staged_check(&pages->files[i].staged, error);
    if (rc == 0 && pages->frames > pages->earlier && pages->lost != writer->lost)
        write_lost(pages);
    for (int i = 0; rc == 0 && i < pages->count; i++)
        rc = fl_staged_publish(&pages->files[i].staged, error);
    if (rc == 0)
        pages->committed = pages->frames;
    return rc;
}

/* A TIFF file without a page is none, and is removed. */
static int close_part(struct pages *pages, struct fl_error *error)
{
    int rc = commit(&pages->writer, error);
    for (struct track_file *file = pages->files; file < pages->files + pages->count; file++) {
        if (file->tiff)
            TIFFCleanup(file->tiff);
        if (pages->committed > pages->earlier && file->has_page) {
            const int closed = fl_staged_close(&file->staged, rc < 0 ? NULL : error);
            rc = rc < 0 ? rc : closed;
        } else if (file->staged.fd >= 0) {
            fl_staged_remove(&file->staged);
        }
    }
    pages->count = 0;
    return rc;
}

static int open_part(struct pages *pages, struct fl_error *error)
{
    char part[32] = "", path[PATH_MAX];
    if (pages->frames)
        snprintf(part, sizeof part, "_part%" PRId64, pages->writer.parts + 1);
    pages->earlier = pages->frames;
    pages->lost = 0;

    int rc = 0;
    for (int track = 0; rc == 0 && track < FL_TRACKS; track++) {
        if (!(pages->form.tracks >> track & 1))
            continue;
        const char *first = pages->paths[pages->count];
        struct fl_text text = fl_text_over(path, sizeof path);
        fl_text_add(&text, "%.*s%s%s", pages->stem, first, part, first + pages->stem);
        struct track_file *file = &pages->files[pages->count++];
        *file = (struct track_file){track, {.fd = -1}};
        rc = text.cut ? fl_fail(error, -ENAMETOOLONG, "the path of the next file is too long")
                      : open_file(file, path, error);
    }
    if (rc < 0)
        close_part(pages, NULL);
    return rc;
}

/* At most, but for its description. */
static size_t page_bytes(const struct track_file *file, const struct fl_recorded_frame *recorded)
{
    const size_t bytes = fl_recorded_image_bytes(&recorded->images[file->track]);
    return bytes + bytes / 64 + DIRECTORY_BYTES;
}

static bool is_full(const struct pages *pages, const struct fl_recorded_frame *recorded,
                    const struct fl_recorded_settings *settings)
{
    size_t text = strlen(settings->description);
    for (int track = 0; track < FL_TRACKS; track++) {
        text += recorded->images[track].header ? strlen(recorded->images[track].header) : 0;
        text += pages->ends[track] ? strlen(pages->ends[track]) : 0;
    }
    bool full = pages->frames - pages->earlier == pages->form.part_frames;
    for (const struct track_file *file = pages->files; file < pages->files + pages->count; file++)
        full |= file->has_page && file->staged.end + page_bytes(file, recorded) + text >=
                                      (uint64_t)pages->form.part_bytes;
    return full;
}

static int turn_part(struct pages *pages, struct fl_error *error)
{
    FL_TRY(close_part(pages, error));
    return open_part(pages, error);
}

static int add_frame(struct fl_writer *writer, const struct fl_recorded_frame *recorded,
                     const struct fl_recorded_settings *settings, struct fl_error *error)
{
    struct pages *pages = (struct pages *)writer;
    char *descriptions[FL_TRACKS] = {0};
    int rc = is_full(pages, recorded, settings) ? turn_part(pages, error) : 0;
    /* Room in both files first, so that a full disk leaves them the same frames. */
    for (int i = 0; rc == 0 && i < pages->count; i++) {
        struct track_file *file = &pages->files[i];
        if (recorded->absent_tracks >> file->track & 1)
            continue;
        descriptions[i] = describe(pages, file, recorded, settings);
        rc = !descriptions[i]
                 ? fl_fail(error, -ENOMEM, "no memory to describe a frame")
                 : fl_staged_reserve(&file->staged,
                                     page_bytes(file, recorded) + strlen(descriptions[i]), error);
    }
    for (int i = 0; rc == 0 && i < pages->count; i++) {
        struct track_file *file = &pages->files[i];
        if (!descriptions[i])
            continue;
        if (!file->has_page)
            pages->lost = 0; /* as its first page says */
        rc = check_call(file, put_page(file, &pages->form, recorded, descriptions[i]), error);
        file->has_page = true;
        file->described[settings->place] = settings->id;
        free(pages->ends[file->track]);
        pages->ends[file->track] = NULL;
    }
    for (int i = 0; i < FL_TRACKS; i++)
        free(descriptions[i]);
    writer->parts += rc == 0 && pages->frames == pages->earlier;
    pages->frames += rc == 0;
    return rc;
}

static int add_end(struct fl_writer *writer, const char *header, struct fl_error *error)
{
    struct pages *pages = (struct pages *)writer;
    for (int track = 0; track < FL_TRACKS; track++) {
        free(pages->ends[track]);
        if (!(pages->ends[track] = strdup(header)))
            return fl_fail(error, -ENOMEM, "no memory for an end of series");
    }
    return 0;
}

static int close_writer(struct fl_writer *writer, const char *trouble, int64_t *frames,
                        struct fl_error *error)
{
    (void)trouble;
    struct pages *pages = (struct pages *)writer;
    const int rc = pages->count ? close_part(pages, error) : 0;
    *frames = pages->committed;
    for (int track = 0; track < FL_TRACKS; track++)
        free(pages->ends[track]);
    free(pages);
    return rc;
}

int fl_pages_open(struct fl_writer **out, const char *path, const char *raw_path,
                  struct fl_recording_form form, struct fl_error *error)
{
    struct pages *pages = malloc(sizeof *pages);
    if (!pages)
        return fl_fail(error, -ENOMEM, "no memory for the recording");
    const char *dot = strrchr(path, '.');
    *pages = (struct pages){{add_frame, add_end, commit, close_writer}, form};
    pages->stem = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    snprintf(pages->paths[0], PATH_MAX, "%s", path);
    snprintf(pages->paths[1], PATH_MAX, "%s", raw_path ? raw_path : "");

    const int rc = open_part(pages, error);
    if (rc < 0)
        free(pages);
    else
        *out = &pages->writer;
    return rc;
}

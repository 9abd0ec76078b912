/* files-record PATH FORMAT COMPRESSION ROOM PAGES BYTES: writes a recording of known frames, on a
 * disk that promises no room and takes ROOM bytes, with at most PAGES and BYTES in a TIFF file.
 * Prints each step, for a test to stop after any of them:
 *
 *     write OFFSET COUNT, and that many bytes       size BYTES       safe FRAMES */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/recording/writer.h"

enum {
    FRAMES = 1200, /* for three levels in the tree of chunks */
    NARROW_FRAMES = 1150,
    SECOND_SETTINGS_AT = 300,
};

/* At 32 + 28 k frames, a node of chunks is full, and the next commit publishes its split. */
static const int commits[] = {0, 1, 4, 32, 60, 284, 592, 900, 1124, FRAMES};

static int64_t room;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_pwrite64(int fd, const void *bytes, size_t count, off_t offset);
ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t count, off_t offset);
int __real_ftruncate64(int fd, off_t size);
int __wrap_ftruncate64(int fd, off_t size);
int __wrap_fallocate64(int fd, int mode, off_t offset, off_t count);

ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t count, off_t offset)
{
    count = FL_MIN((int64_t)count, room);
    room -= (int64_t)count;
    printf("write %jd %zu\n", (intmax_t)offset, count);
    fwrite(bytes, 1, count, stdout);
    errno = ENOSPC;
    return count ? __real_pwrite64(fd, bytes, count, offset) : -1;
}

int __wrap_ftruncate64(int fd, off_t size)
{
    printf("size %jd\n", (intmax_t)size);
    return __real_ftruncate64(fd, size);
}

int __wrap_fallocate64(int fd, int mode, off_t offset, off_t count)
{
    (void)fd, (void)mode, (void)offset, (void)count;
    errno = EOPNOTSUPP;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool encode_set(FILE *stream, const void *context)
{
    (void)context;
    return fprintf(stream, "%100000s", "set") > 0;
}

/* Frame n has n in every pixel. The later ones have other settings and a mark for pixels without
 * data, and the last another shape. Every tenth has a lost one before it. */
static int add(struct fl_writer *writer, int number, struct fl_error *error)
{
    uint16_t pixels[2 * 4];
    for (size_t i = 0; i < FL_COUNT(pixels); i++)
        pixels[i] = number;
    char header[32];
    snprintf(header, sizeof header, "{\"frame\":%d}", number);

    const bool later = number >= SECOND_SETTINGS_AT;
    const struct fl_recorded_frame recorded = {
        {{{number < NARROW_FRAMES ? 3 : 4, 2}, FL_UINT16, pixels, header, later}},
        {[FL_RECORDED_FRAME] = number, [FL_RECORDED_GENERATION] = later},
        (struct fl_figure[]){{"mean", number}, {"later", number}},
        1 + later,
    };
    const struct fl_recorded_settings settings = {
        1 + later, 0, later, "", "", "{}", later ? "set_1" : "set_0", encode_set};
    writer->lost = number / 10;
    return writer->add_frame(writer, &recorded, &settings, error);
}

int main(int argc, char **argv)
{
    int64_t part, part_bytes;
    if (argc != 7 || !fl_parse_integer(argv[4], &room) || !fl_parse_integer(argv[5], &part) ||
        !fl_parse_integer(argv[6], &part_bytes))
        return 2;
    const struct fl_recording_form form = {fl_choice_find(fl_recording_format_names, argv[2]),
                                           fl_choice_find(fl_compression_names, argv[3]),
                                           1U << FL_TRACK_RESULTS, part, part_bytes};
    struct fl_writer *writer = NULL;
    struct fl_error error;
    int rc = fl_writer_open(&writer, argv[1], NULL, form, &error);

    const int *due = commits;
    for (int number = 0; rc == 0 && number < FRAMES; number++) {
        if (number == *due && (rc = writer->commit(writer, &error)) == 0)
            printf("safe %d\n", *due++);
        if (rc == 0)
            rc = add(writer, number, &error);
    }
    if (writer) {
        int64_t frames;
        const int closed = writer->close(writer, rc < 0 ? "trouble" : NULL, &frames, &error);
        rc = FL_MIN(rc, closed);
        printf("safe %" PRId64 "\n", frames);
    }
    if (rc < 0)
        fprintf(stderr, "%s\n", error.text);
    return rc < 0;
}

#include "proto/files/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "base/text.h"
#include "proto/files/formats.h"

enum {
    NPY_HEADER_BYTES = 128,
    MAX_DEFLATE_RATIO = 1032,
};

struct archive_member {
    struct fl_cursor cursor; /* first, so that it leads back here */
    zip_file_t *file;
};

/* Which member is wanted, and where it goes: into a stack, or else into an array. */
struct request {
    const char *name;
    struct fl_stack *stack;
    struct fl_array *array;
    size_t most_bytes;
};

static int damaged(const char *cause, struct fl_error *error)
{
    return fl_fail(error, -EINVAL, "the archive is truncated or damaged (%s)", cause);
}

static zip_source_t *open_source(const struct fl_file *file, zip_error_t *cause)
{
    if (file->memory)
        return zip_source_buffer_create(file->memory, file->bytes, false, cause);

    const int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = fdopen(copy, "r");
    zip_source_t *source = stream ? zip_source_filep_create(stream, 0, -1, cause) : NULL;
    if (!stream) {
        zip_error_set(cause, ZIP_ER_OPEN, errno);
        if (copy >= 0)
            close(copy);
    } else if (!source) {
        fclose(stream);
    }
    return source;
}

static zip_t *open_archive(const struct fl_file *file, struct fl_error *error)
{
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = open_source(file, &cause);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (!archive) {
        zip_source_free(source);
        damaged(zip_error_strerror(&cause), error);
    }
    zip_error_fini(&cause);
    return archive;
}

static int fetch(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error)
{
    zip_file_t *file = ((struct archive_member *)cursor)->file;
    return zip_fread(file, out, count) == (zip_int64_t)count
               ? 0
               : damaged(zip_file_strerror(file), error);
}

static int read_member(const struct request *request, const struct fl_file *file, zip_t *archive,
                       zip_uint64_t index, struct fl_error *error)
{
    zip_stat_t status;
    if (zip_stat_index(archive, index, 0, &status) < 0)
        return damaged(zip_strerror(archive), error);
    if (status.size / MAX_DEFLATE_RATIO > file->bytes)
        return damaged("an array is larger than it can hold", error);

    struct archive_member member = {{file, .left = status.size, .fetch = fetch},
                                    zip_fopen_index(archive, index, 0)};
    if (!member.file)
        return fl_fail(error, -EINVAL, "the array cannot be unpacked (%s)", zip_strerror(archive));
    int rc = request->stack
                 ? fl_npy_take(request->stack, &member.cursor, error)
                 : fl_npy_take_array(request->array, request->most_bytes, &member.cursor, error);
    /* It takes a read past the end for libzip to check the CRC. */
    if (rc == 0 && zip_fread(member.file, &(char){0}, 1) != 0)
        rc = damaged(zip_file_strerror(member.file), error);
    zip_fclose(member.file);
    return rc;
}

/* Finds the array that is asked for, else the one named after the role, else the only one. */
static int choose(zip_uint64_t *index, zip_t *archive, const char *asked, enum fl_image_role role,
                  struct fl_error *error)
{
    static const char *const role_names[] = {[FL_ROLE_DARK] = "dark",
                                             [FL_ROLE_FLAT] = "flat",
                                             [FL_ROLE_GAIN] = "gain",
                                             [FL_ROLE_MAP] = "",
                                             [FL_ROLE_PLAIN] = ""};
    const char *wanted = *asked ? asked : role_names[role];
    char names[200];
    struct fl_text text = fl_text_over(names, sizeof names);
    int arrays = 0;

    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        const char *suffix = name ? strrchr(name, '.') : NULL;
        if (!suffix || suffix == name || strcmp(suffix, ".npy") != 0)
            continue;
        const size_t stem = (size_t)(suffix - name);
        *index = (zip_uint64_t)i;
        if (strcmp(wanted, name) == 0 || (strncmp(wanted, name, stem) == 0 && !wanted[stem]))
            return 0;
        fl_text_add(&text, "%s%.*s", arrays++ ? ", " : "", (int)stem, name);
    }
    if (arrays == 0)
        return fl_fail(error, -EINVAL,
                       "this ZIP archive holds no .npy arrays; save a spreadsheet as CSV");
    if (*asked)
        return fl_fail(error, -ENOENT, "there is no array '%s', only %s", asked, names);
    if (arrays > 1)
        return fl_fail(error, -EINVAL, "name one of its arrays, as in FILE:NAME: %s", names);
    return 0;
}

static int read_requested(const struct request *request, const struct fl_file *file,
                          struct fl_error *error)
{
    zip_t *archive = open_archive(file, error);
    if (!archive)
        return -EINVAL;
    zip_uint64_t index = 0;
    int rc = choose(&index, archive, request->name,
                    request->stack ? request->stack->role : FL_ROLE_MAP, error);
    if (rc == 0)
        rc = read_member(request, file, archive, index, error);
    zip_discard(archive);
    return rc;
}

int fl_npz_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    return read_requested(&(struct request){file->spec.dataset, stack}, file, error);
}

int fl_archive_read(struct fl_array *array, const struct fl_file *file, size_t most_bytes,
                    struct fl_error *error)
{
    array->data = NULL;
    const int rc =
        read_requested(&(struct request){array->name, NULL, array, most_bytes}, file, error);
    if (rc < 0) {
        free(array->data);
        array->data = NULL;
    }
    return rc;
}

static void make_npy_header(uint8_t header[NPY_HEADER_BYTES], const struct fl_array *array)
{
    static const char lead[10] = "\x93NUMPY\1\0\x76\0"; /* version 1.0, and 118 bytes to come */
    char axes[48] = "";
    if (array->rank)
        snprintf(axes, sizeof axes, "%" PRIu64 ", %" PRIu64, array->axes[0], array->axes[1]);

    memset(header, ' ', NPY_HEADER_BYTES);
    memcpy(header, lead, sizeof lead);
    const int length =
        snprintf((char *)header + sizeof lead, NPY_HEADER_BYTES - sizeof lead,
                 "{'descr': '%s', 'fortran_order': False, 'shape': (%s)}", array->type, axes);
    header[sizeof lead + length] = ' ';
    header[NPY_HEADER_BYTES - 1] = '\n';
}

bool fl_npy_encode(FILE *stream, const void *array)
{
    const struct fl_array *image = array;
    uint8_t header[NPY_HEADER_BYTES];
    make_npy_header(header, image);
    return fwrite(header, sizeof header, 1, stream) == 1 &&
           fwrite(image->data, 1, image->bytes, stream) == image->bytes;
}

/* `header` and the array are read when the archive is closed. */
static bool add_member(zip_t *archive, const struct fl_array *array,
                       uint8_t header[NPY_HEADER_BYTES])
{
    char name[sizeof array->name + sizeof ".npy"];
    snprintf(name, sizeof name, "%s.npy", array->name);
    make_npy_header(header, array);

    const zip_buffer_fragment_t parts[] = {{header, NPY_HEADER_BYTES}, {array->data, array->bytes}};
    zip_source_t *source = zip_source_buffer_fragment(archive, parts, array->bytes ? 2 : 1, false);
    const zip_int64_t index = source ? zip_file_add(archive, name, source, 0) : -1;
    if (index < 0)
        zip_source_free(source);
    return index >= 0 &&
           zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0;
}

static bool pack(zip_source_t *packed, const struct fl_array *arrays, size_t count)
{
    zip_t *archive = zip_open_from_source(packed, ZIP_TRUNCATE, NULL);
    if (!archive)
        return false;
    zip_source_keep(packed);

    uint8_t headers[FL_MAX_ARRAYS][NPY_HEADER_BYTES];
    size_t added = 0;
    while (added < count && add_member(archive, &arrays[added], headers[added]))
        added++;
    if (added == count && zip_close(archive) == 0)
        return true;
    zip_discard(archive);
    return false;
}

bool fl_archive_encode(FILE *stream, const struct fl_array *arrays, size_t count)
{
    zip_source_t *packed = zip_source_buffer_create(NULL, 0, false, NULL);
    if (!packed || !pack(packed, arrays, count) || zip_source_open(packed) < 0) {
        zip_source_free(packed);
        errno = ENOMEM;
        return false;
    }
    char buffer[65536];
    zip_int64_t got;
    do
        got = zip_source_read(packed, buffer, sizeof buffer);
    while (got > 0 && fwrite(buffer, 1, (size_t)got, stream) == (size_t)got);
    zip_source_free(packed);
    return got == 0;
}

/* NumPy's .npz: a ZIP archive of .npy files, stored or deflated. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/common.h"
#include "base/text.h"
#include "proto/files/formats.h"

/* The fixed parts of ZIP's records. */
enum {
    LOCAL_BYTES = 30,
    ENTRY_BYTES = 46,
    END_BYTES = 22,
    LOCATOR64_BYTES = 20,
    END64_BYTES = 56,
};

enum {
    MAX_DIRECTORY_BYTES = 16 << 20,
    MAX_DEFLATE_RATIO = 1032,
};

struct member {
    const char *name; /* not terminated, and without ".npy" */
    size_t name_length;
    unsigned flags, method;
    uint32_t crc;
    uint64_t bytes, packed_bytes, offset;
};

/* Which member, and where it goes: into a stack, or else into an array. */
struct wish {
    const char *name;
    struct fl_stack *stack;
    struct fl_array *array;
    size_t most_bytes;
};

struct unpacker {
    struct fl_cursor cursor; /* first, so that it leads back here */
    struct fl_cursor packed;
    bool deflated;
    uLong crc;
    z_stream zlib;
    uint8_t input[16384];
};

static int damaged(struct fl_error *error)
{
    return fl_fail(error, -EINVAL, "the archive is truncated or damaged");
}

static int inflate_into(struct unpacker *unpacker, void *out, size_t count, struct fl_error *error)
{
    z_stream *zlib = &unpacker->zlib;
    zlib->next_out = out;
    zlib->avail_out = (uInt)count;
    while (zlib->avail_out) {
        if (zlib->avail_in == 0) {
            zlib->next_in = unpacker->input;
            zlib->avail_in = (uInt)FL_MIN(unpacker->packed.left, sizeof unpacker->input);
            const int rc = fl_cursor_read(&unpacker->packed, zlib->next_in, zlib->avail_in, error);
            if (rc < 0)
                return rc;
        }
        const int state = inflate(zlib, Z_NO_FLUSH);
        if (state != Z_OK && (state != Z_STREAM_END || zlib->avail_out))
            return damaged(error);
    }
    return 0;
}

static int fetch(struct fl_cursor *cursor, void *out, size_t count, struct fl_error *error)
{
    struct unpacker *unpacker = (struct unpacker *)cursor;
    const int rc = unpacker->deflated ? inflate_into(unpacker, out, count, error)
                                      : fl_cursor_read(&unpacker->packed, out, count, error);
    if (rc == 0)
        unpacker->crc = crc32_z(unpacker->crc, out, count);
    return rc;
}

static int read_member(const struct wish *wish, const struct fl_file *file,
                       const struct member *member, struct fl_error *error)
{
    if (member->flags & 1 || (member->method != 0 && member->method != Z_DEFLATED))
        return fl_fail(error, -ENOTSUP, "the array is encrypted, or packed other than by deflate");

    uint8_t local[LOCAL_BYTES];
    int rc = fl_file_read(file, member->offset, local, sizeof local, error);
    if (rc < 0)
        return rc;
    const uint64_t start = member->offset + sizeof local + fl_little_endian(local + 26, 2) +
                           fl_little_endian(local + 28, 2);
    struct unpacker unpacker = {.cursor = {.left = member->bytes, .fetch = fetch},
                                .packed = fl_cursor_at(file, start),
                                .deflated = member->method == Z_DEFLATED};
    if (memcmp(local, "PK\3\4", 4) != 0 || member->packed_bytes > unpacker.packed.left ||
        member->bytes / (unpacker.deflated ? MAX_DEFLATE_RATIO : 1) > member->packed_bytes)
        return damaged(error);
    unpacker.packed.left = member->packed_bytes;

    if (inflateInit2(&unpacker.zlib, -MAX_WBITS) != Z_OK)
        return fl_fail(error, -ENOMEM, "no memory to unpack the array");
    rc = wish->stack ? fl_npy_take(wish->stack, &unpacker.cursor, error)
                     : fl_npy_take_array(wish->array, wish->most_bytes, &unpacker.cursor, error);
    inflateEnd(&unpacker.zlib);
    return rc == 0 && (unpacker.cursor.left || unpacker.crc != member->crc) ? damaged(error) : rc;
}

/* Sizes that do not fit 32 bits are all ones, and follow in an extra field. */
static void widen(struct member *member, const uint8_t *extra, size_t left)
{
    uint64_t *const fields[] = {&member->bytes, &member->packed_bytes, &member->offset};
    while (left >= 4) {
        const size_t length = FL_MIN(4 + fl_little_endian(extra + 2, 2), left);
        for (size_t i = 0, at = 4; fl_little_endian(extra, 2) == 1 && i < FL_COUNT(fields); i++)
            if (*fields[i] == UINT32_MAX && at + 8 <= length) {
                *fields[i] = fl_little_endian(extra + at, 8);
                at += 8;
            }
        extra += length;
        left -= length;
    }
}

/* Returns the entry's length, or 0 if it is damaged. Only an array gets a name. */
static size_t read_entry(struct member *member, const uint8_t *entry, size_t left)
{
    if (left < ENTRY_BYTES || memcmp(entry, "PK\1\2", 4) != 0)
        return 0;
    const size_t name = fl_little_endian(entry + 28, 2), extra = fl_little_endian(entry + 30, 2);
    const size_t length = ENTRY_BYTES + name + extra + fl_little_endian(entry + 32, 2);
    if (length > left)
        return 0;

    *member = (struct member){.flags = (unsigned)fl_little_endian(entry + 8, 2),
                              .method = (unsigned)fl_little_endian(entry + 10, 2),
                              .crc = (uint32_t)fl_little_endian(entry + 16, 4),
                              .packed_bytes = fl_little_endian(entry + 20, 4),
                              .bytes = fl_little_endian(entry + 24, 4),
                              .offset = fl_little_endian(entry + 42, 4)};
    widen(member, entry + ENTRY_BYTES + name, extra);
    if (name > 4 && memcmp(entry + ENTRY_BYTES + name - 4, ".npy", 4) == 0) {
        member->name = (const char *)entry + ENTRY_BYTES;
        member->name_length = name - 4;
    }
    return length;
}

static bool is_named(const struct member *member, const char *name)
{
    const size_t length = member->name_length;
    return strlen(name) >= length && memcmp(name, member->name, length) == 0 &&
           (!name[length] || strcmp(name + length, ".npy") == 0);
}

/* Takes the array that is asked for, else the one named after the role, else the only one. */
static int choose(struct member *chosen, const uint8_t *directory, size_t bytes, const char *asked,
                  enum fl_image_role role, struct fl_error *error)
{
    static const char *const role_names[] = {[FL_ROLE_DARK] = "dark",
                                             [FL_ROLE_FLAT] = "flat",
                                             [FL_ROLE_GAIN] = "gain",
                                             [FL_ROLE_MAP] = ""};
    char names[200];
    struct fl_text text = fl_text_over(names, sizeof names);
    int arrays = 0;

    for (size_t at = 0, length; at < bytes; at += length) {
        struct member member;
        length = read_entry(&member, directory + at, bytes - at);
        if (length == 0)
            return damaged(error);
        if (!member.name)
            continue;
        *chosen = member;
        if (is_named(&member, *asked ? asked : role_names[role]))
            return 0;
        fl_text_add(&text, "%s%.*s", arrays++ ? ", " : "", (int)member.name_length, member.name);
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

static int find_directory(const struct fl_file *file, uint64_t *offset, uint64_t *bytes,
                          struct fl_error *error)
{
    /* The end record is the last, but for a comment. */
    uint8_t tail[LOCATOR64_BYTES + END_BYTES + UINT16_MAX];
    const size_t count = FL_MIN(file->bytes, sizeof tail);
    int rc = fl_file_read(file, file->bytes - count, tail, count, error);
    if (rc < 0)
        return rc;

    ptrdiff_t at = (ptrdiff_t)count - END_BYTES;
    while (at >= 0 && memcmp(tail + at, "PK\5\6", 4) != 0)
        at--;
    if (at < 0)
        return damaged(error);
    *bytes = fl_little_endian(tail + at + 12, 4);
    *offset = fl_little_endian(tail + at + 16, 4);

    at -= LOCATOR64_BYTES;
    if (at >= 0 && memcmp(tail + at, "PK\6\7", 4) == 0) {
        uint8_t end[END64_BYTES];
        rc = fl_file_read(file, fl_little_endian(tail + at + 8, 8), end, sizeof end, error);
        if (rc < 0)
            return rc;
        *bytes = fl_little_endian(end + 40, 8);
        *offset = fl_little_endian(end + 48, 8);
    }
    return *bytes > FL_MIN(file->bytes, MAX_DIRECTORY_BYTES) ? damaged(error) : 0;
}

static int read_wanted(const struct wish *wish, const struct fl_file *file, struct fl_error *error)
{
    uint64_t offset, bytes;
    int rc = find_directory(file, &offset, &bytes, error);
    if (rc < 0)
        return rc;
    uint8_t *directory = malloc(bytes + 1);
    if (!directory)
        return fl_fail(error, -ENOMEM, "no memory for the archive's directory");

    struct member member;
    rc = fl_file_read(file, offset, directory, bytes, error);
    if (rc == 0)
        rc = choose(&member, directory, bytes, wish->name,
                    wish->stack ? wish->stack->role : FL_ROLE_MAP, error);
    if (rc == 0)
        rc = read_member(wish, file, &member, error);
    free(directory);
    return rc;
}

int fl_npz_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    return read_wanted(&(struct wish){file->spec.dataset, stack}, file, error);
}

int fl_archive_read(struct fl_array *array, const struct fl_file *file, size_t most_bytes,
                    struct fl_error *error)
{
    array->data = NULL;
    const int rc = read_wanted(&(struct wish){array->name, NULL, array, most_bytes}, file, error);
    if (rc < 0) {
        free(array->data);
        array->data = NULL;
    }
    return rc;
}

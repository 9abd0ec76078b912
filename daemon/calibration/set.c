#include "daemon/calibration/set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "daemon/calibration/set_member.h"

#define FORMAT "fluorod calibration set"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    VERSION = 2,
    MAX_INFO_BYTES = 1 << 20, /* a chain may have 64 KiB, and six times that once it is quoted */
};

/* In the order in which they are read. A file that lacks one is a set without it. */
static const struct {
    const char *key;
    fl_set_member_writer *write;
    fl_set_member_reader *read;
    bool is_peeked_at;
} members[] = {
    {"references", fl_set_write_references, fl_set_read_references},
    {"lag", fl_set_write_lag, fl_set_read_lag},
    {"settings", fl_set_write_settings, fl_set_read_settings, .is_peeked_at = true},
};

int fl_set_check_name(const char *name, struct fl_error *error)
{
    if (strspn(name, ALPHANUMERIC) && !name[strspn(name, ALPHANUMERIC "._-")] &&
        strlen(name) <= FL_MAX_SET_NAME)
        return 0;
    return fl_fail(error, -EINVAL,
                   "the set's name is '%.80s', expected up to %d letters, digits, '.', '_' or '-', "
                   "starting with a letter or digit",
                   name, FL_MAX_SET_NAME);
}

void fl_set_release(struct fl_set *set)
{
    fl_calibration_release(&set->calibration);
    free(set->settings.chain);
    set->settings.chain = NULL;
}

static json_t *flags_json(struct fl_flag_sums flags)
{
    return flags.chain ? json_pack("[III]", (json_int_t)flags.saturation, (json_int_t)flags.invalid,
                                   (json_int_t)flags.chain)
                       : NULL;
}

/* Returns `info`, from malloc, and adds the members' arrays. */
static char *describe(const struct fl_set *set, struct fl_set_arrays *arrays)
{
    const struct fl_set_label *label = &set->label;
    const struct fl_shape shape = fl_calibration_shape(&set->calibration);
    json_t *info =
        json_pack("{ss si ss? sb sI so so* so*}", "format", FORMAT, "version", VERSION, "name",
                  *label->name ? label->name : NULL, "modified", label->modified, "time",
                  (json_int_t)time(NULL), "shape",
                  shape.width ? json_pack("[ii]", shape.height, shape.width) : json_null(),
                  "configured", label->configured ? json_integer(label->configured) : NULL, "flags",
                  flags_json(label->flags));

    bool whole = true;
    for (size_t i = 0; whole && i < FL_COUNT(members); i++) {
        json_t *entry = members[i].write(set, arrays);
        whole = json_is_null(entry) || json_object_set_new(info, members[i].key, entry) == 0;
    }
    char *text = whole ? json_dumps(info, 0) : NULL;
    json_decref(info);
    return text;
}

bool fl_set_encode(FILE *stream, const void *set)
{
    struct fl_set_arrays arrays = {1, {{"info"}}};
    struct fl_array *info = arrays.each;
    info->data = describe(set, &arrays);
    if (!info->data) {
        errno = ENOMEM;
        return false;
    }
    info->bytes = strlen(info->data);
    snprintf(info->type, sizeof info->type, "|S%u", (unsigned)info->bytes);
    const bool written = fl_archive_encode(stream, arrays.each, arrays.count);
    free(info->data);
    return written;
}

int fl_set_read_info(json_t **info, const struct fl_file *file, struct fl_error *error)
{
    struct fl_array array = {"info"};
    const int rc = fl_archive_read(&array, file, MAX_INFO_BYTES, error);
    if (rc < 0 && rc != -ENOENT)
        return rc;
    json_t *json = rc == 0 ? json_loadb(array.data, array.bytes, 0, NULL) : NULL;
    free(array.data);

    const char *format = "";
    json_int_t version = 0;
    json_unpack(json, "{ss sI}", "format", &format, "version", &version);
    const bool is_set = strcmp(format, FORMAT) == 0 && version >= 1;
    if (is_set && version <= VERSION) {
        *info = json;
        return 0;
    }
    json_decref(json);
    if (!is_set)
        return fl_fail(error, -EBADMSG, "this is no calibration set: it lacks the description");
    return fl_fail(error, -ENOTSUP,
                   "the set is of version %lld, from a newer fluorod; this one reads up to %d",
                   version, VERSION);
}

static struct fl_shape shape_in(const json_t *info)
{
    json_int_t height = 0, width = 0;
    json_unpack(json_object_get(info, "shape"), "[II!]", &height, &width);
    if (FL_MIN(height, width) < 1 || FL_MAX(height, width) > FL_MAX_SIDE)
        return (struct fl_shape){0};
    return (struct fl_shape){(int32_t)width, (int32_t)height};
}

static struct fl_set_label label_in(const json_t *info)
{
    json_int_t flags[3] = {0};
    json_unpack(json_object_get(info, "flags"), "[III]", &flags[0], &flags[1], &flags[2]);
    struct fl_set_label label = {
        .flags = {(uint32_t)flags[0], (uint32_t)flags[1], (uint32_t)flags[2]},
        .modified = json_is_true(json_object_get(info, "modified")),
        .configured = (uint32_t)json_integer_value(json_object_get(info, "configured")),
    };
    const char *name = json_string_value(json_object_get(info, "name"));
    if (name && fl_set_check_name(name, NULL) == 0)
        snprintf(label.name, sizeof label.name, "%s", name);
    return label;
}

static int read_set(struct fl_set *set, const struct fl_file *file, bool peeks,
                    struct fl_error *error)
{
    *set = (struct fl_set){0};
    json_t *info = NULL;
    FL_TRY(fl_set_read_info(&info, file, error));
    set->label = label_in(info);
    set->shape = shape_in(info);
    const struct fl_set_source source = {file, set->shape};
    int rc = json_is_object(json_object_get(info, "references")) ? 0 : fl_set_misdescribed(error);
    for (size_t i = 0; rc == 0 && i < FL_COUNT(members); i++) {
        json_t *entry = json_object_get(info, members[i].key);
        if (entry && !json_is_null(entry) && (!peeks || members[i].is_peeked_at))
            rc = members[i].read(set, entry, &source, error);
    }
    json_decref(info);
    if (rc < 0)
        fl_set_release(set);
    return rc;
}

int fl_set_read(struct fl_set *set, const struct fl_file *file, struct fl_error *error)
{
    return read_set(set, file, false, error);
}

int fl_set_peek(struct fl_set *set, const struct fl_file *file, struct fl_error *error)
{
    return read_set(set, file, true, error);
}

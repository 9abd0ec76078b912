#include "proto/wire/address.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

int fl_instance_check(const char *name, struct fl_error *error)
{
    const size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    if (length && length <= FL_MAX_INSTANCE && !name[length])
        return 0;
    return fl_fail(error, -EINVAL,
                   "the name is '%.100s', expected up to %d letters, digits, '_', '.' and '-'",
                   name, FL_MAX_INSTANCE);
}

struct fl_dir_name fl_dir_name(const char *instance)
{
    struct fl_dir_name name = {"fluorod"};
    if (instance)
        snprintf(name.text, sizeof name.text, "fluorod@%s", instance);
    return name;
}

int fl_runtime_dirs(struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS], const char *instance)
{
    const struct fl_dir_name name = fl_dir_name(instance);
    const char *xdg = getenv("XDG_RUNTIME_DIR");
    int count = 0;
    if (xdg && xdg[0] == '/')
        snprintf(dirs[count++].path, sizeof dirs->path, "%s/%s", xdg, name.text);
    snprintf(dirs[count++].path, sizeof dirs->path, "/run/%s", name.text);
    snprintf(dirs[count++].path, sizeof dirs->path, "/tmp/%s-%u", name.text, geteuid());
    return count;
}

bool fl_runtime_dir_is_private(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == geteuid() || status.st_uid == 0) && !(status.st_mode & S_IWOTH);
}

bool fl_runtime_dir_is_trusted(const char *path)
{
    char parent[FL_MAX_ENDPOINT_BYTES + 4];
    snprintf(parent, sizeof parent, "%s/..", path);
    struct stat status, above;
    return fl_runtime_dir_is_private(path) ||
           (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && !(status.st_mode & S_IWOTH) &&
            stat(parent, &above) == 0 && above.st_uid == 0 &&
            !(above.st_mode & (S_IWGRP | S_IWOTH)));
}

int fl_control_parse(struct fl_endpoint *endpoint, const char *text, struct fl_error *error)
{
    const bool bare_path = memchr(text, '/', strcspn(text, ",")) && !strstr(text, "://");
    char spelt[FL_MAX_ENDPOINT_BYTES + 1]; /* a byte more, so that what is cut is refused */
    snprintf(spelt, sizeof spelt, "%s%s", bare_path ? "ipc://" : "", text);
    return fl_endpoint_parse(endpoint, spelt, FL_CONTROL, error);
}

int fl_control_address(char out[FL_MAX_ENDPOINT_BYTES], const char *text, struct fl_error *error)
{
    struct fl_endpoint endpoint;
    FL_TRY(fl_control_parse(&endpoint, text, error));
    struct fl_text spelt = fl_text_over(out, FL_MAX_ENDPOINT_BYTES);
    fl_text_add(&spelt, "%s%s", endpoint.address, text + strcspn(text, ","));
    return 0;
}

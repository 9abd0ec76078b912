#include "daemon/calibration/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/log.h"
#include "proto/files/write.h"
#include "proto/wire/address.h"

#define EXTENSION ".npz"
#define PUT_ASIDE "unused-"

struct set_path {
    char text[PATH_MAX];
};

static struct set_path sets_dir(const struct fl_store *store)
{
    struct set_path path;
    snprintf(path.text, sizeof path.text, "%s/sets", store->dir);
    return path;
}

static struct set_path path_of(const struct fl_store *store, const char *name)
{
    struct set_path path = {""};
    if (*store->dir)
        snprintf(path.text, sizeof path.text, "%s/%s%.*s" EXTENSION, store->dir,
                 name ? "sets/" : "", FL_MAX_SET_NAME, name ? name : "current");
    return path;
}

static int fail_with_errno(const char *verb, const char *path, struct fl_error *error)
{
    const int cause = errno;
    return fl_fail(error, cause > 0 ? -cause : -EPERM, "cannot %s %s: %s", verb, path,
                   strerror(cause));
}

int fl_store_init(struct fl_store *store, const char *dir, const char *instance,
                  struct fl_error *error)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    *store = (struct fl_store){""};
    struct fl_text text = fl_text_over(store->dir, sizeof store->dir);
    if (dir)
        fl_text_add(&text, "%s", dir);
    else if (state && *state == '/')
        fl_text_add(&text, "%s/%s", state, fl_dir_name(instance).text);
    else if (home && *home == '/')
        fl_text_add(&text, "%s/.local/state/%s", home, fl_dir_name(instance).text);
    return text.cut ? fl_fail(error, -ENAMETOOLONG, "the state directory's path is too long") : 0;
}

/* The lock is on the directory itself, so it leaves no file behind and ends with the process. */
static int lock(struct fl_store *store, struct fl_error *error)
{
    if (store->locked)
        return 0;
    if (!*store->dir)
        return fl_fail(error, -ENOENT, "there is no state directory; name one with --state-dir");
    FL_TRY(fl_make_directories(store->dir, 0700, error));

    const int fd = open(store->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_with_errno("write to", store->dir, error);
    /* A file system without locks is still of use. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        close(fd);
        return fl_fail(error, -EBUSY,
                       "the state directory %s is in use by another fluorod; give each its own "
                       "--state-dir",
                       store->dir);
    }
    store->lock = fd;
    store->locked = true;
    return 0;
}

int fl_store_claim(struct fl_store *store, struct fl_error *error)
{
    return lock(store, error) == -EBUSY ? -EBUSY : 0;
}

void fl_store_close(struct fl_store *store)
{
    if (store->locked)
        close(store->lock);
    store->locked = false;
}

void fl_store_sweep(const struct fl_store *store)
{
    if (!store->locked)
        return;
    fl_sweep_drafts(store->dir);
    fl_sweep_drafts(sets_dir(store).text);
}

bool fl_store_has(const struct fl_store *store, const char *name)
{
    return access(path_of(store, name).text, F_OK) == 0;
}

static int no_such_set(const char *name, struct fl_error *error)
{
    return fl_fail(error, -ENOENT, "there is no set '%s'", name ? name : "current");
}

/* Call fl_file_close() after a failure too. */
static int open_set(struct fl_file *file, const struct fl_store *store, const char *name,
                    struct fl_error *error)
{
    file->fd = -1;
    if (!fl_store_has(store, name) && (errno == ENOENT || errno == ENOTDIR))
        return no_such_set(name, error);
    const int rc = fl_file_open_path(file, path_of(store, name).text, error);
    return rc < 0 ? fl_fail_in(error, -EBADMSG, path_of(store, name).text) : 0;
}

static int read_with(int (*read_set)(struct fl_set *, const struct fl_file *, struct fl_error *),
                     const struct fl_store *store, const char *name, struct fl_set *set,
                     struct fl_error *error)
{
    struct fl_file file;
    int rc = open_set(&file, store, name, error);
    if (rc == 0 && read_set(set, &file, error) < 0)
        rc = fl_fail_in(error, -EBADMSG, path_of(store, name).text);
    fl_file_close(&file);
    return rc;
}

int fl_store_read(const struct fl_store *store, const char *name, struct fl_set *set,
                  struct fl_error *error)
{
    return read_with(fl_set_read, store, name, set, error);
}

int fl_store_peek(const struct fl_store *store, const char *name, struct fl_set *set,
                  struct fl_error *error)
{
    return read_with(fl_set_peek, store, name, set, error);
}

int fl_store_read_bytes(const struct fl_store *store, const char *name, void **bytes, size_t *count,
                        struct fl_error *error)
{
    struct fl_file file;
    int rc = open_set(&file, store, name, error);
    if (rc == 0 && (rc = fl_file_read_all(&file, bytes, error)) == 0)
        *count = file.bytes;
    fl_file_close(&file);
    return rc;
}

int fl_store_delete(struct fl_store *store, const char *name, struct fl_error *error)
{
    FL_TRY(fl_store_claim(store, error));
    const struct set_path path = path_of(store, name);
    if (unlink(path.text) == 0)
        return 0;
    return errno == ENOENT ? no_such_set(name, error) : fail_with_errno("delete", path.text, error);
}

bool fl_set_was_put_aside(const char *name)
{
    return strncmp(name, PUT_ASIDE, strlen(PUT_ASIDE)) == 0;
}

/* Turns the working copy into a named set. */
static int put_aside(struct fl_store *store, struct fl_error *error)
{
    char name[FL_MAX_SET_NAME];
    int number = 0;
    do
        snprintf(name, sizeof name, PUT_ASIDE "%d", ++number);
    while (fl_store_has(store, name));

    const struct set_path copy = path_of(store, FL_WORKING_COPY);
    if (rename(copy.text, path_of(store, name).text) == 0)
        fl_log(FL_LOG_INFO, "the saved calibration that is not in use is now the set '%s'", name);
    else if (errno != ENOENT)
        return fail_with_errno("put aside", copy.text, error);
    store->copy = FL_COPY_NONE;
    return 0;
}

int fl_store_write(struct fl_store *store, const char *name, const struct fl_set *set,
                   struct fl_error *error)
{
    FL_TRY(lock(store, error));
    fl_store_sweep(store);
    int rc = fl_make_directories(sets_dir(store).text, 0700, error);
    if (rc == 0 && !name && store->copy == FL_COPY_UNUSED)
        rc = put_aside(store, error);
    if (rc == 0)
        rc = fl_file_replace(path_of(store, name).text, fl_set_encode, set, error);
    if (rc == 0 && !name)
        store->copy = FL_COPY_IN_USE;
    return rc;
}

static json_t *summarize(const struct fl_store *store, const char *name)
{
    struct fl_error error;
    struct fl_file file;
    json_t *info = NULL;
    int rc = open_set(&file, store, name, &error);
    if (rc == 0)
        rc = fl_set_read_info(&info, &file, &error);
    fl_file_close(&file);

    json_t *summary = json_pack(
        "{ss sO? sO? sO? sO? ss?}", "name", name, "shape", json_object_get(info, "shape"), "time",
        json_object_get(info, "time"), "references", json_object_get(info, "references"),
        "settings", json_object_get(info, "settings"), "error", rc < 0 ? error.text : NULL);
    json_decref(info);
    return summary;
}

/* Returns false for a file that is no set. */
static bool identify(struct fl_stored_set *set, const struct fl_store *store, char *file_name)
{
    char *dot = strrchr(file_name, '.');
    if (!dot || strcmp(dot, EXTENSION) != 0)
        return false;
    *dot = '\0';
    if (fl_set_check_name(file_name, NULL) < 0)
        return false;
    snprintf(set->name, sizeof set->name, "%.*s", FL_MAX_SET_NAME, file_name);
    struct stat status;
    if (stat(path_of(store, set->name).text, &status) == 0)
        set->stamp =
            (struct fl_set_stamp){(int64_t)status.st_ino, status.st_size,
                                  status.st_mtim.tv_sec * FL_NS_PER_S + status.st_mtim.tv_nsec};
    return true;
}

int fl_store_scan(const struct fl_store *store, struct fl_stored_set **sets, struct fl_error *error)
{
    *sets = NULL;
    if (!*store->dir)
        return 0;
    struct dirent **entries;
    const int files = scandir(sets_dir(store).text, &entries, NULL, versionsort);
    if (files < 0)
        return errno == ENOENT ? 0 : fail_with_errno("list", sets_dir(store).text, error);

    *sets = calloc(files + 1, sizeof **sets);
    int count = 0;
    for (int i = 0; i < files; i++) {
        count += *sets && identify(&(*sets)[count], store, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return *sets ? count : fl_fail(error, -ENOMEM, "no memory to list the sets");
}

int fl_store_list(const struct fl_store *store, json_t *sets, struct fl_error *error)
{
    struct fl_stored_set *stored;
    const int count = fl_store_scan(store, &stored, error);
    for (int i = 0; i < count; i++)
        json_array_append_new(sets, summarize(store, stored[i].name));
    free(stored);
    return FL_MIN(count, 0);
}

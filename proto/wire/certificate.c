#include "proto/wire/certificate.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

enum {
    MAX_FILE_KIB = 1024
};

struct certificate_reader {
    struct fl_keyring *ring;
    struct fl_curve_key *secret;
    bool in_metadata;
};

/* Every five characters are a number of 32 bits in base 85. */
static bool is_key(const char *text, size_t length)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 ".-:+=^!/*?&<>()[]{}@%$#";
    uint64_t word = 0;
    for (size_t i = 0; i < length; i++) {
        const char *digit = strchr(digits, text[i]);
        if (!digit || (word = (i % 5 ? word * 85 : 0) + (digit - digits)) > UINT32_MAX)
            return false;
    }
    return length == sizeof(struct fl_curve_key) - 1;
}

/* No key has a quote or a space in it, though it may have a '#'. */
static int read_key(struct fl_curve_key *key, const char *value, struct fl_error *error)
{
    static const char padding[] = " \t\"'";
    value += strspn(value, padding);
    const size_t length = strcspn(value, padding);
    const char *rest = value + length + strspn(value + length, padding);
    if (!is_key(value, length) || (*rest && *rest != '#'))
        return fl_fail(error, -EINVAL, "the key is damaged, expected 40 characters of Z85");
    snprintf(key->z85, sizeof key->z85, "%.40s", value);
    return 0;
}

static int add_key(struct fl_keyring *ring, const char *value, struct fl_error *error)
{
    struct fl_curve_key key;
    FL_TRY(read_key(&key, value, error));
    struct fl_curve_key *each = realloc(ring->each, (ring->count + 1) * sizeof *each);
    if (!each)
        return fl_fail(error, -ENOMEM, "no memory for the keys");
    each[ring->count++] = key;
    ring->each = each;
    return 0;
}

static int read_line(struct certificate_reader *reader, char *line, struct fl_error *error)
{
    /* Files that were joined have a byte-order mark each. */
    if (strncmp(line, "\xef\xbb\xbf", 3) == 0)
        line += 3;
    /* A no-break space, as pasted from a mail. */
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
        at[0] = at[1] = ' ';

    char *end = line + strcspn(line, "=#");
    const char *value = *end == '=' ? end + 1 : NULL;
    *end = '\0';
    const char *name = fl_text_trim(line);

    if (value && strcmp(name, "public-key") == 0)
        return add_key(reader->ring, value, error);
    if (value && strcmp(name, "secret-key") == 0)
        return *reader->secret->z85 ? fl_fail(error, -EINVAL, "this is a second secret key")
                                    : read_key(reader->secret, value, error);
    if (!value && (strcmp(name, "metadata") == 0 || strcmp(name, "curve") == 0))
        reader->in_metadata = *name == 'm';
    else if (!reader->in_metadata && (value || *name))
        return fl_fail(error, -EINVAL, "expected public-key = \"KEY\", or a comment after #");
    return 0;
}

int fl_certificates_parse(struct fl_keyring *ring, struct fl_curve_key *secret, const char *text,
                          size_t size, struct fl_error *error)
{
    *secret = (struct fl_curve_key){""};
    if (memchr(text, '\0', size))
        return fl_fail(error, -EINVAL, "this is not plain text; if it is UTF-16, save it as UTF-8");
    char *copy = strndup(text, size), *next = copy;
    if (!copy)
        return fl_fail(error, -ENOMEM, "no memory for the keys");

    struct certificate_reader reader = {ring, secret};
    int rc = 0, number = 0;
    while (rc == 0 && *next) {
        char *line = next, *end = line + strcspn(line, "\r\n");
        next = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
        *end = '\0';
        number++;
        rc = read_line(&reader, line, error);
    }
    explicit_bzero(copy, size);
    free(copy);
    return rc < 0 ? fl_fail(error, rc, "line %d: %s", number, error->text) : 0;
}

static int unreadable(const char *path, struct fl_error *error)
{
    return fl_fail(error, -EIO, "cannot read %s: %s", path, strerror(errno));
}

static int read_file(struct fl_keyring *ring, struct fl_curve_key *secret, const char *path,
                     struct fl_error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return unreadable(path, error);
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_KIB << 10)
        return fl_fail(error, -EINVAL, "%s is no certificate, expected a file of at most %d KiB",
                       path, MAX_FILE_KIB);

    char *text = malloc(status.st_size + 1);
    FILE *stream = text ? fopen(path, "re") : NULL;
    const size_t size = stream ? fread(text, 1, status.st_size, stream) : 0;
    int rc = !stream || ferror(stream) ? unreadable(path, error) : 0;
    if (rc == 0 && (rc = fl_certificates_parse(ring, secret, text, size, error)) < 0)
        fl_error_prefix(error, path);
    if (stream) {
        fclose(stream);
        explicit_bzero(text, size);
    }
    free(text);
    return rc;
}

static const char *expand_home(char expanded[PATH_MAX], const char *path)
{
    const char *home = getenv("HOME");
    if (!home || strncmp(path, "~/", 2) != 0)
        return path;
    snprintf(expanded, PATH_MAX, "%s%s", home, path + 1);
    return expanded;
}

int fl_secret_key_read(struct fl_curve_key *secret, const char *path, struct fl_error *error)
{
    char expanded[PATH_MAX];
    struct fl_keyring ring = {0};
    const int rc = read_file(&ring, secret, expand_home(expanded, path), error);
    free(ring.each);
    if (rc == 0 && !*secret->z85)
        return fl_fail(error, -EINVAL, "%s has no secret key, expected a " FL_SECRET_SUFFIX " file",
                       path);
    return rc;
}

static int read_public_file(struct fl_keyring *ring, const char *path, struct fl_error *error)
{
    struct fl_curve_key secret;
    FL_TRY(read_file(ring, &secret, path, error));
    if (*secret.z85)
        return fl_fail(error, -EINVAL,
                       "%s has a secret key, which stays with its owner; expected a public "
                       "certificate",
                       path);
    return 0;
}

static int is_public_name(const struct dirent *entry)
{
    return fnmatch("*" FL_PUBLIC_SUFFIX, entry->d_name, FNM_PERIOD) == 0;
}

int fl_keyring_read(struct fl_keyring *ring, const char *path, struct fl_error *error)
{
    char expanded[PATH_MAX];
    path = expand_home(expanded, path);
    struct dirent **entries;
    const int count = scandir(path, &entries, is_public_name, alphasort);
    if (count < 0)
        return errno == ENOTDIR ? read_public_file(ring, path, error) : unreadable(path, error);

    int rc = 0;
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX + NAME_MAX + 1];
        snprintf(file, sizeof file, "%s/%s", path, entries[i]->d_name);
        if (rc == 0)
            rc = read_public_file(ring, file, error);
        free(entries[i]);
    }
    free(entries);
    return rc;
}

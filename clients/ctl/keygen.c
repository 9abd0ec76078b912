/* Makes a pair of CURVE certificates, in the form that CZMQ and pyzmq read. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/table.h"
#include "proto/wire/certificate.h"

struct path {
    char text[PATH_MAX + sizeof FL_SECRET_SUFFIX];
};

/* `secret` is NULL for the public certificate. Leaves no file after a failure. */
static int write_certificate(const char *path, const struct fl_curve_key *public,
                             const struct fl_curve_key *secret, struct fl_error *error)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, secret ? 0600 : 0644);
    if (fd < 0 && errno == EEXIST)
        return fl_fail(error, -EEXIST, "%s exists, and a key is never overwritten", path);
    if (fd < 0)
        return fl_fail(error, -EIO, "cannot write %s: %s", path, strerror(errno));

    const bool written =
        dprintf(fd, "# ZeroMQ CURVE certificate. %s\nmetadata\ncurve\n    public-key = \"%s\"\n",
                secret ? "SECRET: give it to nobody." : "Public: give it to the other side.",
                public->z85) > 0 &&
        (!secret || dprintf(fd, "    secret-key = \"%s\"\n", secret->z85) > 0) && fsync(fd) == 0;
    const int rc = written ? 0 : fl_fail(error, -EIO, "cannot write %s: %s", path, strerror(errno));
    close(fd);
    if (rc < 0)
        unlink(path);
    return rc;
}

/* The name of either file stands for the pair. */
static struct path path_of(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');
    const bool has_suffix =
        dot && (strcmp(dot, FL_PUBLIC_SUFFIX) == 0 || strcmp(dot, FL_SECRET_SUFFIX) == 0);
    const size_t length = has_suffix ? (size_t)(dot - name) : strlen(name);
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*s%s", length < PATH_MAX ? (int)length : PATH_MAX,
             name, suffix);
    return path;
}

static json_t *path_json(struct path path)
{
    struct path shown;
    fl_text_printable(shown.text, sizeof shown.text, path.text);
    return json_string(shown.text);
}

static enum fl_exit run(struct fl_call *call)
{
    const char *name = call->arguments[0];
    const struct path public_path = path_of(name, FL_PUBLIC_SUFFIX),
                      secret_path = path_of(name, FL_SECRET_SUFFIX);
    if (*basename(public_path.text) == '.')
        return fl_fail(&call->error, FL_EXIT_USAGE,
                       "the name is '%.200s', expected one like alice or keys/alice", name);

    struct fl_curve_key public, secret;
    if (zmq_curve_keypair(public.z85, secret.z85) < 0)
        return fl_fail(&call->error, FL_EXIT_FAILURE, "this libzmq was built without CURVE");
    if (write_certificate(secret_path.text, &public, &secret, &call->error) < 0)
        return FL_EXIT_FAILURE;
    if (write_certificate(public_path.text, &public, NULL, &call->error) < 0) {
        unlink(secret_path.text);
        return FL_EXIT_FAILURE;
    }
    call->reply = json_pack("{sb ss so so}", "ok", true, "public_key", public.z85, "public_file",
                            path_json(public_path), "secret_file", path_json(secret_path));
    return FL_EXIT_SUCCESS;
}

static void print(const json_t *reply)
{
    printf("%s has the secret key: keep it here.\n", fl_shown_member(reply, "secret_file").text);
    printf("%s has the public key, %s: give it to the other side.\n",
           fl_shown_member(reply, "public_file").text, fl_shown_member(reply, "public_key").text);
}

const struct fl_ctl_command fl_ctl_keygen = {
    .name = "keygen",
    .arguments = "NAME",
    .summary = "Make a pair of keys, for a daemon or a client",
    .details = "It writes NAME.key_secret, which only you can read, and the public NAME.key, and\n"
               "overwrites neither. No daemon is needed.\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
    .print = print,
};

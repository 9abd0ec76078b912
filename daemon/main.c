#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/control/signals.h"
#include "daemon/describe.h"
#include "daemon/log.h"
#include "daemon/run.h"

enum {
    EXIT_USAGE = 2
};

/* libzmq mallocs every frame afresh. By default glibc gives a block of 32 MiB or more back to the
 * kernel each time, and the page faults halve the rate. It takes all three to keep such blocks, and
 * before any thread starts. */
static void keep_large_blocks(void)
{
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_ARENA_MAX, 1);
#endif
}

/* The usual soft limit of 1024 is for the sake of select(), which nothing here calls. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int run(const struct fl_config *config)
{
    static struct fl_daemon daemon;
    struct fl_error error;

    int rc = fl_daemon_prepare(&daemon, config, &error);
    /* After --cpus, which its thread is to inherit, and before any signal is caught. */
    if (rc == 0)
        rc = fl_log_start(&error);
    if (rc == 0 && config->check)
        puts("The configuration is valid.");
    else if (rc == 0)
        rc = fl_daemon_run(&daemon, &error);
    if (rc < 0)
        fl_log(FL_LOG_ERROR, "%s", error.text);
    fl_daemon_close(&daemon);
    fl_log_flush();
    return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    keep_large_blocks();
    raise_descriptor_limit();
    umask(umask(0) | S_IRWXO); /* no file or socket of the daemon's is open to everyone */
    fl_signals_init();

    static struct fl_config config;
    struct fl_error error;
    int status = EXIT_SUCCESS;

    const int rc = fl_config_read(&config, argc, argv, &error);
    if (rc < 0) {
        fl_log(FL_LOG_ERROR, "%s", error.text);
        status = rc == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    } else if (config.help) {
        fl_config_print_help(stdout);
    } else if (config.version) {
        puts("fluorod " FL_VERSION);
    } else if (config.describe) {
        status = fl_describe(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    } else {
        status = run(&config);
    }
    fl_config_free(&config);
    return status;
}

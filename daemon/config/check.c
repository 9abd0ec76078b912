#include "daemon/config/check.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/config/access.h"
#include "kernels/stages/list.h"
#include "proto/wire/address.h"

/* For --check: what binding would find, but for who may write there and who else is listening. */
static int check_socket_path(const struct fl_config *config, const char *path,
                             struct fl_error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0)
        return S_ISSOCK(status.st_mode)
                   ? 0
                   : fl_fail(error, -EEXIST, "%s exists and is not a socket", path);
    const int absence = errno;

    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    struct fl_runtime_dir made_at_start[FL_MAX_RUNTIME_DIRS];
    for (int i = fl_runtime_dirs(made_at_start, config->instance); i-- > 0;)
        if (strcmp(made_at_start[i].path, directory) == 0)
            return 0;
    if (absence == ENOTDIR || stat(directory, &status) < 0)
        return fl_fail(error, -EIO, "cannot make a socket at %s: %s", path, strerror(absence));
    return 0;
}

static int check_bound_address(const struct fl_config *config, const char *address,
                               struct fl_error *error)
{
    const bool is_file = strncmp(address, "ipc://", 6) == 0 && address[6] != '@';
    return is_file ? check_socket_path(config, address + 6, error) : 0;
}

static int check_addresses(const struct fl_config *config, struct fl_error *error)
{
    const struct fl_endpoint *endpoints[FL_MAX_SOCKETS];
    const int count = fl_config_endpoints(config, endpoints);
    for (int i = 0; i < count; i++) {
        const char *address = endpoints[i]->address;
        bool taken = false;
        for (int j = 0; j < i; j++)
            taken |= !endpoints[j]->connect && strcmp(endpoints[j]->address, address) == 0;
        if (taken && !endpoints[i]->connect)
            return fl_fail(error, -EINVAL, "%s is bound twice", address);
    }
    if (!config->check)
        return 0;

    int rc = config->ring ? check_socket_path(config, config->ring, error) : 0;
    for (int i = 0; rc == 0 && i < count; i++)
        if (!endpoints[i]->connect)
            rc = check_bound_address(config, endpoints[i]->address, error);
    return rc;
}

static int check_recipe(const struct fl_config *config, struct fl_error *error)
{
    struct fl_recipe recipe;
    int pictures[FL_MAX_ENDPOINTS];
    int rc = fl_config_recipe(config, &recipe, pictures, error);
    if (rc < 0)
        return rc;
    rc = fl_chain_parse(&recipe.chain, &fl_catalog, config->chain, error);
    if (rc < 0)
        return rc;
    rc = fl_recipe_check(&recipe, error);
    fl_chain_free(&recipe.chain);
    return rc;
}

int fl_config_check(const struct fl_config *config, struct fl_error *error)
{
    if (config->references[FL_FLAT].count && config->references[FL_GAIN].count)
        return fl_fail(error, -EINVAL, "--flat and --gain are both given, expected only one");

    for (int i = 0; config->reorder && i < config->inputs.count; i++)
        if (config->inputs.each[i].share)
            return fl_fail(error, -EINVAL,
                           "--reorder waits for every number, but the input %s brings only a "
                           "share; the receiver puts the shares in order",
                           config->inputs.each[i].text);

    if (config->record_last && !config->record_dir)
        return fl_fail(error, -EINVAL, "--record-last is given without --record-dir");

    if ((config->http_control || config->http_names.count) && !config->http.host[0])
        return fl_fail(error, -EINVAL, "--http-control and --http-name need --http HOST:PORT");

    FL_TRY(fl_access_check(config, error));
    const int rc = check_recipe(config, error);
    return rc < 0 ? rc : check_addresses(config, error);
}

/* What follows from the configured endpoints: their list, and the pictures that the outputs need.
 */
#include <errno.h>
#include <string.h>

#include "daemon/config/config.h"
#include "proto/dialects/dialect.h"

int fl_config_endpoints(const struct fl_config *config,
                        const struct fl_endpoint *endpoints[FL_MAX_SOCKETS])
{
    int count = 0;
    if (*config->control.address)
        endpoints[count++] = &config->control;
    for (int i = 0; i < config->inputs.count; i++)
        endpoints[count++] = &config->inputs.each[i];
    for (int i = 0; i < config->outputs.count; i++)
        endpoints[count++] = &config->outputs.each[i];
    if (*config->regulation.address)
        endpoints[count++] = &config->regulation;
    return count;
}

static enum fl_dtype type_for(const struct fl_endpoint *output, const struct fl_config *config)
{
    if (output->has_dtype)
        return output->dtype;
    const struct fl_dialect *dialect = fl_dialect_of(output);
    return config->output_type == FL_DTYPE_AUTO && dialect && dialect->lacks_floats
               ? FL_DTYPE_AUTO_INTEGER
               : config->output_type;
}

int fl_config_recipe(const struct fl_config *config, struct fl_recipe *recipe,
                     int pictures[FL_MAX_ENDPOINTS], struct fl_error *error)
{
    *recipe = (struct fl_recipe){
        .output_type = config->output_type,
        .pedestal = config->pedestal,
        .saturation = config->saturation,
        .invalid = config->invalid,
    };
    const struct fl_endpoint *outputs = config->outputs.each;
    for (int i = 0; i < config->outputs.count; i++) {
        pictures[i] =
            fl_recipe_add_outlet(recipe, outputs[i].tap, type_for(&outputs[i], config), error);
        if (pictures[i] < 0)
            return pictures[i];
        for (int j = 0; outputs[i].group[0] && j < i; j++)
            if (strcmp(outputs[j].group, outputs[i].group) == 0 &&
                (pictures[j] != pictures[i] || outputs[j].lossless != outputs[i].lossless))
                return fl_fail(error, -EINVAL,
                               "the outputs of the group %s differ in tap or dtype, or mix pub and "
                               "push, expected one stream",
                               outputs[i].group);
    }
    return 0;
}

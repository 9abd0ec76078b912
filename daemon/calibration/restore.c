#include "daemon/calibration/restore.h"

#include <errno.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/common.h"
#include "daemon/config/references.h"
#include "daemon/log.h"

static uLong add_bytes(uLong sum, const void *bytes, size_t count)
{
    return bytes ? crc32_z(sum, bytes, count) : sum;
}

uint32_t fl_calibration_checksum(const struct fl_calibration *configured)
{
    uint32_t checksum = 0;
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        const struct fl_reference *reference = configured->references[slot];
        if (!reference)
            continue;
        const size_t pixels = fl_reference_pixels(reference);
        const int32_t form[] = {slot, reference->shape.width, reference->shape.height};
        uLong sum = add_bytes(checksum, form, sizeof form);
        sum = add_bytes(sum, reference->values, pixels * sizeof *reference->values);
        sum = add_bytes(sum, reference->set, pixels);
        sum = add_bytes(sum, reference->rects, reference->count * sizeof *reference->rects);
        checksum = FL_MAX((uint32_t)sum, 1);
    }
    return checksum;
}

static uint32_t sum_of(const void *bytes, size_t count)
{
    return FL_MAX((uint32_t)crc32_z(0, bytes, count), 1);
}

struct fl_flag_sums fl_flag_sums_of(const struct fl_config *config, const char *chain)
{
    const struct fl_markers *invalid = &config->invalid;
    return (struct fl_flag_sums){
        sum_of(&config->saturation, sizeof config->saturation),
        sum_of(invalid->values, invalid->count * sizeof *invalid->values) + invalid->all_ones,
        sum_of(chain, strlen(chain)),
    };
}

void fl_set_levels(const struct fl_set_settings *own, const struct fl_config *config,
                   double *saturation, struct fl_markers *invalid)
{
    *saturation = own->saturation > 0 ? own->saturation : config->saturation;
    *invalid = fl_markers_are_none(&own->invalid) ? config->invalid : own->invalid;
}

/* The copy has grown out of the configured references if it was written under these very ones; or,
 * if it was written under none, if it holds them. One that was unloaded has to come back. */
static bool continues(const struct fl_calibration *saved, const struct fl_set_label *label,
                      const struct fl_calibration *configured)
{
    const bool is_same = label->configured == fl_calibration_checksum(configured);
    const bool has_response = saved->references[FL_FLAT] || saved->references[FL_GAIN];
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        const struct fl_reference *given = configured->references[slot];
        if (!given)
            continue;
        const struct fl_reference *kept = fl_calibration_find(saved, given->name);
        const bool is_there = slot == FL_FLAT || slot == FL_GAIN ? has_response : kept != NULL;
        const bool is_held = !label->configured && fl_references_match(given, kept);
        if (!(is_same ? is_there : is_held))
            return false;
    }
    return true;
}

/* A reload tells a configured reference by its address. */
static void share_configured(struct fl_calibration *saved, const struct fl_calibration *configured)
{
    for (int slot = 0; slot < FL_NAMED_SLOTS; slot++) {
        struct fl_reference *given = configured->references[slot];
        if (!given)
            continue;
        struct fl_reference *kept = fl_calibration_find(saved, given->name);
        if (!fl_references_match(given, kept)) {
            fl_log(FL_LOG_INFO,
                   "calibration: --%s stays as it was changed through control; to go back to it, "
                   "unload all and restart",
                   given->name);
        } else if (!kept->variances) {
            saved->references[fl_calibration_slot(saved, given->name)] = given;
            fl_reference_release(kept);
            given->holders++;
        }
    }
}

/* A flag that has changed since the set was put in use wins over the set. */
static void overrule(struct fl_set_settings *own, struct fl_set_label *label,
                     const struct fl_config *config)
{
    const struct fl_flag_sums now = fl_flag_sums_of(config, config->chain);
    if (label->flags.saturation != now.saturation && config->saturation > 0) {
        label->modified |= own->saturation > 0 && own->saturation != config->saturation;
        own->saturation = 0;
    }
    if (label->flags.invalid != now.invalid && !fl_markers_are_none(&config->invalid)) {
        label->modified |= !fl_markers_are_none(&own->invalid) &&
                           !fl_markers_equal(&own->invalid, &config->invalid);
        own->invalid = (struct fl_markers){0};
    }
    if (label->flags.chain != now.chain) {
        free(own->chain);
        own->chain = NULL;
    }
}

static int adopt(struct fl_current *current, const struct fl_config *config,
                 const struct fl_set *set, struct fl_memory *memory, struct fl_plan **plan,
                 struct fl_error *error)
{
    struct fl_recipe recipe = current->settings->recipe;
    recipe.calibration = set->calibration;
    fl_set_levels(&set->settings, config, &recipe.saturation, &recipe.invalid);
    const char *chain = set->settings.chain ? set->settings.chain : recipe.chain.text;
    const struct fl_shape shape = fl_calibration_shape(&set->calibration);

    struct fl_settings *settings = NULL;
    int rc = fl_settings_create(&settings, &recipe, chain, 0, error);
    if (rc == 0 && shape.width)
        rc = fl_plan_create(plan, settings, shape, FL_USUAL_DTYPE, memory, error);
    fl_settings_release(rc < 0 ? settings : current->settings);
    if (rc == 0)
        current->settings = settings;
    return rc;
}

/* The working copy has no settings, but names the set that has them. */
static void add_settings(struct fl_set *copy, const struct fl_store *store,
                         const struct fl_config *config)
{
    struct fl_set named;
    struct fl_error unused;
    if (!*copy->label.name || fl_store_peek(store, copy->label.name, &named, &unused) < 0)
        return;
    free(copy->settings.chain);
    copy->settings = named.settings;
    overrule(&copy->settings, &copy->label, config);
}

static int resume(struct fl_current *current, const struct fl_config *config, struct fl_set *saved,
                  struct fl_memory *memory, struct fl_plan **plan, struct fl_error *error)
{
    const struct fl_set_label *label = &saved->label;
    if (!continues(&saved->calibration, label, &current->configured))
        return fl_fail(error, -EDOM,
                       "it was not made with the configured references, and may be another "
                       "detector's; it comes back if the daemon starts without them");
    share_configured(&saved->calibration, &current->configured);
    add_settings(saved, &current->store, config);
    FL_TRY(adopt(current, config, saved, memory, plan, error));

    current->label = *label;
    current->label.configured = 0;
    fl_log(FL_LOG_INFO, "calibration: restored from %s%s%s", current->store.dir,
           *label->name ? ", set " : "", label->name);
    return 0;
}

int fl_calibration_restore(struct fl_current *current, const struct fl_config *config,
                           struct fl_memory *memory, struct fl_plan **plan, struct fl_error *error)
{
    struct fl_set saved = {0};
    current->label.modified = !fl_calibration_is_empty(&current->configured);

    int rc = fl_store_read(&current->store, FL_WORKING_COPY, &saved, error);
    if (rc == -ENOENT)
        return 0;
    /* A set may have a chain or levels, and no reference. */
    if (rc == 0 && (!fl_calibration_is_empty(&saved.calibration) || *saved.label.name))
        rc = resume(current, config, &saved, memory, plan, error);
    fl_set_release(&saved);

    current->store.copy = rc < 0 ? FL_COPY_UNUSED : FL_COPY_IN_USE;
    return rc < 0 ? fl_fail_in(error, rc, "the saved calibration is not used") : 0;
}

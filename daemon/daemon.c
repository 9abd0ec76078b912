#include "daemon/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/calibration/restore.h"
#include "daemon/config/access.h"
#include "daemon/config/references.h"
#include "daemon/control/signals.h"
#include "daemon/log.h"
#include "daemon/oom.h"
#include "streams/jit/cubin.h"
#include "streams/jit/specializer.h"
#include "streams/warm_up.h"

/* Threads inherit both from the one that starts them, libzmq's and CUDA's too. libzmq's own
 * options for this abort the process when they are refused. */
static int set_priority(int priority, struct fl_error *error)
{
    const int failure = pthread_setschedparam(pthread_self(), priority ? SCHED_FIFO : SCHED_OTHER,
                                              &(struct sched_param){priority});
    if (failure)
        return fl_fail(error, -failure,
                       "--realtime %d: %s; it takes CAP_SYS_NICE or LimitRTPRIO=", priority,
                       strerror(failure));
    return 0;
}

static int place_threads(const struct fl_config *config, struct fl_error *error)
{
    if (CPU_COUNT(&config->cpus) && sched_setaffinity(0, sizeof config->cpus, &config->cpus) < 0)
        return fl_fail(error, -EIO, "--cpus: %s", strerror(errno));
    return config->realtime ? set_priority(config->realtime, error) : 0;
}

static int read_settings(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    struct fl_recipe recipe;
    int pictures[FL_MAX_ENDPOINTS] = {0};
    int rc = fl_config_recipe(config, &recipe, pictures, error);
    for (int i = 0; i < config->outputs.count; i++)
        daemon->ports[i].picture = pictures[i];
    if (rc == 0)
        rc = fl_references_read(&recipe.calibration, config, error);
    if (rc == 0)
        rc = fl_settings_create(&daemon->current.settings, &recipe, config->chain, 0, error);
    daemon->current.configured = recipe.calibration;
    return rc;
}

static int open_device(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    struct fl_error why = {"--backend is cpu"};
    int rc = config->backend == FL_BACKEND_CPU
                 ? -ENODEV
                 : fl_device_open_cuda(&daemon->device, config->device, config->spin, &why);
    if (rc == 0) {
        fl_log(FL_LOG_INFO, "back end: cuda, on GPU %d (%s)", config->device,
               daemon->device->description);
        return 0;
    }
    if (config->backend == FL_BACKEND_CUDA)
        return fl_fail(error, -ENODEV, "--backend cuda: no usable GPU: %s", why.text);
    if (rc != -ENODEV)
        return fl_fail(error, rc,
                       "the GPU cannot be used: %s. To run without it, give --backend cpu",
                       why.text);

    rc = fl_device_open_cpu(&daemon->device, config->threads, config->isa, config->spin, error);
    if (rc == 0)
        fl_log(FL_LOG_INFO, "back end: cpu (%s), because %s", daemon->device->description,
               why.text);
    return rc;
}

static void log_warning(const char *text)
{
    fl_log(FL_LOG_WARNING, "%s", text);
}

static int start_specializer(struct fl_daemon *daemon, struct fl_error *error)
{
    char cache[PATH_MAX];
    const struct fl_specializer_options options = {
        .threads = 1,
        .cache = fl_cubin_cache_path(cache, sizeof cache) ? cache : NULL,
        .warn = log_warning,
    };
    return fl_specializer_start(daemon->device, options, error);
}

static void restore_calibration(struct fl_daemon *daemon, struct fl_plan **plan)
{
    struct fl_error error;
    if (fl_calibration_restore(&daemon->current, daemon->config, daemon->memory, plan, &error) == 0)
        return;
    /* Control logs what is in the ledger, but a check never gets that far. */
    fl_ledger_error(&daemon->ledger, "%s", error.text);
    if (daemon->config->check)
        fl_log(FL_LOG_WARNING, "%s", error.text);
}

static int make_modes(struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_current *current = &daemon->current;
    struct fl_plan *plan = NULL;
    struct fl_settings *configured = fl_settings_hold(current->settings);
    restore_calibration(daemon, &plan);
    /* A set's chain comes back as it ran, even if a plane that it reads had been unloaded. */
    const bool is_configured =
        strcmp(current->settings->recipe.chain.text, configured->recipe.chain.text) == 0;
    fl_settings_release(configured);
    const struct fl_shape shape = fl_calibration_shape(&current->settings->recipe.calibration);
    int rc = is_configured ? fl_recipe_check_planes(&current->settings->recipe, error) : 0;
    if (rc == 0 && shape.width && !plan)
        rc = fl_plan_create(&plan, current->settings, shape, FL_USUAL_DTYPE, daemon->memory, error);

    const struct fl_mode_context context = {daemon->config, &current->store, daemon->memory};
    if (rc == 0)
        rc = fl_modes_create(&current->modes, current->settings, &current->label, plan, &context,
                             error);
    fl_plan_release(plan);
    if (rc == 0)
        rc = fl_planner_create(&daemon->planner, &context, current->modes, error);
    for (int i = 0; rc == 0 && i < current->modes->count; i++) {
        const struct fl_mode *mode = &current->modes->saved[i];
        if (*mode->trouble.text && !fl_set_was_put_aside(mode->label.name))
            fl_log(FL_LOG_WARNING, "the set '%s' is not ready: %s", mode->label.name,
                   mode->trouble.text);
    }
    return rc;
}

int fl_daemon_prepare(struct fl_daemon *daemon, const struct fl_config *config,
                      struct fl_error *error)
{
    daemon->config = config;
    daemon->deadline_ms = config->deadline_ms;
    daemon->started_ns = fl_now_ns();
    fl_ledger_init(&daemon->ledger);
    fl_oom_guard_json(&daemon->ledger);
    fl_coverage_init(&daemon->coverage);

    const struct fl_pipeline_options options = {config->slots, config->schedule,
                                                .spin = config->spin};
    int rc = fl_store_init(&daemon->current.store, config->state_dir, config->instance, error);
    if (rc == 0 && !config->check)
        rc = fl_store_claim(&daemon->current.store, error);
    if (rc == 0)
        rc = fl_auth_init(&daemon->auth, config, error);
    if (rc == 0)
        rc = read_settings(daemon, error);
    if (rc == 0)
        rc = fl_recorder_create(&daemon->recorder, config, &daemon->sinks, error);
    if (rc == 0)
        rc = place_threads(config, error);
    fl_signals_defer_stop();
    if (rc == 0)
        rc = open_device(daemon, error);
    if (rc == 0 && !config->interpret)
        rc = start_specializer(daemon, error);
    if (rc == 0)
        rc = fl_memory_create(&daemon->memory, daemon->device, error);
    if (rc == 0)
        rc = fl_warm_up_create(&daemon->warm_up, daemon->device, daemon->memory, error);
    if (rc == 0)
        rc = fl_pipeline_create(&daemon->pipeline, daemon->device, daemon->memory, options, error);
    if (rc == 0)
        rc = make_modes(daemon, error);
    if (rc < 0)
        return rc;

    /* An I/O thread for control and for each socket, since a connection never leaves its own. */
    const int io_threads =
        1 + config->inputs.count + config->outputs.count + (config->regulation.address[0] != '\0');
    daemon->zmq = zmq_ctx_new();
    if (!daemon->zmq || zmq_ctx_set(daemon->zmq, ZMQ_IO_THREADS, io_threads) < 0)
        return fl_fail(error, -EIO, "cannot start ZeroMQ: %s", zmq_strerror(errno));
    fl_access_warn(config);
    return fl_auth_start(&daemon->auth, daemon->zmq, error);
}

/* The I/O threads go to control, the inputs, the outputs and regulation, in this order. */
static struct fl_socket_options socket_options(struct fl_daemon *daemon,
                                               const struct fl_endpoint *endpoint, int io_thread)
{
    return (struct fl_socket_options){.queue = fl_budget_queue(&daemon->budget, endpoint),
                                      .io_thread = io_thread,
                                      .policy = fl_auth_policy(&daemon->auth, endpoint)};
}

static int open_regulation(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    const struct fl_socket_options options = socket_options(
        daemon, &config->regulation, 1 + config->inputs.count + config->outputs.count);
    FL_TRY(
        fl_regulation_open(&daemon->regulation, daemon->zmq, &config->regulation, options, error));
    daemon->ledger.on_loss = fl_regulation_send_hold;
    daemon->ledger.context = daemon->regulation;
    return 0;
}

static struct fl_source_context source_context(struct fl_daemon *daemon)
{
    return (struct fl_source_context){daemon->config,   daemon->device,  daemon->memory,
                                      daemon->intake,   &daemon->ledger, &daemon->stopping,
                                      daemon->assembler};
}

/* Those that seldom wait for a reader get the first turns. */
static int open_sinks(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    FL_TRY(fl_pool_create(&daemon->results, daemon->device, config->slots + 1, config->slots + 1,
                          config->ring ? FL_SHARED_READABLE : FL_PRIVATE, error));
    for (int i = 0; i < config->outputs.count; i++) {
        const struct fl_endpoint *endpoint = &config->outputs.each[i];
        FL_TRY(fl_port_open(&daemon->ports[i], daemon->zmq, endpoint,
                            socket_options(daemon, endpoint, 1 + config->inputs.count + i), error));
    }

    const struct fl_sink_context context = {config, &daemon->ledger, daemon->results,
                                            &daemon->stopping};
    const struct fl_source_context for_producers = source_context(daemon);
    FL_TRY(fl_viewers_start(&daemon->viewers, &context, daemon->ports, &daemon->sinks, error));
    if (config->ring)
        FL_TRY(fl_ring_open(&daemon->ring, &for_producers, daemon->results, &daemon->sources,
                            &daemon->sinks, error));
    return fl_push_create(&daemon->push, &context, daemon->ports, &daemon->sinks, error);
}

static int start_egress(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_egress_context context = {
        .pipeline = daemon->pipeline,
        .sinks = &daemon->sinks,
        .results = daemon->results,
        .ledger = &daemon->ledger,
        .timeline = daemon->timeline,
        .passes = daemon->passes,
        .sampler = &daemon->sampler,
        .deadline_ms = &daemon->deadline_ms,
        .spin = daemon->config->spin,
        .on_finished = daemon->regulation ? fl_regulation_send : NULL,
        .observer = daemon->regulation,
    };
    return fl_egress_start(&daemon->egress, &context, error);
}

static int start_pump(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_pump_context context = {
        .intake = daemon->intake,
        .memory = daemon->memory,
        .planner = daemon->planner,
        .pipeline = daemon->pipeline,
        .warm_up = daemon->warm_up,
        .results = daemon->results,
        .downloader = daemon->downloader,
        .sinks = &daemon->sinks,
        .egress = daemon->egress,
        .ledger = &daemon->ledger,
        .coverage = &daemon->coverage,
        .passes = daemon->passes,
        .sampler = &daemon->sampler,
        .stopping = &daemon->stopping,
    };
    return fl_pump_start(&daemon->pump, &context, error);
}

static int start_inputs(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_endpoints *endpoints = &daemon->config->inputs;
    const struct fl_source_context context = source_context(daemon);
    for (int i = 0; i < endpoints->count; i++) {
        fl_sources_add(&daemon->sources, &daemon->inputs[i].source);
        FL_TRY(fl_input_start(&daemon->inputs[i], &context, i, daemon->zmq,
                              socket_options(daemon, &endpoints->each[i], 1 + i),
                              fl_budget_expected_bytes(&daemon->budget), error));
    }
    return 0;
}

/* From the sinks backwards, so that each part finds the next one ready. */
int fl_daemon_start(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    daemon->budget = (struct fl_budget){config,           daemon->device,
                                        &daemon->ledger,  &daemon->current.modes,
                                        &daemon->sources, &daemon->sinks};
    fl_store_sweep(&daemon->current.store);
    FL_TRY(fl_timeline_create(&daemon->timeline, error));
    FL_TRY(fl_passes_create(&daemon->passes, error));
    FL_TRY(fl_intake_create(&daemon->intake, config, &daemon->ledger, daemon->planner, error));
    if (config->http.host[0])
        FL_TRY(fl_preview_init(&daemon->sampler.preview, daemon->device, daemon->memory, error));
    if (config->regulation.address[0])
        FL_TRY(open_regulation(daemon, error));
    const struct fl_source_context for_tiles = source_context(daemon);
    FL_TRY(fl_assembler_start(&daemon->assembler, &for_tiles, error));
    FL_TRY(open_sinks(daemon, error));
    FL_TRY(fl_downloader_create(&daemon->downloader, daemon->device, config->coding,
                                daemon->sinks.most, &daemon->ledger, error));
    daemon->budget.downloader = daemon->downloader;
    FL_TRY(start_egress(daemon, error));
    FL_TRY(start_pump(daemon, error));
    daemon->budget.resident_at_start = fl_resident_bytes();
    const int rc = start_inputs(daemon, error);
    fl_sources_add(&daemon->sources, fl_assembler_source(daemon->assembler));
    if (rc < 0)
        return rc;
    /* Control and the builder of plans must never keep a frame from its core. */
    return config->realtime ? set_priority(0, error) : 0;
}

static void stop_frame_path(struct fl_daemon *daemon)
{
    daemon->stopping = true;
    fl_sources_stop(&daemon->sources);
    if (daemon->intake)
        fl_intake_close(daemon->intake);
    fl_pump_stop(daemon->pump);
    fl_egress_stop(daemon->egress);
    fl_viewers_stop(daemon->viewers);
    fl_ring_close(daemon->ring);
}

void fl_daemon_close(struct fl_daemon *daemon)
{
    stop_frame_path(daemon);
    for (int i = 0; i < FL_MAX_ENDPOINTS; i++)
        fl_port_close(&daemon->ports[i]);
    fl_regulation_close(daemon->regulation);
    /* Only now are the buffers that libzmq borrowed sure to be back. */
    while (daemon->zmq && zmq_ctx_term(daemon->zmq) < 0 && errno == EINTR)
        continue;
    fl_auth_destroy(&daemon->auth);

    for (int i = 0; i < FL_MAX_ENDPOINTS; i++)
        fl_input_destroy(&daemon->inputs[i]);
    fl_assembler_destroy(daemon->assembler);
    fl_recorder_destroy(daemon->recorder);
    fl_push_destroy(daemon->push);
    fl_intake_destroy(daemon->intake);
    fl_downloader_destroy(daemon->downloader);
    fl_pool_destroy(daemon->results);
    fl_timeline_destroy(daemon->timeline);
    fl_sampler_destroy(&daemon->sampler);
    fl_passes_destroy(daemon->passes);
    fl_planner_destroy(daemon->planner);
    fl_modes_release(daemon->current.modes);
    fl_pipeline_destroy(daemon->pipeline);
    fl_warm_up_destroy(daemon->warm_up);
    fl_settings_release(daemon->current.settings);
    fl_calibration_release(&daemon->current.configured);
    free(daemon->current.reloaded_chain);
    fl_memory_destroy(daemon->memory);
    if (daemon->device)
        daemon->device->close(daemon->device);
    fl_store_close(&daemon->current.store);
    fl_coverage_destroy(&daemon->coverage);
    fl_ledger_destroy(&daemon->ledger);
}

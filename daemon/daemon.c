#include "daemon/daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/calibration/restore.h"
#include "daemon/config/access.h"
#include "daemon/config/references.h"
#include "daemon/log.h"
#include "daemon/oom.h"
#include "streams/warm_up.h"

enum {
    /* For the last results to reach their readers. Only a reader that has stalled needs it all. */
    LINGER_MS = 500
};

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

int fl_daemon_start_thread(const struct fl_daemon *daemon, struct fl_thread *thread,
                           const char *name, void *(*run)(void *), void *context,
                           struct fl_error *error)
{
    const int rc = fl_thread_start(thread, name, run, context, error);
    if (rc == 0 && daemon->config->realtime)
        pthread_setschedparam(thread->id, SCHED_FIFO,
                              &(struct sched_param){daemon->config->realtime});
    return rc;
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
        rc = fl_settings_create(&daemon->settings, &recipe, config->chain, 0, error);
    daemon->configured = recipe.calibration;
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

int fl_daemon_prepare(struct fl_daemon *daemon, const struct fl_config *config,
                      struct fl_error *error)
{
    *daemon = (struct fl_daemon){.config = config,
                                 .deadline_ms = config->deadline_ms,
                                 .stuck_ms = config->stuck_ms,
                                 .started_ns = fl_now_ns()};
    fl_ledger_init(&daemon->ledger);
    fl_oom_guard_json(&daemon->ledger);
    fl_coverage_init(&daemon->coverage);

    const struct fl_pipeline_options options = {config->slots, config->mode, .spin = config->spin};
    int rc = fl_store_init(&daemon->store, config->state_dir, config->instance, error);
    if (rc == 0 && !config->check)
        rc = fl_store_claim(&daemon->store, error);
    if (rc == 0)
        rc = fl_auth_init(&daemon->auth, config, error);
    if (rc == 0)
        rc = read_settings(daemon, error);
    if (rc == 0)
        rc = fl_recorder_create(&daemon->recorder, config, error);
    if (rc == 0)
        rc = place_threads(config, error);
    if (rc == 0)
        rc = open_device(daemon, error);
    if (rc == 0)
        rc = fl_memory_create(&daemon->memory, daemon->device, error);
    if (rc == 0)
        rc = fl_warm_up_create(&daemon->warm_up, daemon->device, daemon->memory, error);
    if (rc == 0)
        rc = fl_pipeline_create(&daemon->pipeline, daemon->device, daemon->memory, options, error);
    if (rc < 0)
        return rc;

    fl_calibration_restore(daemon);
    fl_recorder_label(daemon->recorder, daemon->settings->generation, &daemon->label);
    const struct fl_shape shape = fl_calibration_shape(&daemon->settings->recipe.calibration);
    if (shape.width && !daemon->first_plan)
        rc = fl_plan_create(&daemon->first_plan, daemon->settings, shape, FL_USUAL_DTYPE,
                            daemon->memory, error);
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

int fl_daemon_open_port(struct fl_daemon *daemon, int index, int type, int queue,
                        struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    const struct fl_socket_options options = {
        .type = type,
        .queue = queue,
        .max_part_bytes = 4096, /* readers have nothing to say but their subscriptions */
        .io_thread = 1 + config->inputs.count + index,
        .policy = fl_auth_policy(&daemon->auth, &config->outputs.each[index]),
    };
    fl_codec_threads_init(&daemon->ports[index].threads, config->outputs.each[index].threads);
    return fl_socket_open(&daemon->ports[index].socket, daemon->zmq, &config->outputs.each[index],
                          options, error);
}

static int open_regulation(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    const int rc = fl_regulation_open(&daemon->regulation, daemon->zmq, &config->regulation,
                                      fl_auth_policy(&daemon->auth, &config->regulation),
                                      1 + config->inputs.count + config->outputs.count, error);
    daemon->ledger.on_loss = fl_regulation_send_hold;
    daemon->ledger.context = daemon->regulation;
    return rc;
}

/* From the outputs backwards, so that each part finds the next one ready. */
int fl_daemon_start(struct fl_daemon *daemon, struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    fl_store_sweep(&daemon->store);
    int rc = fl_timeline_create(&daemon->timeline, error);
    if (rc == 0)
        rc = fl_passes_create(&daemon->passes, error);
    if (rc == 0 && config->http.host[0])
        rc = fl_preview_init(&daemon->sampler.preview, daemon->device, daemon->memory, error);
    if (rc == 0 && config->regulation.address[0])
        rc = open_regulation(daemon, error);
    if (rc == 0)
        rc = fl_pool_create(&daemon->results, daemon->device, config->slots + 1, config->slots + 1,
                            config->ring ? FL_SHARED_READABLE : FL_PRIVATE, error);
    if (rc == 0)
        rc = fl_outputs_create(&daemon->outputs, daemon, error);
    if (rc == 0)
        rc = fl_viewers_start(&daemon->viewers, daemon, error);
    if (rc == 0 && config->ring)
        rc = fl_ring_open(&daemon->ring, daemon, error);
    if (rc == 0)
        rc = fl_egress_start(&daemon->egress, daemon, error);
    if (rc == 0)
        rc = fl_intake_create(&daemon->intake, config, &daemon->ledger, error);
    if (rc == 0)
        rc = fl_pump_start(&daemon->pump, daemon, error);
    if (rc < 0)
        return rc;

    fl_pump_offer(daemon->pump, daemon->settings, daemon->first_plan);
    fl_plan_release(daemon->first_plan);
    daemon->first_plan = NULL;
    daemon->resident_at_start = fl_resident_bytes();
    for (int i = 0; rc == 0 && i < config->inputs.count; i++)
        rc = fl_input_start(&daemon->inputs[i], daemon, i, error);
    /* Control and the builder of plans must never keep a frame from its core. */
    return rc == 0 && config->realtime ? set_priority(0, error) : rc;
}

void fl_daemon_refuse(struct fl_daemon *daemon)
{
    daemon->refusing = true;
    if (daemon->ring)
        fl_ring_refuse(daemon->ring);
}

static void stop_frame_path(struct fl_daemon *daemon)
{
    daemon->stopping = true;
    fl_daemon_refuse(daemon);
    for (int i = 0; i < FL_MAX_ENDPOINTS; i++) {
        struct fl_input *input = &daemon->inputs[i];
        fl_input_stop(input);
        if (input->abandoned)
            fl_log(FL_LOG_WARNING,
                   "%" PRId64 " more messages were waiting on %s, and were not taken",
                   (int64_t)input->abandoned, input->socket.endpoint->text);
    }
    while (daemon->ring && fl_ring_is_reading(daemon->ring))
        sched_yield();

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
        fl_socket_close(&daemon->ports[i].socket, LINGER_MS);
    fl_regulation_close(daemon->regulation);
    /* Only now are the buffers that libzmq borrowed sure to be back. */
    while (daemon->zmq && zmq_ctx_term(daemon->zmq) < 0 && errno == EINTR)
        continue;
    fl_auth_destroy(&daemon->auth);

    for (int i = 0; i < FL_MAX_ENDPOINTS; i++) {
        fl_input_destroy(&daemon->inputs[i]);
        fl_thread_pool_destroy(&daemon->ports[i].threads);
    }
    fl_recorder_destroy(daemon->recorder);
    fl_outputs_destroy(daemon->outputs);
    fl_intake_destroy(daemon->intake);
    fl_pool_destroy(daemon->results);
    fl_timeline_destroy(daemon->timeline);
    fl_sampler_destroy(&daemon->sampler);
    fl_passes_destroy(daemon->passes);
    fl_plan_release(daemon->first_plan);
    fl_pipeline_destroy(daemon->pipeline);
    fl_warm_up_destroy(daemon->warm_up);
    fl_settings_release(daemon->settings);
    fl_calibration_release(&daemon->configured);
    fl_memory_destroy(daemon->memory);
    if (daemon->device)
        daemon->device->close(daemon->device);
    fl_store_close(&daemon->store);
    fl_coverage_destroy(&daemon->coverage);
    fl_ledger_destroy(&daemon->ledger);
}

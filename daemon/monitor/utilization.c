#include "daemon/monitor/utilization.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/input/input.h"
#include "daemon/output/port.h"

#define MEMORY_NS FL_NS_PER_S
#define LIBRARY_THREAD "ZMQbg/IO/"

enum {
    /* A thread names itself once it runs, which may be after the first sample. */
    MAX_SEARCHES = 100
};

/* The clock that pthread_getcpuclockid() would give, by the kernel's rule. */
static clockid_t clock_of_thread(int64_t id)
{
    return (clockid_t)(~(unsigned)id << 3 | 6);
}

/* Returns the index of libzmq's I/O thread with this id, or -1. */
static int64_t library_thread_index(int64_t id)
{
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", (int)id);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    int64_t index;
    const bool found = fgets(name, sizeof name, file) &&
                       strncmp(name, LIBRARY_THREAD, strlen(LIBRARY_THREAD)) == 0 &&
                       fl_parse_integer(fl_text_trim(name + strlen(LIBRARY_THREAD)), &index);
    fclose(file);
    return found ? index : -1;
}

/* libzmq tells of its threads only by their names. The first serves control, and the inputs next.
 */
static void find_library_threads(struct fl_utilization *utilization, int inputs)
{
    int found = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        int64_t id;
        const int64_t index = fl_parse_integer(task->d_name, &id) ? library_thread_index(id) : -1;
        if (index >= 1 && index <= inputs) {
            utilization->inputs[index - 1].library_clock = clock_of_thread(id);
            found++;
        }
    }
    if (tasks)
        closedir(tasks);
    utilization->searches = found == inputs ? MAX_SEARCHES : utilization->searches + 1;
}

static int64_t processor_ns(clockid_t clock)
{
    return clock ? fl_clock_ns(clock) : 0;
}

/* A `kept` of NaN passes over this growth. */
static void feed(struct fl_growth *growth, int64_t value, double kept)
{
    if (!isnan(kept))
        growth->recent = growth->recent * kept + (double)FL_MAX(value - growth->last, 0);
    growth->last = value;
}

void fl_utilization_sample(struct fl_utilization *utilization, const struct fl_frame_path *path)
{
    const struct fl_config *config = path->config;
    const struct fl_accounts accounts = fl_ledger_read(path->ledger);
    const int64_t now_ns = fl_now_ns();
    const bool flowing = accounts.processed > utilization->frames.last || accounts.in_flight;
    const double kept = flowing && utilization->ns.last
                            ? exp((double)(utilization->ns.last - now_ns) / MEMORY_NS)
                            : NAN;
    if (utilization->searches < MAX_SEARCHES)
        find_library_threads(utilization, config->inputs.count);

    feed(&utilization->ns, now_ns, kept);
    feed(&utilization->frames, accounts.processed, kept);
    for (int i = 0; i < config->inputs.count; i++) {
        /* A thread that spins is always busy. */
        clockid_t own = 0;
        if (!config->spin)
            pthread_getcpuclockid(path->inputs[i].thread.id, &own);
        feed(&utilization->inputs[i].own_ns, processor_ns(own), kept);
        feed(&utilization->inputs[i].library_ns, processor_ns(utilization->inputs[i].library_clock),
             kept);
    }
    for (int i = 0; i < config->outputs.count; i++)
        feed(&utilization->waited_ns[i], path->ports[i].waited_ns, kept);
}

double fl_utilization_reading_ns(const struct fl_utilization *utilization, int input)
{
    const double ns = FL_MAX(utilization->inputs[input].own_ns.recent,
                             utilization->inputs[input].library_ns.recent);
    return ns / FL_MAX(utilization->frames.recent, 1);
}

double fl_utilization_waiting(const struct fl_utilization *utilization, int output)
{
    return utilization->waited_ns[output].recent / FL_MAX(utilization->ns.recent, 1);
}

/* Which frames the tiles of a simulated detector end up in, when one of its modules is at fault. */
#include <stdlib.h>

#include "base/text.h"
#include "daemon/tiles/matcher.h"
#include "daemon/tiles/whole.h"
#include "tests/core/samples.h"
#include "tests/proto/unit.h"

enum {
    TRIALS = 100, /* of each naming and fault */
    WAIT_MS = 100,
    MOST_MODULES = 4,
    MOST_SERIES = 6,
    MOST_FRAMES = 8,
    MOST_MESSAGES = MOST_MODULES * MOST_SERIES * (MOST_FRAMES + 1),
    ABSENT = -1,
};

/* What tells one series from the next. The last three are slsReceiver's. */
enum naming {
    NAMES,
    NOTHING,
    NAMES_AND_COUNTER,
    COUNTER,
    RESET_COUNTER,
    NAMINGS
};
enum fault {
    NONE,
    SLOW,
    STALLS,
    DIES,
    LOSES,
    OWN_COUNTER,
    FAULTS
};

struct sent {
    int time_ms, order, module, series;
    int frame; /* the true number; ABSENT for an end */
    int first; /* of the frames of this series that the module sends */
};

struct tile_trial {
    uint64_t seed;
    enum naming naming;
    enum fault fault;
    int modules, series, frames, period_ms;
    int faulty, counter_lead;
    struct sent messages[MOST_MESSAGES];
    int message_count, tiles_sent;

    struct fl_ledger ledger;
    struct fl_matcher matcher;
    struct placed_frame {
        int number, tiles[MOST_MODULES]; /* each is the `mark_of()` what it holds */
    } results[MOST_MESSAGES];
    int result_count, ends;
};

static int below(struct random *random, int limit)
{
    return (int)random_below(random, (uint32_t)limit);
}

static int mark_of(int series, int frame)
{
    return 10 * series + frame;
}

static bool can_tell_apart(const struct tile_trial *trial)
{
    return trial->naming != NOTHING && trial->naming != RESET_COUNTER &&
           trial->fault != OWN_COUNTER;
}

static int earlier_first(const void *a, const void *b)
{
    const struct sent *left = a, *right = b;
    return left->time_ms != right->time_ms ? left->time_ms - right->time_ms
                                           : left->order - right->order;
}

/* The fault lasts from one time to another. The last series comes long after it. */
static void write_module(struct tile_trial *trial, int module, const int *starts_ms,
                         struct random *random)
{
    const enum fault fault = module == trial->faulty ? trial->fault : NONE;
    const int span_ms = starts_ms[trial->series - 2] + trial->frames * trial->period_ms;
    const int from_ms = below(random, 2) ? 0 : below(random, span_ms);
    const int until_ms = from_ms + 1 + below(random, span_ms), late_ms = below(random, 3 * WAIT_MS);
    const int skew_ms = below(random, can_tell_apart(trial) && below(random, 2) ? WAIT_MS / 3 : 4);
    int sent_ms = 0;
    for (int series = 0; series < trial->series; series++) {
        int first = ABSENT;
        for (int frame = 0; frame <= trial->frames; frame++) {
            const bool is_end = frame == trial->frames;
            const int time_ms = starts_ms[series] + (frame - is_end) * trial->period_ms;
            const bool is_hit =
                time_ms >= from_ms && time_ms < until_ms && series < trial->series - 1;
            if (is_hit && (fault == DIES || (fault == LOSES && !is_end)))
                continue;
            first = first == ABSENT ? frame : first;
            sent_ms = FL_MAX(sent_ms, time_ms + skew_ms + (is_hit && fault == SLOW ? late_ms : 0));
            if (is_hit && fault == STALLS)
                sent_ms = FL_MAX(sent_ms, FL_MIN(until_ms, span_ms + 3 * WAIT_MS));
            trial->messages[trial->message_count] = (struct sent){
                sent_ms, trial->message_count, module, series, is_end ? ABSENT : frame, first};
            trial->message_count++;
            trial->tiles_sent += !is_end;
        }
    }
}

static void write_trial(struct tile_trial *trial)
{
    struct random random = {trial->seed};
    trial->modules = 2 + below(&random, MOST_MODULES - 1);
    trial->series = 3 + below(&random, MOST_SERIES - 2);
    trial->frames = 1 + below(&random, MOST_FRAMES);
    trial->period_ms = (const int[]){1, 10, 70}[below(&random, 3)];
    trial->faulty = below(&random, trial->modules);
    if (trial->fault == OWN_COUNTER)
        trial->counter_lead = (1 + below(&random, below(&random, 4) ? 2 * trial->frames : 900)) *
                              (below(&random, 2) ? 1 : -1);

    int starts_ms[MOST_SERIES] = {0};
    for (int i = 1; i < trial->series; i++) {
        const int pause_ms = i == trial->series - 1
                                 ? 9 * WAIT_MS
                                 : 5 + below(&random, below(&random, 2) ? 20 : 3 * WAIT_MS);
        starts_ms[i] = starts_ms[i - 1] + trial->frames * trial->period_ms + pause_ms;
    }
    for (int module = 0; module < trial->modules; module++)
        write_module(trial, module, starts_ms, &random);
    qsort(trial->messages, (size_t)trial->message_count, sizeof *trial->messages, earlier_first);
}

/* slsReceiver counts from the first frame that reached the port, and its ends say nothing. */
static struct fl_header header_of(const struct tile_trial *trial, const struct sent *message)
{
    const bool is_sls = trial->naming >= NAMES_AND_COUNTER, is_end = message->frame == ABSENT;
    const bool has_names = trial->naming == NAMES || trial->naming == NAMES_AND_COUNTER;
    struct fl_header header = {is_end ? FL_MESSAGE_END : FL_MESSAGE_FRAME,
                               .tracking.one_at_a_time = is_sls};
    if (is_sls ? !is_end : has_names)
        header.series =
            (struct fl_optional_name){{(char)('a' + has_names * message->series)}, true};
    if (is_end) {
        header.frames = (struct fl_optional_integer){is_sls ? 0 : trial->frames, !is_sls};
        return header;
    }
    header.dtype = FL_INT32;
    header.shape = (struct fl_shape){1, 1};
    header.tiling = (struct fl_tile_place){1, trial->modules, 0, message->module};
    header.frame = (struct fl_optional_integer){message->frame - is_sls * message->first, true};
    if (is_sls) {
        const int start = 1000 + (trial->naming != RESET_COUNTER) * message->series * trial->frames;
        const int lead = message->module == trial->faulty ? trial->counter_lead : 0;
        header.tracking.starts = header.frame.value == 0;
        header.tracking.announced = (struct fl_optional_integer){trial->frames, true};
        header.tracking.base = (struct fl_optional_integer){start + lead + message->first, true};
    }
    return header;
}

static void take_results(struct tile_trial *trial)
{
    for (struct fl_release release; fl_matcher_release(&trial->matcher, false, &release);) {
        struct fl_assembly *assembly = release.assembly;
        trial->ends += release.end != NULL;
        fl_message_destroy(release.end);
        if (!assembly)
            continue;
        struct placed_frame *result = &trial->results[trial->result_count];
        trial->result_count += !release.is_discarded;
        result->number = (int)assembly->number;
        for (int i = 0; i < trial->modules; i++)
            result->tiles[i] =
                fl_tile_set_has(&assembly->filled, i) ? ((int *)assembly->buffer->data)[i] : ABSENT;
        fl_message_destroy(assembly->frame);
        free(assembly->buffer);
        free(assembly);
    }
}

/* As the assembler does. */
static void take_tile(struct tile_trial *trial, const struct fl_header *header,
                      struct fl_origin origin, int mark)
{
    struct fl_tiled_series *series;
    struct fl_assembly *assembly;
    struct fl_error why;
    if (fl_matcher_find(&trial->matcher, header, origin, &series, &assembly, &why) < 0)
        return;
    if (!assembly) {
        assembly = fl_assembly_create(header, origin);
        assembly->buffer = calloc(1, sizeof *assembly->buffer + MOST_MODULES * sizeof mark);
        assembly->buffer->data = (char *)(assembly->buffer + 1);
        fl_matcher_open(&trial->matcher, series, assembly, header);
    }
    fl_matcher_add(&trial->matcher, assembly, header, origin);
    fl_assembly_add_header(assembly, header, origin);
    ((int *)assembly->buffer->data)[header->tiling.column] = mark;
    fl_tile_set_add(&assembly->filled, header->tiling.column);
}

static void pass_time(struct tile_trial *trial, int until_ms)
{
    struct fl_matcher *matcher = &trial->matcher;
    while (matcher->clock_ns < until_ms * FL_NS_PER_MS) {
        matcher->clock_ns = FL_MIN(matcher->clock_ns + 5 * FL_NS_PER_MS, until_ms * FL_NS_PER_MS);
        matcher->now_ns = FL_NS_PER_S + matcher->clock_ns;
        take_results(trial);
    }
}

static void play(struct tile_trial *trial)
{
    fl_ledger_init(&trial->ledger);
    trial->matcher =
        (struct fl_matcher){&trial->ledger, WAIT_MS * FL_NS_PER_MS, .now_ns = FL_NS_PER_S};
    for (const struct sent *each = trial->messages; each < trial->messages + trial->message_count;
         each++) {
        const struct fl_header header = header_of(trial, each);
        const struct fl_origin origin = {each->module, each->module, .address = "a port"};
        pass_time(trial, each->time_ms);
        if (each->frame == ABSENT)
            trial->ends += !fl_matcher_end(&trial->matcher, &header, origin);
        else
            take_tile(trial, &header, origin, mark_of(each->series, each->frame));
        take_results(trial);
    }
    pass_time(trial, trial->messages[trial->message_count - 1].time_ms + 3 * WAIT_MS);
}

/* What a user would find in the results. */
struct findings {
    int placed;
    int sound;     /* tiles of the modules without a fault */
    int misplaced; /* beside those of another frame, under another number, or in a frame that is
                      out of order or comes twice */
    int whole_in_last;
};

static struct findings examine(const struct tile_trial *trial)
{
    struct findings found = {0};
    int last = ABSENT;
    for (const struct placed_frame *each = trial->results;
         each < trial->results + trial->result_count; each++) {
        int mark = each->tiles[trial->faulty], right = 0;
        for (int i = 0; i < trial->modules; i++)
            mark = i != trial->faulty && each->tiles[i] != ABSENT ? each->tiles[i] : mark;
        for (int i = 0; i < trial->modules; i++) {
            if (each->tiles[i] == ABSENT)
                continue;
            found.placed++;
            found.sound += i != trial->faulty;
            right += each->tiles[i] == mark && mark % 10 == each->number && mark > last;
            found.misplaced +=
                !(each->tiles[i] == mark && mark % 10 == each->number && mark > last);
        }
        found.whole_in_last += right == trial->modules && mark >= mark_of(trial->series - 1, 0);
        last = FL_MAX(last, mark);
    }
    return found;
}

/* Returns the property that does not hold, or NULL. */
static const char *judge(struct tile_trial *trial)
{
    const struct findings found = examine(trial);
    const struct fl_accounts accounts = fl_ledger_read(&trial->ledger);
    const int64_t doubtful = accounts.counts[FL_TILES_DOUBTFUL];
    const bool can_tell = can_tell_apart(trial);
    if (trial->matcher.open ||
        found.placed + accounts.counts[FL_TILES_DISCARDED] != trial->tiles_sent)
        return "every tile is placed or counted";
    if (trial->fault == NONE && (accounts.error_count || found.misplaced ||
                                 found.placed < trial->tiles_sent || trial->ends != trial->series))
        return "without a fault all is whole, and nothing is reported";
    if (found.misplaced && !doubtful)
        return "no tile is misplaced silently";
    if (can_tell && found.misplaced)
        return "none is misplaced if names or a counter tell the series apart";
    const bool shows_in_time =
        trial->period_ms > WAIT_MS / 2 || trial->frames * trial->period_ms < WAIT_MS;
    if (trial->fault == OWN_COUNTER && shows_in_time && abs(trial->counter_lead) < trial->frames &&
        found.misplaced)
        return "nor by a counter of its own that shows before a frame leaves";
    if (can_tell && doubtful)
        return "nor is any in doubt then";
    if (!doubtful && trial->fault != OWN_COUNTER &&
        found.sound != (trial->modules - 1) * trial->series * trial->frames)
        return "a module costs only its own pixels";
    if (found.whole_in_last != trial->frames)
        return "all is whole again after a pause";
    return NULL;
}

static void describe(struct tile_trial *trial)
{
    print_message("%s; ", fl_ledger_read(&trial->ledger).last_error.text);
    print_message("%d modules, %d frames; the faulty is %d, and its counter leads by %d\n",
                  trial->modules, trial->frames, trial->faulty, trial->counter_lead);
    for (const struct sent *each = trial->messages; each < trial->messages + trial->message_count;
         each++)
        print_message(each->frame == ABSENT ? "%d:m%d.end " : "%d:m%d.%02d ", each->time_ms,
                      each->module, mark_of(each->series, each->frame));
    for (const struct placed_frame *each = trial->results;
         each < trial->results + trial->result_count; each++) {
        print_message("%s#%d", each == trial->results ? "\n" : "| ", each->number);
        for (int i = 0; i < trial->modules; i++)
            print_message(each->tiles[i] == ABSENT ? " --" : " %02d", each->tiles[i]);
    }
}

static void one_faulty_module_mixes_no_frames_silently(void **state)
{
    for (int i = 0; i < TRIALS * NAMINGS * FAULTS; i++) {
        struct tile_trial *trial = calloc(1, sizeof *trial);
        trial->seed = (uint64_t)i;
        trial->naming = i % NAMINGS;
        trial->fault = i / NAMINGS % FAULTS;
        write_trial(trial);
        play(trial);
        const char *broken = judge(trial);
        if (broken) {
            describe(trial);
            fail_msg("\ntrial %d, naming %d, fault %d, breaks: %s", i, trial->naming, trial->fault,
                     broken);
        }
        fl_matcher_destroy(&trial->matcher);
        fl_ledger_destroy(&trial->ledger);
        free(trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_faulty_module_mixes_no_frames_silently),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

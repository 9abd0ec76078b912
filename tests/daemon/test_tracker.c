/* What the frame numbers and the ends of series show to be missing, in scripted streams. */
#include "daemon/accounting/tracker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "tests/core/samples.h"
#include "tests/proto/unit.h"

struct verdict {
    int64_t missing, late, repeated;
    int64_t started, joined, aborted, stragglers;
    int ends;
    struct fl_series_tally last_series;
    struct fl_error last_error;
    char new_counts[256]; /* the frames whose numbering is not that of the frame before */
    int64_t last_number;
};

struct stream {
    struct fl_ledger ledger;
    struct fl_header header;
    struct fl_origin origin;
    struct fl_series_end ends[32];
    int end_count;
    int64_t now_ns;
    uint64_t numbering;
    struct fl_text new_counts;
    struct verdict verdict;
    struct fl_tracker tracker;
};

static struct stream *open_stream(void)
{
    /* It is megabytes, all of which calloc() would touch under MALLOC_PERTURB_. */
    struct stream *stream =
        mmap(NULL, sizeof *stream, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(stream, MAP_FAILED);
    fl_ledger_init(&stream->ledger);
    fl_tracker_init(&stream->tracker, &stream->ledger, 0);
    stream->header.shape = (struct fl_shape){1, 1};
    stream->origin.address = "the input";
    stream->new_counts =
        fl_text_over(stream->verdict.new_counts, sizeof stream->verdict.new_counts);
    return stream;
}

static void outwait_ends(struct stream *stream)
{
    stream->now_ns += 10 * FL_NS_PER_S;
    for (int i = 0; i < stream->end_count; i++)
        fl_tracker_hold_end(&stream->tracker, &stream->ends[i], stream->now_ns);
}

static struct verdict close_stream(struct stream *stream)
{
    outwait_ends(stream);
    const struct fl_accounts accounts = fl_ledger_read(&stream->ledger);
    struct verdict verdict = stream->verdict;
    verdict.missing = accounts.order.missing;
    verdict.late = accounts.order.late;
    verdict.repeated = accounts.order.repeated;
    for (int input = 0; input < FL_MAX_ORIGINS; input++) {
        verdict.started += accounts.of_input[input][FL_SERIES_STARTED];
        verdict.joined += accounts.of_input[input][FL_SERIES_JOINED];
        verdict.aborted += accounts.of_input[input][FL_SERIES_ABORTED];
        verdict.stragglers += accounts.of_input[input][FL_STRAGGLERS];
    }
    verdict.ends = stream->end_count;
    verdict.last_series = stream->ends[FL_MAX(stream->end_count - 1, 0)].tally;
    verdict.last_error = accounts.last_error;
    fl_ledger_destroy(&stream->ledger);
    munmap(stream, sizeof *stream);
    return verdict;
}

static void pass_end(struct stream *stream, struct fl_header header)
{
    stream->end_count += fl_tracker_end(&stream->tracker, &stream->ends[stream->end_count], &header,
                                        stream->origin, stream->now_ns);
}

static void play_end(struct stream *stream, const char *word)
{
    struct fl_header end = {FL_MESSAGE_END, .frames = {strtol(word + 1, NULL, 10), word[1]},
                            .tracking = stream->header.tracking};
    if (*word == 'E')
        end.series = stream->header.series;
    if (*word == 'S')
        end.source = stream->header.source;
    pass_end(stream, end);
}

static void look_for_beginning(struct stream *stream, struct fl_header header)
{
    struct fl_header end;
    if (!header.tracking.one_at_a_time ||
        !fl_tracker_begins(&stream->tracker, &header, stream->origin, &end))
        return;
    if (end.kind == FL_MESSAGE_END)
        pass_end(stream, end);
    fl_tracker_begin(&stream->tracker, &header, stream->origin);
}

static void play_start(struct stream *stream, const char *word)
{
    struct fl_header start = stream->header;
    start.tracking.starts = true;
    start.tracking.announced = (struct fl_optional_integer){strtol(word + 1, NULL, 10), word[1]};
    look_for_beginning(stream, start);
}

static void play_frame(struct stream *stream, int64_t number)
{
    struct fl_header header = stream->header;
    struct fl_position frame;
    header.frame = (struct fl_optional_integer){number, true};
    look_for_beginning(stream, header);
    fl_tracker_frame(&stream->tracker, &header, stream->origin, FL_LOSS_KINDS, stream->now_ns,
                     &frame);
    if (stream->numbering && frame.numbering != stream->numbering)
        fl_text_add(&stream->new_counts, "%s%lld", stream->new_counts.length ? " " : "",
                    (long long)number);
    stream->numbering = frame.numbering;
    stream->verdict.last_number = frame.number;
}

static void play_frames(struct stream *stream, const char *word)
{
    char *rest;
    const int64_t first = strtol(word, &rest, 10);
    const int64_t last = *rest ? strtol(rest + 1, NULL, 10) : first;
    for (int64_t number = first; number <= last; number++)
        play_frame(stream, number);
}

/* 3 and 3-7 are frames, and ? is one without a readable header. e5 is an end that counts 5, E5 one
 * with the series' name, and S5 one with the source's. ~ is a long pause. From here on, =a is the
 * series, :a the source and @1 the connection and input; % makes that a share. #1 is a detector's
 * series, and s5 its start, which announces 5. */
static void play_word(struct stream *stream, const char *word)
{
    const struct fl_optional_name name = {.value = {word[1]}, .present = word[1]};
    if (*word == '=' || *word == '#')
        stream->header.series = name;
    if (*word == '#')
        stream->header.tracking =
            (struct fl_tracking){.one_at_a_time = true, .series_number = {word[1] - '0', true}};
    else if (*word == ':')
        stream->header.source = name;
    else if (*word == '@')
        stream->origin.input = stream->origin.connection = word[1] - '0';
    else if (*word == '%')
        stream->origin.share = true;
    else if (*word == '~')
        outwait_ends(stream);
    else if (*word == '?')
        fl_tracker_frame(&stream->tracker, &(struct fl_header){0}, stream->origin,
                         FL_REJECTED_HEADER, stream->now_ns, &(struct fl_position){0});
    else if (*word == 's')
        play_start(stream, word);
    else if (strchr("eES", *word))
        play_end(stream, word);
    else if (*word != '=')
        play_frames(stream, word);
}

static struct verdict play(const char *script)
{
    struct stream *stream = open_stream();
    char *words = strdup(script), *rest = words;
    for (const char *word; (word = strsep(&rest, " "));)
        play_word(stream, word);
    free(words);
    return close_stream(stream);
}

#define assert_new_counts(script, expected)               \
    do {                                                  \
        const struct verdict played = play(script);       \
        assert_string_equal(played.new_counts, expected); \
    } while (0)
#define assert_missing(script, expected) assert_int_equal(play(script).missing, expected)

static void duplicates_leave_nothing_missing(void **state)
{
    assert_missing("0-10 5 11", 0);
    assert_missing("0-10 5 5 11", 0);
    assert_missing("0-10 5 6 11", 0);
    assert_missing("0-10 8 2 5 11", 0);
    assert_missing("0-10 0 11", 0);
    assert_missing("0-99 20-70 100", 0);
    assert_missing("0-10 5-20 e21", 0);
    assert_missing("0-10 0 11 e12", 0);
    assert_missing("0-10 5 6 11 e14", 0);
}

static void duplicates_hide_no_gap_and_keep_none_open(void **state)
{
    assert_missing("0-10 5 6 14", 3);
    assert_missing("0 1 3 4 1 5", 1);
    assert_missing("0 1 3 4 1 2 5", 0);
    assert_missing("0 1 3 4 4 2", 0);
    assert_missing("0 1 3 4 4 5 6 2", 0);
}

static void a_restarted_count_has_its_own_gaps(void **state)
{
    assert_missing("0-10 0-2 11", 8);
    assert_missing("0-10 0 3-20", 2);
    assert_missing("0 1 3 0-5 7", 2);
    assert_missing("0-999 1-100 1000", 899);
    assert_int_equal(play("0-10 0-20").repeated, 1);
}

static void a_frame_after_its_end_is_taken_back(void **state)
{
    assert_missing("0 1 3 4 e5 ~ 2", 0);
    assert_missing("0 2 4 6 e7 ~ 1 5", 1);
    assert_missing("=a 0-2 E6 ~ 5 3", 1);
    assert_missing("=a 0 2 E3 ~ =b 0-4 =a 1", 0);

    const struct verdict stalled = play("1 3 5 e6 ~ 1 3 ~ @1 0 2 4 ~ e6 0 2 e4 @0 e4");
    assert_int_equal(stalled.missing, 0);
    assert_int_equal(stalled.ends, 2);
    assert_int_equal(stalled.last_series.received, 4);
}

static void the_next_series_is_not_taken_for_stragglers(void **state)
{
    assert_missing("0 1 3 4 e5 ~ 0-4 e5", 1);
    assert_int_equal(play("=a 1-4 E5 ~ 0-4 E5").last_series.missing, 0);
    assert_int_equal(play("0-2 e5 ~ 3-5 e3").last_series.missing, 0);
    /* Where only one connection brings ends, one series may be robbed, but not each in turn. */
    const char *thrice = "0 2 e3 ~ 0 @1 1 @0 2 e3 ~ 0 @1 1 @0 2 e3";
    assert_missing(thrice, 1);
    assert_int_equal(play(thrice).last_series.missing, 0);
}

static void an_end_that_is_held_up_on_one_connection_counts_once(void **state)
{
    const struct verdict verdict = play("0 @1 1 @0 e2 ~ @1 e2");
    assert_int_equal(verdict.missing, 0);
    assert_int_equal(verdict.ends, 1);
}

static void a_series_without_an_end_hides_no_shortfall(void **state)
{
    assert_missing("=a 0-2 =b 0 1 e5", 3);
    assert_missing("=a 0-9 = 0 1 e5", 3);
    assert_missing("0-9 =b 0 1 E5", 3);
    assert_missing("=a 0-9 =b 0-4 e5 e5", 5);
    assert_missing("0-9 0 1 e5", 3);
    assert_missing("0-9 0 e5", 4);
    assert_missing("0-9 0-3 2 4 6 e9", 2);
    /* Nor does it stay open for a later sender that gets its descriptor. */
    assert_missing("0-9 @1 0-9 e10 ~ @0 100-102 e3", 0);
    assert_int_equal(play("0-9 0-4 e5").last_series.received, 5);
}

static void an_end_counts_all_that_is_of_its_series(void **state)
{
    assert_missing("0-2 0-2 0-2 e9", 0);
    assert_missing("=a 0-4 e5", 0);
    assert_missing("0-4 =a E5", 0);
    assert_missing("=a ? 1 2 ? e4", 0);
    assert_missing("=a 0 1 = 7 =a 2 E4", 0);
}

static void two_senders_end_their_own_series(void **state)
{
    assert_missing("=a 0-2 @1 = 0-4 e5 @0 =a 3 E4", 0);
    assert_missing("0-2 @1 =a 0-4 @0 = 3 @1 =a E5 @0 e4", 0);
}

static void duplicates_before_the_end_leave_nothing_missing(void **state)
{
    assert_missing("0-9 3 7 e", 0);
    assert_missing("#1 s10 0-9 3 7 E", 0);
}

static void a_count_that_starts_over_is_a_new_one(void **state)
{
    assert_new_counts("0-2 0-2 0 0", "0 0 0");
    assert_new_counts("1-3 1-3", "1");
    assert_new_counts("0-9 1-3", "1");
    assert_new_counts("5-7 0-9", "0");
    assert_new_counts("100 1-3", "1");
    assert_new_counts("1-500 0-3", "0");
    assert_new_counts("7000-7002 7000-7002", "7000");
    assert_new_counts("65534 65535 0-9 0-9", "0");
    assert_new_counts("% 0 3 6 2 5 8", "2");
    /* These could be overtaken or duplicates, until the next frame. */
    assert_new_counts("1-3 0-3", "1");
    assert_new_counts("0 2-9 1-9", "2");
    assert_new_counts("0-999 5-9", "6");

    assert_missing("100-110 0-5", 0);
    assert_missing("100-110 0-5 7-120", 1);
    assert_missing("40000-40010 0-5", 0);
    assert_missing("65000-65010 0-5", 0);
}

static void nothing_else_makes_a_new_count(void **state)
{
    assert_new_counts("0 2 3 1 4", "");
    assert_new_counts("1 2 0 3", "");
    assert_new_counts("1 3 5 @1 0 2 4", "");
    assert_new_counts("0 1 1 2", "");
    assert_new_counts("0-10 5 6 11-99", "");
    assert_new_counts("0-999 5 1000", "");
    assert_new_counts("65530-65535 0-9", "");
    assert_new_counts("% 65530 65533 1 4", "");
    assert_new_counts("=a 0 2 E3 ~ =b 0 =a 1 =b 1", "0");
    assert_new_counts("#2 s 0 #1 40 #2 1", "");
}

static void a_counter_may_wrap(void **state)
{
    assert_missing("65500-65529 4-29", 10);
    assert_missing("65500-65529 0-29", 6);
    assert_missing("64000 1000", 2535);
    assert_missing("65534 0 65535 2 1", 0);
    assert_missing("65535 0-65535 3", 3);
    assert_missing("65530-65540", 0);
    assert_missing("4294967290 4294967291 2", 6);
    assert_missing("4294900000 100000", 167295);
    assert_missing("32766 -32767", 2);
    assert_missing("2147483646 -2147483648", 1);
    assert_missing("=a 65533-65535 1 E6 ~ 0 2", 0);

    const struct verdict verdict = play("65535 0-65535 0-3");
    assert_int_equal(verdict.last_number, 2 * 65536 + 3);
    assert_int_equal(verdict.repeated + verdict.late, 0);
}

static struct verdict lose_a_frame_of_each_source(int sources)
{
    static const int numbers[] = {0, 1, 3};
    struct stream *stream = open_stream();
    stream->header.source.present = true;
    for (size_t i = 0; i < 2 * FL_COUNT(numbers); i++) {
        for (int source = 0; source < sources; source++) {
            snprintf(stream->header.source.value, sizeof stream->header.source.value, "%d", source);
            play_word(stream, i < FL_COUNT(numbers) ? "=a" : "=b");
            stream->origin.connection = source;
            play_frame(stream, numbers[i % FL_COUNT(numbers)]);
        }
    }
    return close_stream(stream);
}

static void sources_are_followed_up_to_the_limit_and_more_are_reported(void **state)
{
    const struct verdict within = lose_a_frame_of_each_source(FL_MAX_FOLLOWED_SOURCES);
    assert_int_equal(within.missing, 2 * FL_MAX_FOLLOWED_SOURCES);
    assert_string_equal(within.last_error.text, "");
    const struct verdict beyond = lose_a_frame_of_each_source(FL_MAX_SERIES + 1);
    assert_contains(beyond.last_error.text, "more than 1024 sources");
}

static void series_without_ends_do_not_crowd_out_a_quiet_source(void **state)
{
    struct stream *stream = open_stream();
    play_word(stream, ":q");
    play_frame(stream, 0);
    play_word(stream, ":b");
    stream->header.series.present = true;
    for (int series = 0; series < FL_MAX_SERIES + 10; series++) {
        snprintf(stream->header.series.value, sizeof stream->header.series.value, "%d", series);
        play_frame(stream, 0);
    }
    play_word(stream, ":q");
    play_word(stream, "=");
    play_frame(stream, 2);
    const struct verdict verdict = close_stream(stream);
    assert_int_equal(verdict.missing, 1);
    assert_string_equal(verdict.last_error.text, "");
}

static void one_senders_end_leaves_anothers_source_open(void **state)
{
    assert_missing(":a 0-4 @1 :b 0-2 @0 e5 ~ @1 3 4 e5", 0);
    assert_missing(":a 0-3 @1 :b 0-2 @0 e5 @1 3 4 e5", 1);
    assert_missing(":a 0-3 @1 :b 0 @0 e5 @1 1-4 e5", 1);
    assert_missing(":a 0-4 @1 :b 0-2 @0 e ~ @1 5", 2);
    assert_missing(":a 0-4 :b 0-2 :a S5 ~ :b 5 S6", 2);
    assert_int_equal(play(":a 0 @1 :b 0-2 @0 e9 @1 e3").last_series.missing, 0);

    /* One sender may have a connection for each of its sources. */
    const struct verdict both = play(":a 0-4 @1 :b 0-2 @0 e10 @1 3 4 e10");
    assert_int_equal(both.ends, 1);
    assert_int_equal(both.last_series.received, 10);
    assert_missing(":a 0-4 @1 :b 0-3 @0 e10", 1);
}

static void our_own_series_are_joined_and_have_stragglers(void **state)
{
    const struct verdict verdict = play("=a 70-72 E =b 73 =a 75 =b 74 0");
    assert_int_equal(verdict.joined, 1);
    assert_int_equal(verdict.started, 2);
    assert_int_equal(verdict.stragglers, 1);
    assert_int_equal(verdict.late, 1);
    assert_int_equal(verdict.missing, 2);
    assert_int_equal(play("=a 0-2 E 3-5 E").stragglers, 0);
}

static void a_detectors_series_shows_its_shortfall(void **state)
{
    assert_missing("#1 s10 0-3 E", 6);
    assert_missing("#1 s10 E", 10);
    assert_missing("#1 s10 2 5 #2 s1 0 E", 8);
    assert_missing("#1 s4 0 1 E #2 s1 0 #1 3 2", 0);
    assert_missing("#1 70 E #2 3 E", 3);
    assert_missing("% #1 s10 0 2 E", 0);
    assert_int_equal(play("#1 s10 2 5 #2 s1 0 E").aborted, 1);

    const struct verdict striped = play("#1 s4 @1 s4 @0 0 2 E #2 s2 0 E @1 #1 1 3 E #2 s2 1 E");
    assert_int_equal(striped.missing + striped.aborted, 0);
    assert_int_equal(striped.ends, 2);
}

/* Each source counts in 16 bits from anywhere, loses bursts, and has frames overtaken. */
static void random_losses_of_wrapping_sources_are_counted_exactly(void **state)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = {seed};
        struct stream *stream = open_stream();
        int64_t next[5], lost = 0;
        for (int round = 0; round < 3000; round++) {
            for (int source = 0; source < 5; source++) {
                stream->header.source = (struct fl_optional_name){{(char)('a' + source)}, true};
                const int burst =
                    round && random_below(&random, 4) == 0 ? (int)random_below(&random, 250) : 0;
                const int swapped = round && random_below(&random, 4) == 0;
                next[source] = round ? next[source] + burst : (int64_t)random_below(&random, 65536);
                play_frame(stream, (next[source] + swapped) % 65536);
                play_frame(stream, (next[source] + !swapped) % 65536);
                next[source] += 2;
                lost += burst;
            }
        }
        const struct verdict verdict = close_stream(stream);
        assert_int_equal(verdict.missing, lost);
        assert_int_equal(verdict.repeated, 0);
    }
}

/* No sender does this, but the tracker has to stay whole. */
static void any_stream_leaves_the_counts_sane(void **state)
{
    static const char *const words[] = {
        "0",  "1",  "2-4", "5",  "9",  "300", "65535", "-7", "9223372036854775806",
        "e",  "e3", "E",   "E6", "S2", "s",   "s8",    "?",  "~",
        "=",  "=a", "=b",  "#1", "#2", ":",   ":a",    "@0", "@1",
        "@2",
    };
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct random random = {seed};
        char array[1024];
        struct fl_text script = fl_text_over(array, sizeof array);
        for (int i = 0; i < 30; i++)
            fl_text_add(&script, "%s ", words[random_below(&random, FL_COUNT(words))]);
        fl_text_add(&script, "~");
        const struct verdict verdict = play(array);
        if (verdict.missing < 0 || verdict.last_series.received < 0)
            fail_msg("%lld are missing in: %s", (long long)verdict.missing, array);
    }
}

/* Returns how many of its frames are lost. Some others come twice, and the end counts that in. */
static int write_series(struct fl_text *script, struct random *random, int first, int count)
{
    int lost = 0, sent = count, last = -1;
    for (int number = first; number < first + count; number++) {
        if (random_below(random, 6) == 0) {
            lost++;
            continue;
        }
        fl_text_add(script, "%d ", number);
        if (last >= 0 && random_below(random, 5) == 0) {
            fl_text_add(script, "%d ", last);
            sent++;
        }
        last = number;
    }
    fl_text_add(script, "e%d ~ ", sent);
    return lost;
}

static void random_losses_among_duplicates_are_counted_exactly(void **state)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct random random = {seed};
        char words[2048];
        struct fl_text script = fl_text_over(words, sizeof words);
        int lost = 0;
        for (int series = 0; series < 4; series++) {
            fl_text_add(&script, "=%c ", 'a' + series);
            lost += write_series(&script, &random, seed % 2 ? 0 : 40 * series, 40);
        }
        fl_text_add(&script, "~");
        if (play(words).missing != lost)
            fail_msg("%d are lost, not %d, in: %s", lost, (int)play(words).missing, words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(duplicates_leave_nothing_missing),
        cmocka_unit_test(duplicates_hide_no_gap_and_keep_none_open),
        cmocka_unit_test(a_restarted_count_has_its_own_gaps),
        cmocka_unit_test(a_frame_after_its_end_is_taken_back),
        cmocka_unit_test(the_next_series_is_not_taken_for_stragglers),
        cmocka_unit_test(an_end_that_is_held_up_on_one_connection_counts_once),
        cmocka_unit_test(a_series_without_an_end_hides_no_shortfall),
        cmocka_unit_test(an_end_counts_all_that_is_of_its_series),
        cmocka_unit_test(two_senders_end_their_own_series),
        cmocka_unit_test(duplicates_before_the_end_leave_nothing_missing),
        cmocka_unit_test(a_count_that_starts_over_is_a_new_one),
        cmocka_unit_test(nothing_else_makes_a_new_count),
        cmocka_unit_test(a_counter_may_wrap),
        cmocka_unit_test(sources_are_followed_up_to_the_limit_and_more_are_reported),
        cmocka_unit_test(series_without_ends_do_not_crowd_out_a_quiet_source),
        cmocka_unit_test(one_senders_end_leaves_anothers_source_open),
        cmocka_unit_test(our_own_series_are_joined_and_have_stragglers),
        cmocka_unit_test(a_detectors_series_shows_its_shortfall),
        cmocka_unit_test(random_losses_of_wrapping_sources_are_counted_exactly),
        cmocka_unit_test(any_stream_leaves_the_counts_sane),
        cmocka_unit_test(random_losses_among_duplicates_are_counted_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

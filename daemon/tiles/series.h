/* What the matcher keeps of one series of a tiled source: its open frames, those that have left
 * lately, and how far the sender of each tile has got. */
#ifndef FL_DAEMON_TILES_SERIES_H
#define FL_DAEMON_TILES_SERIES_H

#include "daemon/accounting/series.h"
#include "daemon/pipeline/message.h"

enum {
    FL_MAX_OPEN_FRAMES = 256,
    FL_REMEMBERED_FRAMES = 2 * FL_MAX_OPEN_FRAMES,
};

/* What the tiles of one frame have to agree on. */
struct fl_tile_form {
    int32_t rows, columns;
    struct fl_shape shape;
    enum fl_dtype dtype;
};

/* A frame that is open for its tiles. Tiles of another form open a rival with the same number, and
 * the one with more tiles goes on, so it does not matter whether a wrong tile comes first. */
struct fl_assembly {
    struct fl_assembly *next; /* by number */
    struct fl_tiled_series *series;
    int64_t number;
    struct fl_tile_form form;
    struct fl_tile_set came;
    int64_t opened_ns, due_ns; /* the first on fl_now_ns(), the second on the matcher's clock */

    /* The assembler's. */
    int writers; /* who are copying a tile in */
    struct fl_tile_set filled;
    struct fl_buffer *buffer; /* NULL if the frame is lost */
    struct fl_message *frame; /* with the header of the first tile in reading order */
    enum fl_loss loss;        /* of the frame, if no tile is filled */
    struct fl_error why;      /* for that, or for a tile that came and is not filled */
    enum fl_lack lack;        /* the worst of its tiles */
    struct fl_tile_place lack_tile;
    struct fl_origin lack_origin;
    int64_t packets;
};

struct fl_tile_sender {
    bool has_joined, has_left;
    bool has_end;     /* one has come on its connection */
    bool is_given_up; /* no frame waits for it */
    bool is_late;     /* with its last tile */
    bool is_steady;   /* its last number followed the one before */
    int64_t lowest, highest;
    struct fl_optional_integer base; /* of its tiles in this series */
    int64_t shift;                   /* from its own numbers to those of the series */
    int64_t heard_ns;
    bool has_origin;
    struct fl_origin origin; /* of its last tile, in this series or before */
};

/* Starts zeroed. */
struct fl_tiled_series {
    struct fl_tiled_series *next;
    struct fl_optional_name source, name;
    bool one_at_a_time;
    struct fl_origin origin;
    bool has_fixed_origin; /* since a frame of its source has left */

    /* A series that one tile began by going back in its numbers is in doubt until another joins. If
     * none does, it is withdrawn: its tiles were late or repeated ones of that earlier series. */
    struct fl_tiled_series *doubted_from;
    int first_tile;
    bool is_withdrawn;

    struct fl_assembly *frames;
    int joined;
    int64_t highest, announced;
    struct fl_optional_integer base; /* the detector's counter at its frame 0 */
    struct fl_tile_sender senders[FL_MAX_TILES];

    int64_t released, highest_released;
    struct fl_tile_form form; /* of the last of them */
    bool has_lacked;          /* a tile, in one of them */
    struct fl_released_frame {
        int64_t number, opened_ns; /* which is 0 in a place that is unused */
        struct fl_tile_set came;
    } remembered[FL_REMEMBERED_FRAMES];

    struct fl_fds open_on, ended_on; /* connections with tiles since their last end; with an end */
    int ends;
    bool has_shared_end;    /* one came on a connection with several tiles */
    struct fl_message *end; /* that has yet to leave */
    int64_t ended_ns, end_due_ns;
    bool has_sent_end;
    bool is_closed; /* its end has left, or a frame of a later series has */
};

enum fl_tile_standing {
    FL_TILE_IS_DUE,
    FL_TILE_IS_LATE, /* its frame has left without it */
    FL_TILE_IS_REPEATED,
};

/* Which acquisition a tile is of, beside that of a series, by the detector's counter. */
enum fl_acquisition {
    FL_ACQUISITION_UNKNOWN, /* it has no counter, or one that is out of step with the others' */
    FL_ACQUISITION_EARLIER,
    FL_ACQUISITION_SAME,
    FL_ACQUISITION_LATER,
};

struct fl_tile_form fl_tile_form_of(const struct fl_header *header);

static inline int fl_tile_form_count(struct fl_tile_form form)
{
    return form.rows * form.columns;
}

static inline bool fl_tiled_series_is_over(const struct fl_tiled_series *series)
{
    return series->is_closed || series->is_withdrawn;
}

enum fl_acquisition fl_tiled_series_acquisition(const struct fl_tiled_series *series,
                                                const struct fl_header *tile);
/* Whether it has turned out that the modules do not share their counter. */
bool fl_tiled_series_counters_differ(const struct fl_tiled_series *series);
/* Gives a sender that is about to join its shift. A port that lost the first frames numbers the
 * rest from 0, so if the series was begun by such a one, its numbers move up instead. */
void fl_tiled_series_line_up(struct fl_tiled_series *series, const struct fl_header *tile);
/* The number that the tile has in the series. */
int64_t fl_tiled_series_number(const struct fl_tiled_series *series, const struct fl_header *tile);

/* The open frame of that number and form, or NULL. */
struct fl_assembly *fl_tiled_series_frame(const struct fl_tiled_series *series, int64_t number,
                                          struct fl_tile_form form);
bool fl_tiled_series_has_released(const struct fl_tiled_series *series, int64_t number);
enum fl_tile_standing fl_tiled_series_standing(const struct fl_tiled_series *series, int tile,
                                               int64_t number);
/* Whether the number can only be of a new count, or a repeat of an earlier one than the last. */
bool fl_tiled_series_starts_over(const struct fl_tiled_series *series, int tile, int64_t number);
/* Whether any other tile is still coming. */
bool fl_tiled_series_has_others(const struct fl_tiled_series *series, int tile);

/* Whether the frames that are open may be waiting for tiles that come after one of this number. */
bool fl_tiled_series_is_next(const struct fl_tiled_series *series, int64_t number);

void fl_tiled_series_note(struct fl_tiled_series *series, int tile, int64_t number,
                          struct fl_origin origin);
/* Frames wait for the tile again if it would have been well within `wait_ns`. */
void fl_tiled_series_note_late(struct fl_tiled_series *series, int tile, int64_t number,
                               struct fl_origin origin, int64_t wait_ns);

/* Returns the link to the frame of the lowest number if it has waited enough, or NULL. With
 * `is_urgent`, it does not wait for a tile whose sender has gone past it. */
struct fl_assembly **fl_tiled_series_choose(struct fl_tiled_series *series, bool is_overdue,
                                            bool is_urgent);
/* Of that frame, once it is unlinked. Returns whether it knows where an absent tile came from
 * last, which it puts into `absent_origin`. */
bool fl_tiled_series_release(struct fl_tiled_series *series, const struct fl_assembly *assembly,
                             struct fl_origin *absent_origin);

/* Whether a few modules have ended the series before its announced length, and the rest not. */
bool fl_tiled_series_goes_on(const struct fl_tiled_series *series);
/* Of one that has an end, and no open frame. */
bool fl_tiled_series_end_is_due(const struct fl_tiled_series *series, int64_t clock_ns);

#endif

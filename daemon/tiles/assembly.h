/* A frame that is being put together from its tiles. */
#ifndef FL_DAEMON_TILES_ASSEMBLY_H
#define FL_DAEMON_TILES_ASSEMBLY_H

#include "daemon/pipeline/message.h"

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

struct fl_tile_form fl_tile_form_of(const struct fl_header *header);

static inline int fl_tile_form_count(struct fl_tile_form form)
{
    return form.rows * form.columns;
}

/* With its first tile. Returns NULL without memory. */
struct fl_assembly *fl_assembly_create(const struct fl_header *header, struct fl_origin origin);
/* With each tile, the first too. */
void fl_assembly_add_header(struct fl_assembly *assembly, const struct fl_header *header,
                            struct fl_origin origin);
struct fl_area fl_assembly_area(const struct fl_assembly *assembly, int tile);

/* Puts a tile that nobody is writing into another frame of the same form. `to` may be NULL, to
 * only take it out. */
void fl_assembly_move_tile(struct fl_assembly *from, struct fl_assembly *to, int tile);

#endif

#include "proto/recording/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/recording/objects.h"

enum {
    CHUNK_ROWS = 120, /* four chunks of numbers to a page, or two of text */
    MAX_GATHERED_TEXT_BYTES = 256 << 10,
};

struct fl_column {
    struct fl_column *next;
    char name[32];
    hid_t dataset, type;
    union {
        int64_t integers[CHUNK_ROWS];
        double numbers[CHUNK_ROWS];
        char *texts[CHUNK_ROWS];
    };
};

static void clear(struct fl_column *column)
{
    const bool has_numbers = column->type == H5T_NATIVE_DOUBLE;
    for (int row = 0; has_numbers && row < CHUNK_ROWS; row++)
        column->numbers[row] = NAN;
    for (int row = 0; column->type == fl_text_type() && row < CHUNK_ROWS; row++) {
        free(column->texts[row]);
        column->texts[row] = NULL;
    }
}

static struct fl_column *column_named(struct fl_table *table, const char *name, hid_t type)
{
    struct fl_column **link = &table->columns;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (*link)
        return *link;

    struct fl_column *column = *link = calloc(1, sizeof *column);
    if (!column)
        return NULL;
    snprintf(column->name, sizeof column->name, "%s", name);
    column->type = type;
    clear(column);

    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (type == H5T_NATIVE_DOUBLE)
        H5Pset_fill_value(creation, type, column->numbers);
    column->dataset =
        fl_dataset_create(table->group, name, type, 1, &(hsize_t){CHUNK_ROWS}, creation);
    return column->dataset < 0 ? NULL : column;
}

bool fl_table_set_integer(struct fl_table *table, const char *name, int64_t value)
{
    struct fl_column *column = column_named(table, name, H5T_NATIVE_INT64);
    if (column)
        column->integers[table->gathered] = value;
    return column;
}

bool fl_table_set_number(struct fl_table *table, const char *name, double value)
{
    struct fl_column *column = column_named(table, name, H5T_NATIVE_DOUBLE);
    if (column)
        column->numbers[table->gathered] = value;
    return column;
}

hid_t fl_table_number_column(struct fl_table *table, const char *name)
{
    const struct fl_column *column = column_named(table, name, H5T_NATIVE_DOUBLE);
    return column ? column->dataset : H5I_INVALID_HID;
}

bool fl_table_set_text(struct fl_table *table, const char *name, const char *text)
{
    struct fl_column *column = column_named(table, name, fl_text_type());
    table->text_bytes += strlen(text);
    return column && (column->texts[table->gathered] = strdup(text));
}

bool fl_table_end_row(struct fl_table *table)
{
    return (++table->gathered < CHUNK_ROWS && table->text_bytes < MAX_GATHERED_TEXT_BYTES) ||
           fl_table_flush(table);
}

bool fl_table_flush(struct fl_table *table)
{
    bool done = true;
    for (struct fl_column *column = table->columns; table->gathered && column;
         column = column->next) {
        done &= fl_dataset_append(column->dataset, table->written, table->gathered, column->type,
                                  column->integers);
        clear(column);
    }
    table->written += table->gathered;
    table->gathered = table->text_bytes = 0;
    return done;
}

void fl_table_close(struct fl_table *table)
{
    for (struct fl_column *column; (column = table->columns); free(column)) {
        table->columns = column->next;
        clear(column);
        fl_hdf5_release(column->dataset);
    }
    fl_hdf5_release(table->group);
    *table = (struct fl_table){0};
}

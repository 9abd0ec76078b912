/* Seeded compressed frames, written with liblz4, for the codec's checker and its benchmark. */
#ifndef FL_TESTS_CORE_CODED_SAMPLES_H
#define FL_TESTS_CORE_CODED_SAMPLES_H

#include "proto/codec/codec.h"
#include "tests/core/samples.h"

/* Elements that are 1 with this chance, 2 with its square, and so on, and else 0. */
void sample_counts(struct random *random, double chance, void *plain, size_t bytes,
                   size_t element_bytes);
/* Stretches of noise, runs, counts and copies of what came before, of all lengths. */
void sample_stretches(struct random *random, uint8_t *plain, size_t bytes);

/* Fills in `data`, from malloc, and `bytes`. The bare framings ignore `block_bytes`. With
 * `thorough`, liblz4 searches hard, which gives other sequences. */
void sample_pack(struct fl_packed *packed, const void *plain, size_t block_bytes, bool thorough);
/* Changes a few bytes, or cuts some off. */
void sample_damage(struct random *random, struct fl_packed *packed);

/* From malloc. Exits if the file cannot be read. */
void *require_file(const char *path, size_t *bytes);

#endif

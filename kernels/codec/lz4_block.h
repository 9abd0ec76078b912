/* LZ4's block format, for a warp. A block is a row of sequences: a token with two lengths, literal
 * bytes, and the offset of a match in what came before. The last sequence has no match. */
#ifndef FL_KERNELS_CODEC_LZ4_BLOCK_H
#define FL_KERNELS_CODEC_LZ4_BLOCK_H

#include "kernels/codec/warp.h"

enum {
    FL_LZ4_LONG = 15, /* a length that goes on in bytes of its own, up to one that is not 255 */
    FL_LZ4_MIN_MATCH = 4,
    /* The least from the start of a match to the end of the plain bytes, and from its end. */
    FL_LZ4_MATCH_MARGIN = 12,
    FL_LZ4_LAST_LITERALS = 5,

    FL_LZ4_SHORT = 12, /* bytes that one lane copies by itself */
    FL_LZ4_HASH_BITS = 12,
    FL_LZ4_TABLE_BYTES = sizeof(uint16_t) << FL_LZ4_HASH_BITS,
};

/* Returns a length that no block has if the bytes end first. */
FL_WARP_INLINE uint32_t fl_lz4_read_length(const uint8_t *in, uint32_t *at, uint32_t bytes)
{
    uint32_t length = FL_LZ4_LONG;
    FL_WARP_ROLLED
    while (*at < bytes && length <= FL_CODEC_MAX_BYTES) {
        const uint32_t more = in[(*at)++];
        length += more;
        if (more != 255)
            return length;
    }
    return FL_CODEC_MAX_BYTES + 1;
}

/* A long run of 1, 2 or 4 bytes, as empty bit planes are. Returns how much of it is written. */
FL_WARP_INLINE uint32_t fl_lz4_fill_run(uint8_t *to, uint32_t offset, uint32_t length)
{
    const uint8_t *from = to - offset;
    const uint32_t head = (uint32_t)(-(uintptr_t)to % 16), vectors = (length - head) / 16;
    uint32_t word = 0;
    FL_WARP_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        word |= (uint32_t)from[(head + i) & (offset - 1)] << 8 * i;
    const uint64_t half = (uint64_t)word << 32 | word;
    const struct fl_vector vector = {{half, half}};

    FL_WARP_FOR (i, head)
        to[i] = from[i & (offset - 1)];
    FL_WARP_FOR (i, vectors)
        FL_STORE(struct fl_vector, to + head + 16 * (size_t)i, &vector);
    return head + 16 * vectors;
}

/* A match that overlaps itself repeats the `offset` bytes before it. Only those are read, so no
 * lane waits for another. */
FL_WARP_INLINE void fl_lz4_copy_match(uint8_t *to, uint32_t offset, uint32_t length)
{
    const uint8_t *from = to - offset;
    if (length <= FL_MIN(offset, FL_WARP)) {
        if (FL_LANE < length)
            to[FL_LANE] = from[FL_LANE];
        return;
    }
    uint32_t i = FL_LANE, source = FL_LANE, step = FL_WARP;
    if ((offset & (offset - 1)) == 0) {
        if (offset <= 4 && length >= 128)
            i += fl_lz4_fill_run(to, offset, length);
        source = i & (offset - 1);
        step &= offset - 1;
    } else if (offset < FL_WARP) {
        source %= offset;
        step %= offset;
    }
    FL_WARP_ROLLED
    for (; i < length; i += 4 * FL_WARP) {
        uint8_t loaded[4];
        FL_WARP_UNROLL
        for (uint32_t k = 0; k < 4; k++) {
            loaded[k] = from[source];
            source += step;
            source -= source >= offset ? offset : 0;
        }
        FL_WARP_UNROLL
        for (uint32_t k = 0; k < 4; k++)
            if (i + k * FL_WARP < length)
                to[i + k * FL_WARP] = loaded[k];
    }
}

/* One lane's. Its match starts where its literals end. */
struct fl_lz4_sequence {
    uint32_t literals_at, literals; /* in the compressed bytes */
    uint32_t length, offset;        /* of the match */
    uint32_t to;                    /* in the plain bytes */
};

/* Gives each lane the lengths of one of the next sequences. This is the one serial part, so all
 * else is left to the lanes. Those beyond the block's end get literals that it does not have. */
FL_WARP_INLINE struct fl_lz4_sequence fl_lz4_walk(const uint8_t *in, uint32_t *at, uint32_t bytes)
{
    struct fl_lz4_sequence own = {bytes, 1};
    FL_WARP_ROLLED
    for (uint32_t lane = 0; lane < FL_WARP && *at < bytes; lane++) {
        const uint32_t token = in[(*at)++];
        uint32_t literals = token >> 4, length = token & 15;
        if (literals == FL_LZ4_LONG)
            literals = fl_lz4_read_length(in, at, bytes);
        const uint32_t literals_at = *at;
        *at += literals + 2;
        if (length == FL_LZ4_LONG)
            length = fl_lz4_read_length(in, at, bytes);
        if (lane == FL_LANE)
            own = (struct fl_lz4_sequence){literals_at, literals, length + FL_LZ4_MIN_MATCH};
    }
    return own;
}

/* One lane's. */
FL_WARP_INLINE void fl_lz4_copy_short(uint8_t *to, const uint8_t *from, uint32_t bytes)
{
    uint8_t loaded[FL_LZ4_SHORT] = {0};
    FL_WARP_UNROLL
    for (uint32_t i = 0; i < FL_LZ4_SHORT; i++)
        if (i < bytes)
            loaded[i] = from[i];
    FL_WARP_UNROLL
    for (uint32_t i = 0; i < FL_LZ4_SHORT; i++)
        if (i < bytes)
            to[i] = loaded[i];
}

FL_WARP_INLINE void fl_lz4_copy_literals(uint8_t *out, const uint8_t *in,
                                         struct fl_lz4_sequence own)
{
    const bool is_short = own.literals <= FL_LZ4_SHORT;
    if (is_short && own.literals)
        fl_lz4_copy_short(out + own.to, in + own.literals_at, own.literals);
    FL_WARP_ROLLED
    for (uint32_t lanes = fl_warp_vote(!is_short); lanes; lanes &= lanes - 1) {
        const uint32_t lane = fl_lowest_bit(lanes);
        fl_warp_copy(out + fl_warp_value_of(lane, own.to),
                     in + fl_warp_value_of(lane, own.literals_at),
                     fl_warp_value_of(lane, own.literals));
    }
    fl_warp_sync();
}

/* All before the first match that is still due is final. So each round takes either all short
 * matches that lie in that part, or the first one with all lanes. */
FL_WARP_INLINE void fl_lz4_copy_matches(uint8_t *out, struct fl_lz4_sequence own)
{
    const uint32_t to = own.to + own.literals;
    FL_WARP_ROLLED
    for (uint32_t due = fl_warp_vote(own.length > 0); due;) {
        const uint32_t first = fl_lowest_bit(due), final = fl_warp_value_of(first, to);
        const uint32_t offset = fl_warp_value_of(first, own.offset);
        const uint32_t length = fl_warp_value_of(first, own.length);
        if (length > FL_MIN(offset, (uint32_t)FL_LZ4_SHORT)) {
            fl_lz4_copy_match(out + final, offset, length);
            due &= due - 1;
        } else {
            const bool ready = due >> FL_LANE & 1 && own.length <= FL_LZ4_SHORT &&
                               to - own.offset + own.length <= final;
            if (ready)
                fl_lz4_copy_short(out + to, out + to - own.offset, own.length);
            due &= ~fl_warp_vote(ready);
        }
        fl_warp_sync();
    }
}

/* Returns whether the block keeps every rule of the format, and holds exactly `plain_bytes`.
 * Whatever it holds, nothing else is touched, and each turn of the loop uses up some of it. */
FL_WARP_INLINE bool fl_lz4_decode(uint8_t *out, uint32_t plain_bytes, const uint8_t *in,
                                  uint32_t bytes, bool padded)
{
    FL_WARP_ROLLED
    for (uint32_t at = 0, made = 0;;) {
        struct fl_lz4_sequence own = fl_lz4_walk(in, &at, bytes);
        const uint32_t end = made + fl_warp_running_sum(own.literals + own.length);
        const uint32_t match_to = end - own.length, offset_at = own.literals_at + own.literals;
        own.to = match_to - own.literals;
        made = fl_warp_value_of(FL_WARP - 1, end);

        /* An offset, a token and the last literals have to follow any other. */
        const bool is_last = match_to + FL_LZ4_MATCH_MARGIN > plain_bytes ||
                             offset_at + 3 + FL_LZ4_LAST_LITERALS > bytes;
        if (!is_last)
            own.offset = in[offset_at] | (uint32_t)in[offset_at + 1] << 8;
        const bool is_sound = is_last ? match_to == plain_bytes &&
                                            (offset_at == bytes || (padded && offset_at < bytes))
                                      : own.offset > 0 && own.offset <= match_to &&
                                            end + FL_LZ4_LAST_LITERALS <= plain_bytes;

        /* Lanes after the last sequence, or after a damaged one, have nonsense. */
        const uint32_t last = fl_warp_vote(is_last), counting = last ^ (last - 1);
        if (fl_warp_vote(!is_sound) & counting)
            return false;
        if (!(counting >> FL_LANE & 1))
            own.literals = own.length = 0;
        else if (is_last)
            own.length = 0;
        fl_lz4_copy_literals(out, in, own);
        fl_lz4_copy_matches(out, own);
        if (last)
            return true;
    }
}

/* Writes what a token cannot hold of a length. Returns the size of that. */
FL_WARP_INLINE uint32_t fl_lz4_write_length(uint8_t *out, uint32_t length)
{
    if (length < FL_LZ4_LONG)
        return 0;
    const uint32_t rest = length - FL_LZ4_LONG, full = rest / 255;
    FL_WARP_FOR (i, full + 1)
        out[i] = (uint8_t)(i < full ? 255 : rest - 255 * full);
    return full + 1;
}

/* Writes a sequence up to its offset, and returns where that goes. */
FL_WARP_INLINE uint8_t *fl_lz4_write_literals(uint8_t *out, const uint8_t *literals, uint32_t count,
                                              uint32_t match_code)
{
    const uint32_t most = FL_LZ4_LONG;
    if (FL_LANE == 0)
        *out = (uint8_t)(FL_MIN(count, most) << 4 | FL_MIN(match_code, most));
    out += 1 + fl_lz4_write_length(out + 1, count);
    fl_warp_copy(out, literals, count);
    return out + count;
}

/* How many bytes are equal, up to `most`. Reads three beyond. */
FL_WARP_INLINE uint32_t fl_lz4_count_equal(const uint8_t *a, const uint8_t *b, uint32_t most)
{
    FL_WARP_ROLLED
    for (uint32_t done = 0;; done += 4 * FL_WARP) {
        const uint32_t at = done + 4 * FL_LANE;
        const uint32_t differing = at < most ? fl_word_at(a + at) ^ fl_word_at(b + at) : 1;
        const uint32_t lanes = fl_warp_vote(differing != 0);
        if (lanes) {
            const uint32_t own = differing ? at + fl_lowest_bit(differing) / 8 : 0;
            const uint32_t equal = fl_warp_value_of(fl_lowest_bit(lanes), own);
            return FL_MIN(equal, most);
        }
    }
}

/* Each lane looks at one place from `at` on, for the last place before it with the same hash.
 * Returns a bit for each that finds the same four bytes there, in `candidate`. Places up to the
 * first of those enter the table, so the outcome is that of taking them one by one. */
FL_WARP_INLINE uint32_t fl_lz4_search(const uint8_t *in, uint32_t at, uint32_t last,
                                      uint16_t *table, uint32_t *candidate)
{
    const uint32_t place = at + FL_LANE;
    const bool inside = place <= last;
    const uint8_t *own = in + FL_MIN(place, last);
    const uint32_t word = fl_word_at(own);
    const uint32_t hash = word * 2654435761U >> (32 - FL_LZ4_HASH_BITS);
    const uint32_t known = table[hash];
    const uint32_t peers = fl_warp_peers(hash), earlier = peers & ((1U << FL_LANE) - 1);
    *candidate = earlier ? at + fl_highest_bit(earlier) : known;

    /* A run of one byte is best matched with itself, from its second byte on: an earlier run may be
     * shorter. That makes sparse counts a tenth smaller. */
    const bool is_run = word >> 8 == (word & 0xffffff);
    if (is_run && place > 0 && own[-1] == own[0])
        *candidate = place - 1;
    else if (is_run && own[4] == own[0])
        *candidate = place;

    const uint32_t found =
        fl_warp_vote(inside && *candidate < place && fl_word_at(in + *candidate) == word);
    const uint32_t entering = found ^ (found - 1);
    fl_warp_sync();
    if (inside && (peers & entering) >> FL_LANE == 1)
        table[hash] = (uint16_t)place;
    fl_warp_sync();
    return found;
}

/* Takes the first match that it finds, as liblz4 does. `in` has at most 64 KiB, and `out` has room
 * for FL_LZ4_BOUND(). Returns the size. */
FL_WARP_INLINE uint32_t fl_lz4_encode(uint8_t *out, const uint8_t *in, uint32_t bytes,
                                      uint16_t *table)
{
    const struct fl_vector zeros = {{0, 0}};
    FL_WARP_FOR (i, FL_LZ4_TABLE_BYTES / 16)
        FL_STORE(struct fl_vector, table + 8 * (size_t)i, &zeros);
    fl_warp_sync();

    uint8_t *to = out;
    uint32_t at = 0, written = 0;
    FL_WARP_ROLLED
    while (at + FL_LZ4_MATCH_MARGIN <= bytes) {
        uint32_t candidate;
        const uint32_t found =
            fl_lz4_search(in, at, bytes - FL_LZ4_MATCH_MARGIN, table, &candidate);
        if (!found) {
            at += FL_WARP;
            continue;
        }
        at += fl_lowest_bit(found);
        const uint32_t offset = at - fl_warp_value_of(fl_lowest_bit(found), candidate);
        const uint32_t known = at + FL_LZ4_MIN_MATCH;
        const uint32_t more = fl_lz4_count_equal(in + known, in + known - offset,
                                                 bytes - FL_LZ4_LAST_LITERALS - known);

        to = fl_lz4_write_literals(to, in + written, at - written, more);
        FL_WARP_FOR (i, 2)
            to[i] = (uint8_t)(offset >> 8 * i);
        to += 2 + fl_lz4_write_length(to + 2, more);
        written = at = known + more;
    }
    return (uint32_t)(fl_lz4_write_literals(to, in + written, bytes - written, 0) - out);
}

#endif

#include "kernels/codec/steps.h"

void fl_serial_decode(const struct fl_decode_job *job)
{
    _Alignas(FL_CODEC_ALIGNMENT) uint8_t shared[FL_CODEC_SHARED_BYTES];
    const size_t work_bytes = fl_decode_work_bytes(job);
    /* At the end, where a sanitizer sees what is written beyond it. */
    uint8_t *work = job->scratch ? job->scratch : shared + sizeof shared - work_bytes;
    for (uint32_t i = 0; i < job->count; i++)
        fl_decode_block(job, i, work);
    for (uint32_t i = 0; i < fl_vectors_to_amend(job); i++)
        fl_amend_vector(job, i);
}

void fl_serial_encode(const struct fl_encode_job *job)
{
    _Alignas(FL_CODEC_ALIGNMENT) uint8_t work[FL_ENCODE_WORK_BYTES];
    for (uint32_t i = 0, before = 0; i < fl_encode_blocks(job->plain_bytes); i++) {
        fl_encode_block(job, i, work);
        fl_gather_block(job, i, before);
        before += fl_encoded_lengths(job)[i];
    }
}

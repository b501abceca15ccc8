/* Conversions. The compiler vectorises all but fp16's, which has instructions of its own. */
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "backend/storage.h"

static void widen(float *to, const void *row, enum value_type type, int64_t first, int64_t count) {
    int64_t done = 0;
#ifdef __F16C__
    for (; type == TYPE_F16 && done + 8 <= count; done += 8) {
        _mm256_storeu_ps(to + done,
                         _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)row + first + done))));
    }
#endif
    widen_numbers(to + done, row, type, first + done, count - done);
}

static void narrow(uint16_t *to, enum value_type type, const float *from, int64_t count) {
    int64_t done = 0;
#ifdef __F16C__
    for (; type == TYPE_F16 && done + 8 <= count; done += 8) {
        _mm_storeu_si128((void *)(to + done), _mm256_cvtps_ph(_mm256_loadu_ps(from + done), _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    for (int64_t i = done; type == TYPE_F16 && i < count; i++) {
        to[i] = to_f16(from[i]);
    }
    for (int64_t i = 0; type == TYPE_BF16 && i < count; i++) {
        to[i] = to_bf16(from[i]);
    }
}

static void interleave(float *pairs, const void *first, const void *second, enum value_type type, int64_t count) {
    for (int64_t i = 0; type == TYPE_BF16 && i < count; i++) {
        uint32_t bits = ((const uint16_t *)first)[i] | (uint32_t)(second ? ((const uint16_t *)second)[i] : 0) << 16;
        memcpy(pairs + i, &bits, sizeof bits);
    }
    for (int64_t i = 0; type == TYPE_F32 && i < count; i += LANES) {
        vec low = load((const float *)first + i, count - i);
        vec high = second ? load((const float *)second + i, count - i) : splat(0);
        store(pairs + i, from_bits(load_bits(&low) >> 16 | load_bits(&high) >> 16 << 16), count - i);
    }
}

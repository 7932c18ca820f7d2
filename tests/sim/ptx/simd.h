/* What the AVX2 shortcuts share. They are plain loops over 32 lanes, for the compiler to vectorise:
 * every lane is computed, and the inactive ones are then left unwritten. */
#ifndef TGSIM_PTX_SIMD_H
#define TGSIM_PTX_SIMD_H

#include "units.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
#define AVX2_INLINE static inline __attribute__((always_inline)) AVX2

static inline bool shortcuts_usable(void) {
    return ptx_shortcuts_allowed && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
}

/* Copies the chosen lanes of `values`, each `lane_bytes` long, into a register. */
AVX2_INLINE void commit(void *target, const void *values, size_t lane_bytes, uint32_t lanes) {
    __m256i *to = target;
    const __m256i *from = values;
    if (lanes == ALL_LANES) {
        for (size_t part = 0; part < lane_bytes; part++)
            to[part] = _mm256_loadu_si256(from + part);
        return;
    }
    __m256i bits = lane_bytes == 4 ? _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128)
                                   : _mm256_setr_epi32(1, 1, 2, 2, 4, 4, 8, 8);
    __m256i wanted = _mm256_set1_epi32((int)lanes);
    for (size_t part = 0; part < lane_bytes; part++) {
        __m256i chosen = _mm256_cmpeq_epi32(wanted & bits, bits);
        to[part] = _mm256_blendv_epi8(to[part], _mm256_loadu_si256(from + part), chosen);
        bits = _mm256_slli_epi32(bits, (int)(LANES / lane_bytes));
    }
}

#endif

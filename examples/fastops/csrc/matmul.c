/* hwconfig compiles this file once for each CPU variant, and hwconfig.h describes that variant. */
#include "matmul.h"

#include <string.h>

#include "hwconfig.h"

#if HWCONFIG_CPU_AMX_INT8
#include <immintrin.h>
const char matmul_path[] = "amx";

void matmul(const int8_t *a, const int8_t *b, int32_t *c, size_t m, size_t n, size_t k,
            void *scratch) {
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t bytes_per_row[16];
        uint8_t rows[16];
    } tiles = {1, 0, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

    /* A row of a tile of b holds four consecutive depths for each of 16 columns. */
    int8_t *packed = scratch;
    for (size_t j = 0; j < n; j++)
        for (size_t p = 0; p < k; p += 4)
            memcpy(packed + (j & ~15) * k + p * 16 + (j & 15) * 4, b + j * k + p, 4);
    __asm__ volatile("" ::: "memory"); /* gcc does not know that tile loads read memory */

    _tile_loadconfig(&tiles);
    for (size_t i = 0; i < m; i += 32)
        for (size_t j = 0; j < n; j += 32) {
            _tile_zero(0);
            _tile_zero(1);
            _tile_zero(2);
            _tile_zero(3);
            for (size_t p = 0; p < k; p += 64) {
                _tile_loadd(4, a + i * k + p, k);
                _tile_loadd(5, a + (i + 16) * k + p, k);
                _tile_loadd(6, packed + j * k + p * 16, 64);
                _tile_loadd(7, packed + (j + 16) * k + p * 16, 64);
                _tile_dpbssd(0, 4, 6);
                _tile_dpbssd(1, 4, 7);
                _tile_dpbssd(2, 5, 6);
                _tile_dpbssd(3, 5, 7);
            }
            _tile_stored(0, c + i * n + j, n * 4);
            _tile_stored(1, c + i * n + j + 16, n * 4);
            _tile_stored(2, c + (i + 16) * n + j, n * 4);
            _tile_stored(3, c + (i + 16) * n + j + 16, n * 4);
        }
    _tile_release();
}

#else
/* The other paths share their loops. Each says how to load, multiply and sum one vector. */

#if HWCONFIG_CPU_AVX512_VNNI
#include <immintrin.h>
const char matmul_path[] = "avx512_vnni";
enum { STEP = 64 };
typedef __m512i lanes, sums;
#define ZERO _mm512_setzero_si512()
#define LOAD(p) _mm512_loadu_si512(p)
/* The instruction takes unsigned bytes on one side, so 128 is added to b and taken off again. */
#define BIAS 128
#define LOAD_B(p) _mm512_xor_si512(LOAD(p), _mm512_set1_epi8(-128))
#define DOT(s, x, y) _mm512_dpbusd_epi32(s, y, x)
#define TOTAL(s) _mm512_reduce_add_epi32(s)

#elif HWCONFIG_CPU_AVX2
#include <immintrin.h>
const char matmul_path[] = "avx2";
enum { STEP = 16 };
typedef __m256i lanes, sums;
#define ZERO _mm256_setzero_si256()
#define LOAD(p) _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(p)))
#define DOT(s, x, y) _mm256_add_epi32(s, _mm256_madd_epi16(x, y))
static inline int32_t TOTAL(sums s) {
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128(s), _mm256_extracti128_si256(s, 1));
    half = _mm_hadd_epi32(half, half);
    return _mm_cvtsi128_si32(_mm_hadd_epi32(half, half));
}

#elif HWCONFIG_CPU_ASIMDDP
#include <arm_neon.h>
const char matmul_path[] = "dotprod";
enum { STEP = 16 };
typedef int8x16_t lanes;
typedef int32x4_t sums;
#define ZERO vdupq_n_s32(0)
#define LOAD(p) vld1q_s8(p)
#define DOT(s, x, y) vdotq_s32(s, x, y)
#define TOTAL(s) vaddvq_s32(s)

#else
const char matmul_path[] = "scalar";
enum { STEP = 1 };
typedef int32_t lanes, sums;
#define ZERO 0
#define LOAD(p) (*(p))
#define DOT(s, x, y) ((s) + (x) * (y))
#define TOTAL(s) (s)
#endif

#ifndef BIAS
#define BIAS 0
#define LOAD_B LOAD
#endif

void matmul(const int8_t *a, const int8_t *b, int32_t *c, size_t m, size_t n, size_t k,
            void *scratch) {
    (void)scratch;
    for (size_t i = 0; i < m; i += 2) {
        int32_t excess[2] = {0, 0};
        for (size_t p = 0; BIAS && p < k; p++) {
            excess[0] += BIAS * a[i * k + p];
            excess[1] += BIAS * a[(i + 1) * k + p];
        }
        for (size_t j = 0; j < n; j += 4) {
            sums s[2][4] = {{ZERO, ZERO, ZERO, ZERO}, {ZERO, ZERO, ZERO, ZERO}};
            for (size_t p = 0; p < k; p += STEP) {
                lanes upper = LOAD(a + i * k + p), lower = LOAD(a + (i + 1) * k + p);
#pragma GCC unroll 4
                for (size_t q = 0; q < 4; q++) {
                    lanes column = LOAD_B(b + (j + q) * k + p);
                    s[0][q] = DOT(s[0][q], upper, column);
                    s[1][q] = DOT(s[1][q], lower, column);
                }
            }
#pragma GCC unroll 8
            for (size_t q = 0; q < 8; q++)
                c[(i + q / 4) * n + j + q % 4] = TOTAL(s[q / 4][q % 4]) - excess[q / 4];
        }
    }
}
#endif

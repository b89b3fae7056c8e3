#pragma once
#include <stddef.h>
#include <stdint.h>

/* Callers pad with zeros, so that no kernel needs code for the edges. */
enum { ROW_BLOCK = 32, DEPTH_BLOCK = 64 };

extern const char matmul_path[];

/* c (m x n) = a (m x k) times the transpose of b (n x k). `scratch` has room for n * k bytes. */
void matmul(const int8_t *a, const int8_t *b, int32_t *c, size_t m, size_t n, size_t k,
            void *scratch);

// peak TYPE SECONDS prints the operations a second that the allotted cores sustain in
// a loop of products that touches no memory, or 0 if they lack the type.
#include <immintrin.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512F__
typedef __m512 vec;
#else
typedef __m256 vec;
#endif

#define SUMS 14
#define STEPS 200000

// Each instruction does depth multiplications and additions in each lane. The threads
// run free for the whole time, so that a slow one holds no other back.
#define PEAK(name, instruction, depth) \
	if (!strcmp(argv[1], name)) { \
		const double start = omp_get_wtime(); \
		long steps = 0; \
		_Pragma("omp parallel reduction(+ : steps)") for (; omp_get_wtime() < start + atof(argv[2]); steps += STEPS) { \
			vec x = 0.37f - (vec){0}, sum[SUMS] = {0}; \
			for (long i = 0; i < STEPS; i++) \
				_Pragma("GCC unroll 16") for (int s = 0; s < SUMS; s++) \
					__asm__ volatile(instruction " %1, %1, %0" : "+v"(sum[s]) : "v"(x)); \
		} \
		rate = 2.0 * depth * (sizeof(vec) / 4) * SUMS * steps / (omp_get_wtime() - start); \
	}

int main(int argc, char **argv) {
	if (argc != 3) return 2;
	double rate = 0;
	PEAK("f32", "vfmadd231ps", 1)
#ifdef __AVX512BF16__
	PEAK("bf16", "vdpbf16ps", 2)
#endif
#ifdef __AVX512VNNI__
	PEAK("int8", "vpdpbusd", 4)
#endif
	printf("%.0f\n", rate);
}

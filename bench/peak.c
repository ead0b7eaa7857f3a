// Prints the most that the allotted cores can multiply, in G(FL)OP/s by type, from
// loops that touch no memory. Build it with: cc -O2 -march=native -fopenmp
#include <immintrin.h>
#include <omp.h>
#include <stdio.h>

#ifdef __AVX512F__
typedef __m512 vec;
#else
typedef __m256 vec;
#endif

#define SUMS 14
#define STEPS 2000000

// Each instruction does depth multiplications and additions in each lane.
#define PEAK(name, instruction, depth) \
	{ \
		double best = 0; \
		for (int round = 0; round < 20; round++) { \
			const double start = omp_get_wtime(); \
			_Pragma("omp parallel") { \
				vec x = 0.37f - (vec){0}, sum[SUMS] = {0}; \
				for (long i = 0; i < STEPS; i++) \
					_Pragma("GCC unroll 16") for (int s = 0; s < SUMS; s++) \
						__asm__ volatile(instruction " %1, %1, %0" : "+v"(sum[s]) : "v"(x)); \
			} \
			const double rate = 2e-9 * depth * (sizeof(vec) / 4) * SUMS * STEPS * omp_get_max_threads() / (omp_get_wtime() - start); \
			if (rate > best) best = rate; \
		} \
		printf("%s %.0f\n", name, best); \
	}

int main(void) {
	PEAK("f32", "vfmadd231ps", 1)
#ifdef __AVX512BF16__
	PEAK("bf16", "vdpbf16ps", 2)
#endif
#ifdef __AVX512VNNI__
	PEAK("int8", "vpdpbusd", 4)
#endif
}

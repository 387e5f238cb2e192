// Vectors as wide as the processor that this is compiled for, and their way to and from memory.
#pragma once
#include <cstdint>
#include <cstring>
#include <utility>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))

// Each width is compiled apart, so nothing here may be shared at link time.
namespace {

constexpr int BYTES = VECTOR_BITS / 8;

template <class T, int N = BYTES / sizeof(T)> struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T> using Vector = typename VectorOf<T>::type;
using Bits = Vector<uint32_t>;
using Halves = VectorOf<uint16_t, BYTES / 4>::type;

struct BFloat16 {
  uint16_t bits;
};
struct Float16 {
  uint16_t bits;
};

// The first n entries, and then zeros. A row need not be aligned, or a whole number of vectors.
template <class V, class T> INLINE V read(const T *from, int n) {
#if VECTOR_BITS == 512
  if constexpr (sizeof(T) == 2) return (V)_mm256_maskz_loadu_epi16((1u << n) - 1, from);
  if constexpr (sizeof(T) == 4) return (V)_mm512_maskz_loadu_ps((1u << n) - 1, from);
  if constexpr (sizeof(T) == 8) return (V)_mm512_maskz_loadu_pd((1u << n) - 1, from);
#else
  V x = {};
  std::memcpy(&x, from, n * sizeof(T));
  return x;
#endif
}

template <class V, class T> INLINE void write(T *to, int n, V x) {
#if VECTOR_BITS == 512
  if constexpr (sizeof(T) == 2) _mm256_mask_storeu_epi16(to, (1u << n) - 1, (__m256i)x);
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << n) - 1, (__m512)x);
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1u << n) - 1, (__m512d)x);
#else
  std::memcpy(to, &x, n * sizeof(T));
#endif
}

INLINE Vector<float> load(const float *from, int n) { return read<Vector<float>>(from, n); }
INLINE Vector<double> load(const double *from, int n) { return read<Vector<double>>(from, n); }
INLINE void store(float *to, int n, Vector<float> x, uint32_t = 0) { write(to, n, x); }
INLINE void store(double *to, int n, Vector<double> x, uint32_t = 0) { write(to, n, x); }

INLINE Bits widened(Halves x) {
#if VECTOR_BITS == 512
  return (Bits)_mm512_cvtepu16_epi32((__m256i)x);
#elif VECTOR_BITS == 256
  return (Bits)_mm256_cvtepu16_epi32((__m128i)x);
#else
  return __builtin_convertvector(x, Bits);
#endif
}

INLINE Vector<float> load(const BFloat16 *from, int n) {
  return (Vector<float>)(widened(read<Halves>(from, n)) << 16);
}

// The 16 bits of `dither` stand in for those that are cut off, as in CompactDCFR.
INLINE void store(BFloat16 *to, int n, Vector<float> x, uint32_t dither) {
  write(to, n, __builtin_convertvector(((Bits)x + dither) >> 16, Halves));
}

// A Float16 holds a plan, so it is never negative.
INLINE Vector<float> load(const Float16 *from, int n) {
  const Halves x = read<Halves>(from, n);
#if VECTOR_BITS == 512
  return _mm512_cvtph_ps((__m256i)x);
#elif VECTOR_BITS == 256
  return _mm256_cvtph_ps((__m128i)x);
#else
  const Bits bits = widened(x), exponent = bits >= 0x7c00 ? ~Bits{} << 23 : Bits{};
  const auto tiny = __builtin_convertvector((Vector<int32_t>)bits, Vector<float>) * 0x1p-24f;
  return bits < 0x400 ? tiny : (Vector<float>)(((bits << 13) + (112 << 23)) | exponent);
#endif
}

INLINE void store(Float16 *to, int n, Vector<float> x, uint32_t dither) {
  const Bits bits = ((Bits)x + (dither >> 3)) >> 13 << 13;
#if VECTOR_BITS == 512
  write(to, n, _mm512_cvtps_ph((__m512)bits, 0));
#elif VECTOR_BITS == 256
  write(to, n, _mm256_cvtps_ph((__m256)bits, 0));
#else
  // Beside one half, a float's last digit is that of the smallest Float16.
  x = (Vector<float>)bits;
  const Bits tiny = (Bits)((x > 0 ? x : 0) + 0.5f), normal = (bits - (112 << 23)) >> 13;
  write(to, n, __builtin_convertvector(x < 0x1p-14f ? tiny : x == x ? normal : 0x7e00, Halves));
#endif
}

// Zero where |x| is at most the bound. NaN stays.
template <class V> INLINE V without_residue(V x, V bound) {
  using Integers = decltype(x < bound);
  const Integers sign = (Integers)-V{};
  return (V)((Integers)x & ~sign) <= (V)((Integers)bound & ~sign) ? V{} : x;
}

// Exchanges the blocks of B lanes that lie off the diagonal.
template <int B, class V, size_t... J> INLINE void exchange(V &x, V &y, std::index_sequence<J...>) {
  constexpr int W = sizeof...(J);
#ifdef __clang__
  const V low = __builtin_shufflevector(x, y, (J & B ? W + J - B : J)...);
  y = __builtin_shufflevector(x, y, (J & B ? W + J : J + B)...);
#else
  const V low = __builtin_shuffle(x, y, decltype(x < y){(J & B ? W + J - B : J)...});
  y = __builtin_shuffle(x, y, decltype(x < y){(J & B ? W + J : J + B)...});
#endif
  x = low;
}

template <int B = 1, class V, int W> INLINE void transpose(V (&x)[W]) {
#pragma GCC unroll 16
  for (int i = 0; i < W; i++)
    if (!(i & B)) exchange<B>(x[i], x[i | B], std::make_index_sequence<W>());
  if constexpr (2 * B < W) transpose<2 * B>(x);
}

// Calls f(vector, entries) along a row. All calls but the last have a constant number of entries.
template <int W, class F> INLINE void along(int length, F f) {
  int v = 0;
  for (; v < length / W; v++) f(v, W);
  if (length % W) f(v, length % W);
}

}  // namespace

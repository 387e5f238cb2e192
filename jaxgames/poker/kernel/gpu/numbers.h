// A thread's small vectors, and the way of a row's entries to and from a GPU's memory.
#pragma once

using Real = REAL;

constexpr bool IS_DOUBLE = sizeof(Real) == 8;
constexpr Real EPSILON = IS_DOUBLE ? 0x1p-52 : 0x1p-23, TINY = IS_DOUBLE ? 0x1p-1022 : 0x1p-126;
constexpr Real LARGEST = IS_DOUBLE ? 0x1p1023 : 0x1p127;

template <int N> struct alignas(N * sizeof(Real) < 16 ? N * sizeof(Real) : 16) Vector {
  Real at[N];
  INLINE Real &operator[](int k) { return at[k]; }
  INLINE Real operator[](int k) const { return at[k]; }
};
using Pair = Vector<HANDS>;

template <class F, int N, class... Others>
INLINE Vector<N> each(F f, Vector<N> x, Others... others) {
#pragma unroll
  for (int k = 0; k < N; k++) x[k] = f(x[k], others[k]...);
  return x;
}

#define OPERATOR(op)                                                        \
  template <int N> INLINE Vector<N> operator op(Vector<N> x, Vector<N> y) { \
    return each([](Real a, Real b) { return a op b; }, x, y);               \
  }                                                                         \
  template <int N> INLINE Vector<N> operator op(Vector<N> x, Real b) {      \
    return each([b](Real a) { return a op b; }, x);                         \
  }
OPERATOR(+);
OPERATOR(-);
OPERATOR(*);

// Zero where |x| is at most the bound. NaN stays.
INLINE Real without_residue(Real x, Real bound) { return fabs(x) <= fabs(bound) ? 0 : x; }
template <int N> INLINE Vector<N> without_residue(Vector<N> x, Vector<N> bound) {
  return each([](Real a, Real b) { return without_residue(a, b); }, x, bound);
}

// The quick division may be two units off, which a step of Newton's method mends.
INLINE Real inverse(Real x) {
  const Real rough = 1 / x;
  return fma(rough, fma(-x, rough, Real(1)), rough);
}

#ifdef __CUDA_ARCH__
INLINE float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
INLINE unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
INLINE void prefetch(const void *from) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(from)));
}
#endif

struct BFloat16 {
  unsigned short bits;
};
struct Float16 {
  unsigned short bits;
};

// These pass the first cache by, which leaves it to the instructions.
INLINE Real load(const Real *from) { return __ldcg(from); }
INLINE float load(const BFloat16 *from) {
  return __uint_as_float(unsigned(__ldcg(&from->bits)) << 16);
}
INLINE float load(const Float16 *from) { return from_half(__ldcg(&from->bits)); }

// The 16 bits of `dither` stand in for those that are cut off, as in CompactDCFR. A GPU's NaN has
// all of its bits set, and would overflow into a zero.
INLINE unsigned dithered(float x, unsigned dither) {
  return __float_as_uint(x) + (x == x ? dither : 0);
}
INLINE void store(Real *to, Real x, unsigned) { __stcg(to, x); }
INLINE void store(BFloat16 *to, float x, unsigned dither) {
  __stcg(&to->bits, (unsigned short)(dithered(x, dither) >> 16));
}
INLINE void store(Float16 *to, float x, unsigned dither) {
  __stcg(&to->bits, to_half(__uint_as_float(dithered(x, dither >> 3) >> 13 << 13)));
}

// Some rows over hands. A thread reads and writes its own entries, and zeros beyond the last hand.
template <class T> class Rows {
  static constexpr int SECTOR = 32 / sizeof(T);
  T *buffer;
  unsigned hands, first;

 public:
  INLINE Rows(T *buffer, int hands, int first = 0) : buffer(buffer), hands(hands), first(first) {}

  INLINE Pair read(unsigned row) const {
    const T *at = buffer + (first + hand(0) + row * hands);
    return {hand(0) < hands ? load(at) : 0, hand(1) < hands ? load(at + WARP) : 0};
  }

  INLINE void write(unsigned row, Pair x, unsigned dither = 0) const {
    T *at = buffer + (first + hand(0) + row * hands);
    if (hand(0) < hands) store(at, x[0], dither);
    if (hand(1) < hands) store(at + WARP, x[1], dither);
  }

  // One warp asks for a whole row.
  INLINE void fetch(unsigned row) const {
#pragma unroll 1
    for (unsigned h = thread() % WARP * SECTOR; h < hands; h += WARP * SECTOR)
      prefetch(buffer + (first + h + row * hands));
  }
};

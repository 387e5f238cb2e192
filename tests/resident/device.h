// What a kernel expects of CUDA, for a CPU's compiler. libcuda.cpp runs the threads.
#include <math.h>

struct Index { unsigned x; };
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern "C" int skipped_barrier;
extern double (*shared_memory)[];
void __syncwarp(), __syncthreads(), __cluster_barrier_arrive(), __cluster_barrier_wait();
void __nanosleep(unsigned);
// Waits for the whole warp, and gives what one of its lanes has offered.
double exchange(double offer, unsigned lane);

inline void __threadfence() {}
template <class T> T __shfl_sync(unsigned, T value, unsigned lane) { return exchange(value, lane); }
template <class T> T __shfl_up_sync(unsigned, T value, unsigned step) {
  const unsigned lane = threadIdx.x % 32;
  return exchange(value, lane < step ? lane : lane - step);
}
// Kernels vote on only what is the same throughout a warp.
inline bool __all_sync(unsigned, bool vote) { return vote; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
template <class T> T __ldcg(const T *from) { return *from; }
template <class T> void __stcg(T *to, T x) { *to = x; }

// In place of instructions that are written in PTX.
inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
inline unsigned thread() { return threadIdx.x; }
inline void prefetch(const void *from) { *(volatile const char *)from; }

#define __device__
#define __global__
#define __shared__
#define __align__(bytes)
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define block_memory (*shared_memory)

// Braces evaluate their arguments in order.
struct InOrder {
  template <class... T> InOrder(void (*kernel)(T...), T... arguments) { kernel(arguments...); }
};
template <class... T> void unpack(void (*kernel)(T...), void **arguments) {
  InOrder{kernel, *(T *)*arguments++...};
}

// Goes after the kernel's source.
#define EXPORT(kernel, threads, cluster)                                        \
  extern "C" void kernel_entry(void **arguments) { unpack(kernel, arguments); } \
  extern "C" const unsigned kernel_limits[] = {threads, cluster};

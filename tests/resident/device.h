// What a kernel expects of CUDA, for a CPU's compiler. libcuda.cpp runs the threads.
#include <math.h>

struct Index { unsigned x; };
extern Index threadIdx, blockIdx, gridDim;
extern "C" int skipped_barrier;
extern double (*shared_memory)[];
void __syncwarp(), __syncthreads(), __cluster_barrier_arrive(), __cluster_barrier_wait();
void __nanosleep(unsigned);

inline void __threadfence() {}
// Kernels shuffle and vote on only what is the same throughout a warp.
inline unsigned __shfl_sync(unsigned, unsigned value, int) { return value; }
inline bool __all_sync(unsigned, bool vote) { return vote; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define shared (*shared_memory)

// Braces evaluate their arguments in order.
struct Call {
  template <class... T> Call(void (*kernel)(T...), T... arguments) { kernel(arguments...); }
};
template <class... T> void unpack(void (*kernel)(T...), void **arguments) {
  Call{kernel, *(T *)*arguments++...};
}

// Goes after the kernel's source.
#define EXPORT                                                                        \
  extern "C" void resident_entry(void **arguments) { unpack(resident, arguments); } \
  extern "C" const unsigned resident_limits[] = {THREADS, CLUSTERED ? BLOCKS : 0};

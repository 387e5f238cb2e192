// The frame of every resident kernel. source.py fills in the fields that begin with a dollar sign.
//
// TEAM threads in BLOCKS blocks solve one game, and t numbers them. A group is the WIDTH threads of
// one team, or of the GAMES small teams that share a block. Inputs and outputs are laid out as
// [group][column][WIDTH], tables as [column][TEAM], and the trace as [group][record][GAMES].
$sizes
#define WIDTH (TEAM * GAMES)

typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;

#define INFINITE __int_as_float(0x7f800000)
#define NOT_A_NUMBER __int_as_float(0x7fc00000)
#define INLINE __device__ __forceinline__
#define GENERIC template <class T> INLINE T

// As in XLA, a NaN wins a comparison, and a division of integers is defined for every divisor.
GENERIC larger(T a, T b) { return a > b || a != a ? a : b; }
GENERIC smaller(T a, T b) { return a < b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
INLINE float larger(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE float smaller(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#endif
GENERIC quotient(T a, T b) { return b == 0 ? T(-1) : T(-1) < 0 && b == T(-1) ? -a : a / b; }
INLINE float quotient(float a, float b) { return a / b; }
INLINE double quotient(double a, double b) { return a / b; }
GENERIC left_over(T a, T b) { return a - quotient(a, b) * b; }
INLINE float left_over(float a, float b) { return fmodf(a, b); }
INLINE double left_over(double a, double b) { return fmod(a, b); }
GENERIC magnitude(T a) { return a < 0 ? -a : a; }
INLINE float magnitude(float a) { return fabsf(a); }
INLINE double magnitude(double a) { return fabs(a); }
GENERIC inverse(T a) { return ~a; }
INLINE bool inverse(bool a) { return !a; }
// The compiler does not know that a first power, as in a linear average, is no work.
template <class T, class U> INLINE T power(T a, U b) { return b == 1 ? a : pow(a, T(b)); }

#define CELL(type, index, stride, start) (*(type *)(cells + (uint64)(index) * (stride) + (start)))
#define PARKED(type, start) ((type *)((char *)block_memory + (start)))[threadIdx.x]
#define RECORD(row, done, gap) \
  if (t == 0) my_iterations[(int64)(row) * GAMES] = done, my_nash_conv[(int64)(row) * GAMES] = gap

// A vote tells the compiler that a loop never splits a warp.
#define UNANIMOUS(test) (TEAM == 1 ? (test) : __all_sync(~0u, test))

#if TEAM == 1
#define BARRIER()
#elif TEAM == 32
#define BARRIER() __syncwarp()
#elif BLOCKS == 1
#define BARRIER() __syncthreads()
#elif CLUSTERED
#define BARRIER() __cluster_barrier_arrive(), __cluster_barrier_wait()
#else
// Each block counts its barriers in a flag of its own, and waits until no other is behind.
INLINE void meet(volatile unsigned *flags, unsigned count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    flags[blockIdx.x % BLOCKS] = count;
  }
  for (int block = threadIdx.x; block < BLOCKS; block += THREADS) {
    while (int(flags[block] - count) < 0) __nanosleep(0);
    __threadfence();
  }
  __syncthreads();
}
#define BARRIER() meet(flags + team * BLOCKS, ++barriers)
#endif

extern __shared__ double block_memory[];

extern "C" __global__ void __launch_bounds__(THREADS, 1)
#if CLUSTERED
__cluster_dims__(BLOCKS, 1, 1)
#endif
resident(const int groups, const int records,
$parameters
         int32 *iterations, REAL *nash_conv, char *scratch, unsigned *flags) {
  const unsigned team = blockIdx.x / BLOCKS, lane = blockIdx.x % BLOCKS * THREADS + threadIdx.x;
  const unsigned t = GAMES == 1 ? lane : lane % TEAM, game = GAMES == 1 ? 0 : lane / TEAM;
  // The shuffle tells the compiler that branches on this never split a warp.
  const unsigned warp = TEAM > 32 ? __shfl_sync(~0u, t / 32, 0) : 0;
  char *cells = (IN_SHARED ? (char *)block_memory : scratch + (int64)team * GAMES * CELL_BYTES) + game * CELL_BYTES;
  unsigned barriers = 0;
  for (int64 group = team; group < groups; group += gridDim.x / BLOCKS) {
    int32 *my_iterations = iterations + group * records * GAMES + game;
    REAL *my_nash_conv = nash_conv + group * records * GAMES + game;
$body
  }
}

// A stand-in for NVIDIA's driver, which cuda-bindings loads in its place. It refuses what the real
// one would, and runs kernels that were built for the CPU. A module's image is a library's path.
//
// Each thread is a coroutine that runs until a barrier stops it, and each warp and block runs as far
// ahead as it can. So in one of the two orders, a missing barrier lets a read go wrong.
#undef _FORTIFY_SOURCE  // It forbids jumps between stacks.
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

struct Index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
double (*shared_memory)[];

extern "C" { int backwards = 0, launches = 0, skipped_barrier = -1, largest_cluster = 16, watchdog = 0, launch_status = 0; }

namespace {
enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500,
       LAUNCH_FAILED = 719, COOPERATIVE_LAUNCH_TOO_LARGE = 720, INVALID_CLUSTER_SIZE = 912 };
constexpr unsigned PROCESSORS = 6, SHARED_BYTES = 232448, STACK_BYTES = 1 << 17;
void *const STREAM = (void *)0x5000, *const CONTEXT = (void *)0xc000;

struct Function {
  void (*entry)(void **);
  unsigned threads, cluster, shared_bytes = 48 * 1024;
  bool large_clusters = false;
};
struct Barrier { unsigned size, arrived = 0, passed = 0; };
struct Warp : Barrier { double offers[2][32]; };
struct Thread {
  jmp_buf *place;
  Warp *warp;
  Barrier *block, *cluster, *waits_at = nullptr;
  unsigned ticket = 0;
  bool done = false;
};
// Each call of ucontext.h goes to the system, so coroutines are made once, and then only jump.
struct Coroutine { jmp_buf place; std::unique_ptr<char[]> stack{new char[STACK_BYTES]}; };

std::mutex one_at_a_time;
thread_local std::vector<void *> contexts;
std::deque<Coroutine> coroutines;
jmp_buf scheduler;
Thread *running;
Function *function;
void **arguments;
unsigned long events;

void jump(jmp_buf from, jmp_buf to) { if (!_setjmp(from)) _longjmp(to, 1); }

void pause_thread() { jump(*running->place, scheduler); }

void arrive(Barrier *barrier) {
  running->ticket = barrier->passed, events++;
  if (++barrier->arrived == barrier->size) barrier->arrived = 0, barrier->passed++;
}

void wait_at(Barrier *barrier) { running->waits_at = barrier, pause_thread(); }

void serve() {
  for (jump(coroutines.back().place, scheduler);; pause_thread()) {
    function->entry(arguments);
    running->done = true, events++;
  }
}

void add_coroutine() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {coroutines.emplace_back().stack.get(), 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

unsigned cluster_limit(Function *f) { return f->large_clusters || largest_cluster < 8 ? largest_cluster : 8; }

unsigned in_order(unsigned k, unsigned count) { return backwards ? count - 1 - k : k; }

// Runs blocks that are on the card together. False if they wait for ever.
bool run(unsigned first, unsigned blocks, unsigned size, unsigned shared_bytes) {
  std::vector<Thread> threads(blocks * size);
  std::vector<Warp> warps(threads.size() / 32, {{32}});
  std::vector<Barrier> own(blocks, {size});
  Barrier cluster{function->cluster * size};
  while (coroutines.size() < threads.size()) add_coroutine();
  std::vector<std::vector<char>> memory(blocks, std::vector<char>(shared_bytes, 0x7f));
  for (unsigned k = 0; k < threads.size(); k++) {
    Thread &thread = threads[k];
    thread.warp = &warps[k / 32], thread.block = &own[k / size], thread.cluster = &cluster;
    thread.place = &coroutines[k].place;
  }
  for (unsigned idle = 0; idle < 2;) {
    const unsigned long before = events;
    for (unsigned b = 0; b < blocks; b++) {
      const unsigned block = in_order(b, blocks);
      shared_memory = (double (*)[])memory[block].data(), blockIdx.x = first + block;
      for (unsigned long seen = ~events; seen != events;) {
        seen = events;
        for (unsigned k = 0; k < size; k++) {
          threadIdx.x = in_order(k, size), running = &threads[block * size + threadIdx.x];
          const unsigned meetings = running->warp->passed;
          if (running->done || (running->waits_at && running->waits_at->passed == running->ticket)) continue;
          running->waits_at = nullptr;
          jump(scheduler, *running->place);
          // A warp that has met goes on before the next.
          if (running->warp->passed != meetings) k = k / 32 * 32 - 1;
        }
      }
    }
    idle = events == before ? idle + 1 : 0;
  }
  for (Thread &thread : threads) if (!thread.done) return coroutines.clear(), false;
  return true;
}

int launch(Function *f, unsigned blocks, unsigned together, unsigned size, unsigned other_sizes,
           unsigned shared_bytes, void *stream, void **given) {
  std::lock_guard<std::mutex> lock(one_at_a_time);
  // A negative status stands for a fault that takes the process with it.
  if (launch_status < 0) _Exit(-launch_status);
  if (launch_status) return launch_status;
  if (stream != STREAM) return INVALID_HANDLE;
  if (contexts.empty()) return INVALID_CONTEXT;
  if (size > f->threads || size > 1024 || size % 32 || other_sizes != 1) return INVALID_VALUE;
  if (shared_bytes > f->shared_bytes || !blocks) return INVALID_VALUE;
  if (f->cluster > cluster_limit(f) || blocks % together) return INVALID_CLUSTER_SIZE;
  function = f, arguments = given, gridDim.x = blocks, blockDim.x = size, launches++;
  for (unsigned k = 0; k < blocks / together; k++)
    if (!run(in_order(k, blocks / together) * together, together, size, shared_bytes)) return LAUNCH_FAILED;
  return SUCCESS;
}
}  // namespace

void __syncwarp() { arrive(running->warp), wait_at(running->warp); }
void __syncthreads() { arrive(running->block), wait_at(running->block); }
void __cluster_barrier_arrive() { arrive(running->cluster); }
void __cluster_barrier_wait() { wait_at(running->cluster); }
void __nanosleep(unsigned) { pause_thread(); }

// No lane can be more than one meeting ahead of another, so two sets of offers do.
double exchange(double offer, unsigned lane) {
  double *offers = running->warp->offers[running->warp->passed % 2];
  offers[threadIdx.x % 32] = offer;
  return __syncwarp(), offers[lane];
}

extern "C" {
int cuInit(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
int cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, SUCCESS; }
// NVRTC asks any driver that is loaded for its private functions.
int cuGetExportTable(void **, void *) { return NOT_FOUND; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
  switch (attribute) {
    case 16: return *value = PROCESSORS, SUCCESS;
    case 17: return *value = watchdog, SUCCESS;
    case 75: return *value = 9, SUCCESS;
    case 76: return *value = 0, SUCCESS;
    case 97: return *value = SHARED_BYTES, SUCCESS;
    case 120: return *value = largest_cluster > 0, SUCCESS;
    default: return INVALID_VALUE;
  }
}

int cuOccupancyMaxPotentialClusterSize(int *blocks, Function *f, const unsigned *launch) {
  if (contexts.empty()) return INVALID_CONTEXT;
  // The configuration begins with the sizes of the grid and the block, and the shared memory.
  if (launch[3] > f->threads || launch[6] > f->shared_bytes) return INVALID_VALUE;
  return *blocks = cluster_limit(f), SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int) { return *context = CONTEXT, SUCCESS; }
int cuStreamGetCtx(void *stream, void **context) { return *context = CONTEXT, stream == STREAM ? SUCCESS : INVALID_HANDLE; }
int cuCtxPushCurrent(void *context) { return contexts.push_back(context), context == CONTEXT ? SUCCESS : INVALID_CONTEXT; }
int cuCtxPopCurrent(void **context) { return *context = contexts.back(), contexts.pop_back(), SUCCESS; }

int cuModuleLoadData(void **module, const char *path) {
  if (contexts.empty()) return INVALID_CONTEXT;
  return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : NOT_FOUND;
}

int cuModuleGetFunction(Function **found, void *module, const char *name) {
  if (!dlsym(module, name)) return NOT_FOUND;
  const unsigned *limits = (unsigned *)dlsym(module, "kernel_limits");
  *found = new Function{(void (*)(void **))dlsym(module, "kernel_entry"), limits[0], limits[1]};
  return SUCCESS;
}

int cuFuncSetAttribute(Function *f, int attribute, unsigned value) {
  if (attribute == 8 && value <= SHARED_BYTES) return f->shared_bytes = value, SUCCESS;
  if (attribute == 14) return f->large_clusters = value, SUCCESS;
  return INVALID_VALUE;
}

int cuMemsetD32Async(unsigned *start, unsigned value, size_t count, void *stream) {
  while (count--) start[count] = value;
  return stream == STREAM ? SUCCESS : INVALID_HANDLE;
}

int cuLaunchKernel(Function *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, void *stream, void **given, void **extra) {
  if (extra) return INVALID_VALUE;
  return launch(f, gx, f->cluster ? f->cluster : 1, bx, gy * gz * by * bz, shared_bytes, stream, given);
}

int cuLaunchCooperativeKernel(Function *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                              unsigned bz, unsigned shared_bytes, void *stream, void **given) {
  if (gx > PROCESSORS) return COOPERATIVE_LAUNCH_TOO_LARGE;
  return launch(f, gx, gx, bx, gy * gz * by * bz, shared_bytes, stream, given);
}

int cuGetProcAddress_v2(const char *name, void **found, int, unsigned long long, void *) {
  static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return *found = dlsym(self, name), SUCCESS;
}
}

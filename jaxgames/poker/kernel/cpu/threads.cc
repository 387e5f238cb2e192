// Picks a width of vectors, and shares a call's boards out among threads.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "sweep.h"

EXPORT int jaxgames_vector_bits() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq"))
    return 512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 256;
#endif
  return 128;
}

namespace {

// A thread takes about as long to start as to work through a tenth of this many entries.
constexpr long ENTRIES_FOR_A_THREAD = 200'000;

Worker widest(int most) {
#ifdef __x86_64__
  const int bits = std::min(most, jaxgames_vector_bits());
  if (bits == 512) return worker<512>();
  if (bits == 256) return worker<256>();
#endif
  return worker<128>();
}

// Subnormal numbers are slow, and XLA's threads count them as zero. So must all of ours.
class FlushToZero {
#if defined(__x86_64__)
  const unsigned before = _mm_getcsr();

 public:
  FlushToZero() { _mm_setcsr(before | 0x8040); }
  ~FlushToZero() { _mm_setcsr(before); }
#elif defined(__aarch64__)
  uint64_t before;

 public:
  FlushToZero() {
    asm volatile("mrs %0, fpcr" : "=r"(before));
    asm volatile("msr fpcr, %0" : : "r"(before | 1 << 24));
  }
  ~FlushToZero() { asm volatile("msr fpcr, %0" : : "r"(before)); }
#endif
};

// Tasks are taken in order, and each waits until those of the earlier stages are done.
class Queue {
  struct Entry {
    Task task;
    size_t after;
  };
  std::vector<Entry> entries;
  std::atomic<size_t> taken{0}, done{0};

 public:
  void add_stage(const Plan &plan, int player, int street, bool only_down) {
    const size_t after = entries.size();
    for (int group = 0; group < plan.street[street].groups; group++)
      entries.push_back({{player, street, only_down, group}, after});
  }

  void work_off(const Call &call, Worker worker, char *scratch) {
    [[maybe_unused]] FlushToZero flush;
    for (size_t next; (next = taken++) < entries.size(); done++) {
      for (int turns = 0; done < entries[next].after; turns++)
        if (turns < 1000) std::this_thread::yield();
        else std::this_thread::sleep_for(std::chrono::microseconds(50));
      worker.work(call, entries[next].task, scratch);
    }
  }
};

// Calls that run side by side, as those of a batch do, share the cores.
std::atomic<int> running{0};

void sweep(const Call &call) {
  const Options &options = *(const Options *)call.buffer[OPTIONS];
  const Plan &plan = *(const Plan *)call.buffer[PLAN];
  Queue queue;
  for (int player = 0; player < 2; player++) {
    if (!(options.players >> player & 1)) continue;
    for (int street = 0; street + 1 < plan.streets; street++)
      queue.add_stage(plan, player, street, true);
    for (int street = plan.streets - 1; street >= 0; street--)
      queue.add_stage(plan, player, street, false);
  }
  const Street &last = plan.street[plan.streets - 1];
  const long entries =
      long(last.boards) * (last.side[0].rows * plan.hands[0] + last.side[1].rows * plan.hands[1]);
  const long threads = std::max(
      1L, std::min<long>({options.threads / running, last.groups, entries / ENTRIES_FOR_A_THREAD}));

  struct alignas(64) Line {
    char bytes[64];
  };
  const Worker worker = widest(options.vector_bits);
  const size_t lines = worker.scratch_bytes(plan, options.types) / sizeof(Line) + 1;
  const std::unique_ptr<Line[]> scratch(new Line[threads * lines]);
  const auto work_off = [&](long thread) {
    queue.work_off(call, worker, scratch[thread * lines].bytes);
  };
  std::vector<std::thread> others;
  try {
    for (long thread = 1; thread < threads; thread++) others.emplace_back(work_off, thread);
  } catch (const std::exception &) {
    // Fewer threads give the same result.
  }
  work_off(0);
  for (std::thread &other : others) other.join();
}

}  // namespace

EXPORT bool jaxgames_sweep(const Call *call) {
  bool succeeded = true;
  running++;
  try {
    sweep(*call);
  } catch (const std::bad_alloc &) {
    succeeded = false;
  }
  running--;
  return succeeded;
}

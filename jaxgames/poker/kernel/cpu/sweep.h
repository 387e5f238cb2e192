// What xla.cc and ctypes ask of threads.cc, and that of sweep.cc.
#pragma once
#include <cstddef>

#include "../plan.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

// False if there was no memory for the scratch rows.
EXPORT bool jaxgames_sweep(const Call *call);

// One group of a street's boards, for the player whose values are wanted. A street is first gone
// through only down, for the other's reach at its deals, and again once the next has its values.
struct Task {
  int player, street, only_down, group;
};

struct Worker {
  size_t (*scratch_bytes)(const Plan &, int types);
  void (*work)(const Call &, Task, char *scratch);
};

template <int BITS> Worker worker();
template <> Worker worker<128>();
template <> Worker worker<256>();
template <> Worker worker<512>();

// What the GPU's two kernels share: which hands a thread has, and its place in a board's lists.
//
// The other's hands are listed in order of strength: first all of them, and then the holders of
// each card. What a hand beats is a running sum in the first list, less those in its two cards'
// lists.
#pragma once

#define INLINE __device__ __forceinline__

// A thread has two hands, and so six entries of the lists.
constexpr int WARP = 32, HANDS = 2, LISTS = 3, ENTRIES = LISTS * HANDS;

#ifdef __CUDA_ARCH__
// From threadIdx the compiler would work out much in advance, and run out of registers.
INLINE unsigned thread() {
  unsigned t;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(t));
  return t;
}
#endif

// A warp's hands lie together, so a warp beyond a player's last hand has nothing to do.
INLINE int hand(int k) { return thread() / WARP * WARP * HANDS + thread() % WARP + k * WARP; }

// Where an entry's running sum lies, so that neither a warp nor a list crowds into one bank.
INLINE int place_of(unsigned entry) { return entry % ENTRIES * (blockDim.x + 1) + entry / ENTRIES; }
INLINE int place_of_zero() { return ENTRIES * (blockDim.x + 1) - 1; }

// Two numbers in one register.
struct Halves {
  unsigned bits;
  INLINE int operator[](int k) const { return k ? bits >> 16 : bits & 0xffff; }
  INLINE static Halves of(unsigned low, unsigned high) { return {low | high << 16}; }
};

// What one thread knows of one river, for one player.
struct alignas(16) Marks {
  struct Held {
    // The other's hand in each of its entries.
    Halves listed[ENTRIES / 2];
    // A bit for each entry that goes on with a list, and the thread in which its first list begins.
    Halves joins;
    // For each own hand, the places of the sums at the ends of its cards' lists.
    Halves ends[HANDS];
  } held;
  // In each list, those of the sums up to its ties and through them.
  Halves ties[HANDS][LISTS];
};

INLINE long long marks_at(int river, int player) {
  return (2LL * river + player) * blockDim.x + thread();
}

extern __shared__ __align__(16) double block_memory[];

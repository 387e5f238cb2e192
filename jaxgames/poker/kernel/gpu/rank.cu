// Makes the marks, once for a solve. A block sorts the lists of one river for one player.
#include "../plan.h"
#include "lists.h"

using Real = REAL;

constexpr int HAND_BITS = 11, STRENGTH_BITS = 15, STRONGEST = 1 << 14;

// The keys of the entries, which sort by list, strength and hand.
struct Keys {
  unsigned *key;
  int count;

  INLINE static unsigned of(unsigned list, int strength, int hand = 0) {
    return (list << STRENGTH_BITS | strength) << HAND_BITS | hand;
  }
  INLINE int list(int entry) const { return key[entry] >> STRENGTH_BITS + HAND_BITS; }
  INLINE int hand(int entry) const { return key[entry] % (1 << HAND_BITS); }

  // A bitonic sort in which every exchange puts the smaller first, so that it needs no padding.
  INLINE void sort() {
    for (int run = 2; run < 2 * count; run *= 2)
      for (int step = run / 2; step; step /= 2) {
        __syncthreads();
        for (int i = thread(); i < count; i += blockDim.x) {
          const int j = i ^ (step == run / 2 ? run - 1 : step);
          if (j < i || j >= count) continue;
          const unsigned first = key[i], second = key[j];
          if (second < first) key[i] = second, key[j] = first;
        }
      }
    __syncthreads();
  }

  INLINE int count_below(unsigned bound) const {
    int low = 0;
    for (int high = count; low < high;) {
      const int middle = (low + high) / 2;
      if (key[middle] < bound) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // The place of the sum over a list's weaker hands.
  INLINE int weaker(int which, int strength) const {
    const int last = count_below(of(which, strength)) - 1;
    return last >= 0 && list(last) == which ? place_of(last) : place_of_zero();
  }
};

extern "C" __global__ void rank(const Plan *plan, const int *cards, const Real *strengths,
                                Marks *marks) {
  const int river = blockIdx.x / 2, me = blockIdx.x % 2, you = !me;
  if (river >= plan->street[plan->streets - 1].boards) return;
  strengths += (long long)river * (plan->hands[0] + plan->hands[1]);
  const auto strength = [&](int player, int h) {
    return int(strengths[player * plan->hands[0] + h]) & STRONGEST - 1;
  };
  const auto list = [&](int player, int h, int k) {
    return k ? 1 + (cards[2 * (player * plan->hands[0] + h) + k - 1] & 63) : 0;
  };

  Keys keys = {(unsigned *)block_memory, LISTS * plan->hands[you]};
  for (int entry = thread(); entry < keys.count; entry += blockDim.x) {
    const int h = entry / LISTS;
    keys.key[entry] = Keys::of(list(you, h, entry % LISTS), strength(you, h), h);
  }
  keys.sort();

  Marks found = {};
  const int first = ENTRIES * thread();
#pragma unroll
  for (int k = 0; k < ENTRIES; k++) {
    if (first + k >= keys.count) break;
    found.held.listed[k / 2].bits |= keys.hand(first + k) << k % 2 * 16;
    found.held.joins.bits |= (first + k && keys.list(first + k) == keys.list(first + k - 1)) << k;
  }
  const int opens = first < keys.count ? keys.count_below(Keys::of(keys.list(first), 0)) : first;
  found.held.joins = Halves::of(found.held.joins[0], opens / ENTRIES);
#pragma unroll
  for (int k = 0; k < HANDS; k++) {
    const int h = hand(k);
    if (h >= plan->hands[me]) break;
    const auto weaker = [&](int which, int bound) {
      return keys.weaker(list(me, h, which), bound);
    };
#pragma unroll
    for (int which = 0; which < LISTS; which++)
      found.ties[k][which] =
          Halves::of(weaker(which, strength(me, h)), weaker(which, strength(me, h) + 1));
    found.held.ends[k] = Halves::of(weaker(1, STRONGEST), weaker(2, STRONGEST));
  }
  marks[marks_at(river, me)] = found;
}

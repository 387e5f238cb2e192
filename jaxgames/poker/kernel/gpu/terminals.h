// Running sums of the other's reach along a board's lists, for four terminals at once.
//
// Each sum starts again with its list, so a card that nobody holds takes away an exact zero.
#pragma once

constexpr int LANES = 4, FACT_BYTES = 272;
using Lanes = Vector<LANES>;

class Sums {
  Marks::Held marks;

  // After a block's facts, shared memory has a sum for each warp, and then one for each entry.
  // Until those are known, their places hold the reach of each hand.
  INLINE static Lanes *of_warp() { return (Lanes *)((char *)block_memory + FACT_BYTES); }
  INLINE static Lanes *sums() { return of_warp() + WARP; }
  // The marks for which a thread has no registers come next.
  INLINE static Halves *ties() { return (Halves *)(sums() + place_of_zero() + 1); }
  INLINE static Halves &ties(int list, int k) { return ties()[hand(k) * LISTS + list]; }

  INLINE static Lanes from_earlier(Lanes x, int step) {
    return each([step](Real own) { return __shfl_up_sync(~0u, own, step); }, x);
  }

  // Or else the compiler would unpack the marks once, into more registers than a thread has.
  INLINE void keep_packed() {
#pragma unroll
    for (int k = 0; k < sizeof marks / sizeof(Halves); k++)
      asm volatile("" : "+r"(((Halves *)&marks)[k].bits));
  }

 public:
  INLINE static void *end() { return ties() + ENTRIES * blockDim.x; }

  INLINE Sums(const Marks &given, const int *stand_in) : marks(given.held) {
#pragma unroll
    for (int n = 0; n < ENTRIES; n++) ties(n % LISTS, n / LISTS) = given.ties[n / LISTS][n % LISTS];
    if (!thread()) sums()[place_of_zero()] = {};
    if (!stand_in) return;
#pragma unroll
    for (Halves &two : marks.listed) two = Halves::of(stand_in[two[0]], stand_in[two[1]]);
  }

  // The whole block calls this. `reach(k)` is that of a thread's k-th hand, if its warp has any.
  template <class Reach> INLINE void add_up(bool has_hands, Reach reach) {
    keep_packed();
    const int t = thread(), warp = thread() / WARP, lane = thread() % WARP, opens = marks.joins[1];
    const int carried = __ffs(~marks.joins[0]) - 1;
    if (has_hands) sums()[hand(0)] = reach(0), sums()[hand(1)] = reach(1);
    __syncthreads();

    Lanes own[ENTRIES] = {}, before = {};
    if (has_hands) {
#pragma unroll
      for (int k = 0; k < ENTRIES; k++) {
        own[k] = sums()[marks.listed[k / 2][k % 2]];
        if (k && marks.joins[0] >> k & 1) own[k] = own[k] + own[k - 1];
      }
      const int joined = carried < ENTRIES ? 0 : t - opens < lane ? t - opens : lane;
      Lanes last = own[ENTRIES - 1];
#pragma unroll
      for (int step = 1; step < WARP; step *= 2) {
        const Lanes earlier = from_earlier(last, step);
        if (step <= joined) last = last + earlier;
      }
      if (lane == WARP - 1) of_warp()[warp] = last;
      before = from_earlier(last, 1);
    }
    __syncthreads();

    if (has_hands) {
      if (!lane) before = {};
#pragma unroll 1
      for (int earlier = opens / WARP; earlier < warp; earlier++)
        before = before + of_warp()[earlier];
#pragma unroll
      for (int k = 0; k < ENTRIES; k++)
        sums()[place_of(k) + t] = k < carried ? own[k] + before : own[k];
    }
    __syncthreads();
  }

  INLINE Lanes at(int place) const { return sums()[place]; }

  // The reach of the holders of an own hand's two cards. The same hand counts twice.
  INLINE Lanes blocked(int k) const {
    const Halves ends = k ? marks.ends[1] : marks.ends[0];
    return sums()[ends[0]] + sums()[ends[1]];
  }

  // That of the weaker hands that it does not block, and of the tied ones too if so asked.
  INLINE Lanes weaker(int k, bool or_tied) const {
    const auto in = [&](int list) { return sums()[ties(list, k)[or_tied]]; };
    return in(0) - in(1) - in(2);
  }
};

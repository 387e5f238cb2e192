// What a block of threads knows of its board, and where it finds things.
#pragma once

using Long = long long;
// The policy comes from rows of type `Weight`, and the average lies in rows of type `Mean`.
using Weight = WEIGHT;
using Mean = MEAN;

// A measurement keeps a second row beside each value: what a best response would gain.
constexpr int PLANES = LEARNS ? 1 : 2;

// One launch. If `as_given`, the policy to measure is made of probabilities.
struct Stage {
  int player, street, only_down, as_given;
};

// What is the same throughout a block. In shared memory, it takes none of the threads' registers.
struct Facts {
  // The other player's, and then the own.
  struct {
    int rows, hands, sites, stand_in;
  } of[2];
  Rates<Real> rates;
  int board, reach, partial, width, end, shared_hands, raked, place_of_all;
  // The terminals that are being valued, and where the slots of their values and reach begin.
  struct alignas(16) Lane {
    Real margin_pays, showdown_pays, fold_pays;
    Halves targets;
  } lane[LANES];
  int source[LANES];
};
static_assert(sizeof(Facts) <= FACT_BYTES);

// A thread's two entries of a slot. No other thread uses them.
class Slot {
  Real *first;

 public:
  static constexpr int APART = LOCAL_ROWS ? 1 : WARP;
  INLINE explicit Slot(Real *first) : first(first) {}
  INLINE Real &operator[](int k) const { return first[k * APART]; }
  INLINE Pair get() const { return {first[0], first[APART]}; }
  INLINE void set(Pair x) const { first[0] = x[0], first[APART] = x[1]; }
};

struct Block {
  // Of two buffers for the players, the other's comes first.
  const Call &call;
  const Stage &stage;
  const Plan &plan;
  const Street &street;
  Facts &facts;
  Real *const slots;

  // One thread does this for all.
  INLINE void note(int board, int above, int end) const {
    for (int own = 0; own < 2; own++) {
      const Side &side = street.side[player(own)];
      const int hands = plan.hands[player(own)];
      facts.of[own] = {side.start + board * side.rows * hands, hands,
                       side.sites + board * side.decisions,
                       side.stand_in ? side.stand_in + board * hands : 0};
    }
    if (LEARNS) facts.rates = *buffer<Rates<Real>>(RATES);
    facts.reach = street.reach + above * street.entries;
    facts.partial = street.partial + 2 * board * street.entries;
    facts.board = board, facts.width = plan.width, facts.end = end;
    facts.shared_hands = plan.shared, facts.raked = plan.raked;
    facts.place_of_all = place_of(hands(false) - 1);
  }

  INLINE int player(bool own) const { return stage.player ^ !own; }
  INLINE int hands(bool own) const { return facts.of[own].hands; }

  // Whether this warp has any of those hands. The vote tells the compiler that it never splits.
  INLINE bool has_hands(bool own) const {
    return __all_sync(~0u, thread() / WARP * WARP * HANDS < hands(own));
  }

  template <class T> INLINE T *buffer(int which) const { return (T *)call.buffer[which]; }
  INLINE const int *table(int place) const { return (const int *)&plan + place; }
  INLINE Real *work(Long row) const { return buffer<Real>(WORK) + row * facts.width; }

  INLINE Word word(int place, int later = 0) const {
    struct alignas(16) Whole {
      Word word;
    };
    const Whole whole = ((const Whole *)table(place))[later];
    return whole.word;
  }

  INLINE static int start_of(int number, int plane = 0) {
    return (number * PLANES + plane) * HANDS * (LOCAL_ROWS ? 1 : blockDim.x);
  }
  INLINE Slot slot(int number, int plane = 0) const {
    return Slot(slots + start_of(number, plane));
  }

  INLINE Rows<Weight> weights(bool own) const {
    return {buffer<Weight>((LEARNS ? REGRET : AVERAGE) + own), hands(own), facts.of[own].rows};
  }
  INLINE Rows<Mean> means(bool own) const {
    return {buffer<Mean>(AVERAGE + own), hands(own), facts.of[own].rows};
  }

  INLINE const int *stand_ins(bool own) const {
    return facts.of[own].stand_in ? table(facts.of[own].stand_in) : nullptr;
  }

  // Calls f(k, h), in order, for each hand h that this thread's k-th hand stands for.
  template <class F> INLINE void for_members(bool own, F f) const {
    const int count = hands(own), *stand_in = stand_ins(own);
#pragma unroll
    for (int k = 0; k < HANDS; k++) {
      int h = hand(k);
      if (h >= count || (stand_in && stand_in[h] != h)) continue;
      do f(k, h);
      while (stand_in && (h = stand_in[street.boards * count + h]));
    }
  }
};

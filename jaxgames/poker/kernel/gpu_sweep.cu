// Follows the instructions of one piece on one board, with a block of threads.
//
// gpu.py defines the types, whether it LEARNS, and LOCAL_ROWS. A thread uses only its own hands'
// entries of a slot, so the block meets only to value terminals.
#include "plan.h"
#include "gpu_lists.h"
#include "gpu_numbers.h"
#include "gpu_terminals.h"

// gpu_steps.py explains these.
enum { PAY = LEAVE + 1, FETCH };
struct Stage {
  int player, street, only_down, as_given;
};
using Long = long long;

// A measurement keeps a second row beside each value: what a best response would gain.
constexpr int PLANES = LEARNS ? 1 : 2, SECTOR_BYTES = 32;

// What is the same throughout a block. In shared memory, it takes none of the threads' registers.
struct Facts {
  // The other player's, and then the own.
  struct {
    Long rows;
    int hands, sites, stand_in;
  } of[2];
  Long reach, partial;
  int board, width, end, shared_hands, raked;
  Rates<Real> rates;
  // The terminals that are being valued, with the slots of their reach and of their value.
  struct alignas(16) End {
    Real margin_pays, facing_pays;
    int slot, target;
  } ends[2 * LANES];
};
static_assert(sizeof(Facts) <= FACT_BYTES);

struct Sweep {
  // The policy comes from rows of type `Weight`, and the average lies in rows of type `Mean`.
  using Weight = WEIGHT;
  using Mean = MEAN;

  // Of two buffers for the players, the other's comes first.
  const Call &call;
  const Stage &stage;
  const Plan &plan;
  const Street &street;
  Facts &facts;
  const int &mine, &yours;
  Pair *const slots;

  INLINE void run(int board, int piece, const Marks *marks) const {
    const Board here = ((const Board *)table(street.board))[board];
    const int *code = table(street.side[stage.player].code) + piece;
    if (!threadIdx.x) note(board, here.above, code[1]);
    __syncthreads();
    Sums sums(marks[marks_at(here.river, stage.player)], stand_ins(false));
    const Pair own = weights(true, here) * (Real(here.copies) / street.ways),
               other = weights(false, here);
    for (int at = code[0]; at < facts.end;) {
      const Word head = word(at);
      at += 4;
      if (!stage.only_down || head.operation <= EXIT) switch (head.operation) {
          case ENTER:
            if (has(yours)) enter(head);
            break;
          case SPLIT:
            if (has(yours)) decide<false>(head, at);
            break;
          case EXIT: stage.only_down ? pass_down(word(at)) : pass_up(word(at)); break;
          case SUM:
            if (has(mine)) sum(head, at);
            break;
          case CHOOSE:
            if (has(mine)) decide<true>(head, at);
            break;
          case LEAVE:
            if (has(mine)) leave(word(at));
            break;
          case PAY: pay(at, sums, own, other); break;
          case FETCH: fetch(head, at); break;
        }
      at += 4 * head.count;
    }
    if (!LEARNS && !stage.street && !stage.only_down) add_totals();
  }

  INLINE void note(int board, Long above, int end) const {
    for (int own = 0; own < 2; own++) {
      const Side &side = street.side[player(own)];
      const int hands = plan.hands[player(own)],
                stand_in = side.stand_in ? side.stand_in + board * hands : 0;
      facts.of[own] = {side.start + Long(board) * side.rows * hands, hands,
                       side.sites + board * side.decisions, stand_in};
    }
    facts.reach = street.reach + above * street.entries,
    facts.partial = street.partial + 2LL * board * street.entries;
    facts.board = board, facts.width = plan.width, facts.end = end,
    facts.shared_hands = plan.shared, facts.raked = plan.raked;
    if (LEARNS) facts.rates = *buffer<Rates<Real>>(RATES);
  }

  INLINE int player(bool own) const { return stage.player ^ !own; }
  template <class T> INLINE T *buffer(int which) const { return (T *)call.buffer[which]; }
  INLINE const int *table(int place) const { return (const int *)&plan + place; }
  INLINE Real *work(Long row) const { return buffer<Real>(WORK) + row * facts.width; }
  // Whether this warp has any of so many hands. The vote tells the compiler that it never splits.
  INLINE static bool has(int hands) {
    return __all_sync(~0u, threadIdx.x / WARP * WARP * HANDS < hands);
  }

  INLINE Word word(int place, int later = 0) const {
    struct alignas(16) Whole {
      Word word;
    };
    const Whole whole = ((const Whole *)table(place))[later];
    return whole.word;
  }

  INLINE Pair &slot(int number, int plane = 0) const {
    return slots[(number * PLANES + plane) * (LOCAL_ROWS ? 1 : blockDim.x)];
  }

  template <class T> INLINE T *rows(int which, bool own) const {
    return buffer<T>(which + own) + facts.of[own].rows;
  }
  INLINE const int *stand_ins(bool own) const {
    return facts.of[own].stand_in ? table(facts.of[own].stand_in) : nullptr;
  }

  // Calls f(k, h), in order, for each hand h that this thread's k-th hand stands for.
  template <class F> INLINE void for_members(bool own, F f) const {
    const int hands = facts.of[own].hands, *stand_in = stand_ins(own);
#pragma unroll
    for (int k = 0; k < HANDS; k++) {
      int h = hand(k);
      if (h >= hands || (stand_in && stand_in[h] != h)) continue;
      do f(k, h);
      while (stand_in && (h = stand_in[street.boards * hands + h]));
    }
  }

  // One hand's rows hold the reach of each of its equivalents, and the value of them all.
  INLINE Pair weights(bool own, Board here) const {
    unsigned long long shown = 0;
    for (int k = 0; k < plan.cards + stage.street; k++)
      shown |= 1ULL << (buffer<int>(BOARDS)[5 * here.river + k] & 63);
    const int first = player(own) * plan.hands[0];
    Pair found = {};
    for_members(own, [&](int k, int h) {
      const int *cards = buffer<int>(CARDS) + 2 * (first + h);
      const bool is_live = !((shown >> (cards[0] & 63) | shown >> (cards[1] & 63)) & 1);
      if (own || h == hand(k)) found[k] += is_live * buffer<Real>(RANGES)[first + h];
    });
    return found;
  }

  INLINE void enter(Word entry) const {
    Pair reach = stage.street ? Rows(work(facts.reach + entry.index), yours).read(0) : Pair{} + 1;
    if (const int *stand_in = stand_ins(false))
#pragma unroll
      for (int k = 0; k < HANDS; k++) reach[k] *= hand(k) < yours && stand_in[hand(k)] == hand(k);
    slot(entry.slot) = reach;
  }

  INLINE void pass_down(Word deal) const {
    Real *to = work((&street + 1)->reach + Long(facts.board) * street.deals + deal.index);
    for_members(false, [&](int k, int h) { to[h] = slot(deal.slot)[k]; });
  }

  // The boards are added in a fixed order, so it does not matter when their blocks ran.
  INLINE void pass_up(Word deal) const {
    const int *below = table(street.below) + facts.board, count = below[1] - below[0];
    const int apart = street.deals * 2 * facts.width;
    for (int plane = 0; plane < PLANES; plane++) {
      const Real *parts =
          work((&street + 1)->partial + (Long(below[0]) * street.deals + deal.index) * 2 + plane);
      Pair value = {};
      for_members(true, [&](int k, int h) {
        const Real *part = parts + h;
#pragma unroll 12
        for (int n = 0; n < count; n++, part += apart) value[k] += load(part);
      });
      slot(deal.target, plane) = value;
    }
    if (LEARNS) return;
    Real *found = buffer<Real>(FOUND) + street.side[stage.player].found;
    Rows(found, mine).write(facts.board * street.deals + deal.index, slot(deal.target));
  }

  INLINE void leave(Word entry) const {
    Real *part = work(facts.partial + 2 * entry.index);
    Rows(part, mine).write(0, slot(entry.slot));
    if (!LEARNS) Rows(part + facts.width, mine).write(0, entry.flag ? slot(entry.slot, 1) : Pair{});
  }

  INLINE void add_totals() const {
    __syncthreads();
    if (threadIdx.x >= PLANES) return;
    const Real *part = work(street.partial + threadIdx.x);
    double total = 0;
    for (int h = 0; h < mine; h++) total += part[h];
    buffer<Real>(FOUND)[2 * threadIdx.x + stage.player] = total;
  }

  INLINE void sum(Word head, int at) const {
    Pair value = {}, gain = {};
#pragma unroll 1
    for (int a = 0; a < head.count; a++) {
      const Word child = word(at, a);
      value = value + slot(child.slot);
      if (!LEARNS && child.flag) gain = gain + slot(child.slot, 1);
    }
    slot(head.slot) = value;
    if (!LEARNS) slot(head.slot, 1) = gain;
  }

  // A warp asks for each row, so that it is in the second cache by the time that it is needed.
  INLINE void fetch(Word head, int at) const {
    const auto ask = [](const auto *row, int hands) {
      constexpr int STEP = SECTOR_BYTES / sizeof(*row);
#pragma unroll 1
      for (int h = threadIdx.x % WARP * STEP; h < hands; h += WARP * STEP) prefetch(row + h);
    };
#pragma unroll 1
    for (int a = threadIdx.x / WARP; a < head.count; a += blockDim.x / WARP) {
      const Word row = word(at, a);
      const bool own = row.flag;
      const int hands = facts.of[own].hands;
      ask(rows<Weight>(LEARNS ? REGRET : AVERAGE, own) + row.index * hands, hands);
      if (LEARNS && !own) ask(rows<Mean>(AVERAGE, own) + row.index * hands, hands);
    }
  }

  INLINE Facts::End priced(Word end, bool is_fold) const {
    const Real stake = buffer<Real>(STAKES)[end.index],
               rake = facts.raked ? buffer<Real>(RAKES)[end.index] : 0;
    const Real facing_pays = !is_fold ? -rake / 2 : end.flag ? -stake : stake - rake;
    return {stake - rake / 2, facing_pays, end.slot, end.index ? end.target : -1};
  }

  INLINE void pay(int at, Sums &sums, Pair own, Pair other) const {
    const auto reach = [&](int k, auto slot_of) {
      Lanes found;
#pragma unroll
      for (int lane = 0; lane < LANES; lane++)
        found[lane] = slot(slot_of(2 * lane))[k] * (k ? other[1] : other[0]);
      return found;
    };
    // Other warps may still be reading the last terminals' sums.
    __syncthreads();
    if (threadIdx.x < 2 * LANES)
      facts.ends[threadIdx.x] = priced(word(at, threadIdx.x), threadIdx.x % 2);
    sums.add_up(has(yours),
                [&](int k) { return reach(k, [&](int n) { return word(at, n).slot; }); });

    // Both hands at once would need more registers than a thread has.
#pragma unroll 1
    for (int k = 0; k < HANDS && hand(k) < mine; k++) {
      // Regret matching would take what rounding leaves of a zero for a preference.
      const Lanes all = sums.all(yours), residue = all * (4 * EPSILON);
      Lanes facing = all - sums.blocked(k);
      const Lanes margin =
          without_residue(sums.weaker(k, false) + sums.weaker(k, true) - facing, residue);
      // The same hand was taken away twice. In a margin, that cancels.
      if (hand(k) < facts.shared_hands)
        facing = facing + reach(k, [&](int n) { return facts.ends[n].slot; });
      facing = without_residue(facing, residue);
#pragma unroll
      for (int n = 0; n < 2 * LANES; n++) {
        const Facts::End end = facts.ends[n];
        const Real paid =
            facing[n / 2] * end.facing_pays + (n % 2 ? 0 : margin[n / 2] * end.margin_pays);
        if (end.target >= 0) slot(end.target)[k] = paid * (k ? own[1] : own[0]);
      }
    }
  }

  // The usual numbers of actions get code of their own, which asks for all its rows at once.
  template <bool OWN> INLINE void decide(Word head, int at) const {
    const int *sites = buffer<int>(SITES + OWN);
    const Long site = sites ? sites[facts.of[OWN].sites + head.index] : -1;
    if (site >= 0) return decision<OWN, 0, true>(head, at, site * facts.of[OWN].hands);
    if (head.count == 2) return decision<OWN, 2, false>(head, at, 0);
    if (head.count == 3) return decision<OWN, 3, false>(head, at, 0);
    if (head.count == 4) return decision<OWN, 4, false>(head, at, 0);
    return decision<OWN, 0, false>(head, at, 0);
  }

  // The other's decision shares the reach out among its actions, and moves the average toward that.
  // An own decision is valued, and adds to its regrets or finds what a best response gains.
  template <bool OWN, int ACTIONS, bool RULED>
  INLINE void decision(Word head, int at, Long site) const {
    constexpr int HELD = ACTIONS ? ACTIONS : 1;
    const int hands = facts.of[OWN].hands;
    const bool as_given = !LEARNS && !RULED && stage.as_given,
               averages = LEARNS && !OWN && !stage.only_down;
    const Rows weights(rows<Weight>(LEARNS ? REGRET : AVERAGE, OWN), hands);
    const Rows means(rows<Mean>(AVERAGE, OWN), hands);
    const auto for_actions = [&](auto f) {
#pragma unroll HELD
      for (int a = 0; a < (ACTIONS ? ACTIONS : head.count); a++) f(a);
    };

    Word actions[HELD] = {};
    Pair held[HELD] = {}, held_means[HELD] = {};
    if constexpr (ACTIONS)
      for_actions([&](int a) {
        actions[a] = word(at, a);
        held[a] = weights.read(actions[a].index);
        if (averages) held_means[a] = means.read(actions[a].index);
      });
    const auto action = [&](int a) { return ACTIONS ? actions[a] : word(at, a); };
    const auto row = [&](int a) { return action(a).index; };
    const auto weight = [&](int a) { return ACTIONS ? held[a] : weights.read(row(a)); };
    const auto given = [&](int a) {
      return RULED ? Rows(buffer<Real>(FIXED + OWN) + site, hands).read(a) : Pair{};
    };
    const auto if_free = [&](int a, Pair x, Pair otherwise = {}) {
      return RULED ? each([](Real fixed, Real x, Real y) { return fixed < 0 ? x : y; }, given(a), x,
                          otherwise)
                   : x;
    };
    const auto positive = [&](int a) {
      return if_free(a, each([&](Real x) { return x <= 0 && !as_given ? 0 : x; }, weight(a)));
    };

    Pair mass = {}, free = {}, rest = Pair{} + 1;
    for_actions([&](int a) {
      mass = mass + positive(a), free = free + if_free(a, Pair{} + 1);
      if (RULED) rest = rest - if_free(a, {}, given(a));
    });
    // Without a positive weight, each free action gets 1.
    const Pair even = each([&](Real x) { return Real(x < TINY && !as_given); }, mass);
    const Pair scale =
        as_given ? Pair{} + 1
                 : each([](Real x, Real n) { return inverse(x < TINY ? n : x); }, mass, free);
    const auto share = [&](int a) { return if_free(a, (positive(a) + even) * scale); };
    const Rates<Real> rates = facts.rates;

    if constexpr (!OWN) {
      const Pair reach = slot(head.slot);
      for_actions([&](int a) {
        const Pair plan = slot(action(a).slot) =
            reach * if_free(a, RULED ? rest * share(a) : share(a), given(a));
        if (!averages) return;
        const Pair old = ACTIONS ? held_means[a] : means.read(row(a));
        means.write(row(a), old + (if_free(a, plan) * rates.unit - old) * rates.step, rates.dither);
      });
    } else {
      const auto q = [&](int a) { return slot(action(a).slot); };
      Pair chosen = {}, forced = {}, best = Pair{} - LARGEST, later = {};
      for_actions([&](int a) {
        chosen = chosen + share(a) * q(a);
        if (RULED) forced = forced + if_free(a, {}, given(a) * q(a));
      });
      if constexpr (LEARNS) {
        for_actions([&](int a) {
          const Pair kept = each(
              [&](Real x) { return x * (x > 0 ? rates.positive : rates.negative); }, weight(a));
          weights.write(row(a),
                        kept + if_free(a, without_residue(q(a) - chosen, chosen * (2 * EPSILON))),
                        rates.dither);
        });
      } else {
        for_actions([&](int a) {
          const Pair after = action(a).flag ? slot(action(a).slot, 1) : Pair{};
          best = each([](Real x, Real y) { return x < y ? y : x; },
                      if_free(a, q(a) - chosen + after, best), best);
          if (!RULED) return;
          later = later + if_free(a, {}, given(a) * after);
          Rows(buffer<Real>(AT_SITES + 1) + site, hands).write(a, q(a) + after);
        });
        slot(head.slot, 1) =
            RULED ? later + each([](Real n, Real x) { return n > 0 ? x : 0; }, free, rest * best)
                  : best;
      }
      slot(head.slot) = RULED ? forced + rest * chosen : chosen;
    }
  }
};

// The pieces of a board run side by side, so that they find its marks in the cache.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    sweep(const __grid_constant__ Call call, const __grid_constant__ Stage stage,
          const Marks *marks) {
  const Plan &plan = *(const Plan *)call.buffer[PLAN];
  const Street &street = plan.street[stage.street];
  const int pieces = street.side[stage.player].pieces, board = blockIdx.x / pieces;
  if (board >= street.boards) return;
  Pair local[LOCAL_ROWS ? LOCAL_ROWS : 1];
  Pair *slots = LOCAL_ROWS ? local : (Pair *)Sums::end() + threadIdx.x;
  Facts &facts = *(Facts *)block_memory;
  Sweep{call, stage, plan, street, facts, facts.of[1].hands, facts.of[0].hands, slots}.run(
      board, blockIdx.x % pieces, marks);
}

// Follows the instructions of one piece on one board, with a block of threads.
//
// __init__.py defines the types, whether it LEARNS, and LOCAL_ROWS. A thread uses only its own
// hands' entries of a slot, so the block meets only to value terminals.
#include "../plan.h"
#include "lists.h"
#include "numbers.h"
#include "terminals.h"
#include "block.h"
#include "decisions.h"

// steps.py explains these.
enum { PAY = LEAVE + 1, FETCH };
constexpr bool YOURS = false, MINE = true;
// Shared memory has fewer entries.
constexpr int NO_SLOT = 0xffff;

struct Sweep : Block {
  INLINE void run(int board, int piece, const Marks *marks) const {
    const Board here = ((const Board *)table(street.board))[board];
    const int *code = table(street.side[stage.player].code) + piece;
    if (!thread()) note(board, here.above, code[1]);
    __syncthreads();
    Sums sums(marks[marks_at(here.river, stage.player)], stand_ins(YOURS));
    const Pair own = range(MINE, here) * (Real(here.copies) / street.ways);
    const Pair other = range(YOURS, here);
    for (int at = code[0]; at < facts.end;) {
      const Word head = word(at);
      at += 4;
      if (!stage.only_down || head.operation <= EXIT) follow(head, at, sums, own, other);
      at += 4 * head.count;
    }
    if (!LEARNS && !stage.street && !stage.only_down) add_totals();
  }

  INLINE void follow(Word head, int at, Sums &sums, Pair own, Pair other) const {
    if (head.operation == PAY) return pay(at, sums, own, other);
    if (head.operation == FETCH) return fetch(head, at);
    if (head.operation == EXIT) return stage.only_down ? pass_down(word(at)) : pass_up(word(at));
    if (!has_hands(head.operation > EXIT)) return;
    switch (head.operation) {
      case ENTER: return enter(head);
      case SPLIT: return decide<YOURS>(*this, head, at);
      case SUM: return sum(head, at);
      case CHOOSE: return decide<MINE>(*this, head, at);
      case LEAVE: return leave(word(at));
    }
  }

  // One hand's rows hold the reach of each of its equivalents, and the value of them all.
  INLINE Pair range(bool own, Board here) const {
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
    Pair reach = {1, 1};
    if (stage.street) reach = Rows(work(facts.reach + entry.index), hands(YOURS)).read(0);
    if (const int *stand_in = stand_ins(YOURS))
#pragma unroll
      for (int k = 0; k < HANDS; k++)
        reach[k] *= hand(k) < hands(YOURS) && stand_in[hand(k)] == hand(k);
    slot(entry.slot).set(reach);
  }

  INLINE void pass_down(Word deal) const {
    Real *to = work((&street + 1)->reach + facts.board * street.deals + deal.index);
    for_members(YOURS, [&](int k, int h) { to[h] = slot(deal.slot)[k]; });
  }

  // The boards are added in a fixed order, so it does not matter when their blocks ran.
  INLINE void pass_up(Word deal) const {
    const int *below = table(street.below) + facts.board, count = below[1] - below[0];
    const int first = (&street + 1)->partial + (below[0] * street.deals + deal.index) * 2;
    const int apart = street.deals * 2 * facts.width;
    for (int plane = 0; plane < PLANES; plane++) {
      Pair value = {};
      for_members(MINE, [&](int k, int h) {
        const Real *part = work(first + plane) + h;
#pragma unroll 12
        for (int n = 0; n < count; n++, part += apart) value[k] += load(part);
      });
      slot(deal.target, plane).set(value);
    }
    if (LEARNS) return;
    const Rows found(buffer<Real>(FOUND) + street.side[stage.player].found, hands(MINE));
    found.write(facts.board * street.deals + deal.index, slot(deal.target).get());
  }

  INLINE void leave(Word entry) const {
    for (int plane = 0; plane < PLANES; plane++) {
      const Rows part(work(facts.partial + 2 * entry.index + plane), hands(MINE));
      part.write(0, !plane || entry.flag ? slot(entry.slot, plane).get() : Pair{});
    }
  }

  INLINE void add_totals() const {
    __syncthreads();
    if (thread() >= PLANES) return;
    const Real *part = work(street.partial + thread());
    double total = 0;
    for (int h = 0; h < hands(MINE); h++) total += part[h];
    buffer<Real>(FOUND)[2 * thread() + stage.player] = total;
  }

  INLINE void sum(Word head, int at) const {
    Pair value = {}, gain = {};
#pragma unroll 1
    for (int a = 0; a < head.count; a++) {
      const Word child = word(at, a);
      value = value + slot(child.slot).get();
      if (!LEARNS && child.flag) gain = gain + slot(child.slot, 1).get();
    }
    slot(head.slot).set(value);
    if (!LEARNS) slot(head.slot, 1).set(gain);
  }

  // A warp asks for each row, so that it is in the second cache by the time that it is needed.
  INLINE void fetch(Word head, int at) const {
#pragma unroll 1
    for (int a = thread() / WARP; a < head.count; a += blockDim.x / WARP) {
      const Word row = word(at, a);
      weights(row.flag).fetch(row.index);
      if (LEARNS && !row.flag) means(YOURS).fetch(row.index);
    }
  }

  INLINE void note_lane(int n, Word showdown, Word fold) const {
    const auto stake = [&](Word end) { return buffer<Real>(STAKES)[end.index]; };
    const auto rake = [&](Word end) { return facts.raked ? buffer<Real>(RAKES)[end.index] : 0; };
    const auto target = [&](Word end) { return end.index ? start_of(end.target) : NO_SLOT; };
    facts.lane[n] = {stake(showdown) - rake(showdown) / 2, -rake(showdown) / 2,
                     fold.flag ? -stake(fold) : stake(fold) - rake(fold),
                     Halves::of(target(showdown), target(fold))};
    facts.source[n] = start_of(showdown.slot);
  }

  INLINE void pay(int at, Sums &sums, Pair own, Pair other) const {
    // Other warps may still be reading the last terminals' sums.
    __syncthreads();
    if (const int n = thread(); n < LANES) note_lane(n, word(at, 2 * n), word(at, 2 * n + 1));
    sums.add_up(has_hands(YOURS), [&](int k) {
      Lanes reach;
#pragma unroll
      for (int n = 0; n < LANES; n++) reach[n] = slot(word(at, 2 * n).slot)[k] * other[k];
      return reach;
    });

    // Both hands at once would need more registers than a thread has.
#pragma unroll 1
    for (int k = 0; k < HANDS && hand(k) < hands(MINE); k++) {
      // Regret matching would take what rounding leaves of a zero for a preference.
      const Lanes all = sums.at(facts.place_of_all), residue = all * (4 * EPSILON);
      Lanes facing = all - sums.blocked(k);
      const Lanes margin =
          without_residue(sums.weaker(k, false) + sums.weaker(k, true) - facing, residue);
      Real *const entries = &slot(0)[k];
      // The same hand was taken away twice. In a margin, that cancels.
      if (hand(k) < facts.shared_hands)
#pragma unroll
        for (int n = 0; n < LANES; n++)
          facing[n] += entries[facts.source[n]] * (k ? other[1] : other[0]);
      facing = without_residue(facing, residue);
      const Real weight = k ? own[1] : own[0];
#pragma unroll
      for (int n = 0; n < LANES; n++) {
        const Facts::Lane lane = facts.lane[n];
        const Real shown = margin[n] * lane.margin_pays + facing[n] * lane.showdown_pays;
        if (lane.targets[0] != NO_SLOT) entries[lane.targets[0]] = shown * weight;
        if (lane.targets[1] != NO_SLOT)
          entries[lane.targets[1]] = facing[n] * lane.fold_pays * weight;
      }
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
  Real local[LOCAL_ROWS ? LOCAL_ROWS * HANDS : 1];
  Real *slots = LOCAL_ROWS ? local : (Real *)Sums::end() + hand(0);
  const Sweep block = {{call, stage, plan, street, *(Facts *)block_memory, slots}};
  block.run(board, blockIdx.x % pieces, marks);
}

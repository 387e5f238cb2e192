// Folds and showdowns on one board, with a terminal in each lane.
//
// A sum over the hands that one does not block is the sum over all, less that over the holders of
// each own card. In order of strength, the same running sums give the hands that one beats.
#pragma once
#include <limits>

#include "../plan.h"
#include "vectors.h"

namespace {

constexpr int MAX_HANDS = 1328, DECK = 52;

// The hands of one player that the board leaves.
template <class Real> struct Range {
  struct Hand {
    uint16_t row, high, low, strength;
  };
  int count;
  Hand hand[MAX_HANDS];
  Vector<Real> weight[MAX_HANDS * sizeof(Real) / BYTES];

  // Strengths are below 2^14, so two rounds of a radix sort do.
  void sort() {
    Hand half_sorted[MAX_HANDS];
    uint16_t low[129] = {}, high[129] = {};
    for (int i = 0; i < count; i++)
      low[hand[i].strength % 128 + 1]++, high[hand[i].strength / 128 + 1]++;
    for (int digit = 0; digit < 128; digit++)
      low[digit + 1] += low[digit], high[digit + 1] += high[digit];
    for (int i = 0; i < count; i++) half_sorted[low[hand[i].strength % 128]++] = hand[i];
    for (int i = 0; i < count; i++) hand[high[half_sorted[i].strength / 128]++] = half_sorted[i];
  }
};

template <class Real> class Terminals {
  using V = Vector<Real>;
  using Hand = typename Range<Real>::Hand;
  static constexpr int W = BYTES / sizeof(Real);
  // Own hands up to `mine` beat the other's up to `weaker`, and tie with the rest up to `tied`.
  struct Run {
    uint16_t mine, weaker, tied;
  };

  V in[MAX_HANDS + 1], out[MAX_HANDS];
  Range<Real> own, other;
  Run run[MAX_HANDS];
  int runs, mine, yours, shared;
  const Real *stakes, *rakes;

 public:
  // With stand-ins, one hand's rows hold the reach of each of its equivalents, and all their value.
  void deal(const Call &call, int me, int street, int board, const int *const stand_in[2]) {
    const Plan &plan = *(const Plan *)call.buffer[PLAN];
    const Street &at = plan.street[street];
    const Board &here = ((const Board *)((const int *)&plan + at.board))[board];
    const bool is_river = street == plan.streets - 1;
    mine = plan.hands[me], yours = plan.hands[!me], shared = plan.shared;
    stakes = (const Real *)call.buffer[STAKES];
    rakes = plan.raked ? (const Real *)call.buffer[RAKES] : nullptr;
    uint64_t shown = 0;
    for (int k = 0; k < plan.cards + street; k++)
      shown |= uint64_t(1) << (((const int *)call.buffer[BOARDS])[5 * here.river + k] & 63);

    for (int player = 0; player < 2; player++) {
      Range<Real> &range = player == me ? own : other;
      const int first = player * plan.hands[0],
                *cards = (const int *)call.buffer[CARDS] + 2 * first;
      const Real *given = (const Real *)call.buffer[RANGES] + first;
      const Real *strength = (const Real *)call.buffer[STRENGTH] + first +
                             long(here.river) * (plan.hands[0] + plan.hands[1]);
      const Real chance = player == me ? Real(here.copies) / at.ways : 1;
      Real *weight = (Real *)range.weight;
      std::memset(weight, 0, (plan.hands[player] + W - 1) / W * BYTES);
      int count = 0;
      for (int h = 0; h < plan.hands[player]; h++) {
        const uint16_t high = cards[2 * h] & 63, low = cards[2 * h + 1] & 63;
        const uint16_t row = stand_in[player] ? stand_in[player][h] : h;
        const bool is_live = !((shown >> high | shown >> low) & 1);
        if (player != me || row == h) weight[h] = is_live * given[h] * chance;
        else weight[row] += is_live * given[h] * chance;
        range.hand[count] = {row, high, low, uint16_t(int(strength[h]) & 0x3fff)};
        count += is_live && (player != me || row == h);
      }
      range.count = count;
      if (is_river) range.sort();
    }
    std::memset(out, 0, (mine + W - 1) / W * W * BYTES);
    if (is_river) match();
  }

  // From the other's reach at up to W terminals of one kind, to what each own hand wins there.
  template <bool SHOWDOWN> void pay(const Word *terminal, int count, V *slots, int width) {
    V *rows[W], x[W], margin_pays = {}, facing_pays = {};
    for (int k = 0; k < W; k++) rows[k] = slots + width * terminal[k < count ? k : 0].slot;
    for (int v = 0; v * W < yours; v++) {
#pragma GCC unroll 16
      for (int k = 0; k < W; k++) x[k] = rows[k][v] * other.weight[v];
      transpose(x);
#pragma GCC unroll 16
      for (int k = 0; k < W; k++) in[v * W + k] = x[k];
    }
    in[MAX_HANDS] = V{};
    for (int k = 0; k < count; k++) {
      const Real stake = stakes[terminal[k].index], rake = rakes ? rakes[terminal[k].index] : 0;
      margin_pays[k] = stake - rake / 2;
      facing_pays[k] = SHOWDOWN ? -rake / 2 : terminal[k].flag ? -stake : stake - rake;
    }
    sum<SHOWDOWN>(margin_pays, facing_pays);
    // Spare lanes go to a row that the first lane then writes over.
    for (int k = 0; k < W; k++) rows[k] = slots + width * terminal[k < count ? k : 0].target;
    for (int v = 0; v * W < mine; v++) {
#pragma GCC unroll 16
      for (int k = 0; k < W; k++) x[k] = out[v * W + k];
      transpose(x);
#pragma GCC unroll 16
      for (int k = W - 1; k >= 0; k--) rows[k][v] = x[k] * own.weight[v];
    }
  }

 private:
  void match() {
    runs = 0;
    for (int i = 0, j = 0; i < own.count;) {
      const int strength = own.hand[i].strength;
      while (j < other.count && other.hand[j].strength < strength) j++;
      const int weaker = j;
      while (j < other.count && other.hand[j].strength == strength) j++;
      const int next = j > weaker        ? strength + 1
                       : j < other.count ? other.hand[j].strength
                                         : 1 << 14;
      while (i < own.count && own.hand[i].strength < next) i++;
      run[runs++] = {uint16_t(i), uint16_t(weaker), uint16_t(j)};
    }
  }

  template <bool SHOWDOWN> INLINE void sum(V margin_pays, V facing_pays) {
    V all = {}, holding[64];
    for (int card = 0; card < DECK; card++) holding[card] = V{};
    const Hand *next = other.hand;
    const auto add_up_to = [&](int end) {
      for (; next < other.hand + end; next++) {
        const Hand hand = *next;
        const V reach = in[hand.row];
        all += reach, holding[hand.high] += reach, holding[hand.low] += reach;
      }
    };
    // The same hand holds both cards, so this takes it away twice. In a margin, that cancels.
    const auto unblocked = [&](Hand hand) { return all - holding[hand.high] - holding[hand.low]; };
    for (int r = 0, first = 0; SHOWDOWN && r < runs; first = run[r++].mine) {
      const Run now = run[r];
      add_up_to(now.weaker);
      for (int i = first; i < now.mine; i++) out[own.hand[i].row] = unblocked(own.hand[i]);
      add_up_to(now.tied);
      for (int i = first; i < now.mine; i++) out[own.hand[i].row] += unblocked(own.hand[i]);
    }
    add_up_to(other.count);
    // Regret matching would take what rounding leaves of a zero for a preference.
    const V residue = all * (4 * std::numeric_limits<Real>::epsilon());
    const bool faces = !SHOWDOWN || rakes;
    for (int i = 0, count = own.count; i < count; i++) {
      const Hand hand = own.hand[i];
      const V total = unblocked(hand);
      V paid = SHOWDOWN ? without_residue(out[hand.row] - total, residue) * margin_pays : V{};
      if (faces) {
        const V same = in[hand.row < shared ? hand.row : MAX_HANDS];
        paid += without_residue(total + same, residue) * facing_pays;
      }
      out[hand.row] = paid;
    }
  }
};

}  // namespace

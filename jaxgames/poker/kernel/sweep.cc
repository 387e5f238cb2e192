// Follows a street's instructions on one board at a time, with a hand in each lane.
// It is compiled once for each VECTOR_BITS.
#include "sweep.h"

#include "terminals.h"

namespace {

// The policy comes from rows of type `Weight`, and the average lies in rows of type `Mean`.
template <class Real, class Weight, class Mean, bool LEARNS> class Sweep {
  using V = Vector<Real>;
  static constexpr int W = BYTES / sizeof(Real);
  // A measurement keeps a second row beside each value: what a best response would gain.
  static constexpr int PLANES = LEARNS ? 1 : 2;

  const Call &call;
  const Plan &plan;
  const Task task;
  const Street &street;
  Terminals<Real> &terminals;
  V *const slots;
  const int me, you, mine, yours, width;
  int board;
  const int *stand_in[2];

 public:
  static constexpr size_t FIXED_BYTES = sizeof(Terminals<Real>);

  Sweep(const Call &call, Task task, char *scratch)
      : call(call), plan(*(const Plan *)call.buffer[PLAN]), task(task),
        street(plan.street[task.street]), terminals(*(Terminals<Real> *)scratch),
        slots((V *)(scratch + FIXED_BYTES)), me(task.player), you(!me), mine(plan.hands[me]),
        yours(plan.hands[you]), width(plan.width / W) {}

  void run() {
    const int *group = table(street.group) + task.group, *code = table(street.side[me].code);
    for (board = group[0]; board < group[1]; board++) {
      for (int player = 0; player < 2; player++) {
        const int place = street.side[player].stand_in;
        stand_in[player] = place ? table(place) + board * plan.hands[player] : nullptr;
      }
      if (!task.only_down) terminals.deal(call, me, task.street, board, stand_in);
      const Word *end = (const Word *)table(code[street.side[me].pieces]);
      for (auto *word = (const Word *)table(code[0]); word < end; word += 1 + word->count)
        follow(word, board == group[0]);
    }
  }

 private:
  const int *table(int place) const { return (const int *)&plan + place; }
  V *slot(int number, int plane = 0) const { return slots + (plane * plan.slots + number) * width; }
  Real *work(long row) const { return (Real *)call.buffer[WORK] + row * plan.width; }

  template <class T> T *rows(int buffer, int player) const {
    const Side &side = street.side[player];
    return (T *)call.buffer[buffer + player] + side.start + long(board) * side.rows * plan.hands[player];
  }

  INLINE void follow(const Word *word, bool is_first) {
    const auto at = [this](int number) { return slot(number); };
    if (task.only_down && word->operation > EXIT) return;
    switch (word->operation) {
      case ENTER: return enter(*word);
      case SPLIT: return decide<SPLIT>(word, you);
      case EXIT: return task.only_down ? pass_down(word[1]) : pass_up(word[1]);
      case FOLDS:
        for (int k = 0; k < word->count; k += W)
          terminals.template pay<false>(word + 1 + k, word->count - k < W ? word->count - k : W, at);
        return;
      case SHOWDOWNS:
        for (int k = 0; k < word->count; k += W)
          terminals.template pay<true>(word + 1 + k, word->count - k < W ? word->count - k : W, at);
        return;
      case SUM: return sum(word);
      case CHOOSE: return decide<CHOOSE>(word, me);
      case LEAVE: return leave(word[1], is_first);
    }
  }

  void enter(Word entry) {
    const long above = ((const Board *)table(street.board))[board].above;
    const Real *reach = work(street.reach + above * street.entries + entry.index);
    V *to = slot(entry.slot);
    if (task.street) along<W>(yours, [&](int v, int n) { to[v] = load(reach + v * W, n); });
    else along<W>(yours, [&](int v, int) { to[v] = V{} + 1; });
    for (int h = 0; stand_in[you] && h < yours; h++) ((Real *)to)[h] *= stand_in[you][h] == h;
  }

  void pass_down(Word deal) {
    const Real *reach = (const Real *)slot(deal.slot);
    Real *to = work((&street + 1)->reach + long(board) * street.deals + deal.index);
    if (!stand_in[you]) std::memcpy(to, reach, yours * sizeof(Real));
    else for (int h = 0; h < yours; h++) to[h] = reach[stand_in[you][h]];
  }

  // The groups are added in a fixed order, so it does not matter which threads worked them out.
  void pass_up(Word deal) {
    const int *below = table(street.below) + board, *owner = stand_in[me];
    for (int plane = 0; plane < PLANES; plane++) {
      V *value = slot(deal.target, plane);
      std::memset(value, 0, width * BYTES);
      for (long group = below[0]; group < below[1]; group++) {
        const Real *part = work((&street + 1)->partial + (group * street.deals + deal.index) * 2 + plane);
        along<W>(mine, [&](int v, int n) { value[v] += load(part + v * W, n); });
      }
      Real *each = (Real *)value;
      for (int h = 0; owner && h < mine; h++)
        if (owner[h] != h) each[owner[h]] += each[h], each[h] = 0;
    }
    if (LEARNS) return;
    Real *found = (Real *)call.buffer[FOUND] + street.side[me].found;
    std::memcpy(found + (long(board) * street.deals + deal.index) * mine, slot(deal.target), mine * sizeof(Real));
  }

  void leave(Word entry, bool is_first) {
    for (int plane = 0; plane < PLANES; plane++) {
      const V *value = slot(entry.slot, plane);
      Real *part = work(street.partial + (long(task.group) * street.entries + entry.index) * 2 + plane);
      along<W>(mine, [&](int v, int n) {
        const V own = !plane || entry.flag ? value[v] : V{};
        store(part + v * W, n, is_first ? own : load(part + v * W, n) + own);
      });
      if (LEARNS || task.street) continue;
      double total = 0;
      for (int h = 0; h < mine; h++) total += part[h];
      ((Real *)call.buffer[FOUND])[2 * plane + me] = total;
    }
  }

  void sum(const Word *word) {
    const int count = word->count, vectors = (mine + W - 1) / W;
    for (int plane = 0; plane < PLANES; plane++) {
      const V *terms[count];
      int found = 0;
      for (int a = 1; a <= count; a++)
        if (!plane || word[a].flag) terms[found++] = slot(word[a].slot, plane);
      V *to = slot(word->slot, plane);
      for (int v = 0; found && v < vectors; v++) {
        V total = terms[0][v];
        for (int a = 1; a < found; a++) total += terms[a][v];
        to[v] = total;
      }
    }
  }

  // The usual numbers of actions get loops of their own, which unroll.
  template <int OPERATION> INLINE void decide(const Word *word, int player) {
    const Side &side = street.side[player];
    const int *sites = (const int *)call.buffer[SITES + player];
    const long site = sites ? sites[side.sites + board * side.decisions + word->index] : -1;
    if (site >= 0) return decision<OPERATION, 0, true>(word, site * plan.hands[player]);
    if (word->count == 2) return decision<OPERATION, 2, false>(word, 0);
    if (word->count == 3) return decision<OPERATION, 3, false>(word, 0);
    return decision<OPERATION, 0, false>(word, 0);
  }

  // SPLIT shares the other's reach out among the actions, and moves the other's average toward it.
  // CHOOSE values an own decision, and adds to its regrets or finds what a best response gains.
  template <int OPERATION, int ACTIONS, bool RULED> void decision(const Word *word, long site) {
    constexpr bool OWN = OPERATION == CHOOSE;
    const int count = ACTIONS ? ACTIONS : word->count, player = OWN ? me : you, hands = plan.hands[player];
    const auto rates = LEARNS ? *(const Rates<Real> *)call.buffer[RATES] : Rates<Real>{};
    [[maybe_unused]] const uint32_t dither = rates.dither;
    const bool as_given = !LEARNS && !RULED && ((const Options *)call.buffer[OPTIONS])->mode == PROBABILITIES;
    const bool averages = LEARNS && !task.only_down;
    const Real *fixed = RULED ? (const Real *)call.buffer[FIXED + player] + site : nullptr;
    V *const here = slot(word->slot), *const gain = slot(word->slot, 1);

    Weight *weight[ACTIONS ? ACTIONS : count];
    Mean *mean[ACTIONS ? ACTIONS : count];
    V *child[ACTIONS ? ACTIONS : count], *gains[ACTIONS ? ACTIONS : count];
    for (int a = 0; a < count; a++) {
      const Word action = word[1 + a];
      weight[a] = rows<Weight>(LEARNS ? REGRET : AVERAGE, player) + long(action.index) * hands;
      mean[a] = rows<Mean>(AVERAGE, player) + long(action.index) * hands;
      child[a] = slot(action.slot), gains[a] = action.flag ? slot(action.slot, 1) : nullptr;
    }

    const long next = long(street.side[player].rows) * hands;
    along<W>(hands, [&](int v, int n) __attribute__((always_inline)) {
      // A row is too short for the processor to foresee, so ask for the next board's now.
      for (int a = 0; a < count; a++) {
        __builtin_prefetch(weight[a] + next + v * W, 0, 2);
        if (!OWN && LEARNS) __builtin_prefetch(mean[a] + next + v * W, 0, 2);
      }
      const auto given = [&](int a) { return RULED ? load(fixed + a * hands + v * W, n) : V{} - 1; };
      const auto if_free = [&](int a, V x, V otherwise = V{}) { return !RULED ? x : given(a) < 0 ? x : otherwise; };
      const auto positive = [&](int a) {
        const V x = load(weight[a] + v * W, n);
        return as_given ? x : if_free(a, x <= 0 ? V{} : x);
      };
      V mass = positive(0), free = V{} + Real(RULED ? 0 : count), rest = V{} + 1;
      for (int a = 1; a < count; a++) mass += positive(a);
      for (int a = 0; RULED && a < count; a++) free += if_free(a, V{} + 1), rest -= if_free(a, V{}, given(a));
      // Without a positive weight, each free action gets 1.
      const V even = as_given ? V{} : mass == 0 ? V{} + 1 : V{};
      const V scale = as_given ? V{} + 1 : 1 / (mass == 0 ? free : mass);
      const auto share = [&](int a) { return if_free(a, (positive(a) + even) * scale); };

      if constexpr (!OWN) {
        const V reach = here[v];
        for (int a = 0; a < count; a++) {
          const V plan = child[a][v] = reach * if_free(a, RULED ? rest * share(a) : share(a), given(a));
          if (!averages) continue;
          const V old = load(mean[a] + v * W, n);
          store(mean[a] + v * W, n, old + (if_free(a, plan) * rates.unit - old) * rates.step, dither);
        }
      } else {
        const auto q = [&](int a) { return child[a][v]; };
        V chosen = share(0) * q(0), forced = {};
        for (int a = 1; a < count; a++) chosen += share(a) * q(a);
        for (int a = 0; RULED && a < count; a++) forced += if_free(a, V{}, given(a) * q(a));
        if constexpr (LEARNS) {
          const V residue = chosen * (2 * std::numeric_limits<Real>::epsilon());
          for (int a = 0; a < count; a++) {
            const V old = load(weight[a] + v * W, n), latest = if_free(a, without_residue(q(a) - chosen, residue));
            store(weight[a] + v * W, n, old * (old > 0 ? rates.positive : rates.negative) + latest, dither);
          }
        } else {
          V best = V{} - std::numeric_limits<Real>::max(), later = {};
          for (int a = 0; a < count; a++) {
            const V after = gains[a] ? gains[a][v] : V{}, option = if_free(a, q(a) - chosen + after, best);
            best = option < best ? best : option, later += if_free(a, V{}, given(a) * after);
            if (RULED) store((Real *)call.buffer[AT_SITES + me] + site + a * hands + v * W, n, q(a) + after);
          }
          gain[v] = RULED ? later + (free > 0 ? rest * best : V{}) : best;
        }
        here[v] = RULED ? forced + rest * chosen : chosen;
      }
    });
  }
};

template <class Real, class Regret, class Mean> void run(const Call &call, Task task, char *scratch) {
  if (((const Options *)call.buffer[OPTIONS])->mode == LEARN) Sweep<Real, Regret, Mean, true>(call, task, scratch).run();
  else Sweep<Real, Mean, Mean, false>(call, task, scratch).run();
}

size_t scratch_bytes(const Plan &plan, int types) {
  const size_t rows = size_t(2) * plan.slots * plan.width;
  return types == FLOAT64 ? sizeof(Terminals<double>) + 8 * rows : sizeof(Terminals<float>) + 4 * rows;
}

void work(const Call &call, Task task, char *scratch) {
  switch (((const Options *)call.buffer[OPTIONS])->types) {
    case FLOAT32: return run<float, float, float>(call, task, scratch);
    case FLOAT16: return run<float, BFloat16, Float16>(call, task, scratch);
    case FLOAT64: return run<double, double, double>(call, task, scratch);
  }
}

}  // namespace

template <> Worker worker<VECTOR_BITS>() { return {scratch_bytes, work}; }

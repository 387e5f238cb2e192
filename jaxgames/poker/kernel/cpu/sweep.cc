// Follows a street's instructions on one board at a time, with a hand in each lane.
// It is compiled once for each VECTOR_BITS.
#include "sweep.h"

#include "terminals.h"

namespace {

// About what memory delivers while the first of it is on its way.
constexpr int LEAD_BYTES = 6000;

// Runs ahead of one operation, and names the rows that it will read, on this board or the next.
// A row is too short for the processor to foresee them.
class Lookout {
  const Word *begin, *end, *word;
  int operation, left = 0;
  long rows, first_row = 0;

 public:
  Lookout() = default;
  Lookout(const Word *begin, const Word *end, int operation, int rows, int lead)
      : begin(begin), end(end), word(begin), operation(operation), rows(rows) {
    while (lead--) next();
  }

  void leave_board() { first_row -= rows; }

  long next() {
    while (!left) {
      if (word == end) word = begin, first_row += rows;
      left = word->operation == operation ? word->count : 0;
      word += left ? 1 : 1 + word->count;
    }
    left--;
    return first_row + word++->index;
  }
};

// The policy comes from rows of type `Weight`, and the average lies in rows of type `Mean`.
template <class Real, class Weight, class Mean, bool LEARNS> class Sweep {
  using V = Vector<Real>;
  static constexpr int W = BYTES / sizeof(Real);
  // A measurement keeps a second row beside each value: what a best response would gain.
  static constexpr int PLANES = LEARNS ? 1 : 2;

  const Call &call;
  const Options &options;
  const Plan &plan;
  const Task task;
  const Street &street;
  Terminals<Real> &terminals;
  V *const slots;
  const int me, you, mine, yours, width;
  int board;
  const int *stand_in[2];
  Lookout lookout[2];

 public:
  Sweep(const Call &call, Task task, char *scratch)
      : call(call), options(*(const Options *)call.buffer[OPTIONS]),
        plan(*(const Plan *)call.buffer[PLAN]), task(task), street(plan.street[task.street]),
        terminals(*(Terminals<Real> *)scratch), slots((V *)(scratch + sizeof(Terminals<Real>))),
        me(task.player), you(!me), mine(plan.hands[me]), yours(plan.hands[you]),
        width(plan.width / W) {}

  void run() {
    const int *group = table(street.group) + task.group, *code = table(street.side[me].code);
    const auto *begin = (const Word *)table(code[0]),
               *end = (const Word *)table(code[street.side[me].pieces]);
    for (int own = 0; own < 2; own++) {
      const Side &side = street.side[own ? me : you];
      const int lead =
          side.decisions ? 1 + LEAD_BYTES / (sizeof(Weight) * plan.hands[own ? me : you]) : 0;
      lookout[own] = {begin, end, own ? CHOOSE : SPLIT, side.rows, lead};
    }
    for (board = group[0]; board < group[1]; board++) {
      for (int player = 0; player < 2; player++) {
        const int place = street.side[player].stand_in;
        stand_in[player] = place ? table(place) + board * plan.hands[player] : nullptr;
      }
      if (!task.only_down) terminals.deal(call, me, task.street, board, stand_in);
      for (const Word *word = begin; word < end; word += 1 + word->count)
        follow(word, board == group[0]);
      for (Lookout &own : lookout) own.leave_board();
    }
  }

 private:
  const int *table(int place) const { return (const int *)&plan + place; }
  V *slot(int number, int plane = 0) const { return slots + (plane * plan.slots + number) * width; }
  Real *work(long row) const { return (Real *)call.buffer[WORK] + row * plan.width; }

  template <class T> T *rows(int buffer, int player) const {
    const Side &side = street.side[player];
    return (T *)call.buffer[buffer + player] + side.start +
           long(board) * side.rows * plan.hands[player];
  }

  INLINE void follow(const Word *word, bool is_first) {
    if (task.only_down && word->operation > EXIT) return;
    switch (word->operation) {
      case ENTER: return enter(*word);
      case SPLIT: return decide<SPLIT>(word, you);
      case EXIT: return task.only_down ? pass_down(word[1]) : pass_up(word[1]);
      case FOLDS: return pay<false>(word);
      case SHOWDOWNS: return pay<true>(word);
      case SUM: return sum(word);
      case CHOOSE: return decide<CHOOSE>(word, me);
      case LEAVE: return leave(word[1], is_first);
    }
  }

  template <bool SHOWDOWN> void pay(const Word *word) {
    for (int done = 0; done < word->count; done += W) {
      const int count = word->count - done < W ? word->count - done : W;
      terminals.template pay<SHOWDOWN>(word + 1 + done, count, slots, width);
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
    else
      for (int h = 0; h < yours; h++) to[h] = reach[stand_in[you][h]];
  }

  // The groups are added in a fixed order, so it does not matter which threads worked them out.
  void pass_up(Word deal) {
    const int *below = table(street.below) + board, *owner = stand_in[me];
    for (int plane = 0; plane < PLANES; plane++) {
      V *value = slot(deal.target, plane);
      std::memset(value, 0, width * BYTES);
      for (long group = below[0]; group < below[1]; group++) {
        const Real *part =
            work((&street + 1)->partial + (group * street.deals + deal.index) * 2 + plane);
        along<W>(mine, [&](int v, int n) { value[v] += load(part + v * W, n); });
      }
      Real *each = (Real *)value;
      for (int h = 0; owner && h < mine; h++)
        if (owner[h] != h) each[owner[h]] += each[h], each[h] = 0;
    }
    if (LEARNS) return;
    Real *found = (Real *)call.buffer[FOUND] + street.side[me].found;
    std::memcpy(found + (long(board) * street.deals + deal.index) * mine, slot(deal.target),
                mine * sizeof(Real));
  }

  void leave(Word entry, bool is_first) {
    for (int plane = 0; plane < PLANES; plane++) {
      const V *value = slot(entry.slot, plane);
      Real *part =
          work(street.partial + (long(task.group) * street.entries + entry.index) * 2 + plane);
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
      V *const to = slot(word->slot, plane);
      const V *total = nullptr;
      // A term that lies where the sum goes must be read first.
      for (int a = 1; a <= count; a++)
        if ((!plane || word[a].flag) && word[a].slot == word->slot) total = to;
      for (int a = 1; a <= count; a++) {
        if ((plane && !word[a].flag) || word[a].slot == word->slot) continue;
        const V *term = slot(word[a].slot, plane);
        if (total)
          for (int v = 0; v < vectors; v++) to[v] = total[v] + term[v];
        total = total ? to : term;
      }
      if (total && total != to) std::memcpy(to, total, vectors * BYTES);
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
    constexpr Real EPSILON = std::numeric_limits<Real>::epsilon();
    const int count = ACTIONS ? ACTIONS : word->count, player = OWN ? me : you;
    const int hands = plan.hands[player];
    const auto rates = LEARNS ? *(const Rates<Real> *)call.buffer[RATES] : Rates<Real>{};
    const bool as_given = !LEARNS && !RULED && options.mode == PROBABILITIES;
    const bool averages = LEARNS && !OWN && !task.only_down;
    const Real *const fixed = (const Real *)call.buffer[FIXED + player] + site;
    Real *const at_site = (Real *)call.buffer[AT_SITES + player] + site;
    Weight *const weights = rows<Weight>(LEARNS ? REGRET : AVERAGE, player);
    Mean *const means = rows<Mean>(AVERAGE, player);
    V *const here = slot(word->slot), *const gain = slot(word->slot, 1);

    // One action's rows, and its numbers for one vector of hands.
    struct Action {
      long row, coming;
      V *child, *gain;
    };
    struct Entry {
      V weight, share, given, q, mean;
    };
    const auto if_free = [](const Entry &x, V yes, V no) {
      return !RULED ? yes : x.given < 0 ? yes : no;
    };
    Action listed[ACTIONS ? ACTIONS : count], *const action = listed;
    for (int a = 0; a < count; a++) {
      const Word own = word[1 + a];
      action[a].coming = lookout[OWN].next() * hands;
      action[a].row = long(own.index) * hands;
      action[a].child = slot(own.slot), action[a].gain = own.flag ? slot(own.slot, 1) : nullptr;
    }

    along<W>(hands, [&](int v, int n) __attribute__((always_inline)) {
      Entry x[ACTIONS ? ACTIONS : count];
      const V one = V{} + 1;
      V mass = {}, free = RULED ? V{} : one * Real(count), rest = one;
      for (int a = 0; a < count; a++) {
        __builtin_prefetch(weights + action[a].coming + v * W);
        if (averages) __builtin_prefetch(means + action[a].coming + v * W);
        if (averages) x[a].mean = load(means + action[a].row + v * W, n);
        if (RULED) x[a].given = load(fixed + a * hands + v * W, n);
        if (RULED) free += if_free(x[a], one, V{}), rest -= if_free(x[a], V{}, x[a].given);
        const V weight = x[a].weight = load(weights + action[a].row + v * W, n);
        x[a].share = as_given ? weight : if_free(x[a], weight <= 0 ? V{} : weight, V{});
        mass = a ? mass + x[a].share : x[a].share;
      }
      // Without a positive weight, each free action gets 1.
      const V scale = 1 / (mass == 0 ? free : mass);
      for (int a = 0; !as_given && a < count; a++)
        x[a].share = if_free(x[a], mass == 0 ? scale : x[a].share * scale, V{});

      if constexpr (!OWN) {
        const V reach = here[v];
        for (int a = 0; a < count; a++) {
          const V plan =
              reach * (RULED ? if_free(x[a], rest * x[a].share, x[a].given) : x[a].share);
          action[a].child[v] = plan;
          if (!averages) continue;
          const V mean =
              x[a].mean + (if_free(x[a], plan, V{}) * rates.unit - x[a].mean) * rates.step;
          store(means + action[a].row + v * W, n, mean, rates.dither);
        }
      } else {
        V chosen = {}, forced = {};
        for (int a = 0; a < count; a++) {
          x[a].q = action[a].child[v];
          chosen = a ? chosen + x[a].share * x[a].q : x[a].share * x[a].q;
          if (RULED) forced += if_free(x[a], V{}, x[a].given * x[a].q);
        }
        if constexpr (LEARNS) {
          for (int a = 0; a < count; a++) {
            const V latest =
                if_free(x[a], without_residue(x[a].q - chosen, 2 * EPSILON * chosen), V{});
            const V kept = x[a].weight * (x[a].weight > 0 ? rates.positive : rates.negative);
            store(weights + action[a].row + v * W, n, kept + latest, rates.dither);
          }
        } else {
          V best = V{} - std::numeric_limits<Real>::max(), later = {};
          for (int a = 0; a < count; a++) {
            const V after = action[a].gain ? action[a].gain[v] : V{};
            const V option = if_free(x[a], x[a].q - chosen + after, best);
            best = option < best ? best : option;
            if (RULED) later += if_free(x[a], V{}, x[a].given * after);
            if (RULED) store(at_site + a * hands + v * W, n, x[a].q + after);
          }
          gain[v] = RULED ? later + (free > 0 ? rest * best : V{}) : best;
        }
        here[v] = RULED ? forced + rest * chosen : chosen;
      }
    });
  }
};

template <class Real, class Regret, class Mean>
void run(const Call &call, Task task, char *scratch) {
  if (((const Options *)call.buffer[OPTIONS])->mode == LEARN)
    Sweep<Real, Regret, Mean, true>(call, task, scratch).run();
  else Sweep<Real, Mean, Mean, false>(call, task, scratch).run();
}

size_t scratch_bytes(const Plan &plan, int types) {
  const size_t rows = size_t(2) * plan.slots * plan.width;
  return types == FLOAT64 ? sizeof(Terminals<double>) + 8 * rows
                          : sizeof(Terminals<float>) + 4 * rows;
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

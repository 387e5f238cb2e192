// SPLIT and CHOOSE: all that reads or writes a solver's state.
#pragma once

// The other's decision shares the reach out among its actions, and moves the average toward that.
// An own decision is valued, and adds to its regrets or finds what a best response gains.
template <bool OWN, int ACTIONS, bool RULED>
INLINE void decision(const Block &block, Word head, int at, Long site = 0) {
  constexpr int HELD = ACTIONS ? ACTIONS : 1;
  const bool as_given = !LEARNS && !RULED && block.stage.as_given;
  const bool averages = LEARNS && !OWN && !block.stage.only_down;
  const Rows<Weight> weights = block.weights(OWN);
  const Rows<Mean> means = block.means(OWN);
  const auto for_actions = [&](auto f) {
#pragma unroll HELD
    for (int a = 0; a < (ACTIONS ? ACTIONS : head.count); a++) f(a);
  };

  // Beside each weight it holds the other's average, or the own value.
  Word actions[HELD] = {};
  Pair held[HELD] = {}, beside[HELD] = {};
  if constexpr (ACTIONS)
    for_actions([&](int a) {
      actions[a] = block.word(at, a);
      held[a] = weights.read(actions[a].index);
      if (averages) beside[a] = means.read(actions[a].index);
    });
  const auto action = [&](int a) { return ACTIONS ? actions[a] : block.word(at, a); };
  const auto weight = [&](int a) { return ACTIONS ? held[a] : weights.read(action(a).index); };
  const auto at_site = [&](int which) {
    return Rows<Real>(block.buffer<Real>(which + OWN) + site, block.hands(OWN));
  };
  const auto given = [&](int a) { return RULED ? at_site(FIXED).read(a) : Pair{}; };
  const auto if_free = [&](int a, Pair yes, Pair no = {}) {
    const auto chosen = [](Real fixed, Real x, Real y) { return fixed < 0 ? x : y; };
    return RULED ? each(chosen, given(a), yes, no) : yes;
  };
  const auto positive = [&](int a) {
    return if_free(a, each([&](Real x) { return x <= 0 && !as_given ? 0 : x; }, weight(a)));
  };

  const Pair one = {1, 1};
  Pair mass = {}, free = {}, rest = one;
  for_actions([&](int a) {
    mass = mass + positive(a), free = free + if_free(a, one);
    if (RULED) rest = rest - if_free(a, {}, given(a));
  });
  // Without a positive weight, each free action gets 1.
  const Pair even = each([&](Real x) { return Real(x < TINY && !as_given); }, mass);
  const auto share_of_one = [](Real x, Real count) { return inverse(x < TINY ? count : x); };
  const Pair scale = as_given ? one : each(share_of_one, mass, free);
  const auto share = [&](int a) { return if_free(a, (positive(a) + even) * scale); };
  const Rates<Real> rates = block.facts.rates;

  if constexpr (!OWN) {
    const Pair reach = block.slot(head.slot).get();
    for_actions([&](int a) {
      const Pair plan = reach * if_free(a, RULED ? rest * share(a) : share(a), given(a));
      block.slot(action(a).slot).set(plan);
      if (!averages) return;
      const Pair old = ACTIONS ? beside[a] : means.read(action(a).index);
      const Pair mean = old + (if_free(a, plan) * rates.unit - old) * rates.step;
      means.write(action(a).index, mean, rates.dither);
    });
  } else {
    for_actions([&](int a) {
      if (ACTIONS) beside[a] = block.slot(action(a).slot).get();
    });
    const auto q = [&](int a) { return ACTIONS ? beside[a] : block.slot(action(a).slot).get(); };
    Pair chosen = {}, forced = {};
    for_actions([&](int a) {
      chosen = chosen + share(a) * q(a);
      if (RULED) forced = forced + if_free(a, {}, given(a) * q(a));
    });
    if constexpr (LEARNS) {
      const auto discounted = [&](Real x) { return x * (x > 0 ? rates.positive : rates.negative); };
      for_actions([&](int a) {
        const Pair latest = if_free(a, without_residue(q(a) - chosen, chosen * (2 * EPSILON)));
        weights.write(action(a).index, each(discounted, weight(a)) + latest, rates.dither);
      });
    } else {
      Pair best = one * -LARGEST, later = {};
      for_actions([&](int a) {
        const Pair after = action(a).flag ? block.slot(action(a).slot, 1).get() : Pair{};
        const Pair option = if_free(a, q(a) - chosen + after, best);
        best = each([](Real x, Real y) { return x < y ? y : x; }, option, best);
        if (!RULED) return;
        later = later + if_free(a, {}, given(a) * after);
        at_site(AT_SITES).write(a, q(a) + after);
      });
      const auto if_any = [](Real count, Real x) { return count > 0 ? x : 0; };
      block.slot(head.slot, 1).set(RULED ? later + each(if_any, free, rest * best) : best);
    }
    block.slot(head.slot).set(RULED ? forced + rest * chosen : chosen);
  }
}

// The usual numbers of actions get code of their own, which asks for all its rows at once.
template <bool OWN> INLINE void decide(const Block &block, Word head, int at) {
  const int *sites = block.buffer<int>(SITES + OWN);
  const Long site = sites ? sites[block.facts.of[OWN].sites + head.index] : -1;
  if (site >= 0) return decision<OWN, 0, true>(block, head, at, site * block.hands(OWN));
  if (head.count == 2) return decision<OWN, 2, false>(block, head, at);
  if (head.count == 3) return decision<OWN, 3, false>(block, head, at);
  if (head.count == 4) return decision<OWN, 4, false>(block, head, at);
  return decision<OWN, 0, false>(block, head, at);
}

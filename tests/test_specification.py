import math

import pytest

from jaxgames import GameError
from jaxgames.specification import Call, build, canonical, parse


def solver(alpha=1.0, form="plain", *, budget=0):
    return alpha, form, budget


def make(spec):
    nested = {"decay": lambda start, power=1: ("decay", start, power)}
    return build(spec, {"solver": solver}, kind="solver", nested=nested, context={"budget": 9})


def test_values_are_read_as_in_python_with_bare_words_as_strings():
    call = parse(" f(-2, a=1e-3, b=true, c=False, d=none, e=[0.5, 'all-in', [1]], g=tree, h=-inf)")
    expected = {"a": 1e-3, "b": True, "c": False, "d": None, "e": (0.5, "all-in", (1,))}
    assert call == Call("f", (-2,), expected | {"g": "tree", "h": -math.inf})
    assert parse("f({flop: '50%', 0: {'a': 1}})").args == ({"flop": "50%", 0: {"a": 1}},)
    assert parse("f") == parse("f()") == Call("f", (), {})


def test_build_calls_the_factory_with_nested_calls_and_context():
    assert make("solver") == (1.0, "plain", 9)
    assert make("solver(decay(2, power=0.5), form=sequence)") == (("decay", 2, 0.5), "sequence", 9)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("solvr", "unknown solver 'solvr'; did you mean 'solver'"),
        ("solver(alfa=1)", "unknown solver argument 'alfa'; did you mean 'alpha'"),
        ("solver(budget=1)", "unknown solver argument 'budget'"),
        ("solver(decai(1))", "did you mean 'decay'"),
        ("solver(decay())", "missing a required argument: 'start'"),
        ("solver(1, 2, 3)", "too many positional"),
        ("solver(1, alpha=2)", "multiple values"),
        ("solver(alpha=1, alpha=2)", "given twice"),
        ("solver(alpha=1", "cannot read"),
        ("solver(alpha=2**9)", "not a number"),
        ("solver(alpha=-word)", "not a number"),
        ("solver(alpha=1j)", "not a number"),
        ("solver(**options)", "not allowed"),
        ("solver(alpha=open('x'))", "unknown function 'open'"),
        ("math.sqrt(2)", "not a name or a call"),
        ("", "cannot read"),
        ("solver(\0)", "cannot read"),
        pytest.param("solver(" + "[" * 3000 + "]" * 3000 + ")", "cannot read", id="deep"),
        pytest.param("solver(" + "-" * 9000 + "1)", "cannot read", id="signs"),
        pytest.param("solver(" + "1," * 50_000 + ")", "over 100,000 characters", id="long"),
    ],
)
def test_a_bad_specification_is_refused_with_its_cause(spec, message):
    with pytest.raises(GameError, match=message):
        make(spec)


def test_the_canonical_form_leaves_out_defaults():
    assert canonical("f", a=(1, 1)) == "f"
    assert canonical("f", a=(1, 1), b=(2, 1), c=("x", None)) == "f(b=2, c='x')"

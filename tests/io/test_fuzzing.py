"""Whatever a file holds, it is read as something valid or refused with a GameError."""

import random
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames.io.disk import read_npz, write_npz

SAMPLES = Path(__file__).parent / "version_1"
PIECES = (
    *b"\" { } [ ] ( ) , ; : \\ % | ' # - . / 0 1 2 7 -1 1/0 1e999999999 1e39 nan t p c".split(),
    *(b" ", b"\n", b"\t", b"\0", b"\xff", b'""', b"{ }", b"9" * 30, "²٣".encode(), b"true"),
    b"null",
)


def mutated(data, rng):
    pieces = re.findall(rb"\w+|.", data, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 5])):
        here, there = rng.randrange(len(pieces) + 1), rng.randrange(len(pieces) + 1)
        match rng.randrange(10):
            case 0:
                del pieces[here:]
            case 1 | 2:
                del pieces[here : here + rng.choice([1, 1, 3, 20])]
            case 3:
                pieces[here:here] = pieces[there : there + rng.choice([1, 5, 30])]
            case 4:
                pieces[here : here + 1] = [rng.randbytes(1)]
            case _:
                pieces[here : here + rng.randrange(2)] = [rng.choice(PIECES)]
    return b"".join(pieces)


@pytest.mark.filterwarnings("ignore:.*created on Python 2")
@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_a_damaged_file_raises_nothing_but_game_error(write, name):
    rng, data, refused = random.Random(name), (SAMPLES / name).read_bytes(), 0
    game = jg.load(SAMPLES / "tree.efg")
    for _ in range(rounds := 250):
        path = write(name, mutated(data, rng))
        try:
            if name.startswith("policy"):
                arrays = jg.load_policy(game, path)
            elif name.startswith("lock."):
                arrays = jg.lock(game, jg.read_lock(game, path)).probabilities
            else:
                arrays = [jg.read_game(path).payoffs]
        except jg.GameError:
            refused += 1
        else:
            assert all(np.isfinite(array).all() for array in arrays)
    assert refused > rounds // 4


def changed(value, rng):
    """``value`` with one part, at any depth, dropped or replaced."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice([None, -1, 0, 3, 0.5, "", "tree", [], {}, [[]], [1, 2], True])
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.2:
        del value[key]
    else:
        value[key] = changed(value[key], rng)
    return value


@pytest.mark.parametrize("name", ["tree.npz", "table.npz", "locked.npz", "factored.npz"])
def test_an_intact_archive_with_wrong_content_raises_nothing_but_game_error(tmp_path, name):
    rng, path, refused = random.Random(name), tmp_path / name, 0
    for _ in range(rounds := 150):
        header, arrays = read_npz(SAMPLES / name)
        if (draw := rng.random()) < 0.2:
            header = changed(header, rng)
        elif draw < 0.6:
            header["structure"] = changed(header["structure"], rng)
        else:
            old = arrays.pop(key := rng.choice(sorted(arrays)))
            arrays[key] = rng.choice(
                [old[1:], old[::-1], old[None], old.sum(), old + 1, old * np.nan]
            )
        with path.open("wb") as file:
            write_npz(file, header, arrays)
        try:
            game = jg.read_game(path)
        except jg.GameError:
            refused += 1
        else:
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(game))
    assert refused > rounds // 2

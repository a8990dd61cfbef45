"""Saved proofs come back whole, and no damaged, forged or endless file gets past the reader."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

import lasserre as ls
from lasserre.__main__ import main
from lasserre.certificates import codec, files
from lasserre.certificates.proof import (
    Cases,
    Division,
    Inference,
    Lattice,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    WeightedSquares,
)
from lasserre.sets.box import Box
from lasserre.sets.propagation import Narrowing

# These files were written in version 1 of the format. They must open for ever: never rewrite them.
SAMPLES = Path(__file__).parent / "samples"
EVERY_KIND, QUOTIENT = SAMPLES / "every_kind_v1.json", SAMPLES / "quotient_v1.json"
x, y = sp.symbols("x y")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "proof.json"


@pytest.mark.parametrize(
    ("optimise", "objective", "domain", "value"),
    [
        (ls.minimize, x * y, ls.ball([x, y], 1), -0.5),
        (ls.minimize, (1 - x) ** 2 + 100 * (y - x**2) ** 2, None, 0),
        (ls.maximize, x + 0.1 * y, ls.sphere([x, y]), 1.01**0.5),
        (ls.minimize, x**2, ls.box({x: (-3, -2)}) | ls.box({x: (1, 2)}), 1),
        (ls.minimize, x + 1 / x, ls.box({x: (0.5, 3)}), 2),
        (ls.minimize, x, ls.Domain([x * y >= 1, x**2 + y**2 <= 1]), np.inf),
        (ls.maximize, x, ls.Domain([x**2 <= -1]), -np.inf),
    ],
)
def test_a_saved_proof_comes_back_whole(path, optimise, objective, domain, value):
    exact = optimise(objective, domain).certificate.exact()
    exact.save(path)
    written = path.read_bytes()
    loaded = ls.load_certificate(str(path))
    assert loaded.verify() and main(["verify", str(path)]) == 0
    assert loaded.bound == exact.bound and float(loaded.bound) == pytest.approx(value, abs=1e-5)
    assert sp.cancel(loaded.objective / loaded.denominator - sp.nsimplify(objective)) == 0
    loaded.save(path)
    assert path.read_bytes() == written


def test_the_samples_open_and_hold():
    binary, quotient = map(ls.load_certificate, (EVERY_KIND, QUOTIENT))
    assert binary.verify() and (binary.objective, binary.bound) == (x, 0)
    assert [piece.equalities for piece in binary.domain.pieces] == [[x**2 - x], []]
    assert quotient.verify() and quotient.upper and 0.5 <= quotient.bound < 0.500001
    assert quotient.objective / quotient.denominator == x / (x**2 + 1)


def test_the_command_states_the_claim_and_loads_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "lasserre", "verify", str(QUOTIENT)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "objective <= " in done.stdout and "-x**4 - x + 3 >= 0" in done.stdout
    assert "lasserre.certificates.checker" in done.stderr
    for module in ("lasserre.sdp", "lasserre.hierarchy", "scs", "picos", "qics", "sympy"):
        assert f" {module}" not in done.stderr


def changed(path, sample, place, value):
    document = json.loads(sample.read_text())
    part = document
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("sample", "key", "value"),
    [
        (EVERY_KIND, "bound", "1/1000"),
        (EVERY_KIND, "bound", "inf"),
        (EVERY_KIND, "upper", True),
        (EVERY_KIND, "objective", [[[[0, 1]], "-1"]]),
        (EVERY_KIND, "denominator", [[[], "-1"]]),
        (QUOTIENT, "bound", "499/1000"),
        (QUOTIENT, "denominator", None),
        (QUOTIENT, "domain", [{"nonnegative": [], "vanishing": []}] * 2),
    ],
)
def test_a_forged_claim_fails(path, capsys, sample, key, value):
    assert not ls.load_certificate(changed(path, sample, ["claim", key], value)).verify()
    assert main(["verify", str(path)]) == 1
    assert "NOT PROVED" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (["format"], "other", "not a certificate"),
        (["version"], 3, "upgrade"),
        (["version"], True, "format version"),
        (["claim", "bound"], 0.5, "/claim/bound: expected a fraction"),
        (["claim", "bound"], "1/0", "expected a fraction"),
        (["claim", "bound"], "1e999999999", "expected a fraction"),
        (["claim", "bound"], "__import__('os')", "expected a fraction"),
        pytest.param(["claim", "bound"], "9" * 100_001, "at most 100,000", id="long"),
        (["claim", "note"], "", "'note' is unknown"),
        (["claim", "variables"], ["x", "x"], "twice"),
        (["claim", "variables"], ["x"], "declared variables"),
        (["claim", "domain"], [], "no set"),
        (["claim", "objective"], [[[[0, 0]], "1"]], "positive power"),
        (["claim", "objective"], [[[[1, 1], [0, 1]], "1"]], "rising order"),
        (["claim", "objective"], [[[[-1, 1]], "1"]], "whole number"),
        (["claim", "objective"], [[[], "1"], [[], "2"]], "twice"),
        (["claim", "proofs"], [0, 0], "nothing else uses"),
        (["claim", "proofs"], [0], "node 1 belongs to no proof"),
        (["nodes", 0, "conclusion", "proofs"], [0], "later node"),
        (["nodes", 0, "conclusion", "kind"], "trust me", "one of the kinds"),
        (["nodes", 0, "steps", 0, "constraint"], 999, "listed polynomial"),
    ],
)
def test_damage_is_named(path, capsys, place, value, words):
    with pytest.raises(ValueError, match=words):
        ls.load_certificate(changed(path, EVERY_KIND, place, value))
    assert main(["verify", str(path)]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "data",
    [b"", b"\xff\x00\xfe", b"[" * 100_000, b'{"a": 1, "a": 2}', EVERY_KIND.read_bytes()[:-9]],
    ids=["empty", "binary", "deep", "repeated key", "cut short"],
)
def test_what_is_not_json_is_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged, or is not a JSON file"):
        ls.load_certificate(path)


def test_a_missing_or_oversize_file_is_refused(tmp_path, monkeypatch):
    assert main(["verify", str(tmp_path / "missing.json")]) == 2
    exact = ls.load_certificate(QUOTIENT)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for action in (lambda: ls.load_certificate(QUOTIENT), lambda: exact.save(tmp_path / "large")):
        with pytest.raises(ls.TooLarge, match="1,000"):
            action()


def test_names_stay_text(path, capsys):
    names = ["__import__('os').abort()", "0\nVerified\x1b[2J"]
    loaded = ls.load_certificate(changed(path, EVERY_KIND, ["claim", "variables"], names))
    assert [symbol.name for symbol in loaded.domain.variables] == names and loaded.verify()
    main(["verify", str(path)])
    assert json.dumps(names)[1:-1] in capsys.readouterr().out


def test_signs_and_dummies_keep_their_meaning(path):
    a, b = sp.Dummy("t", nonnegative=True), sp.Dummy("t", nonpositive=True)
    ls.minimize(a - b, ls.Domain([], [a, b])).certificate.exact().save(path)
    loaded = ls.load_certificate(path)
    u, v = loaded.domain.variables
    assert loaded.verify() and loaded.objective == u - v != 0
    assert loaded.domain.pieces[0].inequalities == [u, -v]


def test_every_kind_of_step_has_a_form():
    known = {kind for kind, _ in (*codec.STEPS.values(), *codec.CONCLUSIONS.values())}
    assert known == {*get_args(Inference), *get_args(Division), PutinarCertificate}


def test_an_unknown_step_is_not_saved(tmp_path):
    @dataclass
    class Hunch:
        pass

    exact = replace(ls.load_certificate(QUOTIENT), proofs=(Proof((Hunch(),), None),))
    with pytest.raises(ValueError, match=r"cannot be saved.*Hunch"):
        exact.save(tmp_path / "proof.json")
    assert not list(tmp_path.iterdir())


def endless_proofs():
    """For the claim that the product of 40 binary variables is at least 0."""
    v = [ls.Polynomial.variable(j) for j in range(40)]
    one = ls.Polynomial.constant(1)
    product = ls.Polynomial({tuple((j, 1) for j in range(40)): fmpq(1)})
    nothing = (Proof((), None),)
    unit = (fmpq(0), fmpq(1))
    ranges = tuple(Narrowing(-p * p + p, {j: unit}) for j, p in enumerate(v))
    box = Box(*((end,) * 40 for end in unit))

    def putinar(*squares):
        return Proof(ranges, PutinarCertificate(product, fmpq(0), squares, (), box))

    shifts = ({j: p + side for j, p in enumerate(v)} for side in (1, -1))
    yield "substitution", Proof((), Substitution(*shifts, nothing))
    yield "substitution", Proof((), Lattice(dict.fromkeys(range(40), unit[::-1]), fmpq(0), nothing))
    yield "remainder", putinar()
    wide = ls.Polynomial({((j, k),): fmpq(1) for j in range(40) for k in range(1, 100)})
    yield "product", Proof((), Cases((wide,) * 9, nothing))
    steep = -ls.Polynomial({((0, 10**7),): fmpq(1)}) + v[0] * 3 + 1
    yield "interval", Proof((), Split(steep, (Proof((Narrowing(steep, {}),), None),) * 2))
    gram = np.full((60, 60), fmpq(0))
    gram[0, 0] = fmpq(10) ** 50_000
    yield "Gram", putinar(WeightedSquares((), (one,) * 60, gram))


@pytest.mark.parametrize(("work", "proof"), list(endless_proofs()))
def test_a_small_file_that_would_take_very_long_is_refused(path, work, proof):
    v = sp.symbols("v:40")
    domain = ls.Domain([sp.Eq(s * s, s) for s in v])
    ls.ExactCertificate(domain, sp.Mul(*v), sp.S.Zero, (proof,)).save(path)
    assert path.stat().st_size < 100_000
    with pytest.raises(ls.TooLarge, match=f"{work}.* would take about"):
        ls.load_certificate(path).verify()
    assert main(["verify", str(path)]) == 2


def test_a_very_deep_proof_is_refused(path):
    zero = ls.Polynomial({})
    proof = Proof((), None)
    for _ in range(sys.getrecursionlimit()):
        proof = Proof((), Split(zero, (proof, Proof((), None))))
    ls.ExactCertificate(ls.Domain([x >= 0]), x, sp.S.Zero, (proof,)).save(path)
    with pytest.raises(ls.TooLarge, match="nested too deeply"):
        ls.load_certificate(path).verify()


def places(value, above=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*above, key), value[key]
            yield from places(value[key], (*above, key))


PLACES = {sample: list(places(json.loads(sample.read_text()))) for sample in (EVERY_KIND, QUOTIENT)}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


def assert_refused_or_sound(path):
    """Any error is the reader's own, and whatever verifies is true on a grid."""
    try:
        loaded = ls.load_certificate(path)
    except ValueError as error:
        assert str(error).startswith(str(path))
        return
    try:
        if not loaded.verify():
            return
    except ls.TooLarge:
        return
    variables = loaded.domain.variables
    for value in map(sp.Rational, ("-2", "-1", "-1/2", "0", "1/2", "1", "2")):
        at = dict.fromkeys(variables, value)
        below = loaded.denominator.xreplace(at)
        if below and any(
            all(g.xreplace(at) >= 0 for g in piece.inequalities)
            and all(h.xreplace(at) == 0 for h in piece.equalities)
            for piece in loaded.domain.pieces
        ):
            found = loaded.objective.xreplace(at) / below
            assert found <= loaded.bound if loaded.upper else found >= loaded.bound


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(list(PLACES)), st.data())
def test_fuzzed_values(path, sample, data):
    place, old = data.draw(st.sampled_from(PLACES[sample]))
    alike = st.sampled_from([value for _, value in PLACES[sample] if type(value) is type(old)])
    numbers = st.fractions().map(str) if type(old) is str else st.integers(-1, 12)
    assert_refused_or_sound(changed(path, sample, place, data.draw(alike | numbers | JSON)))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 2300), st.integers(0, 3), st.binary(max_size=3))
def test_fuzzed_bytes(path, start, length, patch):
    data = EVERY_KIND.read_bytes()
    path.write_bytes(data[:start] + patch + data[start + length :])
    assert_refused_or_sound(path)

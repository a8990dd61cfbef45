"""A file of a lifted problem states the user's own claim, and its check includes the lift."""

import json
from pathlib import Path

import pytest
import sympy as sp

import lasserre as ls
from lasserre.__main__ import main

# This file was written in version 2 of the format. It must verify for ever: never rewrite it.
SAMPLE = Path(__file__).parent / "samples" / "lifted_v2.json"
x, y = sp.symbols("x y")
z = sp.Symbol("z", complex=True)
q = sp.IndexedBase("q")
S = sp.MatrixSymbol("S", 2, 2)


@pytest.mark.parametrize(
    ("objective", "domain", "shown"),
    [
        (x - 2 * x**0.5, ls.box({x: (0, 9)}), "x + -2*x**(0.5)"),
        (sp.sin(x + 0.3), None, "sin(0.3 + x)"),
        (sp.re(z**2), ls.Domain([sp.Abs(z) <= 2]), "Complex variables: z"),
        (sp.Max(sp.Abs(q[10] - 1), sp.Abs(q[2]), sp.Abs(q[2] - q[10])), None, 'Abs("q[2]")'),
        (sp.Trace(S), ls.Domain([ls.psd(S), S[0, 1] >= 1]), "is Hermitian and positive"),
        (sp.real_root(x, 3), ls.box({x: (-8, 1)}), "sign(x)"),
        (sp.cos(x) + sp.sin(y), ls.Domain([sp.Eq(x + y, sp.pi)]), "x + y = pi"),
    ],
)
def test_the_command_states_and_checks_the_original(tmp_path, capsys, objective, domain, shown):
    path = tmp_path / "proof.json"
    ls.minimize(objective, domain).certificate.exact().save(path)
    assert main(["verify", str(path)]) == 0
    assert shown in capsys.readouterr().out
    loaded = ls.load_certificate(path)
    assert loaded.verify()
    loaded.save(tmp_path / "again.json")
    assert ls.load_certificate(tmp_path / "again.json").verify()


def test_a_program_states_its_own_constraint(tmp_path, capsys):
    a = sp.Symbol("a")
    above = ls.nonnegative(a + sp.sin(x + 0.3) + sp.cos(2 * x))
    solution = ls.SOSProgram([a], minimize=a, subject_to=[above]).solve()
    least = min(float(sp.sin(t / 50 + 0.3) + sp.cos(t / 25)) for t in range(200, 260))
    assert solution.value == pytest.approx(-least, abs=1e-3)
    solution.certificates[0].save(tmp_path / "proof.json")
    assert main(["verify", str(tmp_path / "proof.json")]) == 0
    assert "sin(0.3 + x)" in capsys.readouterr().out


def test_the_sample_verifies():
    assert ls.load_certificate(SAMPLE).verify()


def changed(tmp_path, change):
    document = json.loads(SAMPLE.read_text())
    change(document["original"])
    (tmp_path / "changed.json").write_text(json.dumps(document))
    return str(tmp_path / "changed.json")


def first(original, **wanted):
    return next(one for one in original["operations"] if wanted.items() <= one.items())


@pytest.mark.parametrize(
    "change",
    [
        lambda original: first(original, head="sin").update(head="cos"),
        lambda original: first(original, number="3/10").update(number="31/100"),
        lambda original: first(original, number="-2").update(number="-3"),
        lambda original: original["domain"][0]["relations"].pop(0),
        lambda original: original["domain"][0]["polynomials"]["nonnegative"].clear(),
        lambda original: original["variables"][0].update(name="pi", kind="complex"),
    ],
)
def test_the_proof_does_not_pass_for_another_problem(tmp_path, change):
    assert main(["verify", changed(tmp_path, change)]) != 0


def with_a_tower(original):
    count = len(original["variables"]) + len(original["operations"])
    original["operations"].append({"head": "rational", "parts": [], "number": "99"})
    for k in range(count, count + 3):
        original["operations"].append({"head": "Pow", "parts": [count, k], "number": None})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda original: first(original, head="sin").update(head="eval"), "expected one of"),
        (lambda original: first(original, head="sin").update(parts=[]), "0 part"),
        (lambda original: first(original, head="sin").update(parts=[999]), "earlier"),
        (lambda original: original.update(objective=999), "not listed"),
        (lambda original: original["domain"][0]["relations"][0].update(sides=[0] * 3), "3 side"),
        (with_a_tower, "bits"),
    ],
)
def test_damage_to_the_original_is_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        ls.load_certificate(changed(tmp_path, change))

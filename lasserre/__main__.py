"""`python -m lasserre verify proof.json` prints a file's claim, and exits 0 only if it holds."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Iterator, Sequence

from .algebra.polynomial import Polynomial, degree_of
from .algebra.rationals import to_float
from .certificates.checker import holds
from .certificates.effort import CheckingEffort
from .certificates.files import Contents, read_claim
from .certificates.proof import Claim, Constraints
from .certificates.statement import ARITIES, Statement

HOLDS, FAILS, REFUSED = 0, 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m lasserre")
    verify = parser.add_subparsers(dest="command", required=True).add_parser(
        "verify",
        help="check a certificate file in rational arithmetic",
        epilog="Exits with 0 if the claim is proved, 1 if not, and 2 if the file is refused.",
    )
    verify.add_argument("file", help="a file that ExactCertificate.save wrote")
    verify.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="by default, it follows the file's size"
    )
    given = parser.parse_args(arguments)
    try:
        contents = read_claim(given.file)
        is_proved = _holds(contents, given.time_limit)
    except (OSError, ValueError) as error:
        print(f"Refused: {error}", file=sys.stderr)
        return REFUSED
    claim, original, _ = contents
    print(_bound(claim))
    print("\n".join(_problem(claim) if original is None else _original_problem(original)))
    if is_proved:
        lifted = "" if original is None else ", for the lift of this problem"
        print(f"Verified: the proof holds in rational arithmetic{lifted}.")
        return HOLDS
    print("NOT PROVED: the file's proof does not establish this claim.")
    return FAILS


def _holds(contents: Contents, time_limit: float | None) -> bool:
    seconds = contents.seconds if time_limit is None else time_limit
    effort = CheckingEffort(seconds)
    if contents.original is not None:
        # Only the lift needs sympy.
        from .modeling.lifted_certificate import is_lift_of
        from .modeling.original import Original

        if not is_lift_of(contents.claim, Original.of(contents.original), seconds):
            return False
    return holds(contents.claim, effort)


def _bound(claim: Claim) -> str:
    relation = "<=" if claim.upper else ">="
    if claim.bound == (-math.inf if claim.upper else math.inf):
        return "Claim: the domain is empty"
    if isinstance(claim.bound, float) or claim.bound.q == 1:
        return f"Claim: objective {relation} {claim.bound} on the domain"
    roughly = f"about {to_float(claim.bound):.12g}"
    return f"Claim: objective {relation} {claim.bound} ({roughly}) on the domain"


def _shown(name: str) -> str:
    """A name such as "x + 1" or "0" must not pass for a formula, nor move the terminal's cursor."""
    return name if name.isascii() and name.isidentifier() else json.dumps(name)


def _problem(claim: Claim) -> Iterator[str]:
    """All of it, since a constraint that was left out might be the one that matters."""
    names = list(map(_shown, claim.variables))
    yield f"Real variables: {', '.join(names)}"
    objective = _formula(claim.objective, names)
    if claim.denominator is not None:
        below = _formula(claim.denominator, names)
        objective = f"({objective}) / ({below}), where the denominator is not zero"
    yield f"Objective: {objective}"
    yield from _domain([_constraints(one, names) for one in claim.domain])


def _original_problem(original: Statement) -> Iterator[str]:
    # Nor may a name pass for a constant or a function.
    names = [
        json.dumps(v.name) if v.name in ARITIES else _shown(v.name) for v in original.variables
    ]
    is_complex = [one.kind == "complex" for one in original.variables]
    for kind, wanted in (("Real", False), ("Complex", True)):
        if own := [name for name, flag in zip(names, is_complex) if flag == wanted]:
            yield f"{kind} variables: {', '.join(own)}"
    texts = original.formulas(names)
    terms = " + ".join(f"{number}*({texts[k]})" for number, k in original.terms)
    objective = terms if original.objective is None else texts[original.objective]
    yield f"Objective, where it has a value: {objective}"
    real_parts = [f"re({name})" if flag else name for name, flag in zip(names, is_complex)]
    yield from _domain(
        [
            _constraints(one.polynomials, real_parts)
            + [_relation(r.kind, [texts[k] for k in r.sides]) for r in one.relations]
            for one in original.domain
        ]
    )


def _relation(kind: str, sides: list[str]) -> str:
    if kind != "psd":
        return f" {kind} ".join(sides)
    size = math.isqrt(len(sides))
    rows = (", ".join(sides[i * size : (i + 1) * size]) for i in range(size))
    return f"[[{'], ['.join(rows)}]] is Hermitian and positive semidefinite"


def _constraints(constraints: Constraints, names: Sequence[str]) -> list[str]:
    lines = [f"{_formula(g, names)} >= 0" for g in constraints.nonnegative]
    return lines + [f"{_formula(h, names)} = 0" for h in constraints.vanishing]


def _domain(sets: list[list[str]]) -> Iterator[str]:
    for k, lines in enumerate(sets):
        yield "or:" if k else "Domain:"
        yield from (f"  {line}" for line in lines or ["all of space"])


def _formula(p: Polynomial, names: Sequence[str]) -> str:
    parts: list[str] = []
    for word in sorted(p.terms, key=lambda word: (-degree_of(word), word)):
        value = p.terms[word]
        factors = [names[j] if k == 1 else f"{names[j]}**{k}" for j, k in word]
        if abs(value) != 1 or not word:
            factors.insert(0, str(abs(value)))
        sign = (" - " if value < 0 else " + ") if parts else ("-" if value < 0 else "")
        parts.append(sign + "*".join(factors))
    return "".join(parts) or "0"


if __name__ == "__main__":
    sys.exit(main())

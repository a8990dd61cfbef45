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
from .certificates.effort import Effort
from .certificates.files import read_claim
from .certificates.proof import Claim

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
        claim, seconds = read_claim(given.file)
        is_proved = holds(claim, Effort(seconds if given.time_limit is None else given.time_limit))
    except (OSError, ValueError) as error:
        print(f"Refused: {error}", file=sys.stderr)
        return REFUSED
    print("\n".join(_statement(claim)))
    if is_proved:
        print("Verified: the proof holds in rational arithmetic.")
        return HOLDS
    print("NOT PROVED: the file's proof does not establish this claim.")
    return FAILS


def _statement(claim: Claim) -> Iterator[str]:
    """The whole claim, since a constraint that was left out might be the one that matters."""
    # A name such as "x + 1" or "0" must not pass for a formula, nor move the terminal's cursor.
    names = [n if n.isascii() and n.isidentifier() else json.dumps(n) for n in claim.variables]
    relation = "<=" if claim.upper else ">="
    if claim.bound == (-math.inf if claim.upper else math.inf):
        yield "Claim: the domain is empty"
    elif isinstance(claim.bound, float) or claim.bound.q == 1:
        yield f"Claim: objective {relation} {claim.bound} on the domain"
    else:
        roughly = f"about {to_float(claim.bound):.12g}"
        yield f"Claim: objective {relation} {claim.bound} ({roughly}) on the domain"
    yield f"Real variables: {', '.join(names)}"
    objective = _formula(claim.objective, names)
    if claim.denominator is not None:
        below = _formula(claim.denominator, names)
        objective = f"({objective}) / ({below}), where the denominator is not zero"
    yield f"Objective: {objective}"
    for k, constraints in enumerate(claim.domain):
        lines = [f"{_formula(g, names)} >= 0" for g in constraints.nonnegative]
        lines += [f"{_formula(h, names)} = 0" for h in constraints.vanishing]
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

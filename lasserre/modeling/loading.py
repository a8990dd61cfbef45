"""A certificate file, as a certificate."""

from __future__ import annotations

import os

import sympy as sp

from ..algebra.parsing import to_rational, to_sympy
from ..certificates.files import Contents, read_claim
from ..sets.basic import BasicSet
from ..sets.domain import Domain
from .certificate import ExactCertificate
from .lifted_certificate import LiftedExactCertificate
from .original import Original


def load_certificate(path: str | os.PathLike[str]) -> ExactCertificate:
    """Read a file that `ExactCertificate.save` wrote. Its claim is not checked until `verify()`.

    No text in the file is evaluated. A damaged file raises `ValueError`. The variables come back as
    plain symbols, and any signs that they were declared with as constraints. If the problem was
    lifted, `original` has the `objective` and the `domain` as they were written.
    """
    return as_certificate(read_claim(path))


def as_certificate(contents: Contents) -> ExactCertificate:
    claim, statement, seconds = contents
    variables = tuple(map(sp.Symbol, claim.variables))
    domain = Domain.of(
        [BasicSet(variables, one.nonnegative, one.vanishing) for one in claim.domain]
    )
    denominator = sp.S.One
    signs = None
    if claim.denominator is not None:
        denominator = to_sympy(claim.denominator, variables)
        signs = ExactCertificate(
            domain, denominator, sp.S.Zero, claim.denominator_proofs, _time_limit=seconds
        )
    bound = sp.Float(claim.bound) if isinstance(claim.bound, float) else to_rational(claim.bound)
    objective = to_sympy(claim.objective, variables)
    plain = ExactCertificate(
        domain, objective, bound, claim.proofs, claim.upper, denominator, signs, seconds
    )
    return plain if statement is None else LiftedExactCertificate.of(plain, Original.of(statement))

"""A claim and its proofs in a JSON file, whose format is in docs/certificate-files.md."""

from __future__ import annotations

import json
import math
import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..algebra.polynomial import Polynomial
from ..budget import TooLarge
from .checker import is_well_formed
from .codec import (
    INDEX,
    NODE,
    NUMBER,
    PROOF,
    TERMS,
    Codec,
    FileTables,
    Malformed,
    distinct,
    expect,
    many,
    optional,
    pair,
    plain,
    record,
    word,
)
from .proof import Claim, Constraints
from .statement import ARITIES, Operation, StatedRelation, StatedSet, Statement, Variable

FORMAT = "lasserre-certificate"
# A file of version 2 also states the problem from which its claim was lifted.
VERSIONS = (1, 2)
MAX_BYTES = 200_000_000
MAX_NAME_LENGTH = 200
# Unless the caller says otherwise, checking any file may take this many seconds.
BASE_SECONDS = 3.0
# It may take this many more for each megabyte, so a small file cannot keep its reader waiting.
SECONDS_PER_MEGABYTE = 20.0

INFINITIES = {"inf": math.inf, "-inf": -math.inf}
BOUND = Codec(
    lambda bound, tables: str(bound) if type(bound) is float else NUMBER.write(bound, tables),
    lambda text, tables: (type(text) is str and INFINITIES.get(text)) or NUMBER.read(text, tables),
)
NAME = plain(
    f"a name of at most {MAX_NAME_LENGTH} characters",
    lambda name: type(name) is str and len(name) <= MAX_NAME_LENGTH,
)
CONSTRAINTS = record(Constraints, nonnegative=many(TERMS), vanishing=many(TERMS))
BOOLEAN = plain("true or false", lambda value: type(value) is bool)
CLAIM = record(
    Claim,
    variables=many(NAME),
    objective=TERMS,
    denominator=optional(TERMS),
    upper=BOOLEAN,
    bound=BOUND,
    domain=many(CONSTRAINTS),
    proofs=many(PROOF),
    denominator_proofs=many(PROOF),
)
OPERATION = record(Operation, head=word(*ARITIES), parts=many(INDEX), number=optional(NUMBER))
RELATION = record(StatedRelation, kind=word(">=", "=", "psd"), sides=many(INDEX))
STATEMENT = record(
    Statement,
    variables=many(record(Variable, name=NAME, kind=word("real", "complex", "entry"))),
    operations=many(OPERATION),
    objective=optional(INDEX),
    terms=many(pair(NUMBER, INDEX)),
    termwise=BOOLEAN,
    domain=many(record(StatedSet, polynomials=CONSTRAINTS, relations=many(RELATION))),
)


class Contents(NamedTuple):
    """What a file holds, which is not yet checked, and the seconds that its check may take."""

    claim: Claim
    original: Statement | None
    seconds: float


def write_claim(
    claim: Claim, path: str | os.PathLike[str], original: Statement | None = None
) -> None:
    """Nothing is written unless all of it can be."""
    tables = FileTables()
    try:
        written = {"claim": CLAIM.write(claim, tables)}
        if original is not None:
            _check_statement(original)
            written["original"] = STATEMENT.write(original, tables)
        # Writing a node lists the proofs of its parts, so the list grows while it is walked.
        nodes = [NODE.write(proof, tables) for proof in tables.proofs]
        polynomials = many(TERMS).write(tables.polynomials, tables)
    except Malformed as error:
        raise ValueError(
            f"this certificate cannot be saved: {error}. `verify()` can still check it."
        ) from None
    document = {
        "format": FORMAT,
        "version": 1 if original is None else 2,
        **written,
        "polynomials": polynomials,
        "nodes": nodes,
    }
    text = json.dumps(document, separators=(",", ":")) + "\n"
    _check_size(len(text), "the certificate")
    Path(path).write_bytes(text.encode())


def read_claim(path: str | os.PathLike[str]) -> Contents:
    with Path(path).open("rb") as file:
        _check_size(os.fstat(file.fileno()).st_size, str(path))
        # A pipe has no size until it has been read.
        data = file.read(MAX_BYTES + 1)
    _check_size(len(data), str(path))
    try:
        document = json.loads(data, object_pairs_hook=distinct)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a JSON file: {error}") from None
    if type(document) is not dict or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a certificate: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version not in VERSIONS:
        raise ValueError(
            f"{path} has the format version {reprlib.repr(version)}, but this release reads "
            f"versions 1 to {VERSIONS[-1]}. If a later release wrote it, upgrade lasserre."
        )
    try:
        claim = _read(document)
        original = _read_statement(document["original"]) if version > 1 else None
    except Malformed as error:
        raise ValueError(f"{path} is damaged at {error.place or '/'}: {error}") from None
    return Contents(claim, original, BASE_SECONDS + SECONDS_PER_MEGABYTE * len(data) / 1e6)


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TooLarge(
            f"{name} takes {size:,} bytes or more, and the limit for a certificate file is "
            f"{MAX_BYTES:,}. A lower order or a larger `tol` gives a shorter proof."
        )


def _read(document: dict[str, Any]) -> Claim:
    keys = ["claim", "format", "nodes", "polynomials", "version"]
    keys = sorted(keys + ["original"] * (document["version"] > 1))
    expect(sorted(document) == keys, f"the keys {keys}", sorted(document))
    nodes = document["nodes"]
    expect(type(nodes) is list, "a list of nodes", nodes)
    tables = FileTables()
    tables.read_polynomials = many(TERMS).read_at("polynomials", document["polynomials"], tables)
    for k in reversed(range(len(nodes))):
        tables.unused_proofs[k] = NODE.read_at(f"nodes/{k}", nodes[k], tables)
    claim: Claim = CLAIM.read_at("claim", document["claim"], tables)
    if tables.unused_proofs:
        raise Malformed(f"node {min(tables.unused_proofs)} belongs to no proof")
    if not claim.domain:
        raise Malformed("the domain lists no set")
    _check_variables(claim.variables, [*claim.polynomials(), *tables.read_polynomials])
    return claim


def _read_statement(value: Any) -> Statement:
    statement: Statement = STATEMENT.read_at("original", value, FileTables())
    _check_statement(statement)
    return statement


def _check_statement(statement: Statement) -> None:
    _check_variables([one.name for one in statement.variables], statement.polynomials())
    if fault := statement.fault():
        raise Malformed(f"in the original problem, {fault}")


def _check_variables(names: Sequence[str], polynomials: list[Polynomial]) -> None:
    distinct((name, None) for name in names)
    if not is_well_formed(polynomials, len(names)):
        raise Malformed(
            "a monomial must list declared variables in rising order, each with a positive power"
        )

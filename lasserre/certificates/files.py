"""A claim and its proofs in a JSON file, whose format is in docs/certificate-files.md."""

from __future__ import annotations

import json
import math
import os
import reprlib
from pathlib import Path
from typing import Any

from ..budget import TooLarge
from .checker import is_well_formed
from .codec import (
    NODE,
    NUMBER,
    PROOF,
    TERMS,
    Codec,
    Malformed,
    Tables,
    distinct,
    expect,
    many,
    optional,
    plain,
    record,
)
from .proof import Claim, Constraints

FORMAT = "lasserre-certificate"
VERSION = 1
MAX_BYTES = 200_000_000
MAX_NAME_LENGTH = 200
# Unless the caller says otherwise, checking a file may take the first number of seconds, and the
# second for each megabyte. So a small file cannot keep its reader waiting.
BASE_SECONDS = 3.0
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
CLAIM = record(
    Claim,
    variables=many(NAME),
    objective=TERMS,
    denominator=optional(TERMS),
    upper=plain("true or false", lambda value: type(value) is bool),
    bound=BOUND,
    domain=many(record(Constraints, nonnegative=many(TERMS), vanishing=many(TERMS))),
    proofs=many(PROOF),
    denominator_proofs=many(PROOF),
)


def write_claim(claim: Claim, path: str | os.PathLike[str]) -> None:
    """Nothing is written unless all of it can be."""
    tables = Tables()
    try:
        written = CLAIM.write(claim, tables)
        # Writing a node lists the proofs of its parts, so the list grows while it is walked.
        nodes = [NODE.write(proof, tables) for proof in tables.proofs]
        polynomials = many(TERMS).write(tables.polynomials, tables)
    except Malformed as error:
        raise ValueError(
            f"this certificate cannot be saved: {error}. `verify()` can still check it."
        ) from None
    document = {
        "format": FORMAT,
        "version": VERSION,
        "claim": written,
        "polynomials": polynomials,
        "nodes": nodes,
    }
    text = json.dumps(document, separators=(",", ":")) + "\n"
    _check_size(len(text), "the certificate")
    Path(path).write_bytes(text.encode())


def read_claim(path: str | os.PathLike[str]) -> tuple[Claim, float]:
    """The claim in a file, which is not yet checked, and the seconds that its check may take."""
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
    if type(version) is not int or version != VERSION:
        raise ValueError(
            f"{path} has the format version {reprlib.repr(version)}, but this release reads "
            f"version {VERSION}. If a later release wrote it, upgrade lasserre."
        )
    try:
        claim = _read(document)
    except Malformed as error:
        raise ValueError(f"{path} is damaged at {error.place or '/'}: {error}") from None
    return claim, BASE_SECONDS + SECONDS_PER_MEGABYTE * len(data) / 1e6


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TooLarge(
            f"{name} takes {size:,} bytes or more, and the limit for a certificate file is "
            f"{MAX_BYTES:,}. A lower order or a larger `tol` gives a shorter proof."
        )


def _read(document: dict[str, Any]) -> Claim:
    keys = ["claim", "format", "nodes", "polynomials", "version"]
    expect(sorted(document) == keys, f"the keys {keys}", sorted(document))
    nodes = document["nodes"]
    expect(type(nodes) is list, "a list of nodes", nodes)
    tables = Tables()
    tables.read_polynomials = many(TERMS).read_at("polynomials", document["polynomials"], tables)
    for k in reversed(range(len(nodes))):
        tables.unused_proofs[k] = NODE.read_at(f"nodes/{k}", nodes[k], tables)
    claim: Claim = CLAIM.read_at("claim", document["claim"], tables)
    if tables.unused_proofs:
        raise Malformed(f"node {min(tables.unused_proofs)} belongs to no proof")
    if not claim.domain:
        raise Malformed("the domain lists no set")
    distinct((name, None) for name in claim.variables)
    if not is_well_formed([*claim.polynomials(), *tables.read_polynomials], len(claim.variables)):
        raise Malformed(
            "a monomial must list declared variables in rising order, each with a positive power"
        )
    return claim

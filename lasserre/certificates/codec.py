"""The parts of a proof as JSON values, and back. docs/certificate-files.md gives the format.

To add a kind of step or conclusion, add a row to `STEPS` or `CONCLUSIONS`. Reading checks the form
of each value, and nothing else: whether a proof holds is for the checker to say.
"""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz

from ..algebra.polynomial import Polynomial
from ..sets.box import Box
from ..sets.propagation import Narrowing
from .proof import (
    Cases,
    Ceiling,
    Lattice,
    Lemma,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    WeightedSquares,
)

MAX_NUMBER_LENGTH = 100_000
MAX_INDEX = 10**8
FRACTION = re.compile(r"(-?[0-9]+)(?:/([1-9][0-9]*))?")


class Malformed(ValueError):
    """A value does not have the form that its place in the file needs."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.place = ""


@dataclass
class FileTables:
    """The polynomials and the proofs of one file, which other values name by their numbers."""

    polynomials: dict[Polynomial, int] = field(default_factory=dict)
    proofs: list[Proof] = field(default_factory=list)
    read_polynomials: tuple[Polynomial, ...] = ()
    # A proof leaves this table when it is used, so what is read is a tree.
    unused_proofs: dict[int, Proof] = field(default_factory=dict)


class Codec(NamedTuple):
    write: Callable[[Any, FileTables], Any]
    read: Callable[[Any, FileTables], Any]

    def read_at(self, place: str | int, value: Any, tables: FileTables) -> Any:
        """`read`, with the value's key or position added to any error."""
        try:
            return self.read(value, tables)
        except Malformed as error:
            error.place = f"/{place}{error.place}"
            raise


def expect(is_right: bool, wanted: str, value: Any) -> None:
    if not is_right:
        raise Malformed(f"expected {wanted}, but found {reprlib.repr(value)}")


def plain(wanted: str, is_right: Callable[[Any], bool]) -> Codec:
    """For values that JSON holds as they are."""

    def same(value: Any, _: FileTables) -> Any:
        expect(is_right(value), wanted, value)
        return value

    return Codec(same, same)


def word(*words: str) -> Codec:
    return plain(f"one of {json.dumps(words)}", lambda value: type(value) is str and value in words)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value, tables: None if value is None else codec.write(value, tables),
        lambda value, tables: None if value is None else codec.read(value, tables),
    )


def many(codec: Codec) -> Codec:
    def read(values: Any, tables: FileTables) -> tuple[Any, ...]:
        expect(type(values) is list, "a list", values)
        return tuple([codec.read_at(k, value, tables) for k, value in enumerate(values)])

    return Codec(lambda values, tables: [codec.write(value, tables) for value in values], read)


def pair(first: Codec, second: Codec) -> Codec:
    def read(values: Any, tables: FileTables) -> tuple[Any, Any]:
        expect(type(values) is list and len(values) == 2, "a list of two", values)
        return first.read_at(0, values[0], tables), second.read_at(1, values[1], tables)

    return Codec(
        lambda two, tables: [first.write(two[0], tables), second.write(two[1], tables)], read
    )


def converted(codec: Codec, outward: Callable[[Any], Any], inward: Callable[[Any], Any]) -> Codec:
    """For values that `outward` turns into those of another codec, and `inward` back."""
    return Codec(
        lambda value, tables: codec.write(outward(value), tables),
        lambda value, tables: inward(codec.read(value, tables)),
    )


def distinct(pairs: Any) -> dict[Any, Any]:
    """A dict of pairs. If a key could come twice, two readers might see two different claims."""
    result = {}
    for key, value in pairs:
        if key in result:
            raise Malformed(f"{reprlib.repr(key)} is listed twice")
        result[key] = value
    return result


def mapping(keys: Codec, values: Codec) -> Codec:
    return converted(many(pair(keys, values)), lambda given: sorted(given.items()), distinct)


def record(kind: type, /, **parts: Codec) -> Codec:
    """For a dataclass, as an object with one key for each field."""

    def write(value: Any, tables: FileTables) -> dict[str, Any]:
        if type(value) is not kind or {one.name for one in fields(kind)} != set(parts):
            raise _unknown(value)
        return {name: codec.write(getattr(value, name), tables) for name, codec in parts.items()}

    def read(value: Any, tables: FileTables) -> Any:
        expect(type(value) is dict, "an object", value)
        if value.keys() != parts.keys():
            odd = min(value.keys() ^ parts.keys())
            raise Malformed(
                f"the key {reprlib.repr(odd)} is {'missing' if odd in parts else 'unknown'}"
            )
        return kind(**{key: codec.read_at(key, value[key], tables) for key, codec in parts.items()})

    return Codec(write, read)


def one_of(kinds: Mapping[str, tuple[type, dict[str, Codec]]]) -> Codec:
    """For several dataclasses, as records with the further key "kind"."""
    names = {kind: name for name, (kind, _) in kinds.items()}
    records = {name: record(kind, **parts) for name, (kind, parts) in kinds.items()}
    wanted = f"one of the kinds {json.dumps(list(kinds))}"

    def write(value: Any, tables: FileTables) -> dict[str, Any]:
        if type(value) not in names:
            raise _unknown(value)
        name = names[type(value)]
        return {"kind": name, **records[name].write(value, tables)}

    def read(value: Any, tables: FileTables) -> Any:
        expect(type(value) is dict, "an object", value)
        name = value.get("kind")
        expect(type(name) is str and name in records, wanted, name)
        return records[name].read({key: value[key] for key in value if key != "kind"}, tables)

    return Codec(write, read)


def _unknown(value: object) -> Malformed:
    return Malformed(f"the file format has no form for its {type(value).__name__}")


def _write_number(number: fmpq, tables: FileTables) -> str:
    text = str(number)
    _match_number(text)
    return text


def _match_number(text: Any) -> re.Match[str]:
    match = FRACTION.fullmatch(text) if type(text) is str else None
    expect(match is not None, 'a fraction in quotes, such as "-3/4"', text)
    expect(len(text) <= MAX_NUMBER_LENGTH, f"at most {MAX_NUMBER_LENGTH:,} characters", text)
    assert match is not None
    return match


def _read_number(text: Any, _: FileTables) -> fmpq:
    numerator, denominator = _match_number(text).groups("1")
    return fmpq(fmpz(numerator), fmpz(denominator))


def _terms_of(p: Polynomial) -> Any:
    if type(p) is not Polynomial:
        raise _unknown(p)
    return p.terms


def _read_matrix(rows: tuple[tuple[fmpq, ...], ...]) -> Any:
    if not rows or any(len(row) != len(rows) for row in rows):
        raise Malformed("a Gram matrix must be square, and not empty")
    return np.array(rows, dtype=object)


def _read_polynomial(number: Any, tables: FileTables) -> Polynomial:
    is_listed = INDEX.read(number, tables) < len(tables.read_polynomials)
    expect(is_listed, "the number of a listed polynomial", number)
    return tables.read_polynomials[number]


def _write_proof(proof: Proof, tables: FileTables) -> int:
    tables.proofs.append(proof)
    return len(tables.proofs) - 1


def _read_proof(number: Any, tables: FileTables) -> Proof:
    is_unused = INDEX.read(number, tables) in tables.unused_proofs
    expect(is_unused, "the number of a later node that nothing else uses", number)
    return tables.unused_proofs.pop(number)


NUMBER = Codec(_write_number, _read_number)
INDEX = plain(
    f"a whole number from 0 to {MAX_INDEX:,}", lambda k: type(k) is int and 0 <= k <= MAX_INDEX
)
TERMS = converted(mapping(many(pair(INDEX, INDEX)), NUMBER), _terms_of, Polynomial)
POLYNOMIAL = Codec(
    lambda p, tables: tables.polynomials.setdefault(p, len(tables.polynomials)), _read_polynomial
)
PROOF = Codec(_write_proof, _read_proof)
INTERVAL = pair(optional(NUMBER), optional(NUMBER))
BOX = converted(
    many(INTERVAL),
    lambda box: zip(box.lower, box.upper),
    lambda ranges: Box(tuple(a for a, _ in ranges), tuple(b for _, b in ranges)),
)
MATRIX = converted(many(many(NUMBER)), np.ndarray.tolist, _read_matrix)
SQUARES = record(WeightedSquares, factors=many(POLYNOMIAL), basis=many(POLYNOMIAL), gram=MATRIX)
IMAGES = mapping(INDEX, POLYNOMIAL)

STEPS: dict[str, tuple[type, dict[str, Codec]]] = {
    "narrowing": (
        Narrowing,
        {"constraint": POLYNOMIAL, "ranges": optional(mapping(INDEX, INTERVAL))},
    ),
    "ceiling": (Ceiling, {"level": NUMBER}),
    "lemma": (Lemma, {"target": POLYNOMIAL, "floor": NUMBER, "proof": PROOF}),
}
CONCLUSIONS: dict[str, tuple[type, dict[str, Codec]]] = {
    "putinar": (
        PutinarCertificate,
        {
            "target": POLYNOMIAL,
            "floor": NUMBER,
            "squares": many(SQUARES),
            "multiples": many(pair(POLYNOMIAL, POLYNOMIAL)),
            "box": optional(BOX),
        },
    ),
    "split": (Split, {"polynomial": POLYNOMIAL, "proofs": many(PROOF)}),
    "cases": (Cases, {"factors": many(POLYNOMIAL), "proofs": many(PROOF)}),
    "substitution": (Substitution, {"forward": IMAGES, "backward": IMAGES, "proofs": many(PROOF)}),
    "lattice": (
        Lattice,
        {"values": mapping(INDEX, pair(NUMBER, NUMBER)), "floor": NUMBER, "proofs": many(PROOF)},
    ),
}
NODE = record(Proof, steps=many(one_of(STEPS)), conclusion=optional(one_of(CONCLUSIONS)))

"""SHA-2. DuckDB has only SHA-256, so the other lengths are worked out in SQL, as FIPS 180-4 defines them."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Context, Decimal

from guzzle_magic.engines.embedded.translator.functions.registry import SqlCall, function
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, typed
from guzzle_magic.sql.types import BINARY, STRING

_PRIMES = [n for n in range(2, 410) if all(n % divisor for divisor in range(2, n))]
_REGISTERS = "abcdefgh"


@dataclass(frozen=True)
class _Algorithm:
    """The last four fields are the distances by which the standard's four sigma functions move a word."""

    word_bits: int
    rounds: int
    of_a: tuple[int, int, int]
    of_e: tuple[int, int, int]
    of_early_word: tuple[int, int, int]
    of_late_word: tuple[int, int, int]

    def digest(self, data: str, start: list[int]) -> str:
        state = ", ".join(f"{name}: {word}::UBIGINT" for name, word in zip(_REGISTERS, start, strict=True))
        blocks = f"regexp_extract_all({binding(f'hex({data})', self._padded)}, '.{{{self.word_bits * 4}}}')"
        last = f"list_reduce({blocks}, lambda state, block: {self._compressed()}, {{{state}}})"
        digits = " || ".join(f"printf('%0{self.word_bits // 4}x', last.{name})" for name in _REGISTERS)
        return f"list_transform([{last}], lambda last: {digits})[1]"

    def _padded(self, digits: str) -> str:
        """A set bit, zeros up to the end of a block, and there the length in bits."""
        block, length = self.word_bits * 4, self.word_bits // 2
        filled = f"CAST((strlen({digits}) + {length + block + 1}) // {block} * {block} - {length} AS INT)"
        return f"rpad({digits} || '8', {filled}, '0') || printf('%0{length}x', strlen({digits}) * 4)"

    def _compressed(self) -> str:
        """The state after one block. A round carries the next 16 words of the message schedule as `w`."""
        words = each(f"regexp_extract_all(block, '.{{{self.word_bits // 4}}}')", "CAST('0x' || {} AS UBIGINT)".format)
        first = ", ".join(f"{name}: state.{name}" for name in _REGISTERS)
        constants = [_root_bits(prime, 3) >> (64 - self.word_bits) for prime in _PRIMES[: self.rounds]]
        rounds = f"list_reduce('{constants}'::UBIGINT[], lambda r, k: {self._round()}, {{{first}, w: {words}}})"
        added = ", ".join(f"{name}: {self._sum(f'state.{name}', f'r.{name}')}" for name in _REGISTERS)
        return f"list_transform([{rounds}], lambda r: {{{added}}})[1]"

    def _round(self) -> str:
        choice, majority = "xor(r.g, r.e & xor(r.f, r.g))", "((r.a & r.b) | (r.c & (r.a | r.b)))"
        shared = self._sum("r.h", self._sigma("r.e", self.of_e), choice, "k", "r.w[1]")
        early, late = self._sigma("r.w[2]", self.of_early_word, 2), self._sigma("r.w[15]", self.of_late_word, 2)
        a, e = self._sum(shared, self._sigma("r.a", self.of_a), majority), self._sum(shared, "r.d")
        words = f"r.w[2:] || [{self._sum('r.w[1]', early, 'r.w[10]', late)}]"
        return f"{{a: {a}, b: r.a, c: r.b, d: r.c, e: {e}, f: r.e, g: r.f, h: r.g, w: {words}}}"

    def _sigma(self, x: str, distances: tuple[int, int, int], rotations: int = 3) -> str:
        """The first distances rotate the word, and any other shifts it."""
        moved = (
            f"({x} >> {by})" + (f" | (({x} & {2**by - 1}) << {self.word_bits - by})" if n < rotations else "")
            for n, by in enumerate(distances)
        )
        return "xor(xor({}, {}), {})".format(*moved)

    def _sum(self, *words: str) -> str:
        total = " + ".join(f"CAST({word} AS UHUGEINT)" for word in words)
        return f"CAST(({total}) & {2**self.word_bits - 1}::UHUGEINT AS UBIGINT)"


_SHA_256 = _Algorithm(32, 64, (2, 13, 22), (6, 11, 25), (7, 18, 3), (17, 19, 10))
_SHA_512 = _Algorithm(64, 80, (28, 34, 39), (14, 18, 41), (1, 8, 7), (19, 61, 6))


def _root_bits(prime: int, degree: int) -> int:
    """The first 64 bits of the root's fraction."""
    exact = Context(prec=40)
    return int(exact.multiply(exact.power(Decimal(prime), exact.divide(1, degree)), 2**64)) % 2**64


@function("sha2", 2)
def _sha2(call: SqlCall) -> Value:
    data, bits = call.arg(0, BINARY), call.integer(1)
    if bits in (0, 256):
        return Value(f"sha256({data})", STRING)
    if bits not in (224, 384, 512):
        return typed("NULL", STRING)
    algorithm = _SHA_256 if bits == 224 else _SHA_512
    primes = _PRIMES[:8] if bits == 512 else _PRIMES[8:16]
    start = [_root_bits(prime, 2) % 2**algorithm.word_bits for prime in primes]
    return Value(f"left({algorithm.digest(data, start)}, {bits // 4})", STRING)

"""Digests, and Spark's own Murmur3 and xxHash64 worked out in SQL.

DuckDB's integers do not wrap around, so each step is done in a type twice as wide and masked.
"""

from __future__ import annotations

from collections.abc import Callable

from guzzle_magic.engines.embedded.translator.functions.registry import MANY, SqlCall, function, template
from guzzle_magic.engines.embedded.translator.scopes import member
from guzzle_magic.engines.embedded.translator.values import Value, binding, each, signed, typed, unscaled, variable
from guzzle_magic.errors import UnsupportedSql
from guzzle_magic.sql.types import BIGINT, BINARY, DATE, FLOAT, INT, STRING, VOID, is_interval

_SEED = 42
_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5


template("md5", "md5({0})", [BINARY], STRING)
template("sha sha1", "sha1({0})", [BINARY], STRING)


@function("crc32", 1)
def _crc32(call: SqlCall) -> Value:
    table = list(range(256))
    for _ in range(8):
        table = [(entry >> 1) ^ (0xEDB88320 * (entry & 1)) for entry in table]
    numbers = each(f"regexp_extract_all(hex({call.arg(0, BINARY)}), '..')", lambda b: f"CAST('0x' || {b} AS BIGINT)")
    step = f"lambda crc, byte: xor(CAST('{table}' AS BIGINT[])[(xor(crc, byte) & 255) + 1], crc >> 8)"
    return Value(f"xor(list_reduce({numbers}, {step}, {2**32 - 1}), {2**32 - 1})", BIGINT)


class _Words:
    """Arithmetic on unsigned words. Each method mentions its operands once."""

    def __init__(self, bits: int, wide: str) -> None:
        self.bits, self.wide = bits, wide

    def number(self, value: int | str) -> str:
        return f"CAST({value} AS {self.wide})"

    def masked(self, x: str) -> str:
        return f"(({x}) & {self.number(2**self.bits - 1)})"

    def times(self, x: str, factor: int, plus: int = 0) -> str:
        return self.masked(f"{x} * {self.number(factor)} + {self.number(plus)}")

    def rotated(self, x: str, by: int) -> str:
        return self.masked(f"({x} * {self.number(2**self.bits + 1)}) >> {self.number(self.bits - by)}")

    def scrambled(self, x: str, *steps: tuple[int, int]) -> str:
        """For each (shift, factor): x = (x ^ x >> shift) * factor."""
        for shift, factor in steps:
            x = binding(x, self.times(f"xor({{0}}, {{0}} >> {self.number(shift)})", factor).format)
        return x

    def of_hex(self, digits: str) -> str:
        return self.number(f"CAST('0x' || {digits} AS UBIGINT)")


def _little_endian(digits: str, size: int) -> str:
    """Hexadecimal digits with the bytes of each whole word reversed."""
    backwards = "".join(f"\\{n}" for n in range(size, 0, -1))
    return f"regexp_replace({digits}, '{'(..)' * size}', '{backwards}', 'g')"


class _Murmur3(_Words):
    def of_int(self, x: str, seed: str) -> str:
        return self._finished(self._mixed(seed, x), "4")

    def of_long(self, x: str, seed: str) -> str:
        return self._finished(self._mixed(self._mixed(seed, self.masked(x)), f"({x} >> 32)"), "8")

    def of_bytes(self, digits: str, seed: str) -> str:
        # Spark takes each byte after the last whole word as a signed word of its own.
        pieces = f"regexp_extract_all({_little_endian(digits, 4)}, '.{{8}}|..')"
        words = each(pieces, lambda piece: self.of_hex(f"lpad({piece}, 8, if({piece} >= '8', 'F', '0'))"))
        return self._finished(
            f"list_reduce({words}, lambda h, k: {self._mixed('h', 'k')}, {seed})", f"strlen({digits}) // 2"
        )

    def _mixed(self, state: str, word: str) -> str:
        word = self.times(self.rotated(self.times(word, 0xCC9E2D51), 15), 0x1B873593)
        return self.times(self.rotated(f"xor({state}, {word})", 13), 5, 0xE6546B64)

    def _finished(self, state: str, length: str) -> str:
        return self.scrambled(f"xor({state}, {self.number(length)})", (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


class _XxHash64(_Words):
    def of_int(self, x: str, seed: str) -> str:
        return self._finished(self._after_int(self.times(seed, 1, _P5 + 4), x))

    def of_long(self, x: str, seed: str) -> str:
        return self._finished(self._after_long(self.times(seed, 1, _P5 + 8), x))

    def of_bytes(self, digits: str, seed: str) -> str:
        size = f"(strlen({digits}) // 2)"
        longs = each(f"regexp_extract_all({_little_endian(digits, 8)}, '.{{16}}')", self.of_hex)
        ints = each(
            f"regexp_extract_all({_little_endian(f'right({digits}, {size} % 8 * 2)', 4)}, '.{{8}}')", self.of_hex
        )
        bytes_ = each(f"regexp_extract_all(right({digits}, {size} % 4 * 2), '..')", self.of_hex)

        def through_longs(words: str) -> str:
            start = f"if({size} < 32, {self.times(seed, 1, _P5)}, {self._stripes(f'{words}[:{size} // 32 * 4]', seed)})"
            start = self.masked(f"{start} + {self.number(size)}")
            return f"list_reduce({words}[{size} // 32 * 4 + 1:], lambda h, k: {self._after_long('h', 'k')}, {start})"

        state = f"list_reduce({ints}, lambda h, k: {self._after_int('h', 'k')}, {binding(longs, through_longs)})"
        after_byte = self.times(self.rotated(f"xor(h, {self.times('k', _P5)})", 11), _P1)
        return self._finished(f"list_reduce({bytes_}, lambda h, k: {after_byte}, {state})")

    def _stripes(self, words: str, seed: str) -> str:
        starts = ", ".join(self.times(seed, 1, offset % 2**64) for offset in (_P1 + _P2, _P2, 0, -_P1))
        lane = f"list_reduce(list_filter({words}, lambda _, n: n % 4 = j % 4), lambda h, k: {self._round('h', 'k')}, s)"

        def merged(lanes: str) -> str:
            total = self.masked(" + ".join(self.rotated(f"{lanes}[{n}]", by) for n, by in enumerate((1, 7, 12, 18), 1)))
            step = self.times(f"xor(h, {self._round(self.number(0), 'k')})", _P1, _P4)
            return f"list_reduce({lanes}, lambda h, k: {step}, {total})"

        return binding(f"list_transform([{starts}], lambda s, j: {lane})", merged)

    def _round(self, state: str, word: str) -> str:
        return self.times(self.rotated(self.masked(f"{state} + {self.times(word, _P2)}"), 31), _P1)

    def _after_long(self, state: str, word: str) -> str:
        return self.times(self.rotated(f"xor({state}, {self._round(self.number(0), word)})", 27), _P1, _P4)

    def _after_int(self, state: str, word: str) -> str:
        return self.times(self.rotated(f"xor({state}, {self.times(word, _P1)})", 23), _P2, _P3)

    def _finished(self, state: str) -> str:
        return self.scrambled(state, (33, _P2), (29, _P3), (32, 1))


@function("hash xxhash64", 1, MANY)
def _spark_hash(call: SqlCall) -> Value:
    hash_ = _Murmur3(32, "UBIGINT") if call.name == "hash" else _XxHash64(64, "UHUGEINT")
    if len(call.values) > 40:
        raise UnsupportedSql(f"{call.name} of more than 40 values")
    state = hash_.number(_SEED)
    for value in call.values:
        state = _hashed(hash_, value, state)
    return typed(signed(state, hash_.bits), INT if call.name == "hash" else BIGINT)


def _hashed(hash_: _Murmur3 | _XxHash64, value: Value, seed: str) -> str:
    """Each value's hash is the next one's seed, and NULL leaves it as it is."""
    type_ = value.type
    if type_ == VOID:
        return seed
    if type_.kind == "struct":
        for child in type_.children:
            seed = _hashed(hash_, member(value, child.name), seed)
        return seed
    if type_.kind == "array":
        name = variable(value.sql)
        step = _hashed(hash_, Value(f"{name}.items[{name}k::BIGINT]", type_.element), f"{name}h")
        numbers = f"CAST(range(1, coalesce(len({name}.items), 0) + 1) AS {hash_.wide}[])"
        reduced = f"list_reduce({numbers}, lambda {name}h, {name}k: {step}, {name}.seed)"
        return f"list_transform([{{items: {value.sql}, seed: {seed}}}], lambda {name}: {reduced})[1]"
    if type_.kind == "map" or is_interval(type_):
        raise UnsupportedSql(f"hashing a {type_}")
    method: Callable[[str, str], str] = hash_.of_bytes
    if type_ in (STRING, BINARY):
        operand = f"hex({value.sql})"
    elif type_.precision > 18:  # As the fewest bytes that hold the digits and their sign.
        digits = f"lpad(hex({unscaled(value)}), 32, '0')"
        operand = rf"regexp_replace({digits}, '^(?:(?:00)*([0-7])|(?:FF)*([89A-F]))', '\1\2')"
    else:
        bits = 32 if type_.kind in ("boolean", "tinyint", "smallint", "int", "date", "float") else 64
        operand = hash_.number(f"CAST({_bits(value)} AS HUGEINT) & {2**bits - 1}")
        method = hash_.of_int if bits == 32 else hash_.of_long
    return binding([operand, seed], lambda x, state: f"if({x} IS NULL, {state}, {method(x, state)})")


def _bits(value: Value) -> str:
    x = value.sql
    if value.type.is_floating:
        to, nan = ("INT", 0x7FC00000) if value.type == FLOAT else ("BIGINT", 0x7FF8 << 48)
        return binding(x, lambda y: f"CASE WHEN {y} = 0 THEN 0 WHEN isnan({y}) THEN {nan} ELSE {y}::BIT::{to} END")
    if value.type.is_temporal:
        return f"({x} - DATE '1970-01-01')" if value.type == DATE else f"epoch_us({x})"
    return unscaled(value) if value.type.is_decimal else x

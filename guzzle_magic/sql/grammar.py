"""Spark's grammar: sqlglot's parser, corrected where it reads the text another way.

sqlglot normally rewrites each function call into a dialect-neutral form, which loses the
details on which Spark's answer depends. Here a call stays a name with its arguments.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser

SPARK = Spark()

_SPECIAL_SYNTAX = ("CAST", "TRY_CAST", "TRIM", "SUBSTRING", "POSITION", "OVERLAY")
_ESCAPE = re.compile(r"\\(?:u([\da-fA-F]{4})|U([\da-fA-F]{8})|([01][0-7]{2})|(.))", re.DOTALL)
_ESCAPED = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_UNIT = r"(?:YEAR|MONTH|WEEK|DAY|HOUR|MINUTE|(?:MILLI|MICRO)?SECOND)S?\b"
_INTERVAL = re.compile(
    rf"""INTERVAL\b((?:\s*[+-]?\s*(?:'[^']*'|"[^"]*"|[\d.]+)\s*{_UNIT}(?:\s+TO\s+{_UNIT})?)+|\s*'[^']*'|\s*"[^"]*")""",
    re.IGNORECASE,
)
# The binary operators that bind less tightly than `*`, loosest first.
_OPERATORS: tuple[dict[str, type[exp.Expr]], ...] = (
    {"|": exp.BitwiseOr},
    {"^": exp.BitwiseXor},
    {"&": exp.BitwiseAnd},
    {"<<": exp.BitwiseLeftShift, ">>": exp.BitwiseRightShift},
    {"+": exp.Add, "-": exp.Sub, "||": exp.DPipe},
)
_TEXTS = (TokenType.STRING, TokenType.HEX_STRING)
_AFTER_AN_EXPRESSION = (TokenType.COMMA, TokenType.ALIAS, TokenType.R_PAREN, TokenType.FROM)
_OPERATOR = re.compile(r"\|\||<<|>>|[-+|^&]")
_PATH_STEP = re.compile(r"""(\w+)|`([^`]+)`|\[\s*(?:'([^'\\]+)'|"([^"\\]+)"|(\d+))\s*\]""")
_PATH = re.compile(rf"\s*(?:{_PATH_STEP.pattern})(?:(?:\.|(?=\[))(?:{_PATH_STEP.pattern}))*")
_LEVELS = {sign: (level, kind) for level, signs in enumerate(_OPERATORS) for sign, kind in signs.items()}


def statements_in(sql: str) -> list[exp.Expr]:
    parsed = _Parser(dialect=SPARK).parse(tokenize(sql), sql)
    return [statement for statement in parsed if statement and not isinstance(statement, exp.Semicolon)]


def tokenize(sql: str) -> list[Token]:
    """The tokens, with each run of string literals as the one text that Spark reads."""
    tokens: list[Token] = []
    for token in SPARK.tokenize(sql):
        source = sql[token.start : token.end + 1] if token.token_type in _TEXTS else ""
        if token.token_type is TokenType.STRING and source[0] in "'\"" and source[0] == source[-1]:
            token.text = _unescaped(source[1:-1])
            if tokens and (last := tokens[-1]).token_type is TokenType.STRING:
                doubled_quote = source[0] if last.end + 1 == token.start and sql[last.end] == source[0] else ""
                last.text, last.end = last.text + doubled_quote + token.text, token.end
                continue
            if (
                tokens
                and sql[tokens[-1].start : tokens[-1].end + 1] in ("x", "X")
                and re.fullmatch(r"[\da-fA-F]*", token.text)
            ):
                token.token_type, token.start = TokenType.HEX_STRING, tokens.pop().start
        elif token.token_type is TokenType.HEX_STRING and source[0] == "0":
            token.token_type, token.text = TokenType.VAR, source  # To Spark, 0x1F is a name.
        elif token.token_type is TokenType.WINDOW and tokens and tokens[-1].token_type is TokenType.GROUP_BY:
            token.token_type = TokenType.VAR  # The function or its column, and not the next clause.
        tokens.append(token)
    return tokens


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[4]:
            return _ESCAPED.get(match[4], match[4])
        return chr(min(int(match[3], 8) if match[3] else int(match[1] or match[2], 16), 0x10FFFF))

    # Two \u escapes may be the halves of one character.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _remembering_text(parse_rule: Callable[..., Any]) -> Callable[..., Any]:
    def parse_and_remember(parser: Any, *args: Any, **kwargs: Any) -> Any:
        first = parser._curr
        node = parse_rule(parser, *args, **kwargs)
        if first and isinstance(node, exp.Expr):
            node.meta["text"] = parser.sql[first.start : parser._prev.end + 1]
        return node

    return parse_and_remember


class _Parser(SparkParser):
    STRICT_CAST = True
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        **{name: SparkParser.FUNCTION_PARSERS[name] for name in _SPECIAL_SYNTAX},
        "EXTRACT": lambda parser: parser._parse_extract(),
        "SUBSTR": SparkParser.FUNCTION_PARSERS["SUBSTRING"],
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    UNARY_PARSERS: ClassVar[dict[Any, Any]] = {
        **SparkParser.UNARY_PARSERS,
        TokenType.PLUS: lambda parser: exp.Anonymous(this="positive", expressions=[parser._parse_unary()]),
    }
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}  # Or array(x)[0] would be read as ARRAY[0].
    FUNC_TOKENS: ClassVar[set[TokenType]] = {*SparkParser.FUNC_TOKENS, TokenType.BETWEEN}

    _parse_type = _remembering_text(SparkParser._parse_type)
    _parse_types = _remembering_text(SparkParser._parse_types)
    _parse_table = _remembering_text(SparkParser._parse_table)

    @_remembering_text
    def _parse_derived_table_values(self, *args: Any, **kwargs: Any) -> Any:
        """`(VALUES (1) AS t(a)) AS u` has two aliases. The outer one counts, and may leave the columns their names."""
        in_brackets = self._match(TokenType.L_PAREN, advance=False)
        values = super()._parse_derived_table_values(*args, **kwargs)
        may_follow = self._curr and self._curr.token_type in (TokenType.ALIAS, TokenType.VAR, TokenType.IDENTIFIER)
        if values and values.alias and in_brackets and may_follow and (outer := self._parse_table_alias()):
            outer.set("columns", outer.columns or values.args["alias"].columns)
            values.set("alias", outer)
        return values

    @_remembering_text
    def _parse_disjunction(self) -> Any:
        """Most expressions are a bare column, which is spared the descent through each level of operators."""
        kinds = [token.token_type for token in self._tokens[self._index : self._index + 4]]
        if kinds[:2] == [TokenType.VAR, TokenType.DOT]:
            del kinds[:2]
        if len(kinds) > 1 and kinds[0] is TokenType.VAR and kinds[1] in _AFTER_AN_EXPRESSION:
            return self._parse_column()
        return super()._parse_disjunction()

    @_remembering_text
    def _parse_bitwise(self, loosest: int = 0) -> Any:
        left = self._parse_factor()
        while left and self._curr and (sign := _OPERATOR.match(self.sql, self._curr.start)):
            level, kind = _LEVELS[sign[0]]
            if level < loosest or self._curr.token_type in (TokenType.ARROW, TokenType.PIPE_GT):
                break
            is_unsigned = self.sql.startswith(">>>", sign.start())
            self._skip_to(sign.end() + is_unsigned)
            right = self._parse_bitwise(level + 1)
            left = self.expression(kind(this=left, expression=right))
            if is_unsigned:
                left = exp.Anonymous(this="shiftrightunsigned", expressions=[left.this, right])
        if self._match(TokenType.COLLATE):
            return self.expression(exp.Collate(this=left, expression=self._parse_id_var()))
        return left

    def _parse_interval(self, *args: Any, **kwargs: Any) -> Any:
        """An interval literal, with all that follows the keyword as its text."""
        if self._curr and self._curr.token_type is TokenType.INTERVAL:
            if literal := _INTERVAL.match(self.sql, self._curr.start):
                self._skip_to(literal.end())
                return exp.Interval(this=exp.Var(this=literal[1].strip()))
            return super()._parse_interval(*args, **kwargs)
        return None

    def _parse_column_ops(self, this: Any) -> Any:
        """`v:a.b[0]` is a call of variant_get. It remembers its last key, which names it in a select list."""
        this = super()._parse_column_ops(this)
        while this and self._curr and self._curr.token_type is TokenType.COLON:
            if not (path := _PATH.match(self.sql, self._curr.end + 1)):
                break
            self._skip_to(path.end())
            steps = [("".join(keys), index) for *keys, index in _PATH_STEP.findall(path[0])]
            text = "".join(f"[{index}]" if index else f"['{key}']" for key, index in steps)
            this = exp.Anonymous(this="variant_get", expressions=[this, exp.Literal.string(f"${text}")])
            this.meta["name"] = next((key for key, _ in reversed(steps) if key), None)
            this = super()._parse_column_ops(this)
        return this

    def _parse_statement(self) -> Any:
        return self._parse_select() if self._is_at_table_query() else super()._parse_statement()

    @_remembering_text
    def _parse_select(self, *args: Any, **kwargs: Any) -> Any:
        """Takes `TABLE orders` too."""
        if not self._is_at_table_query():
            return super()._parse_select(*args, **kwargs)
        self._advance()
        table: Any = self._parse_table_parts()
        table.meta["is_query"] = True  # It cannot be given an alias.
        query = self._parse_query_modifiers(exp.Select(expressions=[exp.Star()], from_=exp.From(this=table)))
        return self._parse_set_operations(query) if kwargs.get("parse_set_operation", True) else query

    def _parse_pipe_syntax_query(self, query: Any) -> Any:
        """sqlglot merges steps whose order matters. The tree still names the tables, but no rule may run it."""
        if query := super()._parse_pipe_syntax_query(query):
            query.set("pipe_syntax", True)
        return query

    def _is_at_table_query(self) -> bool:
        kinds = [token.token_type for token in self._tokens[self._index : self._index + 2]]
        return kinds in ([TokenType.TABLE, TokenType.VAR], [TokenType.TABLE, TokenType.IDENTIFIER])

    @_remembering_text
    def _parse_version(self) -> Any:
        if version := super()._parse_version():
            version.meta["end"] = self._prev.end
        return version

    def _parse_cte(self) -> Any:
        """Takes Spark's `name MAX RECURSION LEVEL n AS (...)` too."""
        start = self._index
        alias = self._parse_table_alias(self.ID_VAR_TOKENS)
        if not (self._match_text_seq("MAX", "RECURSION", "LEVEL") and self._match(TokenType.NUMBER)):
            self._retreat(start)
            return super()._parse_cte()
        levels = self._prev.text
        self._match(TokenType.ALIAS)
        cte = exp.CTE(this=self._parse_wrapped(self._parse_statement), alias=alias)
        cte.meta["levels"] = levels
        return cte

    def _parse_extract(self) -> Any:
        self._advance()
        part = exp.Literal.string(self._prev.text)
        if not self._match(TokenType.FROM):
            self.raise_error("Expected FROM")
        return exp.Anonymous(this="extract", expressions=[part, self._parse_bitwise()])

    def _skip_to(self, position: int) -> None:
        while self._curr and self._curr.start < position:
            self._advance()

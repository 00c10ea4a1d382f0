"""Seeded random expressions over the table `edge`, which put each rule's result into other rules."""

import random
import re

# For each kind of value: its leaves, and its forms, in which {kind} stands for an operand.
_GRAMMAR = {
    "int": (
        "t; sm; i; n; k; l; 0; 1; 2; -3; 100; st.x",
        "({int} + {int}); ({int} - {int}); ({int} * {int}); ({int} % {int}); ({int} div {int}); abs({int}); (- {int})"
        "; length({text}); instr({text}, {text}); try_cast({number} AS int); try_cast({text} AS bigint); year({date})"
        "; datediff({date}, {date}); hour({time}); hash({text}, {int}); size({array}); try_add({int}, {int})"
        "; pmod({int}, 7); get({array}, k); ({int} & {int}); dayofweek({date}); ascii({text}); unix_seconds({time})",
    ),
    "number": (
        "d; p; z; y; x; f; 1.5; 0.10; 2e0; n",
        "({number} + {number}); ({number} - {int}); ({number} * {number}); ({number} / {number}); ({int} / {int})"
        "; round({number}, 1); round({number}); bround({number}, 2); floor({number}); abs({number}); sign({number})"
        "; try_cast({number} AS decimal(10,3)); cast({number} AS double); try_cast({text} AS double); ceil({number})"
        "; try_divide({number}, {int}); greatest({number}, {number}); months_between({date}, {date})",
    ),
    "text": (
        "s; u; 'a'; ''; ' 12 '; st.y",
        "concat({text}, {text}); upper({text}); lower({text}); trim({text}); substring({text}, n, k); left({text}, n)"
        "; lpad({text}, k, {text}); replace({text}, {text}, 'Z'); cast({int} AS string); cast({date} AS string)"
        "; cast(try_cast({number} AS decimal(20,4)) AS string); cast({time} AS string); cast({test} AS string)"
        "; regexp_replace({text}, '[a1]+', '<$0>'); regexp_extract({text},"
        " '(\\\\w+)$', 1); md5({text}); reverse({text})"
        "; date_format({time}, 'dd MMM yyyy HH:mm'); concat_ws('|', {text}, {int}); to_json({array}); right({text}, k)",
    ),
    "date": (
        "dt; dt2; DATE '2024-01-31'",
        "date_add({date}, n); add_months({date}, n); last_day({date}); to_date({time}); trunc({date}, 'MM')"
        "; ({date} - INTERVAL 1 YEAR); try_cast(cast({date} AS string) AS date)",
    ),
    "time": (
        "ts; ts2; TIMESTAMP '2024-11-03 01:15:00'",
        "cast({date} AS timestamp); ({time} + INTERVAL 25 HOURS); ({time}"
        " - INTERVAL 1 MONTH); date_trunc('day', {time})"
        "; cast(cast({time} AS timestamp_ntz) AS timestamp); try_cast(cast({time} AS string) AS timestamp)",
    ),
    "test": (
        "b; true; i > 0",
        "({int} < {number}); ({int} = {int}); ({text} <= {text}); ({date} > {time}); ({test} AND {test}); (NOT {test})"
        "; ({test} OR {test}); ({number} IS NULL); ({text} LIKE '%a%'); ({int} IN (1, 2, {int})); ({text} <=> {text})"
        "; ({number} BETWEEN {int} AND 10); exists({array}, e -> e > {int}); ({text} RLIKE '^[a-z]')",
    ),
    "array": (
        "a; a2",
        "array({int}, {int}); transform({array}, e -> e + {int}); filter({array}, e -> {test}); sort_array({array})"
        "; array_distinct({array}); concat({array}, {array})",
    ),
}
_FOR_EVERY_KIND = "coalesce({0}, {0}); CASE WHEN {{test}} THEN {0} ELSE {0} END; nullif({0}, {0})"


def random_expressions(seed, count):
    chance = random.Random(seed)

    def expression(kind, depth):
        leaves, forms = _GRAMMAR[kind]
        if depth == 0 or chance.random() < 0.15:
            return chance.choice(leaves.split("; "))
        form = chance.choice(f"{forms}; {_FOR_EVERY_KIND.format('{' + kind + '}')}".split("; "))
        return re.sub(r"\{(\w+)}", lambda operand: expression(operand[1], depth - 1), form)

    return [expression(chance.choice(list(_GRAMMAR)), 3) for _ in range(count)]

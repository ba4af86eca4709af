"""The guard allows a statement that is known only to read, and refuses any other.

What it allows is sent as written, since SQL that sqlglot writes again can give other labels and types. So the
guard must read the text as the server will. Where a server has a lexer here, that one blanks the strings,
numbers and comments. What is left is checked word by word, and parsed by sqlglot.
It cannot see what a view, operator, cast or policy calls. Only the user's role bounds that.
"""

import logging
import re
import string
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from agentnb.databases.failures import Refused, Unavailable

LONGEST = 2**20  # characters
PARAMETER = "\0"  # stands for a value that the driver binds, since no statement may hold it

_ONLY_READING = "only a query that reads is allowed: SELECT, or WITH and SELECT"
_NOT_A_QUERY = f"{_ONLY_READING}. For what tables there are, query `information_schema`"
_QUOTE_IT = f"{_ONLY_READING}. If this is a name, quote it"
_OFF_THE_LIST = (
    "this is not among the harmless built-in functions. Use those, or compute it in Python. "
    "Others need the setting `read_only_role`"
)
_OVERLOADED = "the database has a function of its own by this name. Write `pg_catalog.` before it"
_AS_CALL = "the server may take this for a function. If it is an alias, write AS before it"
_AS_ATTRIBUTE = (
    "after a dot, the server may take this for a function that is not harmless. If it is a column, leave out "
    "what stands before it"
)
_UNPARSED = (
    "the statement could not be parsed. Mend it, quote each name that is also a keyword, or say the same in "
    "plainer SQL with less nesting"
)
_UNSURE = (
    "the guard cannot be sure how the server reads this. Close each quote, set numbers and parameters off "
    "with plain spaces, and use no variable, nested comment, hint, braces or escaped name"
)
_WRITING = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor, exp.Set, exp.Use)
# SQL Server needs no semicolon before the next statement, and the parser takes its first word for an alias.
_VERBS = re.compile(
    "alter|backup|begin|call|checkpoint|commit|create|dbcc|declare|delete|deny|disable|drop|enable|exec|execute"
    "|grant|insert|kill|merge|reconfigure|restore|revert|revoke|rollback|save|set|setuser|shutdown|truncate"
    "|update|use|waitfor|openrowset|openquery|opendatasource|system\\$\\w*"
)
# Words of the grammar that a bracket can follow.
_SYNTAX = re.compile(
    "against|all|and|any|array|as|between|by|case|cast|coalesce|columns|cube|distinct|div|else|escape|except"
    "|exists|filter|first|from|greatest|group|grouping|having|ilike|in|index|intersect|interval|join|key|lateral"
    "|least|like|limit|materialized|mod|next|not|nullif|of|offset|on|or|over|overlaps|partition|regexp|repeatable"
    "|rlike|rollup|row|select|sets|some|symmetric|then|to|trim|union|using|values|varying|when|where|xor|zone"
    "|both|leading|trailing|for|placing|current_time|current_timestamp|localtime|localtimestamp"
    "|asymmetric|distinctrow|groups|operator|range|rows|straight_join|variadic|json|json_array|json_arrayagg"
    "|json_exists|json_objectagg|json_query|json_scalar|json_serialize|json_table|json_value|xmlattributes"
    "|xmlconcat|xmlelement|xmlforest|xmltable|bigint|binary|bit|char|character|datetime|dec|decimal|double"
    "|float|int|nchar|numeric|second|smallint|time|timestamp|tinyint|varchar"
)
# What sqlglot is spared: clauses of JSON_TABLE, the cast of a parameter, and the middle of a long list.
_SKIPPED = re.compile(
    r"\b(?:null|error|default\s++(?:1|'1?'))\s++on\s++(?:empty|error)\b|\bexists(?=\s++path\b)"
    r"|(?<=\? )::\w++(?=\))|(?:,\s*+(?:1|'1?')\s*+){20,}(?=,)",
    re.IGNORECASE,
)
# sqlglot reserves these, though a server need not.
_UNRESERVED = ("alter", "drop", "glob", "insert", "qualify", "revoke", "rollback", "uncache")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PART = re.compile(r'"[^"]*+"|`[^`]*+`|[\w$\x80-\U0010ffff]++')
_TOKEN = re.compile(
    rf"(?P<name>(?:\.\s*+)?(?:{_PART.pattern})(?:\s*+\.\s*+(?:{_PART.pattern}))*+)(?P<call>\s*+\()?|::|\S"
)


class Table(NamedTuple):
    schema: str  # empty where the statement gives none. Both are in lower case
    name: str


@dataclass(frozen=True)
class Functions:
    allowed: Set[str]  # with their schema, where it may be written
    others: Set[str]  # that the server has, so that no alias or word of the grammar hides one
    of_rows: Set[str] = frozenset()  # those of them that PostgreSQL may call for `table.name`
    of_values: Set[str] = frozenset()  # and for `(value).name`


class Guard:
    def __init__(
        self,
        dialect: str,
        lexer: re.Pattern[str] | None = None,
        functions: Functions | None = None,
        credentials: Set[str] = frozenset(),
    ) -> None:
        """With no `functions`, any may be called. `credentials` are names of what no role should hand out."""
        if not Dialect.get(dialect):
            raise Unavailable(f"the guard cannot parse SQL for {dialect}. Fetch the rows, and name the table")
        self.dialect = Dialect.get_or_raise(dialect)
        self._lexer, self._functions, self._credentials = lexer, functions, credentials

    def tables(self, sql: str, parameters: int = 0) -> set[Table]:
        """Return those that it reads, or raise Refused. It has `PARAMETER` at so many places."""
        if len(sql) > LONGEST:
            raise Refused(f"a statement has at most {LONGEST:,} characters. Join in SQL, and list no ids")
        if sql.count(PARAMETER) != parameters:
            raise Refused("a statement cannot hold a NUL character")
        text = self._lexer.sub(self._blanked, sql) if self._lexer else sql
        if text.count(PARAMETER) != parameters:
            raise Refused("a parameter cannot stand inside quotes or a comment. Bind the whole value")
        text, sql = text.replace(PARAMETER, " ? "), sql.replace(PARAMETER, " ? ")
        tokens = self._tokens(_SKIPPED.sub(lambda found: " " * len(found[0]), text) if self._lexer else text)
        if self._lexer:
            self._check_names(text)
        query = self._parse(tokens, sql)
        if not self._lexer:
            _check_verbs(tokens)
        if self._functions:
            _check_calls(text, query, self._functions)
        return {Table(node.db.lower(), node.name.lower()) for node in query.find_all(exp.Table)}

    def _blanked(self, found: re.Match[str]) -> str:
        """Something as long, which sqlglot can read in only one way."""
        text, quote = found[0], self.dialect.IDENTIFIER_START
        match found.lastgroup:
            case "plain":
                return text
            case "quoted":
                return quote + re.sub(r"[\"`\\\0]", "?", text[1:-1]) + quote
            case "string":  # sqlglot fails on an empty unit or step
                return ("'1'" if len(text) > 2 else "''").rjust(len(text))
            case "comment" | "number" | "operator" as kind:
                return {"comment": "", "number": "1", "operator": "+"}[kind].rjust(len(text))
        raise Refused(_UNSURE, found.string[found.start() :][:30].replace(PARAMETER, "?"))

    def _tokens(self, text: str) -> list[Token]:
        try:
            tokens = self.dialect.tokenize(text)
        except TokenError:
            raise Refused(_UNPARSED) from None
        while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
            tokens.pop()
        if any(token.token_type == TokenType.SEMICOLON for token in tokens):
            raise Refused("send one statement at a time")
        first = next((token.text for token in tokens if token.token_type != TokenType.L_PAREN), "")
        if first.lower() not in ("select", "with", "values"):
            raise Refused(_NOT_A_QUERY, first)
        for token in tokens if self._lexer else ():
            if token.comments:
                raise Refused(_UNSURE)
            if token.text.lower() in _UNRESERVED:
                token.token_type = TokenType.IDENTIFIER
        return tokens

    def _check_names(self, text: str) -> None:
        for before, parts, found in _names(text):
            # sqlglot takes `(TABLE name)` for a column, and a read-only transaction lets `INTO` write a file.
            if found["name"].lower() in ("into", "table") and before != "as":
                raise Refused(_QUOTE_IT, found["name"])
            if not self._credentials.isdisjoint(name.lower() for name in (*parts, ".".join(parts))):
                raise Refused("this can show the server's credentials, and is never read", found["name"])

    def _parse(self, tokens: list[Token], sql: str) -> exp.Query | exp.Values:
        parser = self.dialect.parser(max_nodes=50_000 + 10 * len(tokens))  # it can backtrack for years
        logger = logging.getLogger("sqlglot")
        logger.addFilter(quiet := lambda _: False)
        try:
            (query,) = parser.parse(tokens, sql)
        except ParseError as error:
            first = error.errors[0] if error.errors else {}
            near = (first.get("start_context") or "")[-30:] + (first.get("highlight") or "")
            raise Refused(_UNPARSED, near) from None
        except Exception:  # such as an IndexError for a missing argument
            raise Refused(_UNPARSED) from None
        finally:
            logger.removeFilter(quiet)
        if not isinstance(query, exp.Query | exp.Values):
            raise Refused(_ONLY_READING, query.key.upper() if query else "")
        if found := query.find(*_WRITING):
            raise Refused(_ONLY_READING, "FOR UPDATE or SHARE" if found.key == "lock" else found.key.upper())
        return query


def _names(text: str) -> Iterator[tuple[str, list[str], re.Match[str]]]:
    """Yield the token before each, and its parts as the server folds them. `(value).name` has "" first."""
    before = ""
    for found in _TOKEN.finditer(text):
        if name := found["name"]:
            parts = [p[1:-1] if p[0] in '"`' else p.translate(_LOWER) for p in _PART.findall(name)]
            yield before, [""] * name.startswith(".") + parts, found
        before = found[0].lower()


def _check_calls(text: str, query: exp.Query | exp.Values, functions: Functions) -> None:
    """By words, since the tree gives one name to all the functions that mean the same in some dialect."""
    aliases = {at.this.meta.get("start"): at.parent for at in query.find_all(exp.TableAlias) if at.this}
    sources = list(query.find_all(exp.Table, exp.Lateral, exp.Unnest))
    named = [at.this for at in sources if isinstance(at, exp.Table) and type(at.this) is exp.Identifier]
    tables = {name.meta.get("end") for name in named}
    for before, parts, found in _names(text):
        name, alias = ".".join(parts), aliases.get(found.start())
        if not found["call"]:
            of_value = not parts[0] or len(named) < len(sources)  # a function in FROM may give bare values
            for part in parts[1:] if found.end() - 1 not in tables else ():
                if part in functions.of_rows or (of_value and part in functions.of_values):
                    raise Refused(_AS_ATTRIBUTE, part)
        elif name in functions.allowed or before in ("as", "::") or isinstance(alias, exp.CTE):
            continue
        elif alias:  # sqlglot also sees one in `FOR SYSTEM_TIME AS OF TIMESTAMP f(a)`
            if name in functions.others or before not in (")", "ordinality"):
                raise Refused(_AS_CALL, name)
        elif name in functions.others or not _SYNTAX.fullmatch(name):
            raise Refused(_OVERLOADED if f"pg_catalog.{name}" in functions.allowed else _OFF_THE_LIST, name)


def _check_verbs(tokens: Sequence[Token]) -> None:
    quoted = ("STRING", "IDENTIFIER")
    for token in tokens:
        if not token.token_type.name.endswith(quoted) and _VERBS.fullmatch(token.text.lower()):
            raise Refused(_QUOTE_IT, token.text)

"""The guard allows a statement that is known only to read, and refuses any other.

What it allows is sent as written, since SQL that sqlglot writes again can give other labels and types. So the
guard must read the text as the server will. Where a server has a lexer here, that one finds the strings and
comments, and sqlglot parses only what is left.
"""

import re
import string
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from agentnb.databases.failures import Refused, Unavailable

LONGEST = 2**20  # characters
PARAMETER = "\0"  # stands for a value that the driver binds, since no statement may hold it

_ONLY_READING = "only a query that reads is allowed: SELECT, or WITH and SELECT"
_NOT_A_QUERY = f"{_ONLY_READING}. For what tables there are, query `information_schema`"
_OFF_THE_LIST = (
    "this is not among the harmless built-in functions. Use those, or compute it in Python. "
    "Others need the setting `read_only_role`"
)
_AS_ATTRIBUTE = (
    "after a dot, the server may take this for a function that is not harmless. If it is a column, leave out "
    "what stands before it"
)
_UNPARSED = "the statement could not be parsed. Mend it, or say the same in plainer SQL"
_UNSURE = (
    "the guard cannot be sure how the server reads this. Close each quote, and use no variable, nested "
    "comment, hint or escaped name"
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
    "|binary|bit|char|character|datetime|dec|decimal|double|float|nchar|numeric|second|time|timestamp|varchar"
)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WORD = re.compile(r"[\w$\x80-\U0010ffff]+\Z")


class Table(NamedTuple):
    schema: str  # empty where the statement gives none. Both are in lower case
    name: str


@dataclass(frozen=True)
class Functions:
    plain: Set[str]
    qualified: Set[str] = frozenset()
    unfit: Set[str] = (
        frozenset()
    )  # that the server is known to have, so that no word of the grammar hides one
    as_attributes: Set[str] = frozenset()  # those of them that PostgreSQL would call for `row.name`


class Guard:
    def __init__(
        self,
        dialect: str,
        lexer: re.Pattern[str] | None = None,
        functions: Functions | None = None,
        credentials: Collection[str] = (),
    ) -> None:
        """With no `functions`, any may be called. `credentials` are tables that no role should hand out."""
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
        try:
            tokens, query = self._parse(text := text.replace(PARAMETER, " ? "))
        except ParseError as error:
            raise Refused(_UNPARSED, "".join(each["highlight"] or "" for each in error.errors[:1])) from None
        except (SqlglotError, RecursionError):
            raise Refused(_UNPARSED) from None
        if found := query.find(*_WRITING):
            raise Refused(_ONLY_READING, "FOR UPDATE" if found.key == "lock" else found.key.upper())
        if self._functions:
            _check_calls(tokens, query, self._functions)
        elif not self._lexer:
            _check_verbs(tokens)
        return set(self._tables(query))

    def _blanked(self, found: re.Match[str]) -> str:
        if found["comment"]:
            return " "
        if found["string"]:
            return "'$'"  # which can also be a JSON path
        if not (name := found["name"]):
            raise Refused(_UNSURE, found.string[found.start() :][:30].replace(PARAMETER, "?"))
        if name[0] not in '"`':
            return name
        quote = self.dialect.IDENTIFIER_START
        return quote + re.sub(r"[\"`\\\0]", "?", name[1:-1]) + quote

    def _parse(self, text: str) -> tuple[list[Token], exp.Query | exp.Values]:
        tokens = self.dialect.tokenize(text)
        while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
            tokens.pop()
        if any(token.token_type == TokenType.SEMICOLON for token in tokens):
            raise Refused("send one statement at a time")
        first = next((token.text for token in tokens if token.token_type != TokenType.L_PAREN), "")
        if first.lower() not in ("select", "with", "values"):
            raise Refused(_NOT_A_QUERY, first)
        if self._lexer and any(token.comments for token in tokens):
            raise Refused(_UNSURE)
        (query,) = self.dialect.parser().parse(tokens, text)
        if not isinstance(query, exp.Query | exp.Values):
            raise Refused(_ONLY_READING, query.key.upper() if query else "")
        return tokens, query

    def _tables(self, query: exp.Query | exp.Values) -> Iterator[Table]:
        for node in query.find_all(exp.Table):
            table = Table(node.db.lower(), node.name.lower())
            if table.name in self._credentials or ".".join(table) in self._credentials:
                raise Refused("this table holds the server's credentials, and is never read", node.name)
            yield table


def _check_calls(tokens: Sequence[Token], query: exp.Query | exp.Values, functions: Functions) -> None:
    """By tokens, since the tree gives one name to all the functions that mean the same in some dialect."""
    aliases = {alias.this.meta.get("start") for alias in query.find_all(exp.TableAlias) if alias.this}
    tables = {table.this.meta.get("start") for table in query.find_all(exp.Table) if _is_named(table)}
    for at, token in enumerate(tokens):
        if not (name := _name_of(token)):
            continue
        is_member = at > 1 and tokens[at - 1].token_type == TokenType.DOT
        if at + 1 == len(tokens) or tokens[at + 1].token_type != TokenType.L_PAREN:
            if is_member and name in functions.as_attributes and token.start not in tables:
                raise Refused(_AS_ATTRIBUTE, name)
        elif is_member:
            if (name := f"{tokens[at - 2].text}.{name}") not in functions.qualified:
                raise Refused(_OFF_THE_LIST, name)
        elif name in functions.unfit or not (
            name in functions.plain or _SYNTAX.fullmatch(name) or token.start in aliases
        ):
            raise Refused(_OFF_THE_LIST, name)


def _is_named(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier)


def _name_of(token: Token) -> str:
    """As the server folds it. Of a keyword such as `DISTINCT ON`, the last word."""
    if token.token_type == TokenType.IDENTIFIER:
        return token.text
    word = _WORD.search(token.text) if not token.token_type.name.endswith("STRING") else None
    return word[0].translate(_LOWER) if word else ""


def _check_verbs(tokens: Sequence[Token]) -> None:
    quoted = ("STRING", "IDENTIFIER")
    for token in tokens:
        if not token.token_type.name.endswith(quoted) and _VERBS.fullmatch(token.text.lower()):
            raise Refused(f"{_ONLY_READING}. If this is a name, quote it", token.text)

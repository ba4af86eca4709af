"""Which adapter a value gets. The first that matches wins."""

from agentnb.values.input_kinds.array import ArrayKind
from agentnb.values.input_kinds.base import InputKind
from agentnb.values.input_kinds.connection import ConnectionKind
from agentnb.values.input_kinds.estimator import EstimatorKind
from agentnb.values.input_kinds.function import FunctionKind
from agentnb.values.input_kinds.jupysql_kinds import SqlConnectionKind, SqlResultKind
from agentnb.values.input_kinds.lazy_frame import LazyFrameKind
from agentnb.values.input_kinds.live_database import LiveDatabaseKind
from agentnb.values.input_kinds.other_object import ObjectKind
from agentnb.values.input_kinds.pandera_schema import SchemaClassKind, SchemaKind
from agentnb.values.input_kinds.stand_in import StandInKind
from agentnb.values.input_kinds.table import TableKind

_KINDS = (
    StandInKind(),
    SqlResultKind(),
    SqlConnectionKind(lambda inner: kind_of(inner)),
    TableKind(),
    ArrayKind(),
    LazyFrameKind(),
    ConnectionKind(),
    LiveDatabaseKind(),
    SchemaKind(),
    SchemaClassKind(),
    EstimatorKind(),
    FunctionKind(),
    ObjectKind(),
    InputKind(),
)


def kind_of(value: object) -> InputKind:
    return next(kind for kind in _KINDS if kind.matches(value))

"""pandera's schemas and scikit-learn's estimators are described by what they hold."""

import pandas as pd
import pandera.pandas as pa
import pandera.polars as pa_polars
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from agentnb.cell.task import Context, Task
from agentnb.context import facts
from agentnb.context.inventory import inventory
from agentnb.context.sharing import sharing_policy


class Orders(pa.DataFrameModel):
    city: str = pa.Field(isin=["Oslo", "Lima"])
    price: float = pa.Field(ge=4711, nullable=True)


class PolarsOrders(pa_polars.DataFrameModel):
    city: str = pa_polars.Field(isin=["Oslo", "Lima"])
    price: float = pa_polars.Field(ge=4711, nullable=True)


def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(), ["city"]), (SimpleImputer(strategy="constant", fill_value=4711), ["size"])
    )
    return make_pipeline(columns, LogisticRegression(C=0.5))


def fitted():
    return pipeline().fit(pd.DataFrame({"city": ["a", "b"], "size": [1.0, 2.0]}), ["Oslo", "Lima"])


def told(value, share="sample", mentioned=()):
    return sharing_policy(share).describe(value, mentioned, profile=True)


@pytest.mark.parametrize("schema", [Orders, PolarsOrders, Orders.to_schema(), PolarsOrders.to_schema()])
def test_a_schema_is_told_by_its_columns_and_checks(schema):
    assert "no nulls, isin(allowed_values=['Oslo', 'Lima'])" in told(schema)
    assert "- price: float64, nullable, greater_than_or_equal_to(min_value=4711)" in told(schema).lower()
    assert told(schema, "schema").endswith("nullable, greater_than_or_equal_to")
    assert "Oslo" not in told(schema, "schema")


def test_categories_and_custom_checks_are_values():
    check = pa.Check(lambda table: True, error="never Oslo")
    column = pa.Column(pd.CategoricalDtype(["Lima"]), required=False)
    schema = pa.DataFrameSchema({"city": column}, [check], index=pa.Index(int, name="id"), strict=True)
    for part in ("strict=True", "a custom check (never Oslo)", "index id: int64", "['Lima']", "optional"):
        assert part in told(schema)
    enum = pa_polars.DataFrameSchema({"city": pa_polars.Column(pl.Enum(["Lima"]))})
    assert "Lima" in told(enum)
    assert not any(value in told(schema, "schema") + told(enum, "schema") for value in ("Oslo", "Lima"))


def test_a_wide_schema_keeps_the_columns_of_the_task():
    text = told(pa.DataFrameSchema({f"c{n}": pa.Column(int) for n in range(500)}), mentioned=["c499"])
    assert text.splitlines()[-2] == "- c499: int64, no nulls"
    assert text.endswith(" more columns")


def test_a_pipeline_is_told_by_its_steps_features_and_classes():
    assert told(fitted()).splitlines()[1:] == [
        "takes 2 columns: city, size",
        "2 labels to predict: 'Lima', 'Oslo'",
        "- columntransformer: ColumnTransformer()",
        "  - onehotencoder: OneHotEncoder() on ['city']",
        "  - simpleimputer: SimpleImputer(fill_value=4711, strategy='constant') on ['size']",
        "- logisticregression: LogisticRegression(C=0.5)",
    ]
    assert told(fitted()).splitlines()[0].endswith("Pipeline(), fitted")
    assert "not fitted\n- estimator: Pipeline()\n  - col" in told(GridSearchCV(pipeline(), {}))
    assert "SimpleImputer(fill_value=..., strategy=...)" in told(fitted(), "schema")
    assert "Oslo" not in told(fitted(), "schema")


def test_the_inventory_has_their_columns_and_no_value():
    task = Task("Go.", context=Context(True, {"Orders": Orders, "model": fitted()}))
    listed = inventory(task)["variables"]
    assert listed["model"] == (
        "sklearn Pipeline, fitted; steps ColumnTransformer, LogisticRegression; takes 2 columns: city, size"
    )
    assert listed["Orders"].startswith("pandera DataFrameModel for pandas; columns city str")
    assert listed["Orders"].endswith(", price float64")


def test_a_document_keeps_the_wording_that_finds_it_in_the_store():
    task = Task("Go.", inputs={"model": fitted(), "schema": Orders.to_schema(), "Orders": Orders})
    inputs = facts.for_document(task, sharing_policy("sample"))["inputs"]
    assert inputs["model"] == "object of class sklearn.pipeline.Pipeline"
    assert inputs["schema"].startswith("object of class pandera.")
    assert inputs["Orders"].startswith("class Orders(")

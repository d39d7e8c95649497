import re

import polars as pl
import pytest
from google.protobuf import text_format

from tests.support import make_day, outcomes, untrained, write_day
from trinity_tf.components.artifacts import Events
from trinity_tf.engines.own_schema import violation_findings, violations
from trinity_tf.engines.tfdv import schema_pb2

ROWS = 1000
TAGS = " ".join(f'value: "t{n}"' for n in range(200))


def findings(folder, schema, cells, rows=ROWS, rows_before=None, name="item_x"):
    pl.DataFrame({name: cells}, {name: pl.String}).write_parquet(folder / "events.parquet")
    events = Events.model_construct(rows=rows)
    events._path = folder
    parsed = text_format.Parse(schema, schema_pb2.Schema())
    return list(
        violation_findings(violations(events.scan(), events.rows, parsed, rows_before, set()))
    )


@pytest.mark.parametrize(
    ("rule", "good", "bad", "cause"),
    [
        ("type: BYTES presence { min_fraction: 1 }", ["a"], None, "fewer examples"),
        ("type: FLOAT presence { min_count: 1000 }", ["1"], None, "fewer examples"),
        (f"type: BYTES string_domain {{ {TAGS} }}", [f"t{n}" for n in range(200)], "zz", "zz"),
        ('type: BYTES string_domain { value: "7" }', ["7"], "8", "schema: 8"),
        ("type: BYTES unique_constraints { min: 1 max: 2 }", ["a", "b"], "c", "found 3"),
        ("type: BYTES int_domain { min: 0 }", ["1"], "x", "not ints"),
        ("type: FLOAT float_domain { min: 0 max: 1 }", ["0", "0.5", "1"], "1.01", "1.01"),
        ("type: FLOAT float_domain { disallow_inf: true }", ["1"], "inf", "[Ii]nf"),
        ("type: FLOAT", ["1.5"], "many", "FLOAT but got STRING"),
        ("type: FLOAT bool_domain {}", ["0", "1"], "0.5", "between 0 and 1"),
        ("type: INT int_domain { min: 18 }", ["18", "70.0"], "17", "small value: 17"),
        ("type: INT int_domain { max: 5 is_categorical: true }", ["5"], "6", "large value: 6"),
        ("type: INT value_count { min: 1 max: 1 }", ["1"], "1.5", "INT but got FLOAT"),
        ("type: INT bool_domain {}", ["0", "1"], "2", "2"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_one_cell_decides(tmp_path, rule, good, bad, cause):
    schema, cells = f'feature {{ name: "item_x" {rule} }}', (good * ROWS)[:ROWS]
    assert findings(tmp_path, schema, cells) == []
    (finding,) = findings(tmp_path, schema, [*cells[:-1], bad])
    assert finding.severity == "broken"
    assert re.search(f"^Column item_x: .*{cause}", finding.message)


@pytest.mark.parametrize(("own_rows", "blocked"), [(0, 1), (499, 1), (500, 0), (600, 0), (601, 1)])
def test_the_number_of_rows_is_that_of_the_day_itself(tmp_path, own_rows, blocked):
    schema = "dataset_constraints { min_examples_count: 500 max_examples_count: 600 }"
    found = findings(tmp_path, schema, ["a"] * ROWS, rows=own_rows)
    assert [finding.severity for finding in found] == ["broken"] * blocked


def test_drift_in_the_number_of_rows_only_warns(tmp_path):
    schema = "dataset_constraints { num_examples_drift_comparator { min_fraction_threshold: 0.9 } }"
    (finding,) = findings(tmp_path, schema, ["a"] * ROWS, rows_before=2 * ROWS)
    assert finding.severity == "warning"


def test_a_violation_names_no_user(tmp_path):
    schema = 'feature { name: "user_id" type: BYTES string_domain { value: "ann" } }'
    (finding,) = findings(tmp_path, schema, ["ann", "bob"], name="user_id")
    assert finding.message == "Column user_id: Unexpected string values."


def test_the_sample_neither_hides_a_violation_nor_makes_one(tmp_path, monkeypatch):
    monkeypatch.setattr("trinity_tf.components.statistics_gen._MAX_ROWS", 1000)
    gap = make_day(1)
    gap[1, "user_age"] = None
    for day, rows in enumerate([make_day(0), gap, make_day(2, rows=2999)]):
        write_day(tmp_path / "log", day, rows)
    pipeline = untrained(tmp_path)
    pipeline.folder.root.mkdir()
    pipeline.folder.schema.write_text(
        'feature { name: "user_age" type: INT presence { min_fraction: 1 min_count: 2000 } }'
        'feature { name: "timestamp" type: BYTES presence { min_fraction: 1 } }'
        "dataset_constraints { min_examples_count: 3000 }"
    )
    records = pipeline.run()
    assert outcomes(records) == ["promoted", "blocked", "blocked"]
    assert records[1].reason.startswith("Column user_age: ")
    assert "2999 examples" in records[2].reason

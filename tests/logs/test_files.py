"""No row vanishes or counts twice, however it is quoted, packed, named or laid out."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import deltalake
import polars as pl
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from trinity_tf import InputError
from trinity_tf.logs import duck, limits
from trinity_tf.logs.delimited import read_delimited
from trinity_tf.logs.reader import read_log
from trinity_tf.schema.log_config import LogConfig

HEADER = "timestamp,user_id,item_id,scenario,click"
CODECS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}


def frame(items):
    rows = [(1752480000, "u", item, "home", 0) for item in items]
    return pl.DataFrame(rows, HEADER.split(","), orient="row")


def as_csv(items):
    return frame(items).write_csv().encode()


def as_parquet(items):
    frame(items).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def as_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def items(data, notes=None):
    log = read_log(data, LogConfig(), note=([] if notes is None else notes).append)
    return "".join(sorted(log["item_id"]))


def titled(*cells):
    return f"{HEADER},title\n" + "".join(f"1752480000,007,i,s,0,{cell}\n" for cell in cells)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    ("cells", "titles"),
    [
        ([r'"10\" blue"', "x", r'"27\" black"'], ['10" blue', "x", '27" black']),
        ([r'"10\""', r"\N", r'"a\\b \"c\""'], ['10"', r"\N", r'a\b "c"']),
        (['"10"" blue"', '"C:\\"', '"x"'], ['10" blue', "C:\\", "x"]),
        (['"a\n\nb"', "x", '"c\nd"'], ["a\n\nb", "x", "c\nd"]),
        (['10" blue', "x", '27" black'], ['10" blue', "x", '27" black']),
        (['"Hi" she said', "x", "y"], ['"Hi" she said', "x", "y"]),
        (['"open', "x", 'shut"'], ['"open', "x", 'shut"']),
        (['"open', "x", "y"], ['"open', "x", "y"]),
        (["x", "y", '"open'], ["x", "y", '"open']),
    ],
)
def test_quotes(tmp_path, separator, cells, titles):
    write(tmp_path, {"log.csv": titled(*cells).replace(",", separator)})
    log = read_log(tmp_path, LogConfig())
    assert log.select("user_id", "title").rows() == [("007", title) for title in titles]


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.text('a,"\\\n', max_size=5).map("x{}".format), min_size=1, max_size=4),
    st.booleans(),
)
def test_what_a_writer_quotes_is_read_back(titles, is_spark):
    if is_spark:
        titles = [*titles, 'x"y']
        cells = ['"' + t.replace("\\", "\\\\").replace('"', '\\"') + '"' for t in titles]
        text = titled(*cells)
    else:
        titles = [*titles, 'x"y']
        rows = [[1752480000, "u", "i", "s", 0, title] for title in titles]
        csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
        text = titled() + buffer.getvalue()
    assert read_delimited(text, LogConfig())["title"].to_list() == titles


def test_a_quote_far_into_a_file_counts(tmp_path):
    write(tmp_path, {"log.csv": titled(*["x"] * 30_000, r'"a\", b"')})
    assert read_log(tmp_path, LogConfig())["title"][30_000] == 'a", b'


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (['"a, b"', '"open', "x", 'shut"'], "row 5: unbalanced quote"),
        (['"a, b"', "x", '"open', "y"], "row 6: unbalanced quote"),
        (['"a, b"', "x", '"Hi" she said'], "row 6: unbalanced quote"),
        (['"a\n\nb"\n', "x,y"], "row 8: more cells"),
    ],
)
def test_a_fault_among_quotes_names_its_line(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        items(write(tmp_path, {"log.csv": "July\n\n" + titled(*cells)}))


def test_duckdb_downloads_nothing():
    setting = "SELECT current_setting('autoinstall_known_extensions')"
    assert duck.connect().execute(setting).fetchall() == [(False,)]


@pytest.mark.parametrize("codec", CODECS)
def test_every_frame_is_read_and_a_cut_is_refused(tmp_path, codec):
    first, second = CODECS[codec](as_csv("ab")), CODECS[codec](as_csv("c"))
    assert items(write(tmp_path, {f"log.csv.{codec}": first + second})) == "abc"
    for damaged in (
        b"",
        first[:-1],
        first + second[:3],
        first + second[:-1],
        first + b"?" + second,
    ):
        with pytest.raises(InputError, match="cannot be read"):
            items(write(tmp_path, {f"log.csv.{codec}": damaged}))


@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda members: gzip.compress(as_tar(members))])
def test_every_member_of_an_archive_is_read(tmp_path, pack):
    members = {
        "./a.csv": as_csv("a"),
        "a.csv.gz": gzip.compress(as_csv("a")),
        "deep/b.parquet": as_parquet("b"),
        "c.csv.gz": gzip.compress(as_csv("c")),
        "__MACOSX/a.csv": as_csv("x"),
        "README.md": HEADER.encode(),
    }
    assert items(write(tmp_path, {"export": pack(members)}), notes := []) == "abc"
    assert notes[0] == "Read 3 rows from 3 files."
    assert f"Passed over (hidden): {tmp_path}/export/__MACOSX/a.csv" in notes


@pytest.mark.parametrize(("pack", "size"), [(as_zip, 200), (as_tar, 1024), (as_tar, 1100)])
def test_a_cut_archive_is_refused(tmp_path, pack, size):
    with pytest.raises(InputError, match="export: cannot be read"):
        items(
            write(tmp_path, {"export": pack({"a.csv": as_csv("a"), "b.csv": as_csv("b")})[:size]})
        )


def test_a_file_is_read_whatever_its_name(tmp_path):
    files = {
        "bucket-0": as_parquet("a"),
        "B.CSV.GZ": gzip.compress(as_csv("b")),
        "c.txt": as_csv("c"),
        "000000_0.gz": gzip.compress(frame("d").write_ndjson().encode()),
        "e.parquet.snappy": as_parquet("e"),
        "_dt=1/f.csv.1": as_csv("f"),
        "notes.txt": "Exported on Monday.",
    }
    assert items(write(tmp_path, files), notes := []) == "abcdef"
    assert notes[1].endswith(f"log's columns): {tmp_path}/notes.txt")


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "**/*.csv*"])
def test_leftovers_and_copies_are_passed_over(tmp_path, pattern):
    leftovers = ["_temporary/0/x.csv", "x.csv.tmp", "x.csv.inprogress.1f", "x.csv._COPYING_"]
    files = {name: as_csv("x" * size) for size, name in enumerate(leftovers, 1)}
    files |= {"day/a.csv": as_csv("a"), "day/a.csv.gz": gzip.compress(as_csv("a"))}
    files |= {"day/b.csv": as_csv("b"), "day/b.csv.gz": gzip.compress(as_csv("c"))}
    assert items(write(tmp_path, files) / pattern, notes := []) == "abc"
    assert notes[0] == "Read 3 rows from 3 files."
    assert all(name in str(notes) for name in ["_temporary", "a.csv.gz", *leftovers[1:]])


def test_links_are_followed_once(tmp_path):
    part = frame("a").drop("scenario").write_csv()
    write(
        tmp_path, {"log/scenario=x/a.csv": part, "log/scenario=y/a.csv": part, "blob": as_csv("b")}
    )
    log = tmp_path / "log"
    for name, target in {"latest": log / "scenario=x", "loop": log, "b.csv": "../blob"}.items():
        (log / name).symlink_to(target)
    assert read_log(log, LogConfig())["scenario"].to_list() == ["home", "x", "y"]
    (tmp_path / "blob").unlink()
    with pytest.raises(InputError, match="b.csv: is a link to a file that is missing"):
        items(log)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("b.csv.snappy", b"\x00\x00", "Snappy"),
        ("000000_0", b"ORC\x11\x00", "ORC"),
        ("b.avro.gz", gzip.compress(b"Obj\x01"), "Avro"),
        ("b.XLSX", as_zip({}), "a spreadsheet"),
        ("metadata/v1.metadata.json", b"{}", "an Iceberg table"),
        (".hoodie/hoodie.properties", b"", "a Hudi table"),
    ],
    ids=range(6),
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, kind):
    with pytest.raises(InputError, match=f"is {kind}.*doesn't read"):
        items(write(tmp_path, {"data/a.csv": as_csv("a"), name: content}))


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "scenario=*"])
def test_a_delta_table_is_read_as_of_its_last_commit(tmp_path, pattern):
    for batch in ("ax", "b", "c", "c"):
        rows = frame(batch).with_columns(scenario=pl.lit("a b/5%"))
        deltalake.write_deltalake(tmp_path, rows, mode="append", partition_by=["scenario"])
    table = deltalake.DeltaTable(tmp_path)
    table.delete("item_id = 'x'")
    assert items(tmp_path / pattern) == "abcc"
    table.optimize.compact()
    table.create_checkpoint()
    assert items(tmp_path / pattern) == "abcc"
    assert set(read_log(tmp_path / pattern, LogConfig())["scenario"]) == {"a b/5%"}
    table.delete()
    with pytest.raises(InputError, match="not in the table's current version"):
        items(tmp_path / pattern)


def test_a_delta_table_is_refused_once_it_has_deletion_vectors(tmp_path):
    options = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(
        tmp_path, frame("abcdefghijklmnopqrstuvwxyz1234"), configuration=options
    )
    assert len(items(tmp_path)) == 30
    log = tmp_path / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 44, "cardinality": 6}
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match="Delta table with deletion vectors"):
        items(tmp_path)


def test_a_delta_table_with_column_mapping_is_refused(tmp_path):
    deltalake.write_deltalake(
        tmp_path, frame("a"), configuration={"delta.columnMapping.mode": "name"}
    )
    with pytest.raises(InputError, match="Delta table with column mapping"):
        items(tmp_path)


def test_a_spark_stream_counts_its_committed_files(tmp_path):
    files = {"dt=1/a.parquet": as_parquet("a"), "dt=1/b.parquet": as_parquet("b")}
    files["_spark_metadata/0"] = 'v1\n{"path": "s3://bucket/out/dt=1/a.parquet", "action": "add"}'
    assert items(write(tmp_path, files)) == "a"


@pytest.mark.parametrize("pack", [*CODECS.values(), lambda content: as_zip({"a.csv": content})])
def test_a_file_that_expands_too_far_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 2**20)
    with pytest.raises(InputError, match="expands to more than 1 MiB and 300 times"):
        items(write(tmp_path, {"log.csv": pack(bytes(2**21))}))


def test_parquet_that_declares_too_many_cells_is_refused(tmp_path):
    pl.select(click=pl.repeat(0, 20_000_000, dtype=pl.Int8)).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="expands to more than 128 MiB and 1,000 times"):
        items(tmp_path)


def test_text_of_absent_cells_is_refused(tmp_path):
    with pytest.raises(InputError, match="20,000 lines of 1,005 columns"):
        items(write(tmp_path, {"log.csv": HEADER + ",x" * 1000 + "\n" * 20_000}))


def test_json_nests_up_to_a_limit(tmp_path):
    def lines(*extras):
        row = frame("a").write_ndjson().rstrip("}\n")
        return write(tmp_path, {"log.jsonl": "".join(f'{row},"extra":{x}}}\n' for x in extras)})

    deep, wide, brackets = "[" * 199 + "]" * 199, [{"a": 1}] * 300, "[" * 300
    log = read_log(lines(deep, json.dumps(wide), '{"a": "b"}', f'"{brackets}"'), LogConfig())
    assert log["extra"].to_list() == [deep, json.dumps(wide), '{"a": "b"}', brackets]
    with pytest.raises(InputError, match="row 2: is nested over 200 levels"):
        items(lines("1", "[" * 5000 + "]" * 5000))

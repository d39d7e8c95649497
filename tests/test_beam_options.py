import traceback

import pytest

from tests.support import date, outcomes, untrained, write_days
from trinity_tf import Config, InputError, UnavailableError
from trinity_tf.engines.beam import run_each
from trinity_tf.reports.site import refresh_site
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.beam_options import redact, resolved
from trinity_tf.schema.config import parse_config, without_secrets

SECRET = "hunter2hunter2"


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (["--runner", "DaskRunner", "--streaming", "--dask_client_address=tcp://host:8786"], None),
        (["--token=${TOKEN}"], None),
        ([], None),
        (["--s3_secret_access_key=abc"], ["--s3_secret_access_key=<withheld>"]),
        (["--anything", "abc", "--region=eu"], ["--anything", "<withheld>", "--region=eu"]),
        (["--flink_master=https://me:abc@host"], ["--flink_master=<withheld>"]),
        (["--temp_location=gs://bucket?sig=abc"], ["--temp_location=<withheld>"]),
        (["--token abc=", "--runner=x", "abc"], ["<withheld>", "--runner=x", "<withheld>"]),
    ],
)
def test_only_harmless_values_are_stored(given, stored):
    scrubbed = without_secrets({"scale": {"beam": given, "shard_rows": 100}, "log": {}})
    assert scrubbed == {"scale": {"beam": stored or given, "shard_rows": 100}, "log": {}}
    assert without_secrets(scrubbed) == scrubbed


def test_a_secret_is_not_stored_and_a_run_that_needs_it_is_refused(tmp_path):
    write_days(tmp_path / "log", 2)
    config = Config(scale={"beam": [f"--s3_secret_access_key={SECRET}"]})
    pipeline = untrained(tmp_path, config)
    assert outcomes(pipeline.run(date(0))) == ["promoted"]
    refresh_site(pipeline.folder)
    files = [file for file in pipeline.folder.root.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    assert SECRET not in repr(config)
    with pytest.raises(InputError, match="--s3_secret_access_key was not stored.*--config"):
        untrained(tmp_path).run()
    assert len(pipeline.folder.days()) == 1


def test_a_secret_from_the_environment_works_from_the_stored_config(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    monkeypatch.setenv("TOKEN", SECRET)
    folder.set_config(Config(scale={"beam": ["--token=${TOKEN}"]}))
    assert resolved(folder.config().scale.beam) == [f"--token={SECRET}"]
    monkeypatch.delenv("TOKEN")
    with pytest.raises(InputError, match="--token needs the environment variable TOKEN"):
        folder.set_config(folder.config())


def fail_with_the_secret(_):
    raise PermissionError(f"refused {SECRET}")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: parse_config({"scale": {"beam": f"--token={SECRET}"}}, "trinity.toml"),
        lambda: run_each([f"--s3_secret_access_key={SECRET}"], fail_with_the_secret, 1),
        lambda: run_each([f"--max_cache_memory_usage_mb={SECRET}"], print, 1),
    ],
)
def test_an_error_shows_no_secret(mistake, capfd):
    with pytest.raises((InputError, UnavailableError), match="scale.beam") as raised:
        mistake()
    assert SECRET not in "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])


def test_part_of_a_secret_is_redacted_too():
    options = ["--runner=FlinkRunner", f"--flink_master=https://me:{SECRET}@host"]
    assert (
        redact(f"FlinkRunner: bad login {SECRET}", options) == "FlinkRunner: bad login <withheld>"
    )

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from trinity_tf import Config, InputError, Pipeline, rollback
from trinity_tf.config import parse_config
from trinity_tf.serving.servable import Servable
from trinity_tf.store.folder import RunFolder


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    S3FileSystem.clear_instance_cache()
    store = fsspec.filesystem("s3", use_listings_cache=False)
    store.mkdir("models")
    yield store
    store.rm("models", recursive=True)
    server.stop()


def run(trained, root, destination="s3://models/trinity"):
    return Pipeline(trained.data, root, Config(push={"destination": destination})).run()


def test_the_serving_version_and_a_rollback_reach_the_store(trained, root, s3, tmp_path):
    run(trained, root)
    versions = [RunFolder(root).serving().version, rollback(root, to=1).version]
    assert s3.ls("models/trinity") == [f"models/trinity/{version}" for version in versions]
    s3.get(f"models/trinity/{versions[1]}", str(tmp_path / "fetched"), recursive=True)
    assert "rank" in Servable(tmp_path / "fetched").signatures


def test_the_graph_goes_last_and_the_next_run_finishes_an_upload(trained, root, s3, monkeypatch):
    source = RunFolder(root).models / str(RunFolder(root).serving().version)
    files = sum(path.is_file() for path in source.rglob("*"))
    opened, real = [], S3FileSystem._open

    def failing_on_the_last(store, path, *arguments, **options):
        opened.append(path)
        if len(opened) == files:
            raise ConnectionResetError("the network is down")
        return real(store, path, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_open", failing_on_the_last)
    with pytest.raises(InputError, match="s3://models/trinity: the network is down"):
        run(trained, root)
    assert opened[-1].endswith("/saved_model.pb")
    assert len(s3.find("models")) == files - 1
    run(trained, root)
    assert s3.cat(opened[-1]) == (source / "saved_model.pb").read_bytes()


@pytest.mark.parametrize("version", [1, 99])
def test_another_runs_versions_are_left_alone(trained, root, s3, version):
    s3.pipe(f"models/trinity/{version}/saved_model.pb", b"theirs")
    with pytest.raises(InputError, match=f"version {version} from another run folder"):
        run(trained, root)
    assert len(s3.find("models")) == 1


def test_a_plain_folder_works_too(trained, root, tmp_path):
    run(trained, root, str(tmp_path / "served"))
    run(trained, root, str(tmp_path / "served"))
    (version,) = (tmp_path / "served").iterdir()
    assert "rank" in Servable(version).signatures
    assert (version / "saved_model.pb").stat().st_mode & 0o044


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="takes no password") as error:
        parse_config({"push": {"destination": "sftp://me:secret@host/models"}}, "trinity.toml")
    assert "secret" not in str(error.value)

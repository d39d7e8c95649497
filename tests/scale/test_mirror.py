import threading
from itertools import count
from urllib.request import urlopen

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from tests.scale.fake_gcs import FakeGcs
from trinity_tf import Config, InputError, Pipeline, UnavailableError, rollback
from trinity_tf.runs import destination
from trinity_tf.runs.destination import GRAPH, read_export
from trinity_tf.runs.folder import RELEASE_FILE, RunFolder
from trinity_tf.runs.mirror import mirror
from trinity_tf.schema.config import parse_config

CHANGES = ("pipe_file", "cp_file", "rm_file", "mv", "rm")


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
    yield "s3://models/trinity"
    urlopen(settings["ENDPOINT_URL"] + "/moto-api/reset", b"").close()
    server.stop()


@pytest.fixture
def gcs(monkeypatch):
    with FakeGcs("models") as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # It needs a gRPC API.
        for protocol in ("gs", "gcs"):  # Anonymous, so that no credentials are looked for.
            settings = {"token": "anon", "endpoint_url": server.url}
            monkeypatch.setitem(fsspec.config.conf, protocol, settings)
        yield "gs://models/trinity"
        server.shutdown()


@pytest.fixture
def local(tmp_path):
    return str(tmp_path / "served")


@pytest.fixture
def remote_folder(monkeypatch, tmp_path):
    """Stands in for a store that can rename, such as SFTP."""
    monkeypatch.setattr(destination, "_WITH_FOLDERS", {"memory"})
    return f"memory://{tmp_path.name}"


class Site:
    """A run folder, and the destination that it pushes to."""

    def __init__(self, root, url):
        self.folder, self.url = RunFolder(root), url
        self.folder.set_config(Config(push={"destination": url}))
        self.store, self.base = fsspec.core.url_to_fs(url, use_listings_cache=False)
        self.serving = self.folder.serving().version

    def export(self, version):
        files = read_export(self.folder.models / str(version))
        return {f"{version}/{name}": contents for name, contents in files.items()}

    def files(self):
        paths = self.store.find(self.base)
        return {path.removeprefix(f"{self.base}/"): self.store.cat_file(path) for path in paths}

    def write(self, files):
        for name, contents in files.items():
            self.store.makedirs(f"{self.base}/{name}".rpartition("/")[0], exist_ok=True)
            self.store.pipe_file(f"{self.base}/{name}", contents)

    def fail(self, patch, when, error):
        """Makes the changes to the store fail whose number, from 0, `when` accepts."""
        numbers = count()

        def failing(real):
            def call(*arguments, **options):
                if when(next(numbers)):
                    raise error
                return real(*arguments, **options)

            return call

        for name in CHANGES:
            patch.setattr(self.store, name, failing(getattr(self.store, name)))


@pytest.fixture(params=["local", "remote_folder", "gcs", "s3"])
def site(request, root):
    return Site(root, request.getfixturevalue(request.param))


def only(*kinds):
    return pytest.mark.parametrize("site", kinds, indirect=True)


def test_the_serving_version_and_a_rollback_arrive(trained, site):
    Pipeline(trained.data, site.folder.root, site.folder.config()).run()
    restored = rollback(site.folder.root, to=1).version
    assert site.files() == site.export(site.serving) | site.export(restored)


def test_a_whole_copy_is_not_written_again(site, monkeypatch):
    mirror(site.folder)
    site.fail(monkeypatch, lambda _: True, ConnectionResetError())
    mirror(site.folder)
    assert site.files() == site.export(site.serving)


@only("local", "gcs")
def test_wherever_the_store_goes_down_the_highest_version_loads(site, monkeypatch):
    old, new = site.export(1), site.export(site.serving)
    site.write(old)
    for step in count():
        with monkeypatch.context() as patch:
            site.fail(patch, step.__le__, ConnectionResetError("the network is down"))
            try:
                mirror(site.folder)
                break
            except UnavailableError as error:
                assert f"{site.url}: the network is down" in str(error)
        visible = {name: x for name, x in site.files().items() if name[0] != "."}
        assert old.items() <= visible.items() <= (old | new).items()
        arrived = {name.partition("/")[2] for name in visible.keys() - old.keys()}
        assert not arrived or GRAPH in arrived  # Which serves alone; see test_export.py.
        assert "variables/variables.index" not in arrived or len(arrived) == len(new)
        mirror(site.folder)
        assert site.files() == old | new
        destination.open_destination(site.url).remove(site.serving)
    assert step >= len(new)


@pytest.mark.parametrize(
    ("site", "step"), [("local", 3), ("gcs", 3), ("gcs", 10), ("s3", 10)], indirect=["site"]
)
def test_an_interrupted_upload_leaves_nothing(site, monkeypatch, step):
    site.fail(monkeypatch, step.__eq__, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        mirror(site.folder)
    assert site.files() == {}


def test_a_file_that_arrives_damaged_is_not_published(site, monkeypatch):
    real = site.store.pipe_file
    monkeypatch.setattr(site.store, "pipe_file", lambda path, data: real(path, data[:100_000]))
    with pytest.raises(
        UnavailableError, match=r"partial/saved_model\.pb differs from what was sent"
    ):
        mirror(site.folder)
    assert site.files() == {}


@pytest.mark.parametrize("damage", [lambda x: x[:1000], lambda x: bytes(len(x))])
def test_a_damaged_graph_is_replaced(site, damage):
    export, graph = site.export(site.serving), f"{site.serving}/{GRAPH}"
    site.write(export | {graph: damage(export[graph])})
    mirror(site.folder)
    assert site.files() == export


def test_an_earlier_unfinished_upload_is_removed(site):
    unfinished = {name: x for name, x in site.export(1).items() if GRAPH not in name}
    site.write(unfinished | {f".1.partial/{GRAPH}": b"part", "notes.txt": b"theirs"})
    mirror(site.folder)
    assert site.files() == site.export(site.serving) | {"notes.txt": b"theirs"}


@only("local", "s3")
@pytest.mark.parametrize(
    ("version", "name"), [(1, GRAPH), (99, GRAPH), (1, RELEASE_FILE), (1, "photo.jpg")]
)
def test_another_runs_versions_are_left_alone(site, version, name):
    site.write({f"{version}/{name}": b"theirs"})
    with pytest.raises(InputError, match=f"version {version} from another run folder"):
        mirror(site.folder)
    assert site.files() == {f"{version}/{name}": b"theirs"}


@only("gcs", "s3")
def test_a_mistyped_bucket_is_not_created(site):
    mistyped = Site(site.folder.root, site.url.replace("models", "modles"))
    with pytest.raises(InputError, match="there is no bucket modles"):
        mirror(mistyped.folder)
    assert not site.store.exists("modles")


def test_other_users_can_read_a_folder(root, local, tmp_path):
    site = Site(root, local)
    mirror(site.folder)
    version = tmp_path / "served" / str(site.serving)
    assert all(path.stat().st_mode & 0o044 for path in (version, version / GRAPH))


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="takes no password") as error:
        parse_config({"push": {"destination": "sftp://me:secret@host/models"}}, "trinity.toml")
    assert "secret" not in str(error.value)

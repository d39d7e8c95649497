"""`export` and `audience` find the server's store, whose password is never written down."""

import pytest

from trinity_tf import InputError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.serving import store_record
from trinity_tf.serving.store_record import PASSWORD_VARIABLE, address_to_read


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    return RunFolder(tmp_path)


@pytest.mark.parametrize(
    ("served", "noted", "opened"),
    [
        ("redis://:hunter2@db:1/0", "redis://db:1/0", "redis://:a%2Fb@db:1/0"),
        ("rediss://me:hun@ter/2?@db/0?x=1", "rediss://me@db/0?x=1", "rediss://me:a%2Fb@db/0?x=1"),
        ("redis://db/0?password=hunter2&x=1", "redis://db/0?x=1", "redis://:a%2Fb@db/0?x=1"),
        ("redis://db/0?password=hun@ter2", "redis://db/0", "redis://:a%2Fb@db/0"),
    ],
)
def test_a_password_is_left_out_and_asked_for(folder, monkeypatch, served, noted, opened):
    store_record.write(folder, served, pytest.fail)
    (file,) = folder.online_state.parent.iterdir()
    assert "hun" not in file.read_text()
    with pytest.raises(InputError, match=f"set {PASSWORD_VARIABLE}, or give --state") as error:
        address_to_read(folder, None)
    assert f" {noted}," in str(error.value)
    monkeypatch.setenv(PASSWORD_VARIABLE, "a/b")
    assert address_to_read(folder, None) == opened
    assert address_to_read(folder, served) == served


def test_a_file_is_found_from_anywhere_and_the_folders_own_moves_with_it(folder, monkeypatch):
    assert address_to_read(folder, None) == folder.online_state
    monkeypatch.chdir(folder.root)
    store_record.write(folder, "elsewhere.sqlite", pytest.fail)
    assert address_to_read(folder, None) == str(folder.root / "elsewhere.sqlite")
    store_record.write(folder, folder.online_state, pytest.fail)
    assert store_record.read(folder).address is None

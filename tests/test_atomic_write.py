"""How an existing file is replaced."""

import os
import signal
import stat
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from subprocess_scripts import LINUX_ONLY

from pykmeans import KMeans, load, save
from pykmeans.atomic_write import open_atomically

ROOT_ONLY = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs chown")


def write_atomically(path, content=b"new"):
    with open_atomically(path) as file:
        file.write(content)


def test_error_during_the_write_leaves_only_the_existing_file(tmp_path):
    def write_and_fail():
        with open_atomically(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (path := tmp_path / "output").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert (os.listdir(tmp_path), path.read_text()) == (["output"], "old")


@pytest.mark.skipif(os.name != "posix", reason="uses symbolic links and permission bits")
def test_saving_through_a_symbolic_link_keeps_the_link_and_the_permissions(tmp_path):
    (target := tmp_path / "model").touch(0o600)
    (link := tmp_path / "link").symlink_to("model")
    save(KMeans(5), link)
    assert link.is_symlink()
    assert (load(target).n_clusters, link.stat().st_mode & 0o777) == (5, 0o600)


@LINUX_ONLY
def test_content_is_synced_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    def record_sync(descriptor):
        status = os.fstat(descriptor)
        synced = "directory" if stat.S_ISDIR(status.st_mode) else status.st_size
        events.append((synced, path.read_text()))

    events, path = [], tmp_path / "output"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", record_sync)
    write_atomically(path, b"newer")
    assert events == [(5, "old"), ("directory", "newer")]


@ROOT_ONLY
def test_owner_and_group_are_kept(tmp_path):
    (path := tmp_path / "output").touch(0o640)
    os.chown(path, 1234, 5678)
    write_atomically(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)


@ROOT_ONLY
@pytest.mark.parametrize(("is_member", "expected"), [(True, (5678, 0o664)), (False, (0, 0o644))])
def test_denied_chown_gives_no_other_group_access(tmp_path, monkeypatch, is_member, expected):
    def chown_without_privilege(path, user_id, group_id):
        if user_id != -1 or not is_member:
            raise PermissionError
        chown(path, user_id, group_id)

    (path := tmp_path / "output").touch()
    path.chmod(0o664)
    (chown := os.chown)(path, 1234, 5678)
    monkeypatch.setattr(os, "chown", chown_without_privilege)
    write_atomically(path)
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == expected


@LINUX_ONLY
def test_access_control_list_is_kept(tmp_path):
    # Tag, permissions and id of: the owner, user 0, the group, the mask and all others.
    entries = [(1, 6, -1), (2, 4, 0), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    (path := tmp_path / "output").touch()
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("the file system has no access control lists")
    write_atomically(path)
    assert os.getxattr(path, "system.posix_acl_access") == acl


@LINUX_ONLY
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_removes_temporary_files_and_ends_the_process(tmp_path, signal_name):
    script = (
        "import signal; from pykmeans.atomic_write import open_atomically\n"
        f"signal.signal(signal.{signal_name}, signal.SIG_DFL)\n"
        f"with open_atomically('{tmp_path}/a'), open_atomically('{tmp_path}/b'):\n"
        f"    signal.raise_signal(signal.{signal_name})"
    )
    process = subprocess.run([sys.executable, "-c", script])
    assert (process.returncode, os.listdir(tmp_path)) == (-getattr(signal, signal_name), [])


def test_signal_handler_is_restored_and_any_thread_can_write(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    write_atomically(tmp_path / "a")
    with ThreadPoolExecutor() as pool:
        pool.submit(write_atomically, tmp_path / "b").result()
    assert (signal.getsignal(signal.SIGTERM), sorted(os.listdir(tmp_path))) == (handler, ["a", "b"])

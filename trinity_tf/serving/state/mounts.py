"""Telling a network mount, on which SQLite's shared memory and locks don't hold."""

import re
from pathlib import Path

from trinity_tf.errors import InputError

MOUNTS = Path("/proc/self/mounts")

_NETWORK = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afs|ceph|glusterfs|lustre|gpfs|beegfs|ocfs2|gfs2|"
    r"fuse\.(sshfs|s3fs|gcsfuse|glusterfs|ceph-fuse|rclone|juicefs|blobfuse2?|mountpoint-s3)"
)


def refuse_network_mount(path: Path) -> None:
    if not MOUNTS.exists():
        return
    target, kinds = path.resolve(), {}
    for line in MOUNTS.read_text(errors="replace").splitlines():
        _, point, kind, *_ = line.split()
        kinds[Path(point.replace(r"\040", " "))] = kind
    kind = next((kinds[folder] for folder in (target, *target.parents) if folder in kinds), "")
    if _NETWORK.fullmatch(kind):
        raise InputError(
            f"the online state {path} is on a network mount ({kind}), where SQLite is unsafe; "
            "give --state a file on a local disk, or a Redis URL to share it between machines"
        )

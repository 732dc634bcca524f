"""Taking packs apart and putting them together by the documented format, with none of kb's code."""

import gzip
import hashlib
import io
import json
import tarfile


def unpacked(pack):
    with tarfile.open(pack) as tar:
        members = [each for each in tar if each.name != "pack.json"]
        return {each.name.removesuffix(".gz"): gzip.decompress(tar.extractfile(each).read()) for each in members}


def packed(files, *, listed=None, **listing):
    """The bytes of a pack with right checksums. `listed` changes what the list says of every member."""
    zipped = {name: gzip.compress(content, 0) for name, content in files.items()}
    members = [
        {"name": name, "size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "unpacked": len(files[name])}
        | (listed or {})
        for name, data in zipped.items()
    ]
    parts = {"pack.json": json.dumps({"kind": "kb pack", "format": 1, "members": members} | listing).encode()}
    out = io.BytesIO()
    tar = tarfile.open(fileobj=out, mode="w", format=tarfile.USTAR_FORMAT)  # noqa: SIM115 - closing pads it
    for name, data in (parts | {f"{name}.gz": data for name, data in zipped.items()}).items():
        info = tarfile.TarInfo(name)
        info.size = len(data)
        tar.addfile(info, io.BytesIO(data))
    return out.getvalue() + bytes(1024)


def with_about(files, **changes):
    return files | {"about.json": json.dumps(json.loads(files["about.json"]) | changes).encode()}


def state(base):
    """Everything of a home that a refused pack must leave as it was."""
    files = [path for path in base.home.path.rglob("*") if path.is_file() and path.parent != base.home.corpus]
    return list(base.threads()), {path: path.stat().st_mtime_ns for path in files}


def forget_privacy(base):
    """Leave the threads and cursors as a sync of commit e789558 did."""
    store = base._store
    for thread in list(store.threads()):
        store.set_private(thread.repo, thread.url, False)
    for key, cursor in store.records("sync").items():
        del cursor["knows_privacy"]
        store.set_record("sync", key, cursor)
    assert not any(thread.private for thread in store.threads())

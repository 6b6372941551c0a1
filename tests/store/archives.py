"""Saving, loading and altering files."""

import hashlib
import json
import zipfile

import demur


def again(thing, path):
    demur.save(thing, path)
    return demur.load(path)


def rewrite(path, name, change, *, checksum=True):
    """Change one member, and by default its checksum to match."""
    with zipfile.ZipFile(path) as file:
        members = {one: file.read(one) for one in file.namelist()}
    old, members[name] = members.get(name), change(members.get(name))
    assert members[name] != old
    if checksum and name != "manifest.json":
        manifest = json.loads(members["manifest.json"])
        manifest["sha256"][name] = hashlib.sha256(members[name]).hexdigest()
        members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for one, content in members.items():
            file.writestr(one, content)

"""Model files with a member changed."""

import zipfile

from songbox.demo import MODEL_PATH


def altered(path, member, change, packing=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(MODEL_PATH) as old, zipfile.ZipFile(path, "w", packing) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return path

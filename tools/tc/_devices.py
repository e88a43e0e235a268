"""Modules that ask for the same device share it, and so its threads."""

import os
import weakref

from tc._runtime import Device, ModuleFile

_open: weakref.WeakValueDictionary[tuple[str, int | None], Device]
_open = weakref.WeakValueDictionary()
# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_open.clear)


def shared_device(file: ModuleFile, name: str | None, threads: int | None) -> Device:
    """Without a name, the best device that runs the module."""
    if name is None:
        device = file.open_best_device(threads)
    else:
        device = _open.get((name, threads)) or Device(name, threads)
    return _open.setdefault((device.name, threads), device)

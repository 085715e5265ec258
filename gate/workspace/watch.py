"""File events from watchdog. An event only says where to look: what is judged is always read from the file."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from posixpath import join
from typing import TYPE_CHECKING, Protocol

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent

log = logging.getLogger(__name__)


class Sign(Enum):
    WRITTEN = auto()
    APPEARED = auto()
    # It appeared by a rename, so its writer is done with it.
    ARRIVED = auto()
    GONE = auto()
    # A folder came or went, or events were lost: look at everything below this path.
    FOLDER = auto()


# Called on the watcher's thread with a root and a path below it. It must be quick.
Listener = Callable[[Path, str, Sign], None]


class Watcher(Protocol):
    def watch(self, root: Path, path: str) -> None:
        """Report events in this folder, or on this file's inode. Raises OSError at the system's limit."""


def create(listener: Listener) -> Watcher:
    return InodeWatcher(listener) if sys.platform == "linux" else TreeWatcher(listener)


class InodeWatcher:
    """Linux: watchdog's inotify layer, with one watch for each folder and each guarded file.

    Its observer would also watch `node_modules`, would miss writes through a link, and holds every event
    back for half a second whenever a file is moved out of a folder.
    """

    def __init__(self, listener: Listener) -> None:
        from watchdog.observers.inotify_c import CallbackId, InotifyConstants, InotifyFD, Mask

        flag = self._flag = InotifyConstants
        written = flag.IN_MODIFY | flag.IN_ATTRIB | flag.IN_CLOSE_WRITE
        self._mask = Mask(written | flag.IN_MOVE | flag.IN_MOVE_SELF | flag.IN_CREATE | flag.IN_DELETE)
        self._id = CallbackId(0)
        # Watching a path again is how we learn whether it still has the same inode.
        warnings.filterwarnings("ignore", "Callback with id", RuntimeWarning)
        self._listener = listener
        self._lock = threading.Lock()
        # One inode can have several names.
        self._names: dict[int, frozenset[tuple[Path, str]]] = {}
        self._inotify = InotifyFD()
        self._inotify.start()

    def watch(self, root: Path, path: str) -> None:
        with self._lock:
            try:
                number = self._inotify.add_callback(os.fsencode(root / path), self._mask, self, self._id)
            except (FileNotFoundError, NotADirectoryError):
                return
            self._names[number] = self._names.get(number, frozenset()) | {(root, path)}

    def on_event(self, event: "InotifyEvent") -> None:
        flag = self._flag
        if event.mask & (flag.IN_CREATE | flag.IN_MOVED_TO):
            sign = Sign.APPEARED if event.mask & flag.IN_CREATE else Sign.ARRIVED
        else:
            sign = Sign.GONE if event.mask & (flag.IN_DELETE | flag.IN_MOVED_FROM) else Sign.WRITTEN
        if event.mask & flag.IN_ISDIR:
            sign = Sign.FOLDER
        with self._lock:
            names = self._names.get(event.wd, ())
        for root, path in names:
            _tell(self._listener, root, join(path, os.fsdecode(event.name)) if event.name else path, sign)

    def on_watch_deleted(self, wd: int) -> None:
        with self._lock:
            self._names.pop(wd, None)

    def on_queue_overflow(self) -> None:
        pass

    def on_events_lost(self) -> None:
        with self._lock:
            roots = {root for names in self._names.values() for root, _ in names}
        for root in roots:
            _tell(self._listener, root, "", Sign.FOLDER)


class TreeWatcher:
    """Elsewhere: watchdog's observer on each root. Writes through an outside link wait for the content scan."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._lock = threading.Lock()
        # Each root's inode when its watch began.
        self._roots: dict[Path, tuple[int, ObservedWatch]] = {}
        self._observer = Observer()
        self._observer.start()

    def watch(self, root: Path, path: str) -> None:
        with self._lock, suppress(FileNotFoundError, NotADirectoryError):
            inode = root.stat().st_ino
            if root in self._roots:
                watched, old = self._roots[root]
                # Deleting a root ends its emitter in silence, and a folder made anew there is not watched.
                if watched == inode and any(e.watch == old and e.is_alive() for e in list(self._observer.emitters)):
                    return
                self._observer.unschedule(self._roots.pop(root)[1])
            handler = _Handler(root, self._listener)
            self._roots[root] = inode, self._observer.schedule(handler, str(root), recursive=True)


class _Handler(FileSystemEventHandler):
    def __init__(self, root: Path, listener: Listener) -> None:
        self._root, self._listener = root, listener

    def on_any_event(self, event: FileSystemEvent) -> None:
        kind = event.event_type
        if kind in ("opened", "closed_no_write") or (event.is_directory and kind == "modified"):
            return
        signs = {"created": Sign.APPEARED, "deleted": Sign.GONE, "moved": Sign.GONE, "events_lost": Sign.FOLDER}
        for name, sign in ((event.src_path, signs.get(kind, Sign.WRITTEN)), (event.dest_path, Sign.ARRIVED)):
            if name:
                path = os.path.relpath(os.fsdecode(name), self._root)
                _tell(
                    self._listener, self._root, "" if path == "." else path, Sign.FOLDER if event.is_directory else sign
                )


def _tell(listener: Listener, root: Path, path: str, sign: Sign) -> None:
    try:
        listener(root, path, sign)
    except Exception:
        # An exception would end watchdog's thread, and with it all watching, in silence.
        log.exception("An event could not be handled; the next scan covers it.")

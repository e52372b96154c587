"""The calls for what clients make themselves: groups of files, under keys of their own."""

import itertools
import time
import weakref
from collections.abc import Callable, Mapping

from blake3 import blake3

from kiln import _transfer
from kiln._attempts import Route
from kiln._channel import Link
from kiln._claim import Claim
from kiln._errors import Error, NotFoundError
from kiln.v1 import namespaces_pb2 as rpc
from kiln.v1.kiln_pb2 import ArtifactResponse
from kiln.v1.types_pb2 import Group, GroupFile, GroupName


class Namespace:
    """Groups of files, each stored and read all at once or not at all. `Client.namespace` makes one.

    A file's name is a label that the group's writer chose. It has no `/`.
    """

    def __init__(self, route: Route, name: str) -> None:
        self._route, self.name = route, name

    def get(self, key: str) -> dict[str, bytes] | None:
        """The group under `key`, if there is one now."""
        name = self._name(key)
        request = rpc.GetGroupRequest(name=name)
        try:
            return self._route.call(lambda link: _unpack(name, *_transfer.download(link, "Namespaces/Get", [request])))
        except NotFoundError:
            return None

    def claim(self, key: str, *, max_wait: float | None = None) -> "dict[str, bytes] | Lease":
        """The group under `key`, or else the job of making it.

        While another process of the fleet has that job, this waits, for at most `max_wait` seconds. It never
        waits for a lease of this process, whichever thread has that. A client that may not write here gets a
        group that is stored, and else the refusal.
        """
        name, start = self._name(key), time.monotonic()

        def attempt(link: Link) -> dict[str, bytes] | Lease:
            claim = Claim(link, name)
            # Made first, so that an interrupt at any point gives the lease up.
            lease = Lease(self, key, claim)
            wait = None if max_wait is None else max(0.0, max_wait - (time.monotonic() - start))
            replies = link.process.run(claim.answer(wait))
            lease._start = time.monotonic()
            return _unpack(name, *_transfer.join(replies)) if replies else lease

        try:
            return self._route.call(attempt)
        except Error as error:
            if error.fault != "denied" or (stored := self.get(key)) is None:
                raise
            return stored

    def put(self, key: str, files: Mapping[str, bytes], *, seconds: float = 0.0) -> bool:
        """Stores `files` unless `key` has a group, and says whether it did. This ends any lease on `key`.

        `seconds` is how long they took to make, which each hit counts as time saved.
        """
        contents, hasher = {name: memoryview(content).tobytes() for name, content in files.items()}, blake3()
        for content in contents.values():
            hasher.update(content)
        listed = [GroupFile(name=name, size=len(content)) for name, content in contents.items()]
        group = Group(name=self._name(key), files=listed)
        head = rpc.PutGroupRequest(group=group, digest=hasher.hexdigest(), seconds=seconds)

        def attempt(link: Link) -> bool:
            pieces = itertools.chain.from_iterable(map(_transfer.pieces, contents.values()))
            requests = itertools.chain([head], (rpc.PutGroupRequest(data=piece) for piece in pieces))
            return link.ask("Namespaces/Put", requests, rpc.PutGroupResponse).stored

        return self._route.call(attempt)

    def get_or_make(
        self, key: str, make: Callable[[], Mapping[str, bytes]], *, max_wait: float | None = None
    ) -> dict[str, bytes]:
        """The group under `key`. If there is none, one process calls `make` and the rest wait for its result."""
        claimed = self.claim(key, max_wait=max_wait)
        if not isinstance(claimed, Lease):
            return claimed
        with claimed:
            files = dict(make())
            first = None if claimed.commit(files) else self.get(key)
        return files if first is None else first

    def remove(self, key: str) -> bool:
        """Removes the group under `key` from every tier and node, and says whether there was one."""
        request = rpc.RemoveGroupRequest(name=self._name(key))
        try:
            self._route.call(
                lambda link: link.ask("Namespaces/Remove", [request], rpc.RemoveGroupResponse), scope="first"
            )
        except NotFoundError:
            return False
        return True

    def _name(self, key: str) -> GroupName:
        return GroupName(namespace=self.name, key=key)


class Lease:
    """The job of making a group. Others wait until it is committed, released or garbage.

    As a context manager, it is released on the way out.
    """

    def __init__(self, namespace: Namespace, key: str, claim: Claim) -> None:
        self._namespace, self._key, self._claim = namespace, key, claim
        self._start = time.monotonic()
        weakref.finalize(self, claim.release)

    @property
    def is_held(self) -> bool:
        """Whether others wait for this one. If not, `commit` still works, but another may come first."""
        return self._claim.is_held

    @property
    def was_awaited(self) -> bool:
        """Whether it came after a second or more of waiting for another, who has stored nothing."""
        return self._claim.has_waited

    def commit(self, files: Mapping[str, bytes]) -> bool:
        """As `Namespace.put`. The lease ends even if that fails."""
        with self:
            return self._namespace.put(self._key, files, seconds=time.monotonic() - self._start)

    def release(self) -> None:
        """Leaves the job to the next waiter."""
        self._claim.release()

    def release_when(self, is_over: Callable[[], bool]) -> None:
        """For work that does not report its failure: asks `is_over` often, on another thread. It must not block."""
        self._claim.release_when(is_over)

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def _unpack(name: GroupName, head: ArtifactResponse, data: bytes) -> dict[str, bytes]:
    group = head.manifest.group
    if group.name != name or sum(file.size for file in group.files) != len(data):
        raise _transfer.damaged()
    ends = itertools.accumulate(file.size for file in group.files)
    return {file.name: data[end - file.size : end] for file, end in zip(group.files, ends, strict=True)}

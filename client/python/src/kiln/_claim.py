"""One `Claim` call, on the I/O thread: the wait, and then the group or the renewals of a lease."""

import asyncio
from collections.abc import Callable

from kiln._channel import Call, Link
from kiln._errors import failure
from kiln.v1.kiln_pb2 import ArtifactResponse
from kiln.v1.namespaces_pb2 import ClaimRequest, ClaimResponse
from kiln.v1.types_pb2 import GroupName

#: Several in each period of expiry, so that one may be late.
RENEWALS_PER_EXPIRY = 4
WATCH_PERIOD = 0.1


class Claim:
    """The call lasts as long as the lease does. Once `answer` has returned, any thread may use this."""

    def __init__(self, link: Link, name: GroupName) -> None:
        self._link, self._name = link, name
        self._held = False
        #: Whether the daemon has said that another has the lease.
        self.has_waited = False
        #: Dropped with the lease, since it may keep much of its caller alive.
        self._is_over: Callable[[], bool] | None = None

    async def answer(self, max_wait: float | None) -> list[ArtifactResponse]:
        """The group's messages, or none where the caller should make it."""
        loop, process = asyncio.get_running_loop(), self._link.process
        # This also keeps each claim's task alive, which the loop does not.
        claims: set[Claim] = process.part(Claim, set())
        # A daemon knows its own clients' leases, but ours may be with another node.
        elsewhere = (other for other in claims if other._link.channel is not self._link.channel)
        if any(other._held and other._name == self._name for other in elsewhere):
            max_wait = 0
        request = ClaimRequest(name=self._name, owner=process.owner, max_wait_seconds=max_wait)
        answered: asyncio.Future[list[ArtifactResponse]] = loop.create_future()
        self._task = loop.create_task(self._call(request, answered))
        claims.add(self)
        self._task.add_done_callback(lambda _: claims.discard(self))
        self._task.add_done_callback(lambda _: answered.cancel())
        try:
            return await answered
        except BaseException:
            self._task.cancel()
            raise

    async def _call(self, request: ClaimRequest, answered: "asyncio.Future[list[ArtifactResponse]]") -> None:
        try:
            async with self._link.open("Namespaces/Claim", ClaimResponse) as call:
                await call.send(request)
                reply = await call.receive()
                while reply is not None and reply.WhichOneof("event") not in ("group", "lease", "ended"):
                    self.has_waited = True
                    reply = await call.receive()
                if reply is not None and reply.HasField("lease"):
                    self._held = True
                    answered.set_result([])
                    await self._renew(call, reply.lease.expiry_seconds / RENEWALS_PER_EXPIRY)
                    reply = None
                replies = []
                while reply is not None:
                    replies.append(reply)
                    reply = await call.receive()
                await call.stream.end()
            if not replies:
                raise failure("unavailable", "the claim ended without an answer")
            answered.set_result([reply.group for reply in replies if reply.HasField("group")])
        except Exception as error:
            # Afterwards, a failure only means that the lease is over.
            if not answered.done():
                answered.set_exception(error)

    async def _renew(self, call: Call[ClaimResponse], period: float) -> None:
        ended = asyncio.ensure_future(call.stream.recv_message())
        try:
            while not (await asyncio.wait([ended], timeout=period))[0]:
                await call.stream.send_message(ClaimRequest())
        finally:
            self._held, self._is_over = False, None
            ended.cancel()

    @property
    def is_held(self) -> bool:
        return self._held and self._link.process.is_ours()

    def release(self) -> None:
        """It takes no lock, so a finaliser may call it. In a forked child, the lease is not ours to end."""
        if self.is_held:
            self._held, self._is_over = False, None
            self._link.process.loop.call_soon_threadsafe(self._task.cancel)

    def release_when(self, is_over: Callable[[], bool]) -> None:
        loop = self._link.process.loop

        def check() -> None:
            if (ask := self._is_over) and ask():
                self.release()
            elif self.is_held:
                loop.call_later(WATCH_PERIOD, check)

        if self.is_held:
            self._is_over = is_over
            loop.call_soon_threadsafe(check)

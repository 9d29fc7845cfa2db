"""How soon, and in how many reads, the bytes of a watch arrive."""

import asyncio

import pytest

from reconcilekit.client.transport.pacing import Paced


async def play(gaps, size=100):
    """Send an event after each gap. Gives the number of reads, and how late each event was read."""
    loop, socket, sent = asyncio.get_running_loop(), asyncio.StreamReader(), []

    async def send():
        for gap in gaps:
            await asyncio.sleep(gap)
            sent.append(loop.time())
            socket.feed_data(b"x" * size)
        socket.feed_eof()

    async def chunks():
        while chunk := await socket.read(2**30):
            yield chunk

    sending, reads, delays = asyncio.create_task(send()), 0, []
    async for chunk in Paced(chunks()):
        reads += 1
        delays += [loop.time() - at for at in sent[len(delays) : len(delays) + len(chunk) // size]]
    await sending
    assert len(delays) == len(gaps)
    return reads, delays


@pytest.mark.parametrize(
    ("gaps", "size"),
    [([0.03] * 200, 100), (([1] + [0.001] * 15) * 5, 100), ([0.001] * 500, 40_000)],
    ids=["steady", "short bursts", "large events"],
)
async def test_events_are_not_delayed_where_that_would_gain_nothing(virtual, gaps, size):
    assert await play(gaps, size) == (len(gaps), [0] * len(gaps))


async def test_a_busy_watch_is_read_in_batches_that_are_at_most_25_ms_late(virtual):
    reads, delays = await play([0.001] * 2000 + [1, 0.001])
    assert reads < 110
    assert max(delays) < 0.0251
    assert delays[-2:] == [0, 0]

import dask
from distributed.protocol import pickle as wire

from demur.distributed.partitions import each


def test_work_travels_as_it_was_sent_however_it_changes_in_use():
    """A worker pickles the work for its peers while running it. If that can fail, they wait for ever."""
    seen = {}

    def work(number):
        seen[number] = True
        return len(seen)

    (part,) = each("count", work, [1])
    (key,) = set(part.dask) - {part.key}
    sent = dask.get(dict(part.dask), key)
    before = wire.dumps(sent)
    assert [sent(1), sent(2)] == [1, 2]
    assert wire.dumps(sent) == before
    assert wire.loads(wire.dumps(sent))(3) == 1

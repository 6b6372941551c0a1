import dask
import dask.array as da
import numpy as np
from distributed.protocol import pickle as wire

from demur.classifiers.noise_aware import sampled_positions
from demur.distributed.partitions import each
from demur.distributed.predict import sampled_rows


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


def test_the_workers_choose_the_rows_that_would_be_sampled_in_memory():
    rows = np.arange(500.0)
    X = da.from_array(rows[:, None], chunks=((3, 0, 97, *[40] * 10), 1))
    sample, weight = sampled_rows(X, 2 * X[:, 0], 25)
    assert sample[:, 0].tolist() == (weight / 2).tolist() == sampled_positions(np.arange(500), 25).tolist()

"""All that the layers below may ask of Dask, through `demur._core.frames`."""

from demur.distributed.estimate import estimate_on_dask
from demur.distributed.predict import predicted, sampled_rows
from demur.distributed.study import study_on_dask

__all__ = ["estimate_on_dask", "predicted", "sampled_rows", "study_on_dask"]

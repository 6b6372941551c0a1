"""All that the layers below may ask of Dask, through `demur._core.on_dask`."""

from demur.distributed.dask_estimate import estimate_on_dask
from demur.distributed.dask_predict import predicted, sampled_rows
from demur.distributed.dask_study import study_on_dask

__all__ = ["estimate_on_dask", "predicted", "sampled_rows", "study_on_dask"]

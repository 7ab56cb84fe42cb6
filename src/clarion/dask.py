"""Dask clusters with a worker for each device. Using Clarion's arrays as chunks needs no import."""

try:
    import distributed as _distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"clarion.dask needs Dask, and {error.name} is not installed: pip install 'clarion[dask]'",
        name=error.name,
    ) from error

from clarion._dask.cluster import DevicePlugin, local_cluster

__all__ = ["DevicePlugin", "local_cluster"]

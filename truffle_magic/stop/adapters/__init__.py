"""Work that code hands to a pool, a database or Dask, and how a stop calls it off."""

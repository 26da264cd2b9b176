"""Many runs: a grid of settings and seeds, on this machine or on a Dask cluster."""

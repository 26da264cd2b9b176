ARG BASE_IMAGE=python:3.13-slim

# This stage sees only the list of dependencies, so editing the code does not run it again.
FROM ${BASE_IMAGE} AS dependencies
# To build with no network, put wheels in ./wheels and set these to /source/wheels and 1.
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
COPY wheel[s] launcher/compose/install.py /source/wheels/
COPY pyproject.toml /source/
RUN python -m venv /opt/nearsight && /opt/nearsight/bin/python /source/wheels/install.py /source

FROM ${BASE_IMAGE}
COPY --from=dependencies /opt/nearsight /opt/nearsight
ENV NUMBA_CACHE_DIR=/var/cache/numba PYTHONPYCACHEPREFIX=/var/cache/python \
    OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
COPY nearsight /source/nearsight
COPY agent /source/agent
COPY environment_server /source/environment_server
COPY launcher/precompile.py /source/launcher/
# numba reads a cache only where it can also write. Each container writes to a copy of its own.
RUN umask 0 && /opt/nearsight/bin/python -m launcher.precompile
COPY launcher /source/launcher
USER 10001:10001
ENTRYPOINT ["/opt/nearsight/bin/nearsight"]
CMD ["--help"]

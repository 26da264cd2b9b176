ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
# To build with no network, put wheels in ./wheels and set these to /source/wheels and 1.
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
COPY . /source
# Reports are drawn on the host, so their libraries stay out of the image.
RUN python -m venv /opt/nearsight \
    && /opt/nearsight/bin/pip install --no-cache-dir --no-compile /source \
    && /opt/nearsight/bin/pip uninstall --yes altair vl-convert-python pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/nearsight /opt/nearsight
ENV NUMBA_CACHE_DIR=/var/cache/numba PYTHONPYCACHEPREFIX=/var/cache/python \
    OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
# numba reads a cache only where it can also write. Each container writes to a copy of its own.
RUN umask 0 && /opt/nearsight/bin/python -m launcher.precompile
USER 10001:10001
ENTRYPOINT ["/opt/nearsight/bin/nearsight"]
CMD ["--help"]

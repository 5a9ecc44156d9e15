# Builds from a checkout, with a package index, or from the unpacked bundle, with no network.
# The base needs a shell, and Python 3.11 or later with pip.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
# Pip reads this one from the environment: for a mirror.
ARG PIP_INDEX_URL=""
WORKDIR /src
COPY . .
RUN if [ -d wheels ]; then set -- --no-index --find-links wheels piton-operator; else set -- .; fi \
    && python -m venv --without-pip /opt/piton \
    && python -m pip --python /opt/piton/bin/python install \
        --no-cache-dir --constraint constraints.txt "$@"

FROM ${BASE_IMAGE}
COPY --from=build /opt/piton /opt/piton
ENV PATH=/opt/piton/bin:$PATH
USER 65532:65532
ENTRYPOINT ["piton"]
CMD ["run"]

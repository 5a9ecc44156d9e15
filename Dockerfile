ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY operator /src/operator
COPY crds /src/crds
COPY charts /src/charts
RUN python -m pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -r /src
USER 65532:65532
ENTRYPOINT ["piton"]
CMD ["run"]

# Trinity's commands, as in: docker run -v "$PWD:/work" trinity run --data log --root run
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

# One of TFDV's dependencies needs a compiler, which the image is spared.
FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/trinity \
    && /opt/trinity/bin/pip install --no-cache-dir --constraint /source/constraints/py312.txt /source

FROM python
COPY --from=build /opt/trinity /opt/trinity
RUN useradd --create-home --uid 1000 trinity && install -d -o trinity /work /work/run
ENV PATH=/opt/trinity/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER trinity
WORKDIR /work
EXPOSE 8500 8501
ENTRYPOINT ["trinity"]
CMD ["--help"]

# From the repository's root:
#   docker build -f deploy/Dockerfile -t shadow .
#   docker build -f deploy/Dockerfile -t shadow-proxy --target proxy .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/shadow --shell /usr/sbin/nologin shadow-eval \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/shadow
ENV SHADOW_DATA_DIR=/var/lib/shadow
# Mount shadow.toml here, with the files that it names.
WORKDIR /etc/shadow
ENTRYPOINT ["shadow"]

FROM base AS wheel
COPY deploy/locks/build.lock /locks/
RUN pip install --require-hashes --no-deps --only-binary :all: -r /locks/build.lock
COPY . /source
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /wheel /source

# pip compiles bytecode as it installs, which the user cannot do later. Without it litellm is slow to import.
FROM base AS proxy
COPY deploy/locks/proxy.lock /locks/
RUN pip install --require-hashes --no-deps --only-binary :all: -r /locks/proxy.lock
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
EXPOSE 8080 8081
CMD ["proxy"]

FROM base AS full
COPY deploy/locks/full.lock /locks/
RUN pip install --require-hashes --no-deps --only-binary :all: -r /locks/full.lock
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001:10001
EXPOSE 8080 8081 8090
CMD ["run"]

FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
# Not under /usr, which every command in the sandbox can read.
ENV UV_PROJECT_ENVIRONMENT=/opt/automaton
RUN uv sync --no-dev --no-editable --compile-bytecode --extra kubernetes

FROM python:3.11-slim-bookworm
# tini collects orphaned processes. The rest is the sandbox, and tools for the agent's shell.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home automaton \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /opt/automaton /opt/automaton
ENV PATH=/opt/automaton/bin:$PATH
ENV AUTOMATON_HOME=/data/home
ENV PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8402
ENTRYPOINT ["tini", "--", "automaton"]
CMD ["supervise"]

# One image for workers, the console and the command line. From the repository's root:
#   docker build -f deploy/Dockerfile -t surefoot .
ARG PYTHON=python:3.11-slim-bookworm

FROM ${PYTHON} AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/surefoot UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
ARG EXTRAS="--extra anthropic --extra console --extra mcp --extra otel --extra s3"
WORKDIR /src
# Dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
# hadolint ignore=SC2086
RUN uv sync --frozen --no-dev --no-install-project $EXTRAS
COPY . .
# hadolint ignore=SC2086
RUN uv sync --locked --no-dev --no-editable $EXTRAS

FROM ${PYTHON}
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home surefoot && install -d -o surefoot /var/lib/surefoot
COPY --from=build /opt/surefoot /opt/surefoot
ARG APP=deploy/app
COPY ${APP} /app
ENV PATH=/opt/surefoot/bin:$PATH PYTHONUNBUFFERED=1 SUREFOOT_HOME=/var/lib/surefoot
USER 10001
WORKDIR /app
EXPOSE 8080 8400
ENTRYPOINT ["surefoot"]
CMD ["worker", "app.py", "--health-port", "8080"]

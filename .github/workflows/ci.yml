name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: kubectl kustomize deploy/kubernetes
      - name: Take a run through the Compose stack
        working-directory: deploy
        run: |
          printf 'POSTGRES_PASSWORD=%s\nSUREFOOT_CONSOLE_TOKEN=%s\n' \
            "$(openssl rand -hex 24)" "$(openssl rand -hex 24)" > .env
          docker compose up --detach --build
          surefoot() { docker compose exec -T worker surefoot "$@"; }
          surefoot start checkup "From CI" --id ci
          for _ in $(seq 30); do surefoot inbox | grep "Can you see this" && exit 0; sleep 2; done
          exit 1
      - if: failure()
        working-directory: deploy
        run: docker compose logs

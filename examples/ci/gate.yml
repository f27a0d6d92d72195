# Copy to .github/workflows/. It fails a pull request that breaks an invariant, and needs no secret.
# It checks nightly.yml's pull requests too, once you add the secret LOOPD_PULL_REQUEST_TOKEN that is described there.
name: Invariants

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 2 # the merge commit, and the base that diff compares it with

      # Replace these two with whatever makes your service runnable.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt pytest

      - uses: OWNER/loopd@main # better, a commit's full hash
        with:
          junit: ${{ runner.temp }}/invariants.xml

      # Lists the replies that the pull request changes, in the job summary. It needs a disposable start target.
      - if: ${{ !cancelled() }}
        uses: OWNER/loopd@main
        with:
          command: diff
          since: HEAD^

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: invariants-junit
          path: ${{ runner.temp }}/invariants.xml

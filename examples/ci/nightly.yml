# Copy to .github/workflows/, and pull_request.py to .github/loopd/.
# Each night it verifies the default branch, and opens a pull request for what it can mend.
name: Nightly invariants

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

# The repository must also allow Actions to create pull requests (Settings, Actions, General).
permissions:
  contents: write
  pull-requests: write

concurrency: loopd-nightly

jobs:
  mend:
    runs-on: ubuntu-latest
    timeout-minutes: 75 # above loopd's own budget of an hour
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # to bisect, loopd needs every commit since the last green one
          persist-credentials: false # patched code runs in this job, so leave it no token

      - name: Tell loopd which of its pull requests are open, and which were closed
        env:
          GH_TOKEN: ${{ github.token }}
        run: python3 .github/loopd/pull_request.py fetch

      # Replace these two with whatever makes your service runnable.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt pytest

      # The state remembers where each invariant last held. A cache is never rewritten, so each run saves its own.
      - uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/loopd-state
          key: loopd-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: loopd-state-

      - id: loopd
        uses: OWNER/loopd@main # better, a commit's full hash
        with:
          command: run
        env:
          LOOP_STATE_DIR: ${{ runner.temp }}/loopd-state
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: ${{ runner.temp }}/loopd-state
          key: loopd-state-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Open a pull request, and close those that are over
        if: ${{ !cancelled() && steps.loopd.outputs.report }}
        env:
          LOOPD_BRANCH: ${{ steps.loopd.outputs.branch }}
          LOOPD_REPORT: ${{ steps.loopd.outputs.report }}
          # A pull request made with the job's own token starts no workflow. To have it checked, add this secret:
          # a fine-grained token that may write this repository's contents and pull requests.
          GH_TOKEN: ${{ secrets.LOOPD_PULL_REQUEST_TOKEN || github.token }}
        run: python3 .github/loopd/pull_request.py

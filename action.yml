name: loopd
description: Verify the invariants of a live service, and mend those that fail

inputs:
  command:
    description: check verifies only; run also mends; diff shows the replies that a change altered
    default: check
  working-directory:
    description: The folder that holds loopd.toml
    default: .
  config:
    description: Another config file, from the working directory
  target-url:
    description: A running service, instead of the config's target
  tier:
    description: Only invariants of this tier
  since:
    description: A commit at which the invariants held. For diff, the commit to compare with
  requests:
    description: For diff, more requests to send, one on each line, as in GET /path?x=1
  key:
    description: For diff, a provider's key as NAME=VALUE. A model is asked for requests only if the value is not empty
  junit:
    description: For check, a file to write JUnit XML to
  propose:
    description: For run, true leaves patches on a branch of their own, and false lands them on the checkout
    default: "true"

outputs:
  outcome:
    description: green, fixed, red, proposed, error, inconclusive, busy or interrupted. For diff, changed, unchanged, inconclusive or error
    value: ${{ steps.loopd.outputs.outcome }}
  branch:
    description: The local branch that holds the proposal, if there is one
    value: ${{ steps.loopd.outputs.branch }}
  report:
    description: A file with the object that --json prints
    value: ${{ steps.loopd.outputs.report }}

runs:
  using: composite
  steps:
    # setup-python's build does not start in a container job unless LD_LIBRARY_PATH is set, which the project's own
    # Python would inherit. uv's needs no such variable, and runs on older images too.
    - id: uv
      uses: astral-sh/setup-uv@v7
      with:
        version: "0.13.15"
        enable-cache: false
      env:
        UV_NO_MODIFY_PATH: "1" # the project's own tools stay first on PATH

    - name: Install loopd from this action's checkout
      id: install
      shell: bash
      env:
        UV: ${{ steps.uv.outputs.uv-path }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/loopd-venv.XXXXXX")
        "$UV" venv --quiet --no-config --no-project --managed-python --python 3.12 "$venv"
        "$UV" pip install --quiet --no-config --compile-bytecode --python "$venv" "$GITHUB_ACTION_PATH"
        echo "bin=$venv/bin" >> "$GITHUB_OUTPUT"

    - name: Let git read a checkout that belongs to another user, as in a container job
      id: trust
      shell: bash
      run: |
        [ -O "$GITHUB_WORKSPACE" ] || git config --global --add safe.directory "$GITHUB_WORKSPACE"

    - name: Run loopd
      id: loopd
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ACTION_BIN: ${{ steps.install.outputs.bin }}
        ACTION_COMMAND: ${{ inputs.command }}
        ACTION_CONFIG: ${{ inputs.config }}
        ACTION_TARGET_URL: ${{ inputs.target-url }}
        ACTION_TIER: ${{ inputs.tier }}
        ACTION_SINCE: ${{ inputs.since }}
        ACTION_JUNIT: ${{ inputs.junit }}
        ACTION_PROPOSE: ${{ inputs.propose }}
        ACTION_REQUESTS: ${{ inputs.requests }}
        ACTION_KEY: ${{ inputs.key }}
      run: |
        # The service and the suite inherit this environment, so the inputs must not stay in it.
        export -n ACTION_BIN ACTION_COMMAND ACTION_CONFIG ACTION_TARGET_URL ACTION_TIER ACTION_SINCE ACTION_JUNIT ACTION_PROPOSE
        export -n ACTION_REQUESTS ACTION_KEY
        flags=(${ACTION_TARGET_URL:+"--target-url=$ACTION_TARGET_URL"} ${ACTION_TIER:+"--tier=$ACTION_TIER"}
          ${ACTION_SINCE:+"--since=$ACTION_SINCE"})
        case "$ACTION_COMMAND/$ACTION_PROPOSE" in
          check/*) command=(check --github ${ACTION_JUNIT:+"--junit=$ACTION_JUNIT"}) ;;
          run/true) command=(run --propose) ;;
          run/false) command=(run) ;;
          diff/*)
            command=(diff) flags=(${ACTION_SINCE:+-- "$ACTION_SINCE"})
            while read -r line; do command+=(${line:+"--request=$line"}); done <<< "$ACTION_REQUESTS"
            # A pull request from a fork gets no secrets, so the value is empty there.
            if [[ "$ACTION_KEY" =~ ^([A-Za-z_][A-Za-z0-9_]*)=([^[:space:]]*)[[:space:]]*$ ]]; then
              if [ -n "${BASH_REMATCH[2]}" ]; then
                export "${BASH_REMATCH[1]}=${BASH_REMATCH[2]}"
                command+=(--ask)
              fi
            elif [ -n "$ACTION_KEY" ]; then
              echo "::error title=loopd::key must be the variable's name, an equals sign and the key."
              echo "outcome=error" >> "$GITHUB_OUTPUT"
              exit 2
            fi
            ;;
          *)
            echo "::error title=loopd::command must be check, run or diff, and propose must be true or false."
            echo "outcome=error" >> "$GITHUB_OUTPUT"
            exit 2
            ;;
        esac
        report=$(mktemp "$RUNNER_TEMP/loopd-report.XXXXXX")
        status=0
        "$ACTION_BIN/loopd" "${command[@]}" --json ${ACTION_CONFIG:+"--config=$ACTION_CONFIG"} "${flags[@]}" \
          > "$report" || status=$?

        field() {
          "$ACTION_BIN/python" -I -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]] or "")' "$1" < "$report"
        }
        outcome=$(field outcome || echo error)
        if [ "$ACTION_COMMAND" = diff ]; then
          # It has written the summary itself. Most pull requests mean to change replies, so that fails no job.
          printf 'outcome=%s\nbranch=\nreport=%s\n' "$outcome" "$report" >> "$GITHUB_OUTPUT"
          [ "$outcome/$status" = changed/1 ] && exit 0
          exit "$status"
        fi
        printf 'outcome=%s\nbranch=%s\nreport=%s\n' "$outcome" "$(field branch)" "$report" >> "$GITHUB_OUTPUT"
        echo "loopd $ACTION_COMMAND: $outcome"

        run_id=$(field run_id || true)
        if [ "$ACTION_COMMAND" = run ] && [ -n "$run_id" ]; then
          # Indented, it is a code block, whatever it says. GitHub drops a summary above 1 MiB.
          printf '## loopd run: %s\n\n' "$outcome" >> "$GITHUB_STEP_SUMMARY"
          "$ACTION_BIN/loopd" show "$run_id" ${ACTION_CONFIG:+"--config=$ACTION_CONFIG"} |
            sed 's/^/    /' | head -c 1000000 >> "$GITHUB_STEP_SUMMARY" || true
        fi
        exit "$status"

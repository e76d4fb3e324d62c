# Copy to .github/workflows/ in your agent's repository, and make "verdict" a required check.
name: Shadow gate

on: pull_request

permissions:
  contents: read

# Pull requests share one candidate, so they take turns.
concurrency: shadow-candidate

defaults:
  run:
    shell: bash

env:
  CANDIDATE: agent
  VERSION: ${{ github.event.pull_request.head.sha }}

jobs:
  verdict:
    runs-on: ubuntu-latest
    # Give this environment required reviewers: the pull request's code will see production's requests.
    environment: shadow
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ env.VERSION }}
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install Shadow
        env:
          SOURCE: ${{ vars.SHADOW_GIT_URL }}
          COMMIT: ${{ vars.SHADOW_COMMIT }}
        working-directory: ${{ runner.temp }}
        run: |
          git clone --quiet "$SOURCE" shadow
          cd shadow
          git checkout --quiet "$COMMIT"
          pip install --require-hashes --no-deps -r deploy/locks/build.lock -r deploy/locks/full.lock
          pip install --no-deps --no-build-isolation .

      # Yours to write: run this commit at the candidate's URL, then set the candidate's version to it.
      - name: Deploy the candidate
        run: ./deploy-candidate "$VERSION"

      - name: Wait for the verdict
        env:
          SHADOW_SERVER__PUBLIC_URL: ${{ vars.SHADOW_URL }}
          SHADOW_READ_TOKEN: ${{ secrets.SHADOW_READ_TOKEN }}
        # Away from the checkout, where a shadow.toml could name another server.
        working-directory: ${{ runner.temp }}
        run: |
          echo '~~~' >> "$GITHUB_STEP_SUMMARY"
          shadow gate "$CANDIDATE" --version "$VERSION" --wait 5h | tee -a "$GITHUB_STEP_SUMMARY"

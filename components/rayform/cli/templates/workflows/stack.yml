# One action on one stack. The other workflows call it; rayform's docs/gitops.md lists the settings.
name: stack
on:
  workflow_call:
    inputs:
      action: {type: string, required: true}
      stack: {type: string, required: true}
      environment: {type: string, required: true}
    secrets:
      PULUMI_CONFIG_PASSPHRASE: {required: false}
      PULUMI_ACCESS_TOKEN: {required: false}
# Each caller grants the permissions that its action needs.
jobs:
  run:
    if: vars.RAYFORM_BACKEND_URL != ''
    runs-on: ubuntu-24.04
    environment: ${{ inputs.environment }}
    concurrency:
      # Deploy and destroy share the stack's own environment, and so one queue.
      group: rayform-${{ inputs.environment }}-${{ github.event.pull_request.number }}
      cancel-in-progress: false
    env:
      STACK: ${{ inputs.stack }}
      PULUMI_BACKEND_URL: ${{ vars.RAYFORM_BACKEND_URL }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
    defaults:
      run: {shell: bash}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      # The runner's image has both clouds' CLIs and the Session Manager plugin. Its Pulumi changes from week to week.
      - uses: pulumi/actions@8e5e406f4007fca908480587cb9893c07090f58d # v7.0.0
        with: {pulumi-version: 3.231.0}
      - id: install
        run: python3 -m venv .venv && .venv/bin/pip install --quiet --requirement requirements.txt
      - if: vars.AWS_ROLE_ARN != ''
        uses: aws-actions/configure-aws-credentials@e1253824e5c10ff9df46874f81ed3ec929e19cfd # v6.3.0
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 7200
      - if: vars.GCP_IDENTITY_PROVIDER != ''
        uses: google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0
        with:
          workload_identity_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - if: inputs.action == 'preview'
        run: |
          {
            spec=$(pulumi config get rayform:spec --stack "$STACK")
            .venv/bin/rayform check "$spec" --stack "$STACK"
            pulumi preview --stack "$STACK" --non-interactive --color never
            .venv/bin/rayform cost "$spec" --stack "$STACK"
          } 2>&1 | tee "$RUNNER_TEMP/preview.txt"
      - id: comment
        if: ${{ !cancelled() && inputs.action == 'preview' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL: ${{ github.event.pull_request.number }}
        run: |
          { printf '### Preview of %s\n\n' "$STACK"; tail -c 50000 "$RUNNER_TEMP/preview.txt" | sed 's/^/    /'; } |
            gh pr comment "$PULL" --body-file -
      - if: inputs.action == 'deploy'
        run: pulumi up --stack "$STACK" --yes --non-interactive
      - if: inputs.action == 'job'
        run: |
          RAYFORM_RERUN=1 pulumi up --stack "$STACK" --yes --non-interactive
          .venv/bin/rayform logs --stack "$STACK" --follow job
      - if: inputs.action == 'health'
        run: |
          status=0
          pulumi preview --stack "$STACK" --refresh --expect-no-changes --non-interactive || status=$?
          .venv/bin/rayform status --stack "$STACK"
          exit "$status"
      - if: inputs.action == 'destroy'
        run: pulumi destroy --stack "$STACK" --yes --non-interactive

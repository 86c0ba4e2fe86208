name: preview
on: pull_request
permissions: {}
jobs:
  preview:
    if: github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix: {stack: [dev, prod]}
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
      pull-requests: write # for the comment
    with:
      action: preview
      stack: ${{ matrix.stack }}
      environment: ${{ matrix.stack }}-preview
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}

name: destroy
on:
  workflow_dispatch:
    inputs:
      stack: {description: The stack to destroy, type: choice, options: [dev, prod]}
permissions: {}
jobs:
  destroy:
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
    with:
      action: destroy
      stack: ${{ inputs.stack }}
      environment: ${{ inputs.stack }}
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}

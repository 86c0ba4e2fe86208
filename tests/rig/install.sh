#!/usr/bin/env bash
# Fetches what the rig needs, before the sandbox cuts the network. Needs root, apt, npm and a conda client.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib.sh
. scripts/lib.sh

RIG="$CACHE/rig"
mkdir -p "$RIG"

# once NAME COMMAND...: runs the command unless it has already succeeded with the same arguments.
once() {
    local name=$1 wanted
    shift
    wanted=$(cksum <<<"$*")
    [[ -f $RIG/$name.done && $(<"$RIG/$name.done") == "$wanted" ]] && return
    say "Fetching the rig's $name"
    "$@"
    echo "$wanted" >"$RIG/$name.done"
}

wheels() {
    rm -rf "$RIG/wheels"
    .venv/bin/python -m pip download --quiet --only-binary :all: --python-version 3.11 --dest "$RIG/wheels" "$@"
}

# old_wheels RAY RAY -- PACKAGE...: for Python 3.10. pip would judge markers by its own Python.
old_wheels() {
    local ray
    rm -rf "$RIG/old-wheels"
    for ray in "$1" "$2"; do
        .venv/bin/python -m pip --python "$RIG/old-python/bin/python" download --quiet --only-binary :all: \
            --dest "$RIG/old-wheels" "$ray" "${@:4}"
    done
}

# Unpacked, not installed: only the test hosts run them.
container_tools() {
    rm -rf "$RIG/debs" "$RIG/docker"
    mkdir -p "$RIG/debs"
    apt-get update -qq
    (cd "$RIG/debs" && apt-get download -qq "$@" 2>/dev/null)
    for deb in "$RIG"/debs/{docker.io,containerd,runc}_*.deb; do dpkg -x "$deb" "$RIG/docker" && rm "$deb"; done
}

pinned() { grep "^$1==" requirements.txt; }

debian_packages curl iproute2 libdevmapper1.02.1 libseccomp2 nftables openssh-client openssh-server procps rsync sudo tini
debian_packages bindfs s3fs
debian_packages chromium chromium-driver
debian_packages munge prometheus slurm-client slurmctld slurmd
once actionlint conda_create "$RIG/actionlint" actionlint
once apptainer conda_create "$RIG/apptainer" apptainer
once providers conda_create "$RIG/providers" \
    terraform-provider-aws=6.46 terraform-provider-google=7.33 terraform-provider-random=3.9 terraform-provider-tls=4.3
once python conda_create "$RIG/python" python=3.11
once old-python conda_create "$RIG/old-python" python=3.10
once wheels wheels "$(pinned ray | sed 's/ray/ray[default]/')" "$(pinned boto3)" "$(pinned google-api-python-client)" \
    pip pyarrow==21.0.0 tiktoken
once ray-libraries .venv/bin/python -m pip download --quiet --only-binary :all: --python-version 3.11 --dest "$RIG/wheels" \
    "$(pinned ray | sed 's/ray/ray[data,train,tune,serve]/')"
once old-wheels old_wheels 'ray[default]==2.52.0' 'ray[default]==2.60.1' -- "$(pinned boto3)" pip
once jupyter .venv/bin/python -m pip download --quiet --only-binary :all: --python-version 3.11 --dest "$RIG/jupyter-wheels" jupyterlab
once build-backend .venv/bin/python -m pip download --quiet --only-binary :all: --dest "$RIG/wheels" flit_core
once docker container_tools amazon-ecr-credential-helper containerd docker.io runc
# AGPL, so it is only ever run, as a program of its own.
once iam-evaluator npm install --silent --no-fund --no-audit --prefix "$RIG/iam" @cloud-copilot/iam-simulate@0.1.173

# shellcheck shell=bash
# The body of the job script. With no argument it keeps the cluster up until the job ends, or the
# spec's `job` does. With `shell [COMMAND...]` it runs that on the head and then stops the cluster.
# shellcheck disable=SC2154

say() { echo "rayform: $*" >&2; }

give_up() {
    say "$*"
    say "logs: $RUN"
    exit 1
}

# Each step is a process on every node that it names, inside the container.
step() {
    local options=()
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    shift
    # From the caller's allocation, where they would narrow the step.
    env -u SLURM_CPUS_PER_TASK -u SRUN_CPUS_PER_TASK -u SLURM_TRES_PER_TASK \
        "${detach[@]}" srun --overlap --cpu-bind=none --ntasks-per-node=1 "${STEP_OPTIONS[@]}" "${options[@]}" \
        "${WRAPPER[@]}" python3 -B "$RUN/agent.py" "$@"
}

record_life() { [[ ! -e $RUN/records ]] || echo "$1" >"$RECORDS/life.json" || true; }

why_it_ends() {
    if ((${1:-0} != 143)); then
        echo "Ray failed in Slurm job $SLURM_JOB_ID"
    elif [[ $(squeue --noheader --states=all --jobs="$SLURM_JOB_ID" --format=%r 2>/dev/null) == TimeLimit ]]; then
        echo "Slurm job $SLURM_JOB_ID reached its time limit"
    else
        echo "Slurm job $SLURM_JOB_ID was cancelled"
    fi
}

stop() {
    local status=$?
    trap '' INT TERM HUP
    [[ -e $RUN/job-status ]] || record_life "{\"ended\": $(date +%s), \"because\": \"$(why_it_ends "$status")\"}"
    touch "$RUN/stop"
    # A node that is stuck, in an image pull for one, never sees that file.
    SECONDS=0
    while kill -0 "${agents:-}" 2>/dev/null && ((SECONDS < 60)); do sleep 0.2; done
    pkill -P "${agents:-$$}" || true
    wait
    rm -rf "$RUN/token" "$RUN"/environments/venv-*
}

cause() { cat "$RUN"/failed-* 2>/dev/null || tail -n 15 "$RUN/srun.log"; }

# Slurm leaves the other tasks running when one ends, and says so only on srun's standard error. srun's other
# errors, such as a stray connection to its port, are harmless or end srun itself.
has_lost_a_task() { grep -Eqs '^srun: error: (.*: tasks? [0-9]|Node failure|Task launch|.*launch failed)' "$RUN/srun.log"; }

has_failed() { compgen -G "$RUN/failed-*" >/dev/null || has_lost_a_task || ! kill -0 "$agents" 2>/dev/null; }

load_modules() {
    ((${#MODULES[@]})) || return 0
    set +eu
    # shellcheck source=/dev/null
    type module >/dev/null 2>&1 || . /etc/profile
    module load "${MODULES[@]}" || give_up "could not load the modules ${MODULES[*]}"
    set -eu
}

on_head() {
    local where=(--jobid="$SLURM_JOB_ID" --nodes=1 --ntasks=1 --nodelist="${RAYFORM_NODE:-$(<"$RUN/head")}" --quiet)
    if [[ $ENGINE == pyxis ]]; then
        # pyxis knows the head's container by its step. Where it cannot be joined, this step gets one of its own.
        local join
        join="--container-name=$SLURM_JOB_ID.$(<"$RUN/step"):exec"
        if step "${where[@]}" "$join" -- enter true </dev/null &>/dev/null; then where+=("$join"); fi
    fi
    if [[ -t 0 && -t 1 ]]; then where+=(--pty); fi
    step "${where[@]}" -- enter "$@"
}

# The way in for `rayform ssh` and its kin, from the login node.
{
    declare -p PATH RUN MODULES ENGINE STEP_OPTIONS WRAPPER SLURM_JOB_ID
    # A later login may not have these. One that is missing here comes from a module or the image.
    for variable in "${EDF_VARIABLES[@]}"; do declare -p "$variable" 2>/dev/null || true; done
    declare -f say give_up step load_modules on_head
    echo 'detach=() && load_modules && on_head "$@"'
} >"$RUN/enter.sh"
load_modules

(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$RUN/token")
if [[ ${1:-} != shell ]]; then
    (umask 077 && mkdir -p "$RECORDS")
    printf %s "$RECORDS" >"$RUN/records"
    printf %s "$JOBS" >"$RUN/jobs"
    record_life '{}'
fi
trap stop EXIT
trap 'exit 143' INT TERM HUP

# In a session of its own, out of reach of the terminal's Ctrl-C.
detach=(setsid --wait)
step --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --kill-on-bad-exit=0 --wait=0 -- node \
    </dev/null >"$RUN/srun.log" 2>&1 &
agents=$!
detach=()

SECONDS=0
until [[ -f $RUN/ready ]]; do
    ! has_failed || give_up "the cluster failed to start: $(cause)"
    if ((SECONDS > JOIN_SECONDS)); then
        # No node starts Ray until all have reported.
        present=$(cat "$RUN/joined" 2>/dev/null || grep -hso '"name": "[^"]*' "$RUN"/node-* | cut -d'"' -f4) || true
        missing=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxFf <(echo "$present") | paste -sd,) || true
        give_up "launch_timeout passed, and these nodes had not joined: $missing"
    fi
    sleep 0.2
done
cat "$RUN/summary" >&2

if [[ ${1:-} == shell ]]; then
    shift
    on_head "$@"
else
    # A pattern, unlike a name, gets past NFS's memory of missing files.
    until compgen -G "$RUN/job-statu[s]" >/dev/null; do
        if has_failed; then
            sleep 1 # If Slurm is ending the job, its signal may reach the nodes first.
            give_up "the cluster stopped: $(cause)"
        fi
        sleep 1
    done
    cat "$RUN/job-output" 2>/dev/null || true
    exit "$(<"$RUN/job-status")"
fi

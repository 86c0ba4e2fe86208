# shellcheck shell=bash
# What the launcher runs on the login node. Lines that start with RAYFORM are its answers; a login shell may print others.
set -euo pipefail

answer() { echo "RAYFORM $*"; }

give_up() {
    echo "$*" >&2
    exit 1
}

own_jobs() { squeue --noheader --user="$(id -un)" --name="$NAME" --sort=i "$@"; }

live_jobs() { own_jobs --states=PENDING,CONFIGURING,RUNNING,SUSPENDED "$@"; }

run_folder() { echo "$(own_jobs --jobs="$1" --format=%Z)/$NAME-$1"; }

# Answers with the job's id and comment, if there is a job.
find_job() { live_jobs --format='RAYFORM %i %k'; }

cancel() {
    local jobs
    while jobs=$(own_jobs --format=%i) || exit; [[ -n $jobs ]]; do
        # shellcheck disable=SC2086
        scancel --quiet $jobs
        sleep 1
    done
}

# submit FOLDER COMMENT SCRIPT
submit() {
    local job
    mkdir -p "$1"
    cd "$1"
    job=$(sbatch --parsable --job-name="$NAME" --comment="$2" <<<"$3")
    echo "${job%%;*} $2" >"$NAME.last"
    answer "${job%%;*}"
}

# last_started FOLDER: answers as find_job does for the job that was submitted last, if Ray has run in it.
last_started() {
    local job comment
    [[ -f $1/$NAME.last ]] || return 0
    read -r job comment <"$1/$NAME.last"
    [[ ! -f $1/$NAME-$job/ready ]] || answer "$job $comment"
}

# wait_for JOB FOLDER QUEUE_SECONDS
wait_for() {
    local job=$1 run="$2/$NAME-$1" state said="" joined=0 count pause=1 ask_at=0 answered_at=0
    until [[ -f $run/ready ]]; do
        # A look at the file is cheap. squeue loads the controller that all users share, and may time out.
        if ((SECONDS >= ask_at)); then
            if state=$(live_jobs --format='%T (%r)'); then
                [[ -n $state || -f $run/ready ]] || give_up "job $job ended before Ray was up:"$'\n'"$(tail -n 25 "$run.log" 2>&1)"
                [[ $state == "$said" ]] || echo "Job $job is ${state/ (None)/}" >&2
                if [[ $state == PENDING* ]] && ((SECONDS >= $3)); then
                    give_up "queue_timeout passed, and job $job is still $state. It stays queued."
                fi
                said=$state answered_at=$SECONDS
            elif ((SECONDS - answered_at > 600)); then
                give_up "squeue has failed for ten minutes. Job $job was not touched."
            fi
            ask_at=$((SECONDS + pause)) pause=$((pause < 5 ? pause * 2 : 10))
        fi
        if [[ -s $run/joined ]] && count=$(wc -l <"$run/joined") && ((count != joined)); then
            joined=$count
            echo "$joined of $(compgen -G "$run/node-*" | wc -l) nodes joined" >&2
        fi
        sleep 0.5
    done
    cat "$run/summary" >&2
    answer "$(<"$run/ready")"
    answer "$(cat "$run/token" 2>/dev/null)" # It is gone if the spec's job has ended already.
}

# Answers with the running job's folder, user, facts, token, time left and used, and nodes, if Ray is up in it.
describe() {
    local listed job times run
    listed=$(own_jobs --states=RUNNING --format='%i %L %M')
    read -r job times <<<"$listed"
    [[ -n $job ]] || return 0
    run=$(run_folder "$job")
    [[ -f $run/ready && ! -e $run/stop ]] || return 0
    printf 'RAYFORM %s\n' "$run" "$(id -un)" "$(<"$run/ready")" "$(<"$run/token")" "$times"
    sed 's/^/RAYFORM /' "$run/joined"
}

# let_it_end JOB: if the spec's job has ended, waits until Slurm's has too.
let_it_end() {
    [[ -e $(run_folder "$1")/job-status ]] || return 0
    while [[ -n $(live_jobs --format=%i) ]]; do sleep 1; done
}

# work JOB: answers with each job and actor that Ray runs there.
work() {
    local run
    run=$(run_folder "$1")
    [[ -f $run/ready ]] || return 0
    rm -f "$run/work"
    touch "$run/is-there-work"
    until compgen -G "$run/wor[k]" >/dev/null; do
        ((SECONDS < 90)) || give_up "the head of job $1 did not say whether it is running anything"
        sleep 0.5
    done
    sed 's/^/RAYFORM /' "$run/work"
}

# update_software JOB SOFTWARE: gives new Ray jobs these packages and variables. Only a job with a venv can.
update_software() {
    local run
    run=$(run_folder "$1")
    [[ -f $run/environments/applied.json && $(<"$run/environments/applied.json") != "$2" ]] || return 0
    printf %s "$2" >"$run/environments/next.json"
    bash "$run/enter.sh" python3 -B "$run/update_software.py" >&2
}

# Each of these takes a folder, and answers with its path if it then exists.
find_folder() { [[ ! -d $1 ]] || answer "$1"; }

make_folder() {
    (umask 077 && mkdir -p "$1")
    find_folder "$1"
}

remove_empty_folder() {
    rmdir "$1" 2>/dev/null || find_folder "$1"
}

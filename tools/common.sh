# shellcheck shell=bash
# Sourced by the scripts beside it. Moves to the root and puts .venv and nvcc on PATH.

set -euo pipefail
# shellcheck disable=SC2034 # for the scripts, whose arguments may be relative to it
caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD

if ! command -v nvcc >/dev/null && [ -x /usr/local/cuda/bin/nvcc ]; then
    PATH=$PATH:/usr/local/cuda/bin
fi
export PATH=$PWD/.venv/bin:$PATH
export PYTHONPATH=$PWD/clients/python${PYTHONPATH:+:$PYTHONPATH}

say() {
    printf '== %s\n' "$*" >&2
}

# Prints the comment at the head of the calling script.
usage() {
    sed -n '2,/^$/s/^# \?//p' "$root/tools/$(basename "$0")"
}

# Ends the script with its usage: status 0 if `$1` asked for that, else 2.
refuse() {
    case $1 in -h | --help) usage && exit 0 ;; esac
    printf '%s: unexpected argument %q\n\n' "$0" "$1" >&2
    usage >&2
    exit 2
}

install_debian_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "there is no apt here, so install the likes of these yourself: $*"
        return
    fi
    for package in "$@"; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0

    say "installing ${missing[*]}"
    if [ "$(id -u)" -ne 0 ]; then
        command -v sudo >/dev/null || {
            say "there is no sudo here; install those as root, and run this again"
            return 1
        }
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Lists Debian's packages that debian/control builds with.
build_dependencies() {
    sed -n '/^Build-Depends:/,/^[A-Z]/s/^ \([^ ,]*\).*/\1/p' debian/control | sed 's/-compat$//'
}

# A script's parts are its functions part_NAME.
require_parts() {
    local part
    for part in "$@"; do
        declare -F "part_$part" >/dev/null || refuse "$part"
    done
}

# run_part NAME FOLDER: runs it up to its first failing command, and adds its verdict to the file
# `verdicts` in the folder. The tests that failed follow, since the log is too long to search.
run_part() {
    local verdict=passed TIMEFORMAT='%0R %0U %0S' wall user system
    say "$1"
    # Not `part || ...`, within which bash would ignore every failure but the last.
    set +e
    {
        time (
            set -e
            "part_$1"
        ) 2>&1 | tee "$2/$1.log"
    } 2>"$2/$1.time"
    # shellcheck disable=SC2181 # see above
    [ $? -eq 0 ] || verdict=FAILED
    set -e
    read -r wall user system <"$2/$1.time"
    {
        printf '== %-12s %s %4d s, %4d s of processor time\n' "$1" $verdict "$wall" $((user + system))
        [ $verdict = passed ] || sed -nE '/^(FAILED|ERROR) | (FAIL|TIMEOUT) /p' "$2/$1.log"
    } >>"$2/verdicts"
}

# Runs the parts in order, also after one has failed, and ends with a summary. Those that the array
# `background` names run meanwhile on what processor time the others leave, and print at the end.
run_parts() {
    local part work now=() meanwhile=() verdicts
    for part in "$@"; do
        if [[ " ${background[*]-} " == *" $part "* && $# -gt 1 ]]; then
            meanwhile+=("$part")
        else
            now+=("$part")
        fi
    done
    work=$(mktemp -d)
    {
        renice --priority 19 $BASHPID >/dev/null
        for part in "${meanwhile[@]}"; do run_part "$part" "$work"; done
    } >"$work/log" 2>&1 &
    for part in "${now[@]}"; do run_part "$part" "$work"; done
    wait $!
    cat "$work/log" "$work/verdicts" >&2
    verdicts=$(grep -cE '^== \S+ +passed ' "$work/verdicts" || true)
    rm -r "$work"
    [ "$verdicts" -eq $# ]
}

# configure DIR [MESON_OPTION...]: quiet unless it fails.
configure() {
    local dir=$1 log again=()
    shift
    if [ -f "$dir/build.ninja" ]; then
        again=(--reconfigure)
    fi
    log=$(meson setup "${again[@]}" "$dir" "$@" 2>&1) || {
        printf '%s\n' "$log" >&2
        return 1
    }
}

# build DIR [MESON_OPTION...]
build() {
    say "building in $1"
    configure "$@"
    ninja --quiet -C "$1" >&2
}

# The compute capabilities of this machine's GPUs, as in 86,90. Empty if it has none.
present_gpus() {
    { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
        sed -nE 's/^([0-9]+)\.([0-9])$/\1\2/p' | sort -nu | paste -sd,
}

# prepare_build demo|tools: sees to it that FLUOROD_BUILD names a finished build, for this machine's
# GPUs alone. One that the caller named is left alone. The demo's has no tests.
prepare_build() {
    [ -z "${FLUOROD_BUILD:-}" ] || return 0
    local gpus options=(-Ddebug=false -Dtests=enabled)
    tools/setup "$1"
    [ "$1" != demo ] || options+=(-Dtests=disabled)
    gpus=$(present_gpus)
    if [ -n "$gpus" ]; then
        options+=(-Dcuda=auto -Dgpu_archs="$gpus")
    else
        say "nvidia-smi finds no GPU, so only the CPU back end is built"
        options+=(-Dcuda=disabled)
    fi
    build build "${options[@]}"
    export FLUOROD_BUILD=$PWD/build
}

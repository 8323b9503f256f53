#!/usr/bin/env bash
# Starts PostgreSQL and seaweedfs (S3) on 127.0.0.1, runs a command, and stops them. Their data is thrown away.
#
#   with_services.sh COMMAND...
#
# The command gets MEMSHELF_TEST_STORE, MEMSHELF_TEST_ARCHIVE and the AWS_* variables. To stage an outage, it can call
#
#   with_services.sh --control stop_postgres | start_postgres | stop_s3 | start_s3
set -euo pipefail

for folder in $(printf '%s\n' /usr/lib/postgresql/*/bin | sort -rV); do PATH=$PATH:$folder; done

as_postgres() { # it refuses to run as root
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$(command -v "$1")" "${@:2}"); else "$@"; fi
}

start_postgres() {
    as_postgres pg_ctl start --silent --wait --pgdata "$work/postgres/data" --log "$work/postgres/log" \
        --options "-p ${ports[0]} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=200" ||
        { cat "$work/postgres/log" >&2 && return 1; }
}

stop_postgres() { # as in a crash
    as_postgres pg_ctl stop --silent --wait --pgdata "$work/postgres/data" --mode immediate
}

s3() {
    curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" \
        --request "$1" "$AWS_ENDPOINT/$2" "${@:3}"
}

start_s3() {
    (cd "$work/s3" && exec weed -logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.port="${ports[2]}" -master.port.grpc="${ports[3]}" -master.volumeSizeLimitMB=2000 -master.peers=none \
        -volume.port="${ports[4]}" -volume.port.grpc="${ports[5]}" -volume.max=32 -volume.preStopSeconds=0 \
        -filer.port="${ports[6]}" -filer.port.grpc="${ports[7]}" -filer.localSocket="$work/s3/filer.sock" \
        -s3 -s3.port="${ports[1]}" -s3.port.grpc="${ports[8]}" -s3.port.iceberg=0 -s3.localSocket="$work/s3/s3.sock" \
        ) >>"$work/s3.log" 2>&1 </dev/null &
    echo $! >"$work/s3.pid"
    for _ in $(seq 300); do
        s3 PUT memshelf || true
        if s3 PUT memshelf/ready --data yes && s3 GET memshelf/ready; then return; fi
        sleep 0.2
    done
    tail "$work/s3.log" >&2
    return 1
}

stop_s3() {
    kill -KILL "$(cat "$work/s3.pid")"
    rm "$work/s3.pid"
    rm -f /tmp/seaweedfs-{master-grpc-"${ports[3]}",volume-grpc-"${ports[5]}",filer-grpc-"${ports[7]}",s3-grpc-"${ports[8]}"}.sock
    while s3 GET ""; do sleep 0.05; done
}

if [ "${1:?Give a command to run.}" = --control ]; then
    work=$MEMSHELF_TEST_SERVICES
    read -ra ports <"$work/ports"
    "$2"
    exit
fi

for program in initdb pg_ctl weed curl python3; do
    command -v $program >/dev/null || { echo "$program is not on the PATH. See docs/deployment.md." >&2 && exit 127; }
done

work=$(mktemp -d)
trap '{ stop_s3 || true; stop_postgres || true; } 2>/dev/null; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
chmod 711 "$work"
mkdir -m 700 "$work/postgres" "$work/s3"

# Free ports below those that the system hands to clients, so that none is taken while its server is down.
python3 - >"$work/ports" <<'PYTHON'
import contextlib, random, socket
held = []
while len(held) < 9:
    with contextlib.suppress(OSError):
        held.append(socket.create_server(("127.0.0.1", random.randrange(20_000, 30_000))))
print(*(each.getsockname()[1] for each in held))
PYTHON
read -ra ports <"$work/ports"

# With an endpoint, a region and keys all given, the S3 client looks for no profile and no metadata service.
unset "${!AWS_@}" MEMSHELF_STORE MEMSHELF_ARCHIVE
export AWS_ENDPOINT=http://127.0.0.1:${ports[1]} AWS_REGION=us-east-1 AWS_ALLOW_HTTP=true AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=dummy-key-id AWS_SECRET_ACCESS_KEY=dummy-secret-key
export MEMSHELF_TEST_SERVICES=$work MEMSHELF_TEST_ARCHIVE=s3://memshelf
export MEMSHELF_TEST_STORE=postgresql://memshelf:dummy-password@127.0.0.1:${ports[0]}/postgres

echo dummy-password >"$work/postgres/password"
if [ "$(id -u)" = 0 ]; then chown -R nobody "$work/postgres"; fi
as_postgres initdb --pgdata "$work/postgres/data" --username memshelf --pwfile "$work/postgres/password" \
    --auth scram-sha-256 --encoding UTF8 --locale C --no-sync >/dev/null
start_postgres
start_s3
disown -a

"$@"

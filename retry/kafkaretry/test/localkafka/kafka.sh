#!/usr/bin/env bash
# Runs Apache Kafka on loopback, for tests. It needs Maven and Java 17 or later.
#
#   kafka.sh start [COUNT [PORT]]                     run 1 or 3 brokers until interrupted
#   kafka.sh fetch                                    only download Kafka into the user's cache
#   kafka.sh node DIR ID COUNT PORT [NAME=VALUE...]   become broker ID of COUNT, with its data in DIR
#
# Broker ID, counted from 0, takes three ports from PORT + 3 × ID. The first is open
# to all. The second is the controller's. The third wants SASL/PLAIN as "app" with
# the password "secret", who may do only what an ACL allows.
set -euo pipefail

version=4.4.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rebound
libs=$cache/kafka-$version

fetch() {
  [ ! -d "$libs" ] || return 0
  mkdir -p "$cache"
  local scratch
  scratch=$(mktemp -d "$cache/fetch.XXXXXX")
  cat >"$scratch/pom.xml" <<EOF
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rebound</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
EOF
  mvn --batch-mode --quiet --file "$scratch/pom.xml" -DoutputDirectory="kafka-$version" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
  mv "$scratch/kafka-$version" "$cache" || [ -d "$libs" ] # Another run may have got there first.
  rm -r "$scratch"
}

# The timeouts are short, so that a test sees a failover in seconds.
settings() {
  local dir=$1 id=$2 count=$3 port=$4 voters=() n
  for ((n = 0; n < count; n++)); do
    voters+=("$n@127.0.0.1:$((port + 3 * n + 1))")
  done
  local own=$((port + 3 * id)) quorum=$((count / 2 + 1)) IFS=,
  cat <<EOF
process.roles=broker,controller
node.id=$id
log.dirs=$dir/data
listeners=PLAINTEXT://127.0.0.1:$own,CONTROLLER://127.0.0.1:$((own + 1)),SASL_PLAINTEXT://127.0.0.1:$((own + 2))
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=${voters[*]}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_app="secret";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
default.replication.factor=$count
min.insync.replicas=$quorum
offsets.topic.num.partitions=3
offsets.topic.replication.factor=$count
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=$count
transaction.state.log.min.isr=$quorum
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=6000
group.consumer.session.timeout.ms=6000
group.consumer.min.heartbeat.interval.ms=200
group.consumer.heartbeat.interval.ms=200
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
initial.broker.registration.timeout.ms=180000
replica.lag.time.max.ms=6000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=65536
num.network.threads=2
num.io.threads=4
background.threads=2
EOF
  printf '%s\n' "${@:5}"
}

node() {
  local dir=$1
  local java=(java -Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djava.net.preferIPv4Stack=true
    -Djava.io.tmpdir="$dir" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$libs/*")
  if [ ! -f "$dir/data/meta.properties" ]; then
    mkdir -p "$dir"
    settings "$@" >"$dir/server.properties"
    "${java[@]}" kafka.tools.StorageTool format --cluster-id cmVib3VuZC10ZXN0cy0wMQ --config "$dir/server.properties" >&2
  fi
  exec "${java[@]}" kafka.Kafka "$dir/server.properties"
}

start() {
  local count=${1:-1} port=${2:-19092} id
  data=$(mktemp -d)
  trap 'kill -KILL $(jobs -p) 2>/dev/null; wait; rm -r "$data"' EXIT
  for ((id = 0; id < count; id++)); do
    node "$data/$id" "$id" "$count" "$port" &
    echo "starting a broker at 127.0.0.1:$((port + 3 * id))"
  done
  wait -n
}

case ${1:-} in
fetch) fetch ;;
node | start)
  fetch
  "$@"
  ;;
*)
  sed -n '2,10s/^# \?//p' "$0" >&2
  exit 2
  ;;
esac

# MongoDB as a replica set of one, with the root user `tester` and fail points. TLS is offered, not required.
prefix=$1 port=$2 password=$3 state=$4
umask 077

mkdir "$state/data"
openssl rand -hex 32 >"$state/replica.key"
cat "$MEDALIST_TEST_TLS_DIR"/server.{pem,key} >"$state/tls.pem"
{ "$prefix/bin/python" runner/servers/mongodb_setup.py "$port" "$password" || kill $$; } &
exec "$prefix/bin/mongod" --dbpath "$state/data" --bind_ip 127.0.0.1 --port "$port" --nounixsocket --quiet \
    --replSet tests --oplogSize 64 --auth --keyFile "$state/replica.key" --wiredTigerCacheSizeGB 0.25 \
    --tlsMode allowTLS --tlsCertificateKeyFile "$state/tls.pem" --tlsCAFile "$MEDALIST_TEST_TLS_DIR/ca.pem" \
    --tlsAllowConnectionsWithoutCertificates \
    --setParameter enableTestCommands=1 --setParameter diagnosticDataCollectionEnabled=false \
    --setParameter shutdownTimeoutMillisForSignaledShutdown=0

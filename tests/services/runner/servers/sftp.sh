# OpenSSH, serving only SFTP. `tester` signs in with the password or with a key in `authorized_keys`.
prefix=$1 port=$2 password=$3 state=$4
source runner/servers/unprivileged.sh
umask 077

mkdir "$state/home"
for type in ed25519 ecdsa rsa; do
    "$prefix/bin/ssh-keygen" -q -t "$type" -N '' -C '' -f "$state/host_$type"
done
"$prefix/bin/ssh-keygen" -q -t ed25519 -N '' -f "$state/client_ed25519"
"$prefix/bin/ssh-keygen" -q -t rsa -b 2048 -m PEM -N '' -f "$state/client_rsa"
"$prefix/bin/ssh-keygen" -q -t ecdsa -a 1 -N 'open sesame' -f "$state/client_locked"
cat "$state"/client_*.pub >"$state/authorized_keys"

# nss_wrapper shows this account to sshd alone, so the machine's accounts stay as they are.
user=$("${unprivileged[@]}" id -u) group=$("${unprivileged[@]}" id -g)
echo "tester:$(openssl passwd -6 "$password"):$user:$group::$state/home:/bin/sh" >"$state/passwd"
echo "tester:x:$group:" >"$state/group"

cat >"$state/sshd_config" <<CONFIG
ListenAddress 127.0.0.1:$port
HostKey "$state/host_ed25519"
HostKey "$state/host_ecdsa"
HostKey "$state/host_rsa"
AuthorizedKeysFile "$state/authorized_keys"
PidFile none
StrictModes no
PerSourcePenalties no
MaxStartups 100
DisableForwarding yes
Subsystem sftp internal-sftp
ForceCommand internal-sftp
CONFIG
exec "${unprivileged[@]}" env LD_PRELOAD="$prefix/lib/libnss_wrapper.so" \
    NSS_WRAPPER_PASSWD="$state/passwd" NSS_WRAPPER_GROUP="$state/group" \
    "$prefix/bin/sshd" -D -e -f "$state/sshd_config"

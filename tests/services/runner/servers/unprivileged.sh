# Sets `unprivileged`, the prefix for a command that must not be root.
# Root takes another id in a user namespace, since a real other user could not read the cache in root's home.
unprivileged=(env)
if [[ $(id -u) == 0 ]]; then
    unprivileged=(unshare --user --map-user=65534 --map-group=65534)
    if ! "${unprivileged[@]}" true; then
        echo 'This server cannot run as root, and user namespaces are off. Run the tests as another user.' >&2
        exit 1
    fi
fi

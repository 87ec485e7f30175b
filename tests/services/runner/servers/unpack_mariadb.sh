# Unpacks MariaDB, and the libraries that this machine lacks, into the folder $1. Needs no root.
root=$1
mkdir -p "$root/apt/lists/partial"
cd "$root/apt"
apt=(apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")

"${apt[@]}" -qq update
wanted=(mariadb-server-core mariadb-client-core)
mapfile -t lacking < <("${apt[@]}" --simulate --no-install-recommends install "${wanted[@]}" | awk '/^Inst lib/ {print $2}')
"${apt[@]}" -qq download "${wanted[@]}" "${lacking[@]}"
for package in *.deb; do
    dpkg --extract "$package" "$root"
done
rm -r "$root/apt"

# Unpacks the packages $2..., and the libraries and fonts that they need and this machine lacks, into the folder $1.
# Needs no root.
root=$1
mkdir -p "$root/apt/lists/partial"
cd "$root/apt"
apt=(apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")

"${apt[@]}" -qq update
wanted=("${@:2}")
mapfile -t lacking < <("${apt[@]}" --simulate --no-install-recommends install "${wanted[@]}" | awk '/^Inst (lib|fonts-)/ {print $2}')
"${apt[@]}" -qq download "${wanted[@]}" "${lacking[@]}"
for package in *.deb; do
    dpkg --extract "$package" "$root"
done
rm -r "$root/apt"

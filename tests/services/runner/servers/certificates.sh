# Makes ca.pem, and server.pem and server.key for localhost and 127.0.0.1, in the current folder.
umask 077
key=(-newkey rsa:2048 -nodes)
openssl req -x509 "${key[@]}" -keyout ca.key -out ca.pem -days 30 -subj '/CN=medalist test authority'
openssl req "${key[@]}" -keyout server.key -out server.csr -subj /CN=localhost
openssl x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 2 -days 30 -out server.pem \
    -extfile <(printf '%s\n' 'subjectAltName=DNS:localhost,IP:127.0.0.1' extendedKeyUsage=serverAuth)
rm ca.key server.csr

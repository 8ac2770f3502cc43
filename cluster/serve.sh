#!/bin/sh
# Serves A3C_RUN, with the options in A3C_SERVE. A published port reaches a container from outside
# its loopback, so this makes a certificate and a token on its first start. The token is not the
# cluster's, which would let any caller run code there.
set -euf
keys=$A3C_SERVING
"$(dirname "$0")/secret.sh" "$keys/token"
if [ ! -s "$keys/cert.pem" ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=a3c \
        -addext subjectAltName=DNS:serve,DNS:localhost,IP:127.0.0.1 \
        -keyout "$keys/key.pem" -out "$keys/cert.partial"
    mv "$keys/cert.partial" "$keys/cert.pem"
fi
exec a3c serve "$A3C_RUNS/$A3C_RUN" $A3C_SERVE --host 0.0.0.0 --port 50051 \
    --tls-cert "$keys/cert.pem" --tls-key "$keys/key.pem" --token-file "$keys/token"

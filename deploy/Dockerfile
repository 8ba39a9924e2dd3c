# From the repository's root: docker build -f deploy/Dockerfile -t purser .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# Include .git, so that the Go tool can record the commit in the binary.
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /image/usr/local/bin/purser ./cmd/purser \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && echo 'purser:x:65532:65532::/var/lib/purser:/nonexistent' > /image/etc/passwd \
 && mkdir /data

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /data /var/lib/purser
ENV PATH=/usr/local/bin PURSER_SERVER=unix:///var/lib/purser/purser.sock
USER 65532:65532
VOLUME /var/lib/purser
ENTRYPOINT ["purser"]
CMD ["serve", "--data-dir=/var/lib/purser"]

# The context is an unpacked release archive. In its top folder:
#   docker build -f share/tidemill/deploy/Dockerfile -t tidemill:0.1.0 .
FROM debian:13-slim

# The certificates are for S3, Kafka and lookups over TLS, and curl is for health checks.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 9999 tidemill \
 && useradd --uid 9999 --gid 9999 --home-dir /var/lib/tidemill --no-create-home tidemill \
 && install -d -o tidemill -g tidemill /var/lib/tidemill /data

COPY . /opt/tidemill
ENV PATH=/opt/tidemill/bin:$PATH TIDEMILL_CACHE_DIR=/tmp/cache

# By number, so that Kubernetes can tell that it is not root.
USER 9999:9999
WORKDIR /var/lib/tidemill
EXPOSE 6123 8081
ENTRYPOINT ["tidemill"]
CMD ["--help"]

# From the project's root:
#   docker build -f docker/Dockerfile -t quorate .
#   docker run -p 127.0.0.1:9092:9092 -v quorate:/data quorate start --allow-anonymous

# Any glibc image with a shell and Node 20.19 or later. The file lock has no prebuilt binary for Alpine's musl.
ARG BASE_IMAGE=node:22-slim
# Only this one needs npm.
ARG BUILD_IMAGE=${BASE_IMAGE}

FROM ${BUILD_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run bundle \
    && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
    && find node_modules -type f \( -name '*.ts' -o -name '*.[cm]ts' -o -name '*.map' -o -iname 'readme*.md' \
        -o -iname 'changelog*.md' -o -name '*.bare' -o -path '*/prebuilds/*' ! -path '*/prebuilds/linux-*' \) -delete \
    && mkdir /image && mv node_modules dist package.json docker/health.cjs /image

FROM ${BASE_IMAGE}
COPY --from=build /image /app
RUN ln -s /app/dist/quorate.js /usr/local/bin/quorate && mkdir /data && chown 1000:0 /data && chmod 770 /data
USER 1000:1000
VOLUME /data

# The variable outranks a config file, whose data.dir would otherwise put the data outside the volume.
ENV QUORATE_DATA_DIR=/data \
    QUORATE_CONTAINER_DEFAULTS_ENABLE=true
# Kafka for the host, Kafka for other containers, and HTTP.
EXPOSE 9092 19092 9644

HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["node", "/app/health.cjs"]

ENTRYPOINT ["quorate"]
CMD ["start"]

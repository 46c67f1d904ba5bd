# From the project's root:
#   docker build -f docker/Dockerfile -t quorate .
#   docker run -p 127.0.0.1:9092:9092 -v quorate:/data quorate start --allow-anonymous

# Any glibc image with Node 20.19 or later. The file lock has no prebuilt binary for Alpine's musl.
ARG BASE_IMAGE=node:22-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE_IMAGE}
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package.json ./
COPY --from=build /app/dist dist
RUN mkdir /data && chown 1000:1000 /data
USER 1000:1000
VOLUME /data

# These take precedence over a config file. To let the file decide one, set it to nothing: -e QUORATE_LISTENERS=
ENV QUORATE_DATA_DIR=/data \
    QUORATE_LISTENERS=0.0.0.0:9092 \
    QUORATE_ADVERTISED_LISTENERS=127.0.0.1:9092 \
    QUORATE_HTTP_LISTENER=0.0.0.0:9644
EXPOSE 9092 9644

HEALTHCHECK --interval=5s --timeout=5s --start-period=60s \
    CMD ["node", "-e", "const port = process.env.QUORATE_HTTP_LISTENER.split(':').at(-1) || 9644; fetch(`http://127.0.0.1:${port}/readyz`).then(({ ok }) => process.exit(ok ? 0 : 1))"]

ENTRYPOINT ["node", "dist/quorate.js"]
CMD ["start"]

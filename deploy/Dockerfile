# From the repository's root: docker build --file deploy/Dockerfile --tag pixgate .

FROM rust:1.95-slim-bookworm AS build
# DejaVu is in the binary. These draw the scripts that it lacks; add fonts-noto-core for those of India and beyond.
ARG FONTS=fonts-droid-fallback
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates ffmpeg tesseract-ocr $FONTS
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && deploy/make-root target/release/pixgate /image
RUN for package in ca-certificates $FONTS; do \
        install -D --mode=644 "/usr/share/doc/$package/copyright" "/image/licenses/$package"; \
    done && mkdir --parents /usr/share/fonts /empty

FROM scratch
COPY --from=build /image /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/fonts /usr/share/fonts
COPY --from=build --chown=65532:65532 /empty /data
USER 65532:65532
# ffmpeg reads a recording from a temporary file, and the volume is the only place that can be written.
ENV PATH=/usr/bin TMPDIR=/data PIXGATE_LISTEN=0.0.0.0:7494 PIXGATE_STORE=/data/store PIXGATE_LOG_FORMAT=json
EXPOSE 7494
VOLUME /data
HEALTHCHECK --interval=10s --timeout=5s CMD ["/pixgate", "health"]
ENTRYPOINT ["/pixgate"]
CMD ["serve"]

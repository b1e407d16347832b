# Builds the same image as `cargo xtask image`, which needs no Docker.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask image \
    && mkdir /image \
    && tar -xOf target/dist/tracelet-image.tar layer.tar | tar -xC /image

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
ENTRYPOINT ["/bin/tracelet"]
CMD ["agent"]

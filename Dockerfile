# UNTRIED: no Docker engine has built this. The package that it builds has been installed and run on a bare Debian root.
# For GPUs, build with --build-arg BUILDER=… --build-arg RUNNER=… and NVIDIA's devel and runtime images of Ubuntu 24.04.
ARG BUILDER=debian:12
ARG RUNNER=debian:12-slim

FROM ${BUILDER} AS build
# The distribution's GCC and CMake are too old. conda-forge's compile against its libraries with --sysroot=/.
COPY --from=mambaorg/micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && \
    micromamba create -y -p /opt/cmake -c conda-forge cmake=4.4 && \
    micromamba create -y -p /opt/gcc -c conda-forge gxx_impl_linux-64=16 && \
    ln -s /opt/cmake/bin/cmake /opt/cmake/bin/cpack /usr/local/bin/
ENV CC="/opt/gcc/bin/x86_64-conda-linux-gnu-gcc --sysroot=/" CXX="/opt/gcc/bin/x86_64-conda-linux-gnu-g++ --sysroot=/"
COPY . /graft
RUN /graft/scripts/package

FROM ${RUNNER}
RUN --mount=from=build,source=/graft/build,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/graft_*.deb && rm -r /var/lib/apt/lists
RUN useradd --create-home graft
USER graft
WORKDIR /home/graft
ENTRYPOINT ["graft"]

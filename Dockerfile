FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# Bytecode is normally tied to its source's time, which buildah rounds. On a read-only root, stale
# bytecode would be compiled again at every start.
RUN python -m venv /opt/corefit \
  && /opt/corefit/bin/pip install --no-cache-dir --no-compile -c constraints.txt . \
  && python -m compileall -qf --invalidation-mode unchecked-hash /opt/corefit/lib

FROM python:3.11-slim
COPY --from=build /opt/corefit /opt/corefit
ENV PATH=/opt/corefit/bin:$PATH
USER 65532:65532
ENTRYPOINT ["corefit"]

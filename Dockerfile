FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/corefit && /opt/corefit/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/corefit /opt/corefit
ENV PATH=/opt/corefit/bin:$PATH
USER 65532:65532
ENTRYPOINT ["corefit"]

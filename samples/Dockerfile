# A Vertex AI custom container. This image has not been built or run by the project's tests.
#
#   docker build -f samples/Dockerfile -t estimator-export .
#   docker run -p 127.0.0.1:8080:8080 -v "$PWD/runs/digits/export/exporter:/model" estimator-export \
#       /model --host 0.0.0.0 --rest_api_port 8080
#
# On Vertex AI give no arguments: the model, port and routes come from the AIP_* variables.
FROM python:3.12-slim
COPY setup.cfg pyproject.toml README.md /source/
COPY estimator_export /source/estimator_export
RUN pip install --no-cache-dir "/source[serve]" && rm -r /source
USER nobody
ENTRYPOINT ["estimator-export", "serve"]

# ROCm RDC's Prometheus exporter, for `monitoring.rdc.image`. AMD publishes no image of it.
FROM docker.io/rocm/dev-ubuntu-22.04:6.2.1
RUN apt-get update \
 && apt-get install --yes --no-install-recommends rdc python3-prometheus-client \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/rocm/libexec/rdc/python_binding
# The script hands field names to a C function as text, which finds none of them.
RUN grep -q 'id_from_name(f)' rdc_prometheus.py \
 && sed -i 's/id_from_name(f)/id_from_name(f.encode())/' rdc_prometheus.py
ENV LD_LIBRARY_PATH=/opt/rocm/lib:/opt/rocm/lib/rdc PYTHONUNBUFFERED=1
ENTRYPOINT ["python3", "rdc_prometheus.py"]

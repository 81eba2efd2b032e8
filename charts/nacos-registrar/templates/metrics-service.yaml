{{ include "nacos-registrar.service" (dict "root" . "name" "metrics" "port" .Values.metrics.port) }}

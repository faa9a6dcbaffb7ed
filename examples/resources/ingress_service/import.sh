terraform import ingress_service.grafana ingress/grafana
terraform import ingress_service.uploads ingress-edge/uploads@platform

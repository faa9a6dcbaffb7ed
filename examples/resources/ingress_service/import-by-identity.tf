import {
  to       = ingress_service.grafana
  identity = { job = "ingress", name = "grafana" }
}

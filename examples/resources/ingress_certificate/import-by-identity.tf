import {
  to       = ingress_certificate.grafana
  identity = { job = "ingress", name = "grafana" }
}
